"""Sweeping through a real Dovecot."""

import json
import os
import re
import shutil
import subprocess

import pytest

from spamd.mailboxes.dovecot import Dovecot as DovecotReader
from spamd.mailboxes.dovecot import users_with_folders
from tests.cli.commands import as_json
from tests.daemon_process import SPAMD, Daemon, wait_until
from tests.host.setup.test_systemd import calls_in, values, write_units
from tests.host.sweep.filed_mail import note, observed, put
from tests.peers import require
from tests.peers.dovecot import Dovecot, encode_folder_name
from tests.peers.dovecot_stores import STORES, DovecotStores

FILINGS = [
    ("INBOX", r"\Seen", "ham"),
    ("INBOX", "", None),
    ("INBOX", r"\Seen \Deleted", None),
    ("INBOX", r"\Seen $Junk", None),
    (r"Old \"mail\"/R&-D", r"\Seen", "ham"),
    ("Junk", "", "spam"),
    ("Unwanted", "", "spam"),  # Known only by its special use.
    ("Unwanted/2024", "", None),
    ("Corbeille", r"\Seen", None),
    ("Shared/News", r"\Seen", None),
    ("Junk", "NonJunk $NotJunk", "spam"),
    ("Lists/Gardening", "", None),
    *((encode_folder_name(name), r"\Seen", None) for name in ("Spambox", "Blocked", "Scams", "Unerwünscht", "垃圾箱")),
    *((name, r"\Seen", None) for name in ("Junk/False positives", "Spam/Learn Ham", "Junk/Kein Spam")),
]
STATIC = {
    "2.3": """
auth_username_format = %Lu
mail_home = HOME/mail/%d/%n
protocol imap {
  mail_plugins = last_login
  plugin {
    last_login_dict = file:HOME/mail/logins
  }
}
namespace inbox {
  mailbox Junk {
    autoexpunge_max_mails = 1
  }
}
""",
    "2.4": """
auth_username_format = %{user | lower}
mail_home = HOME/mail/%{user | domain}/%{user | username}
protocol imap {
  mail_plugins {
    last_login = yes
  }
  last_login {
    dict file {
      path = HOME/mail/logins
    }
  }
}
namespace inbox {
  mailbox Junk {
    autoexpunge_max_mails = 1
  }
}
""",
}
HIDDEN = {
    "2.3": """
mail_plugins = lazy_expunge virtual
plugin {
  lazy_expunge = Recover
}
namespace everything {
  prefix = Virtual/
  separator = /
  hidden = yes
  location = virtual:HOME/virtual:INDEX=~/virtual
}
""",
    "2.4": """
mail_plugins = lazy_expunge virtual
lazy_expunge_mailbox = Recover
namespace everything {
  prefix = Virtual/
  separator = /
  hidden = yes
  mail_driver = virtual
  mail_path = HOME/virtual
  mail_index_path = ~/virtual
}
""",
}
WANTED = {str(number): label for number, (*_, label) in enumerate(FILINGS) if label}


def at(home, settings):
    return {version: text.replace("HOME", str(home)) for version, text in settings.items()}


@pytest.fixture(scope="module")
def dovecot(shared_home):
    with DovecotStores(shared_home / "dovecot") as server:
        for user in STORES:
            for number, (folder, flags, _) in enumerate(FILINGS):
                server.put(user, folder, [note(str(number))], flags)
            server.put(user, "Junk", [note("young")], days_old=2)
            server.put(user, "Junk", [note("large") * 1000])
        yield server


def test_every_store_is_swept_unchanged_and_moves_are_followed(site, dovecot):
    def stored():
        return {path for path in dovecot.mail.rglob("*") if not path.name.startswith("dovecot")}

    before = stored()
    outcome = as_json(site, "sweep", "--dovecot-config", dovecot.file)
    assert (outcome["mailboxes"], outcome["too_young"], outcome["unreadable"]) == (len(STORES),) * 3
    assert {user: observed(site, user) for user in STORES} == dict.fromkeys(STORES, WANTED)
    assert stored() == before

    with dovecot.login("mdbox") as mailboxes:
        mailboxes.select("INBOX")
        assert b"phishing" not in mailboxes.response("FLAGS")[1][0]  # No keyword that the sweep looked for.
        assert b"Seen" not in mailboxes.fetch("2", "FLAGS")[1][0]
        mailboxes.put("Junk", note("0"))  # As Outlook moves mail.
        mailboxes.store("1", "+FLAGS", r"\Deleted")
        mailboxes.move_all("Unwanted", "INBOX")
    outcome = as_json(site, "sweep", "--dovecot-config", dovecot.file)
    assert (outcome["moved"], outcome["duplicate"], outcome["unreadable"]) == (2, 0, 0)
    assert observed(site, "mdbox") == WANTED | {"0": "spam", "6": "ham"}


def test_as_a_root_its_compressed_maildirs_are_read_and_the_other_stores_named(daemon, dovecot):
    run = daemon.cli("sweep", dovecot.mail, "--json")
    assert (run.returncode, json.loads(run.stdout)["mailboxes"], json.loads(run.stdout)["failed"]) == (
        os.EX_DATAERR,
        5,
        3,
    )
    assert run.stderr.count(b"encrypted by Dovecot") == 1 and run.stderr.count(b"Leave ROOT out") == 2
    assert observed(daemon, "lz4") == observed(daemon, "zstd") == observed(daemon, "plain") != {}


def test_the_timers_sandbox_allows_all_that_a_sweep_does(dovecot, home):
    with Daemon(home / "spamd", socket=str(home / "spamd.sock"), max_message_bytes=20_000) as daemon:
        unit = write_units(daemon, home)["spamd-bayes-sweep.service"]
        (home / "spamd/state-setup").mkdir()
        (home / "spamd/state-setup/dovecot").symlink_to(dovecot.config)
        for path in daemon.state, daemon.state / "token", daemon.socket:  # As under the daemon's own account.
            shutil.chown(path, "daemon", "daemon")
        kept = ",+".join(values(unit, "CapabilityBoundingSet")[0].lower().replace("cap_", "").split())
        confined = [require("setpriv"), "--no-new-privs", f"--bounding-set=-all,+{kept}"]
        traced = [require("strace"), "-f", "-qq", "-o", home / "trace"]
        arguments = values(unit, "ExecStart")[0].split()[-3:]
        subprocess.run(
            [*traced, *confined, *SPAMD, *arguments, "--user", "encrypted"], check=True, env={"PATH": "/usr/bin"}
        )
        assert observed(daemon, "encrypted") == WANTED
        assert list((home / "spamd/state-sweep").iterdir())
    trace = (home / "trace").read_text(errors="replace")
    group, extra = values(unit, "SystemCallFilter")
    assert set(re.findall(r"^\d+ +(\w+)\(", trace, re.M)) - calls_in(group) <= {extra}
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", trace)


def test_a_static_userdb_is_swept_with_no_login_recorded_and_nothing_expunged(site, home):
    dovecot = Dovecot(home / "dovecot", at(home / "dovecot", STATIC))
    file, mail = dovecot.config / "dovecot.conf", dovecot.home / "mail"
    text = file.read_text().replace("static\n  args = password=test", f"passwd-file\n  args = {home}/users")
    file.write_text(text.replace("static {\n  password = test", f"passwd-file {{\n  passwd_file_path = {home}/users"))
    (home / "users").write_text("static@a.example:{PLAIN}test\n")
    junk = [put(mail / "a.example/static/Maildir/Junk", note(subject)) for subject in "ab"]
    put(mail / "a.example/departed/Maildir", note("c"))
    subprocess.run(["chown", "-R", "nobody", mail], check=True)
    assert b"not running" in site.cli("sweep", "--dovecot-config", file).stderr
    with dovecot:
        assert as_json(site, "sweep", "--dovecot-config", file)["mailboxes"] == 1
        assert observed(site, "static@a.example") == {"a": "spam", "b": "spam"}
        assert all(path.exists() for path in junk) and not (mail / "logins").exists()
        with dovecot.login("static@a.example") as mailboxes:
            mailboxes.select("Junk")
        wait_until(lambda: (mail / "logins").exists() and not all(path.exists() for path in junk))


@pytest.mark.parametrize("expunged", ["Recover", ".EXPUNGED"])
def test_expunged_mail_and_hidden_namespaces_are_left_out(site, home, expunged):
    settings = {version: text.replace("Recover", expunged) for version, text in at(home, HIDDEN).items()}
    (home / "virtual/All").mkdir(parents=True)
    (home / "virtual/All/dovecot-virtual").write_text("*\n  all\n")
    with Dovecot(home / "dovecot", settings) as dovecot, dovecot.login(user := f"tidy{len(expunged)}") as mailboxes:
        for folder in "INBOX", "Trash", "Old":
            mailboxes.put(folder, note(folder), r"\Seen \Deleted" if folder == "Old" else r"\Seen", days_old=5)
        mailboxes.select("Old")
        mailboxes.close()
        assert len(mailboxes.messages(expunged)) == 1 and len(mailboxes.messages("Virtual/All")) >= 2
        as_json(site, "sweep", "--dovecot-config", dovecot.config / "dovecot.conf", "--user", user)
    assert observed(site, user) == {"INBOX": "ham"}


def test_fetching_by_pop3_is_not_reading(site, home):
    with (
        Dovecot(home / "dovecot", pop3=True) as dovecot,
        dovecot.login("fetcher") as one,
        dovecot.login("reader") as two,
    ):
        one.put("INBOX", note("fetched"), days_old=5)
        assert len(dovecot.fetch_all("fetcher")) == 1
        one.select("INBOX")
        assert b"Seen" in one.fetch("1", "FLAGS")[1][0]
        two.put("INBOX", note("read"), r"\Seen", days_old=5)
        two.put("Sent", note("written"))
        users = "--user", "fetcher", "--user", "reader"
        as_json(site, "sweep", "--dovecot-config", dovecot.config / "dovecot.conf", *users)
    assert (observed(site, "fetcher"), observed(site, "reader")) == ({}, {"read": "ham"})


def test_mail_that_goes_during_a_sweep_is_passed_over(dovecot):
    dovecot.put("sdbox", "Passing", [note("gone"), note("stays")])
    with DovecotReader(str(dovecot.file)).mailbox("sdbox").open() as opened, dovecot.login("sdbox") as mailboxes:
        listed = [message for message in opened.listing() if message.path == "Passing"]
        assert len(list(opened.arrivals(listed))) == 2
        mailboxes.select("Passing")
        mailboxes.store("1", "+FLAGS", r"\Deleted")
        mailboxes.close()
        assert [b"stays" in item.raw for _, item in opened.read(listed, 1000)] == [True]
        mailboxes.delete("Passing")


def test_dovecots_complaint_is_passed_on(site, dovecot, home):
    run = site.cli("sweep", "--dovecot-config", dovecot.file, "--user", "absent", "--user", "plain")
    assert (run.returncode, b"the mail of absent" in run.stderr, b"in 1 mailbox." in run.stdout) == (75, True, True)
    assert site.cli("sweep", "--dovecot-config", home / "absent").returncode == os.EX_CONFIG


@pytest.mark.parametrize(
    ("setting", "users"),
    [
        ("args = uid=vmail home={}/%d/%n", ["office@a.example", "sales@b.example"]),
        ("mail_location = maildir:{}/%Ld/%Ln/Maildir:LAYOUT=fs", ["office@a.example"]),
        ("mail_home = {}/%{{user | domain}}/%{{user | username}}", ["office@a.example", "sales@b.example"]),
        ("mail_home = {}/b.example/%u", ["sales"]),
        ("mail_home = {}/%Mu", []),
    ],
)
def test_the_users_of_a_static_userdb_are_found_by_their_folders(tmp_path, setting, users):
    (tmp_path / "a.example/office/Maildir").mkdir(parents=True)
    (tmp_path / "b.example/sales").mkdir(parents=True)
    assert users_with_folders(setting.format(tmp_path)) == users
