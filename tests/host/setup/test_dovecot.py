"""Filing and teaching in a real Dovecot, configured from `spamd setup dovecot`."""

import itertools
import smtplib
import subprocess
from functools import partial

import pytest

from spamd.host.setup.dovecot import installed_version
from tests.daemon_process import wait_until
from tests.host.setup_output import Service, apply, findings, steps
from tests.peers import require
from tests.peers.dovecot import Dovecot, encode_folder_name
from tests.peers.postfix import Postfix
from tests.sample_mail import GTUBE, ham, spam, train

NUMBERS = itertools.count()
NEWSLETTER = (
    b"From: news@garden.example\nTo: sales@example.org\nSubject: Notes from the allotment\n"
    b"Date: Mon, 6 Jan 2025 09:%02d:00 +0000\nMessage-ID: <copy%d@garden.example>\n\n"
    b"The minutes from Tuesday are in the shared folder.\nThe seed order goes out on Thursday afternoon.\n"
    b"Let me know whether the revised agenda suits everyone.\n"
)


@pytest.fixture(scope="module")
def site(shared_home):
    require("spamc")
    dovecot = Dovecot(shared_home / "dovecot")
    daemon = Service(shared_home, ["milter"])
    for step in steps(daemon, "dovecot", "--directory", dovecot.config, "--domain", "example.org"):
        daemon.configure(**step["settings"])
    with daemon:
        apply(daemon, "dovecot", dovecot.config, "--domain", "example.org")
        daemon.config.chmod(0o600)  # The hook must not need it.
        train(daemon)
        with dovecot:
            yield daemon, dovecot
            assert dovecot.errors() == []


def labels(daemon, user):
    return [label for teacher, label in daemon.lessons() if teacher == user]


def test_mail_moved_to_junk_has_its_next_copy_filed_there(site, home):
    daemon, dovecot = site
    postfix = Postfix(home, f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}")
    apply(daemon, "postfix", postfix.config)
    with postfix, dovecot.login("sales") as sales, dovecot.login("office") as office:
        postfix.send(NEWSLETTER % (1, 1), ["sales@example.org"])
        [first] = wait_until(lambda: sales.messages("INBOX"))
        assert b"X-Spam-Status: No" in first

        sales.move_all("INBOX", "Junk")
        assert labels(daemon, "sales") == ["spam"]

        postfix.send(NEWSLETTER % (2, 2), ["Sales@example.org"])
        wait_until(lambda: len(sales.messages("Junk") + sales.messages("INBOX")) == 2)
        assert b"copy2@" in sales.messages("Junk")[1] and sales.messages("INBOX") == []

        postfix.send(NEWSLETTER % (3, 3), ["office@example.org"])  # One user's taste is not everyone's.
        assert wait_until(lambda: office.messages("INBOX"))


@pytest.mark.parametrize(
    ("source", "target", "taught"),
    [
        *(("INBOX", junk, ["spam"]) for junk in ("Junk", "spam", "Junk E-mail", "INBOX/Spam", "Pourriel")),
        *((junk, "INBOX", ["ham"]) for junk in ("Junk", "SPAM", "Junk Email", "Pourriel")),
        *(("Junk", trash, []) for trash in ("Trash", "Deleted Items", "Deleted Messages", "Trash/Old", "Corbeille")),
        *(
            ("INBOX", encode_folder_name(junk), ["spam"])
            for junk in ("СПАМ", "Courrier indésirable", "البريد العشوائي")
        ),
        *(("Junk", encode_folder_name(trash), []) for trash in ("éléments supprimés", "العناصر المحذوفة")),
        ("Junk", "Archive", ["ham"]),
        ("Junk", "Binders", ["ham"]),
        ("Trash", "Junk", ["spam"]),
        ("Junk", "Spam", []),
        ("Pourriel", "Junk/2025", []),
        ("INBOX", "Spam/Ham", []),
        ("INBOX", "Spam/Hampers", ["spam"]),
        ("Junk", "Junk/Not spam", ["ham"]),
        ("Spam/Ham", "Spam", ["spam"]),
        ("INBOX", "Junkyard", []),
        ("INBOX", "Trash", []),
    ],
)
def test_a_move_teaches_by_its_two_folders(site, source, target, taught):
    daemon, dovecot = site
    number = next(NUMBERS)
    with dovecot.login(f"user{number}") as mailboxes:
        mailboxes.put(source, spam(number))
        mailboxes.move_all(source, target)
        assert len(mailboxes.messages(target)) == 1
    assert labels(daemon, f"user{number}") == taught


@pytest.mark.parametrize(
    ("existing", "used"), [("Archive", "Junk"), *((name, name) for name in ("Spam", "Pourriel", "Skr&AOQ-ppost"))]
)
def test_spam_is_filed_in_the_junk_folder_that_the_user_has(site, existing, used):
    user = f"user{next(NUMBERS)}"
    with site[1].login(user) as mailboxes, smtplib.LMTP("127.0.0.1", site[1].lmtp_port, "mx.example.org") as lmtp:
        mailboxes.create(existing)
        lmtp.sendmail("", [f"{user}@example.org"], (b"X-Spam-Flag: YES\n" + spam(0)).replace(b"\n", b"\r\n"))
        assert len(mailboxes.messages(used)) == 1 and mailboxes.messages("INBOX") == []
    assert labels(site[0], user) == []


def test_dovecot_lda_files_spam_too(site):
    site[1].deliver_as_owner("piped", b"X-Spam-Flag: YES\n" + spam(0))
    with site[1].login("piped") as mailboxes:
        assert len(mailboxes.messages("Junk")) == 1


def test_mail_past_spamcs_usual_limit_teaches(site):
    daemon, dovecot = site
    with dovecot.login("large") as mailboxes:
        mailboxes.put("INBOX", spam(next(NUMBERS)) + b"padding\n" * 80_000)
        mailboxes.move_all("INBOX", "Junk")
    assert labels(daemon, "large") == ["spam"]


def test_moves_made_while_spamd_is_down_are_taught_later_in_order(site):
    daemon, dovecot = site
    odd_name = "-e $(id) `id`;'*"
    daemon.stop()
    with dovecot.login("patient") as patient, dovecot.login(odd_name) as odd:
        for mailboxes in patient, odd:
            mailboxes.put("INBOX", ham(next(NUMBERS)))
            mailboxes.move_all("INBOX", "Junk")
        daemon.start()
        patient.move_all("Junk", "INBOX")  # spamd is back, but this must not overtake the first move.
        assert labels(daemon, "patient") == []

        assert daemon.cli("spool").stdout == b"3 reports taught, 0 dropped, 0 waiting.\n"
        assert (labels(daemon, "patient"), labels(daemon, odd_name)) == (["ham"], ["spam"])

        odd.move_all("Junk", "INBOX")
        assert labels(daemon, odd_name) == ["ham"]
    assert list(daemon.spool.glob("*/*")) == []


@pytest.mark.parametrize(
    ("more", "listen"),
    [
        ("namespace inbox {\nprefix = INBOX/\n}", {}),
        ("service imap {\nuser = nobody\n}\nservice lmtp {\nuser = nobody\n}", {"spamc": None}),
    ],
)
def test_it_works_with_a_folder_prefix_or_with_neither_root_nor_a_port(home, more, listen):
    dovecot, daemon = Dovecot(home / "dovecot", more), Service(home)
    daemon.configure(listen=daemon.settings["listen"] | listen)
    junk = "INBOX/Junk" if "prefix" in more else "Junk"
    with daemon:
        apply(daemon, "dovecot", dovecot.config)
        with dovecot, dovecot.login("sales") as sales, smtplib.LMTP("127.0.0.1", dovecot.lmtp_port, "mx") as lmtp:
            lmtp.sendmail("", ["sales@example.org"], (b"X-Spam-Status: No\n" + GTUBE).replace(b"\n", b"\r\n"))
            sales.move_all(junk, "INBOX")
            assert labels(daemon, "sales") == ["ham"] and findings(daemon, "fail") == {}


@pytest.mark.parametrize("is_whole_list", [False, True])
def test_users_keep_the_sieve_extensions_that_the_site_gave_them(home, is_whole_list):
    if installed_version() == "2.3":
        more = f"plugin {{\nsieve_extensions = {'' if is_whole_list else '+'}editheader\n}}"
    else:
        more = "sieve_extensions = editheader" if is_whole_list else "sieve_extensions {\neditheader = yes\n}"
        more += "\nsieve_script personal {\npath = ~/sieve\nactive_path = ~/.dovecot.sieve\n}"
    dovecot = Dovecot(home / "dovecot", more)
    with Service(home) as daemon:
        for _ in range(2):
            apply(daemon, "dovecot", dovecot.config)
        with dovecot, dovecot.login("sales") as sales:
            sales.create("Archive")
            [own] = (dovecot.home / "mail").iterdir()
            (own / ".dovecot.sieve").write_text('require "editheader"; addheader "X-Mine" "yes";')
            for raw in ham(1), GTUBE:
                dovecot.deliver_as_owner("sales", b"X-Spam-Status: No\n" + raw)
            assert b"X-Mine: yes" in sales.messages("INBOX")[0]
            sales.move_all("Junk", "Archive")
            assert labels(daemon, "sales") == ["ham"] and findings(daemon, "fail") == {}


@pytest.mark.parametrize(
    ("ending", "later"),
    [
        ("!include_try conf.d/*.conf\n!include_try local.conf\n", "local.conf"),
        ("!include_try conf.d/*.conf\n", "conf.d/99-zlib.conf"),
        ("!include_try conf.d/*.conf\n", "dovecot.conf"),
        ("", "dovecot.conf"),
    ],
)
def test_plugins_that_are_set_after_conf_d_stay_loaded(home, ending, later):
    def doveconf(*arguments):
        return subprocess.check_output([require("doveconf"), "-c", main, *arguments], text=True)

    dovecot, daemon = Dovecot(home / "dovecot"), Service(home)
    set_up = partial(apply, daemon, "dovecot", dovecot.config, without="install")
    main = dovecot.config / "dovecot.conf"
    main.write_text(main.read_text().replace("!include_try conf.d/*.conf\n", ending))
    set_up()
    assert "dovecot" not in findings(daemon, "warn", "fail")
    with (dovecot.config / later).open("a") as file:
        file.write("mail_plugins = notify")
    assert "after spamd's" in findings(daemon, "warn")["dovecot"]

    for _ in range(2):
        set_up()
    for_imap = doveconf("-f", "protocol=imap", "mail_plugins")
    assert "imap_sieve" in for_imap and ("notify" in for_imap or installed_version() != "2.3")  # 2.4 merges later.
    assert "dovecot" not in findings(daemon, "warn", "fail") and main.read_text().count("99-spamd") == 1
    set_up("--remove")
    assert "sieve" not in doveconf("-n") and "99-spamd" not in main.read_text()
