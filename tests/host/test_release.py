"""`spamd release`, the console's button and `spamd summary`, on a Debian host with Postfix and Dovecot."""

import email
import email.policy
import json
import re
import smtplib

import pytest
from playwright.sync_api import expect

from tests.daemon_process import wait_until
from tests.host.test_whole_site import SET_UP, file_old_mail
from tests.peers import debian, require
from tests.peers.chromium import chromium
from tests.peers.debian import USERS
from tests.peers.dovecot import Mailboxes
from tests.sample_mail import GTUBE, spam

SALES, OFFICE, SHOP = USERS
HELD = "held@a.example"  # Its spam is held. It stands for OFFICE.


@pytest.fixture(scope="module")
def host(shared_home):
    with debian.running(shared_home) as host:
        host.run(f"postconf 'virtual_alias_maps=inline:{{ {HELD}={OFFICE} }}'")
        host.start_servers()
        file_old_mail()
        for command in SET_UP:
            host.run(command)
        configure(host, f"policy.recipients.{HELD}.quarantine_score=5")
        yield host


@pytest.fixture(autouse=True)
def _empty_folders(host):
    for user in USERS:
        host.run(f"doveadm expunge -u {user} mailbox Junk all; doveadm expunge -u {user} mailbox INBOX all")


def configure(host, change):
    host.run(f"spamd config --set {change}; systemctl reload spamd-bayes")


def send(host, raw, *recipients):
    """Return the id of its verdict, once it is delivered or held."""
    with smtplib.SMTP("127.0.0.1", 25, "client.example.org") as session:
        session.docmd("XCLIENT", "ADDR=192.0.2.7")
        session.sendmail("sender@example.org", recipients, raw.replace(b"\n", b"\r\n"))
    wait_until(lambda: not re.search('"queue_name": "(?!hold)', host.run("postqueue -j")))
    return json.loads(host.run("spamd find --limit 1 --json"))["verdicts"][0]["id"]


def mail(user, folder):
    with Mailboxes(143, user) as mailboxes:
        return [email.message_from_bytes(raw, policy=email.policy.default) for raw in mailboxes.messages(folder)]


def numbers(user):
    """Of the sample messages in the inbox, and of those in Junk."""
    return [[int(message["Subject"].split()[-1]) for message in mail(user, folder)] for folder in ("INBOX", "Junk")]


def reports(host, number):
    entries = json.loads(host.run("spamd history --kind report --json"))["entries"]
    return sorted((each["user"], each["label"]) for each in entries if each["subject"].endswith(f" {number}"))


def test_only_that_message_leaves_junk_and_only_for_those_named(host):
    same_id = re.search(rb"Message-ID: .*", spam(1))[0]
    send(host, re.sub(rb"Message-ID: .*", same_id, spam(2)), SALES)
    wanted = send(host, spam(1), SALES, SHOP)
    assert f"ID:         {wanted}" in host.run("spamd find --limit 1")

    assert f"inbox of {SALES}," in host.run(f"spamd release {wanted} --user {SALES}")
    assert (numbers(SALES), numbers(SHOP), reports(host, 1)) == ([[1], [2]], [[], [1]], [(SALES, "ham")])

    answer = json.loads(host.run(f"spamd release 17 {wanted} --json", check=False))
    assert list(answer["released"]) == [wanted] and "no longer in the record" in answer["failed"]["17"]
    assert (numbers(SHOP), reports(host, 1)) == ([[1], []], [(SALES, "ham"), (SHOP, "ham")])
    assert re.search("not held, nor in the Junk.*\n65", host.run(f"spamd release {wanted} 2>&1 || echo $?"))


def test_held_mail_is_listed_and_reaches_the_inbox_by_either_id(host):
    assert host.run("spamd release --list") == "No mail is held.\n"
    first = send(host, spam(3), HELD)
    send(host, b"X-Note: caf\xe9\n" + GTUBE.replace(b"Filter test", b"\x1b[2J 4"), HELD)
    assert "[2J 4" in (listing := host.run("spamd release --list")) and "\x1b" not in listing

    assert f"Delivered for {OFFICE}" in host.run(f"spamd release {first}")
    assert (numbers(OFFICE), reports(host, 3)) == ([[3], []], [(OFFICE, "ham")])
    assert "X-Spam-Flag" not in mail(OFFICE, "INBOX")[0]

    # No lesson makes GTUBE good, so this one has to be fetched from Junk.
    [left] = json.loads(host.run("spamd release --list --json"))["held"]
    host.run(f"spamd release {left['id']}")
    assert numbers(OFFICE) == [[3, 4], []] and host.run("postqueue -j") == ""


def test_mail_that_something_else_holds_stays_held(host):
    host.run("postconf smtpd_sender_restrictions=check_sender_access,static:HOLD; postfix reload >/run/said 2>&1")
    wanted = send(host, spam(5), SALES)
    host.run("postconf -X smtpd_sender_restrictions; postfix reload >/run/said 2>&1")
    assert "not held" in host.run(f"spamd release {wanted} 2>&1", check=False)
    assert '"hold"' in host.run("postqueue -j; postsuper -d ALL 2>/dev/null") and reports(host, 5) == []


def test_the_consoles_button_has_root_release_it(host):
    require("systemd-socket-activate")
    junked, held = send(host, spam(6), SALES, SHOP), send(host, GTUBE.replace(b"test", b"7"), HELD)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:7832/#message?id={junked}&user={SHOP}")
        page.get_by_label("Token").fill(host.run("cat /var/lib/spamd/token").strip())
        page.keyboard.press("Enter")
        button, outcome = page.get_by_role("button", name=f"Release to {SHOP}"), page.locator(".release .outcome")
        button.click()
        expect(outcome).to_contain_text(f"run `sudo spamd release {junked}`")

        host.run("systemctl start spamd-bayes-release.socket")
        button.click()
        expect(outcome).to_contain_text(f"Moved from Junk to the inbox of {SHOP}")
        assert (numbers(SALES), numbers(SHOP)) == ([[], [6]], [[6], []])
        expect(page.locator(".users tr", has_text=SHOP)).to_contain_text("Ham")
        button.click()
        expect(outcome).to_contain_text("It is not held")

        page.goto(f"http://127.0.0.1:7832/#message?id={held}")
        page.get_by_role("button", name="Release", exact=True).click()
        expect(outcome).to_contain_text(f"Delivered for {OFFICE}")
        assert numbers(OFFICE) == [[7], []]


def test_a_summary_lists_doubtful_mail_once_as_plain_text_and_is_never_learned(host):
    def raffle(subject):
        return f"From: <b>Club</b> <club@town.example>\nSubject: {subject}\nX-Spam-Flag: YES\n\nA raffle.\n".encode()

    configure(host, "policy.other_filter=spamassassin")
    send(host, raffle("=?utf-8?q?See_http://pay.example/now=0ABcc:_x?="), SALES)
    send(host, spam(8), SALES, SHOP)
    with Mailboxes(143, SALES) as mailboxes:
        mailboxes.put("Junk", raffle("Read already"), "\\Seen")
        mailboxes.put("Junk", raffle("Too old"), days_old=9)
        mailboxes.put("Junk", b"From: club@town.example\nSubject: Filed by their own rule\n\nA raffle.\n")

    printed = host.run("spamd summary --dry-run")
    assert printed.startswith(f"{SALES}: 1 message in your Junk") and SHOP not in printed and not mail(SALES, "INBOX")
    assert host.run("spamd summary") == f"{SALES}: Sent a summary.\n" and not mail(SHOP, "INBOX")
    [summary] = mail(SALES, "INBOX")
    assert summary.get_content_type() == "text/plain" and "move it from Junk" in (text := summary.get_content())
    assert re.search(r"Subject: See http\[:\]//pay\[\.\]example/now\S*\s?Bcc: x\r\n", text)
    assert "club[@]town[.]example" in text and host.run(f"spamd summary --user {SALES}") == ""

    with Mailboxes(143, SALES) as mailboxes:
        [raw] = mailboxes.messages("INBOX")
        mailboxes.put("Archive", raw, "\\Seen \\Answered", days_old=5)
        mailboxes.move_all("INBOX", "Junk")
    assert json.loads(host.run("spamd sweep --json"))["unreadable"] == 0
    assert "summary that spamd wrote" in host.run("spamd learn ham /var/vmail/a.example/sales/Maildir/.Archive 2>&1")
    assert json.loads(host.run("spamd history --search 'may be good mail' --json"))["total"] == 0
    assert host.errors() == []
