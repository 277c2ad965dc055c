"""Filing and teaching in a real Dovecot, configured from `spamd setup dovecot`."""

import itertools
import smtplib
import subprocess
from functools import partial

import pytest

from spamd.host.setup.dovecot import installed_version
from tests.cli.commands import as_json
from tests.daemon_process import wait_until
from tests.host.setup_output import Service, apply, findings, steps
from tests.host.sweep.filed_mail import OUR_FLAG, THEIR_FLAG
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
        ("Junk", "Archives/2025", ["ham"]),
        *(("Junk", other, []) for other in ("Binders", "Archive/Spam", "Quarantine", "[Imap]/Trash", "Rubbish")),
        ("Junk", encode_folder_name("Удаленные элементы"), []),
        *(("INBOX", under, []) for under in ("Junk/False positives", "Spam/Learn Ham", "Junk/Kein Spam")),
        ("Trash", "Junk", ["spam"]),
        ("Junk", "Spam", []),
        ("Pourriel", "Junk/2025", []),
        ("Junk", "Junk/Not spam", []),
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


def test_a_folder_in_which_the_user_answers_mail_takes_rescues(site):
    daemon, dovecot = site
    folder = encode_folder_name("Kunden/Müller & Co")
    with dovecot.login("keeper") as mailboxes:
        mailboxes.put(folder, ham(next(NUMBERS)), r"\Answered")
        as_json(daemon, "sweep", "--user", "keeper")
        mailboxes.put("Junk", spam(next(NUMBERS)))
        mailboxes.move_all("Junk", folder)
    [lesson] = daemon.call("/v1/history?user=keeper")["entries"]
    assert (lesson["label"], lesson["source"]) == ("ham", "move")


@pytest.mark.parametrize(("flag", "taught"), [(OUR_FLAG, "ham"), (THEIR_FLAG, "ham"), (b"", "spam")])
def test_a_mail_program_that_trusts_the_flag_undoes_no_rescue(site, flag, taught):
    daemon, dovecot = site
    with dovecot.login(user := f"user{next(NUMBERS)}") as mailboxes:
        mailboxes.put("Junk", flag + ham(next(NUMBERS)))
        mailboxes.move_all("Junk", "INBOX")
        mailboxes.move_all("INBOX", "Junk")
    assert labels(daemon, user) == [taught]


def test_users_own_rules_come_before_filing_and_see_the_verdict(home):
    personal = "sieve_script personal {\npath = ~/sieve\nactive_path = ~/.dovecot.sieve\n}"
    forwarded = home / "dovecot/mail/forwarded"
    dovecot = Dovecot(home / "dovecot", {"2.3": "", "2.4": personal})
    (home / "sendmail").write_text(f"#!/bin/sh\ncat >{forwarded}\n")
    (home / "sendmail").chmod(0o755)
    main = dovecot.config / "dovecot.conf"
    main.write_text(main.read_text().replace("/bin/false", f"{home}/sendmail"))
    with Service(home) as daemon:
        apply(daemon, "dovecot", dovecot.config)
        with dovecot, dovecot.login("sales") as sales:
            sales.create("Bank")
            [own] = (dovecot.home / "mail").iterdir()
            (own / ".dovecot.sieve").write_text(
                'require "fileinto"; if header :is "X-To" "bank" { fileinto "Bank"; }'
                'elsif header :is "X-To" "away" { redirect "away@example.org"; }'
            )
            for name in b"bank", b"away", b"nobody":
                dovecot.deliver("sales", b"X-Spam-Status: No\nX-To: %b\n%b" % (name, GTUBE))
            [saved], [junked] = sales.messages("Bank"), sales.messages("Junk")
            assert b"X-Spam-Flag: YES" in saved and b"X-To: nobody" in junked and not sales.messages("INBOX")
            assert b"X-To: away" in forwarded.read_bytes()


def test_where_dovecot_serves_pop3_no_mail_is_hidden_unless_the_policy_says_so(home):
    dovecot = Dovecot(home / "dovecot", pop3=True)
    with Service(home, policy={"recipients": {"imap": {"file_into_junk": True}}}) as daemon:
        assert "POP3" in apply(daemon, "dovecot", dovecot.config)
        with dovecot, dovecot.login("imap") as imap, dovecot.login("pop") as pop:
            for user in "pop", "imap":
                dovecot.deliver(user, b"X-Spam-Status: No\n" + GTUBE)
            [fetched] = dovecot.fetch_all("pop")
            assert b"X-Spam-Flag: YES" in fetched and len(imap.messages("Junk")) == 1
            pop.select("INBOX")
            assert b"Seen" not in pop.fetch("1", "FLAGS")[1][0]
            assert not {"filing", "dovecot"} & findings(daemon, "warn", "fail").keys()

            daemon.stop()
            dovecot.deliver("pop", OUR_FLAG + GTUBE)
            assert len(dovecot.fetch_all("pop")) == 2
    daemon.configure(policy={})
    assert "POP3" in findings(daemon, "warn")["filing"]


def test_sieve_scripts_that_the_site_adds_later_run_too(home):
    def add(number):
        for kind in "before", "after":
            (script := home / f"{kind}{number}.sieve").write_text(f'require "imap4flags"; addflag "{kind}{number}";')
            subprocess.run(["sievec", "-c", dovecot.config / "dovecot.conf", script], check=True)
            with (dovecot.config / "conf.d/90-sieve.conf").open("a") as file:
                file.write(f"plugin {{\n  sieve_{kind}{number} = {script}\n}}\n")

    def scripts_in_use():
        return subprocess.check_output(["doveconf", "-c", dovecot.config / "dovecot.conf", "-n"], text=True)

    if installed_version() != "2.3":
        pytest.skip("only 2.3 numbers its scripts")
    dovecot = Dovecot(home / "dovecot")
    with Service(home) as daemon:
        apply(daemon, "dovecot", dovecot.config)
        add("")
        (home / "before.sieve").write_text('require "fileinto"; if exists "X-Site" { fileinto "Site"; }')
        subprocess.run(["sievec", "-c", dovecot.config / "dovecot.conf", home / "before.sieve"], check=True)
        with dovecot, dovecot.login("sales") as sales:
            sales.create("Site")
            for raw in b"X-Site: yes\n" + ham(1), GTUBE:
                dovecot.deliver("sales", b"X-Spam-Status: No\n" + raw)
            assert len(sales.messages("Site")) == len(sales.messages("Junk")) == 1
        add(2)
        assert "may hide" in findings(daemon, "warn")["dovecot"]
        apply(daemon, "dovecot", dovecot.config)
        assert all(f"{name}.sieve" in scripts_in_use() for name in ("before2", "after2", "mark-spam", "file-spam"))
        assert "dovecot" not in findings(daemon, "warn", "fail")
        assert "renumber" not in apply(daemon, "dovecot", dovecot.config, "--remove")
        assert "before2.sieve" in scripts_in_use() and "/spamd/" not in scripts_in_use()


@pytest.mark.parametrize(("existing", "used"), [("Archive", "Junk"), *((name, name) for name in ("Spam", "Pourriel"))])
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
