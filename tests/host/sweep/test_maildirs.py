import fcntl
import gzip
import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.cli.commands import as_json, digest, on_terminal
from tests.daemon_process import SPAMD, wait_until
from tests.host.sweep.filed_mail import OUR_FLAG, THEIR_FLAG, note, observed, put
from tests.sample_mail import ham, spam
from tests.store.test_crashes import run_sql

FILINGS = [
    ("", "S", "ham"),
    ("", "R", "ham"),
    ("", "F", "ham"),
    ("", "", None),
    ("", "ST", None),
    ("", "Sa", None),  # $Junk
    (".Projects.2025", "S", "ham"),
    (".Projects.2025", "", None),
    (".EXPUNGED.INBOX", "S", None),
    ("Projects/2024", "S", "ham"),
    (".Junkyard", "S", "ham"),
    (".Junk", "", "spam"),
    (".Junk", "S", "spam"),
    (".Junk", "T", None),
    (".Junk", "RS", None),
    (".INBOX.Spam", "", "spam"),
    (".Junk.Old", "", None),
    (".Spam.Ham", "S", None),
    (".Junk.Not spam.2025", "", None),
    (".Courrier ind&AOk-sirable", "", "spam"),
    (".Спам", "", "spam"),
    (".Archive.Spam", "S", None),
    (".LearnSpam", "S", None),
    (".SpamTraining", "S", None),
    (".Papierkorb", "S", None),
    (".Trash.Projects", "S", None),
    (".Drafts", "S", None),
]


def state_of(root):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in root.rglob("*")}


def test_each_filing_teaches_what_it_says_and_no_file_changes(site, home):
    maildir = home / "example.org/filer/Maildir"
    for folder, flags, _ in FILINGS:
        put(maildir / folder, note(f"{folder}:{flags}"), flags, days_old=3)
    put(maildir, note("young"), days_old=2.9)
    put(home / "login", gzip.compress(note("compressed")))
    put(home / "example.org/private/Maildir", note("private"))
    (maildir / "dovecot-keywords").write_text("0 $Junk\n")
    wanted = {f"{folder}:{flags}": label for folder, flags, label in FILINGS if label}
    before = state_of(home), digest(site)

    planned = as_json(site, "sweep", home, "--dry-run")
    assert digest(site) == before[1]
    done = as_json(site, "sweep", home)
    assert done == planned
    assert (done["ham"], done["spam"], done["too_young"], done["mailboxes"], done["switched_off"]) == (7, 5, 1, 2, 1)
    assert observed(site, "filer@example.org") == wanted
    assert (observed(site, "login"), observed(site, "private@example.org")) == ({"compressed": "ham"}, {})
    assert state_of(home) == before[0]
    assert site.request("POST", "/v1/sweep/ham?user=private@example.org&sizes=6", b"To: a\n")[0] == 403


def test_later_filings_are_followed(site, home):
    inbox, junk = home / "mover/Maildir", home / "mover/Maildir/.Junk"
    rescued, copied, expired = (put(junk, note(subject), "") for subject in ("rescued", "copied", "expired"))
    junked, unread, young = (
        put(inbox, note("junked")),
        put(inbox, note("unread"), ""),
        put(inbox, note("young"), "S", 1),
    )
    as_json(site, "sweep", home)

    put(inbox, note("copied"), "")  # As a sender could: nothing has left Junk.
    as_json(site, "sweep", home)
    assert observed(site, "mover") == {"rescued": "spam", "copied": "spam", "expired": "spam", "junked": "ham"}

    rescued.rename(inbox / "cur" / rescued.name)
    put(junk, note("junked"), days_old=0)  # Outlook uploads a copy, and marks the first as deleted.
    junked.rename(f"{junked}T")
    unread.rename(f"{unread}S")
    os.utime(young, (0, 0))
    expired.unlink()
    assert as_json(site, "sweep", home)["moved"] == 2
    later = {"rescued": "ham", "junked": "spam", "unread": "ham", "young": "ham", "copied": "spam", "expired": "spam"}
    assert observed(site, "mover") == later
    assert copied.exists()


def test_mail_that_a_filter_flagged_is_good_only_if_a_person_showed_that(site, home):
    inbox = home / "flagged/Maildir"
    for name, flag in ("ours", OUR_FLAG), ("theirs", THEIR_FLAG), ("rspamd", b"X-Spam: Yes\n"):
        for folder, flags in ("", "S"), (".Projects", "S"), (".Archive", "S"), ("", "RS"):
            put(inbox / folder, flag + note(f"{name}{folder}:{flags}"), flags)
    caught = put(inbox / ".Junk", OUR_FLAG + note("caught"), "", days_old=1)
    assert as_json(site, "sweep", home)["unjudged"] == 9
    answered = dict.fromkeys(["ours:RS", "theirs:RS", "rspamd:RS"], "ham")
    assert observed(site, "flagged") == answered

    for folder in "", ".Junk":  # Outlook rescues it, and then a mail program that trusts the flag puts it back.
        caught.unlink()
        caught = put(inbox / folder, OUR_FLAG + note("caught"), days_old=1)
        put(inbox, OUR_FLAG + note(f"never filed{folder}"), "", days_old=1)
        as_json(site, "sweep", home)
        assert observed(site, "flagged") == answered | {"caught": "ham"}


def test_only_a_move_to_where_good_mail_is_kept_is_a_rescue(site, home):
    inbox, folders = home / "sorter/Maildir", (".Archive.2025", ".Customers", ".Mistkübel", ".Archive.Spam")
    put(inbox / ".Customers", note("answered"), "RS")
    spams = [put(inbox / ".Junk", note(folder)) for folder in folders]
    as_json(site, "sweep", home)
    for path, folder in zip(spams, folders, strict=True):
        path.unlink()
        put(inbox / folder, note(folder))
    as_json(site, "sweep", home)
    assert observed(site, "sorter") == {"answered": "ham"} | dict(
        zip(folders, ["ham", "ham", "spam", "spam"], strict=True)
    )


def test_an_observation_overrules_no_report_and_is_no_correction(site, home):
    site.call("/v1/learn/spam?user=reporter", note("reported"))
    corrections = site.call("/v1/status")["corrections"]
    put(home / "reporter/Maildir", note("reported"))
    put(home / "reporter/Maildir/.Junk", note("left"))
    as_json(site, "sweep", home)
    assert observed(site, "reporter") == {"left": "spam"}
    assert site.call("/v1/status")["corrections"] == corrections


def test_sent_mail_spares_its_answers_at_once_and_is_no_lesson(site, home):
    put(home / "writer/Maildir/.Gesendet", b"From: writer@x\nTo: friend@b.example\n" + note("question"), days_old=0)
    answer = b"From: friend@b.example\nIn-Reply-To: <question@x>\nSubject: Re: question\n\nYes.\n"
    assert as_json(site, "sweep", home)["sent"] == 1
    assert (site.call("/v1/check?user=writer", answer)["rule"], observed(site, "writer")) == ("REPLY", {})


def test_a_sweep_is_shown_and_what_is_undone_stays_away_until_the_store_is_another(daemon, home):
    root = home / "mail"
    for number in range(30):
        put(root / f"user{number % 3}/Maildir", ham(number))
        put(root / f"user{number % 3}/Maildir/.Junk", spam(number))
    assert daemon.cli("backup", home / "empty").returncode == 0
    assert daemon.call("/v1/status")["sweep"] is None
    code, shown = on_terminal(daemon, "sweep", root)
    assert (code, "60 of 60" in shown, "30 ham, 30 spam" in shown) == (0, True, True)
    assert daemon.call("/v1/status")["ready"]

    daemon.stop()
    daemon.start()
    assert daemon.metric("spamd_last_sweep_timestamp_seconds") == daemon.call("/v1/status")["sweep"]["time"] > 0
    assert daemon.metric('spamd_last_sweep_messages{kind="spam"}') == 30
    assert b"30 ham, 30 spam; 3 of 3 mailboxes" in daemon.cli("status").stdout
    assert b"30 spam in 3 mailboxes" in daemon.cli("doctor").stdout

    assert as_json(daemon, "undo", "--source", "sweep", "--user", "user0", "--yes")["total"] == 20
    assert as_json(daemon, "sweep", f"{root}/")["ham"] == 0

    for renew in (
        lambda: daemon.cli("restore", home / "empty", "--replace"),
        lambda: [file.unlink() for file in daemon.state.glob("journal*")],
    ):
        daemon.stop()
        renew()
        daemon.start()
        assert as_json(daemon, "sweep", root)["ham"] == 30


def test_what_is_undone_forgotten_or_erased_stays_away_whatever_becomes_of_the_mailboxes(daemon, home):
    root, users = home / "mail", ("undone", "reporter", "forgetful", "departed")
    for user in users:
        put(root / user / "Maildir/.Projects", note(f"kept by {user[::-1]}"))
        put(root / user / "Maildir/.Junk", note(f"left by {user[::-1]}"))
    put(root / "departed/Maildir/.Sent", b"From: departed@x\nTo: friend@b.example\n" + note("question"))
    daemon.call("/v1/learn/spam?user=reporter", note("left by retroper"))
    assert as_json(daemon, "sweep", root)["sent"] == 1
    identities = [bytes.fromhex(x["identity"]) for x in daemon.call("/v1/history?user=departed")["entries"]]
    for user in users[:2]:
        assert as_json(daemon, "undo", "--user", user, "--yes")["total"] == 2
    for subject in "kept by luftegrof", "left by luftegrof":
        daemon.call("/v1/forget?user=forgetful", note(subject))
    as_json(daemon, "user", "erase", "departed", "--yes")
    assert daemon.cli("backup", home / "backup").returncode == 0
    assert not any(trace in (home / "backup").read_bytes() for trace in (b"departed", b"detraped", *identities))

    def offline(*command):
        daemon.stop()
        assert daemon.cli(*command).returncode == 0
        daemon.start()

    def absent_for_one_sweep():
        (root / "reporter/Maildir/.Junk").rename(home / "aside")
        as_json(daemon, "sweep", root)
        (home / "aside").rename(root / "reporter/Maildir/.Junk")

    def repair():
        run_sql(daemon.state / "journal.db", "UPDATE spamd_meta SET checksum = 1")
        offline("repair")
        assert list(daemon.state.glob("damaged-*"))

    for upset in (
        lambda: [path.rename(path.with_name(".Archive")) for path in root.glob("*/Maildir/.Projects")],
        lambda: (root / "undone").rename(root / "renamed"),
        absent_for_one_sweep,
        lambda: shutil.copytree(root, home / "copy") and as_json(daemon, "sweep", home / "copy"),
        lambda: [path.write_bytes(b"damaged") for path in daemon.state.glob("sweep/*")],
        lambda: shutil.rmtree(daemon.state / "sweep"),
        repair,
        lambda: offline("restore", home / "backup", "--replace"),
    ):
        upset()
        outcome = as_json(daemon, "sweep", root)
        assert daemon.call("/v1/users")["users"] == []
    assert outcome["duplicate"] == 9

    put(root / "renamed/Maildir/.Junk", note("kept by enodnu"))  # Filed differently, it is news.
    as_json(daemon, "sweep", root)
    assert observed(daemon, "renamed") == {"kept by enodnu": "spam"}
    assert daemon.call("/v1/learn/ham?user=forgetful", note("kept by luftegrof"))["outcome"] == "learned"


def test_what_an_interrupted_sweep_taught_stays_undone(daemon, home):
    for number in range(400):
        put(home / "mail/sales/Maildir", ham(number))
    sweep = subprocess.Popen([*SPAMD, "sweep", home / "mail", "--config", daemon.config])
    wait_until(lambda: daemon.call("/v1/history?limit=0")["total"])
    sweep.send_signal(signal.SIGINT)
    sweep.wait()
    undone = daemon.call("/v1/undo?source=sweep&limit=1000", b"")["entries"]
    as_json(daemon, "sweep", home / "mail")
    later = daemon.call("/v1/history?limit=1000")["entries"]
    assert undone and {x["identity"] for x in undone}.isdisjoint(x["identity"] for x in later)
    assert len(undone) + len(later) == 400


@pytest.mark.skipif(os.geteuid() != 0, reason="gives files to another account")
def test_nothing_that_a_user_plants_is_followed_or_holds_up_the_rest(site, home):
    root, secret = home / "mail", put(home / "elsewhere", note("secret"))
    maildir = root / "nobody/Maildir"
    for raw in note("own"), b"", b"\x1f\x8bbroken", note("bomb") * 1000, gzip.compress(note("bomb") * 1000):
        shutil.chown(put(maildir, raw), "nobody")
    shutil.chown(maildir, "nobody")
    (maildir / "cur/link:2,S").symlink_to(secret)
    (maildir / "cur/hard:2,S").hardlink_to(secret)
    (maildir / ".Linked").symlink_to(home / "elsewhere")
    (maildir / "new").symlink_to(secret.parent)
    os.mkfifo(maildir / "cur/pipe:2,S")
    os.mkfifo(maildir / "dovecot-keywords")
    put(root / "daemon/invented/Maildir", note("invented"))
    shutil.chown(root / "daemon", "daemon")
    (root / "alias").symlink_to(home / "elsewhere")

    (root / "linked").mkdir()
    (root / "linked/Maildir").symlink_to(home / "elsewhere")

    run = site.cli("sweep", root, "--json")
    outcome = json.loads(run.stdout)
    assert (run.returncode, run.stderr.count(b"is a link")) == (0, 2)
    assert (outcome["mailboxes"], outcome["unreadable"], observed(site, "nobody")) == (1, 5, {"own": "ham"})


def test_a_mailbox_that_cannot_be_swept_is_named_and_costs_only_itself(site, home):
    put(home / "fine/Maildir", note("fine"))
    put(home / "bad\x1bname/Maildir", note("bad"))
    put(home / os.fsdecode(b"\xff/Maildir"), note("bad"))
    put(home / "mixed/Maildir", note("plain"), days_old=4)
    for _ in range(20):
        put(home / "mixed/Maildir", b"CRYPTED\3\7\2")
    site.cli("sweep", home)
    run = site.cli("sweep", home, "--json")
    assert (run.returncode, json.loads(run.stdout)["failed"]) == (os.EX_DATAERR, 3)
    assert b"mixed/Maildir has mail encrypted" in run.stderr and b"\x1b" not in run.stderr
    assert observed(site, "fine") | observed(site, "mixed") == {"fine": "ham", "plain": "ham"}
    assert site.metric('spamd_last_sweep_mailboxes{state="failed"}') == 3


def test_a_wrong_root_or_user_or_a_second_sweep_is_refused(site, home):
    put(home / "sales/Maildir", note("sales"))
    for arguments in [home / "absent"], [home / "sales"], [home / "sales/Maildir"], [home, "--user", "office"]:
        assert site.cli("sweep", *arguments).returncode == os.EX_DATAERR
    assert as_json(site, "sweep", home, "--user", "SALES")["ham"] == 1
    folder = os.open(site.state / "sweep", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert b"Another sweep" in site.cli("sweep", home).stderr
    os.close(folder)
