"""The commands of docs/switch.md, typed on a stock Debian host."""

import email
import imaplib
import json
import smtplib
import time

import pytest

from tests.daemon_process import wait_until
from tests.peers import debian
from tests.peers.debian import USERS
from tests.peers.dovecot import Mailboxes
from tests.sample_mail import GTUBE, ham, spam

LAST_WEEK = imaplib.Time2Internaldate(time.time() - 7 * 86400)
RAFFLE = b"From: club@town.example\nSubject: Saturday\nMessage-ID: <1@town.example>\n\nA raffle, with one prize.\n"
SET_UP = [f"spamd setup {server} | sh -e" for server in ("systemd", "dovecot", "postfix")]


@pytest.fixture
def host(home):
    with debian.running(home) as host:
        yield host


def file_old_mail():
    """What users have done anyway: read their mail, and left spam in Junk."""
    for place, user in enumerate(USERS, 1):
        with Mailboxes(143, user) as mailboxes:
            mailboxes.create("Junk")
            mailboxes.create("Archive")
            for number in range(place * 1000, place * 1000 + 40):
                mailboxes.append("Archive", "\\Seen", LAST_WEEK, ham(number))
                mailboxes.append("Junk", None, LAST_WEEK, spam(number))


def deliver(raw, user, client="192.0.2.7", others=()):
    """Send mail from outside. Returns the folder that it lands in, and the message, which is then removed."""
    with smtplib.SMTP("127.0.0.1", 25, "client.example.org") as session:
        session.docmd("XCLIENT", f"ADDR={client}")
        session.sendmail("sender@example.org", [user, *others], raw.replace(b"\n", b"\r\n"))
    return arrival(user)


def arrival(user):
    with Mailboxes(143, user) as mailboxes:

        def take():
            for folder in "INBOX", "Junk":
                if mailboxes.select(folder)[0] == "OK" and (
                    found := mailboxes.search(None, "HEADER Received mx")[1][0]
                ):
                    message = email.message_from_bytes(mailboxes.fetch(found, "(BODY.PEEK[])")[1][0][1])
                    mailboxes.store(found, "+FLAGS", "\\Deleted")
                    mailboxes.expunge()
                    return folder, message
            return None

        return wait_until(take)


def faults(host):
    report = json.loads(host.run("spamd doctor --json", check=False))
    return [f"{finding['check']}: {finding['text']}" for finding in report["findings"] if finding["level"] == "fail"]


def test_from_setup_to_spam_in_junk_with_nobody_typing_learn(host):
    host.start_servers()
    file_old_mail()
    for command in SET_UP:
        host.run(command)

    assert [deliver(raw, user)[0] for user in USERS for raw in (spam(1), ham(1))] == ["Junk", "INBOX"] * 3
    assert faults(host) == []
    # Debian's own userdb is left on. It lists the host's services, and hides that the static one lists nobody.
    assert json.loads(host.run("spamd sweep --json"))["failed"] == 0
    assert {entry["source"] for entry in json.loads(host.run("spamd history --json"))["entries"]} == {"sweep"}

    with Mailboxes(143, "sales@b.example") as mailboxes:
        mailboxes.put("INBOX", ham(2))
        mailboxes.move_all("INBOX", "Junk")
    assert [deliver(ham(2), user)[0] for user in USERS] == ["INBOX", "INBOX", "Junk"]
    host.run("systemctl start spamd-bayes-sweep; systemctl start spamd-bayes-spool")
    assert host.errors() == []

    host.run("systemctl stop spamd-bayes; userdel spamd; systemctl restart dovecot")  # The wrong way to leave.
    assert deliver(ham(3), USERS[0])[0] == "INBOX"


def test_install_trial_live_and_back_out_beside_spamassassin(host):
    def treatment():
        """Each message's folder and subject, and all that SpamAssassin wrote."""
        found = [deliver(raw, user) for raw, user in zip(mail, USERS * 2, strict=True)]
        marks = [
            [item for item in message.items() if item[0].startswith(("X-Spam-", "Subject"))] for _, message in found
        ]
        return [folder for folder, _ in found], marks, [message["X-Spamd-Status"] for _, message in found]

    plain_spam = b"From: rich@crypto.example\nSubject: FREE bonus\nMessage-ID: <1@crypto.example>\n\n" + (
        b"Act now, this exclusive offer expires at midnight!\nLuxury replica watches at unbeatable discount prices!\n"
    )
    mail = [spam(1), ham(1), GTUBE, ham(2) + b"The raffle prize is a fruit basket.\n", ham(3), plain_spam]
    host.add_spamassassin()
    host.start_servers()
    settings = "postconf -n; postconf -M; doveconf -n"
    before, (folders, marks, _) = host.run(settings), treatment()
    assert folders[:5] == ["Junk", "INBOX", "Junk", "Junk", "INBOX"] and "SpamAssassin" in str(marks[1])

    for command in SET_UP:
        host.run(command.replace("postfix", "postfix --when-down defer"))
    assert "default_action=accept" in host.run("postconf smtpd_milters")
    untaught = treatment()
    assert untaught[:2] == (folders, marks) and "NOT_READY" in untaught[2][1]
    file_old_mail()
    host.run("systemctl start spamd-bayes-sweep")
    taught = treatment()
    assert taught[:2] == (folders, marks)
    assert [status[:2] for status in taught[2]] == ["Ye", "No", "Ye", "No", "No", "Ye"]
    comparison = wait_until(lambda: (found := json.loads(host.run("spamd compare --json")))["messages"] and found)
    assert comparison["filter"] == "SpamAssassin" and faults(host) == []

    script = host.run("spamd setup live b.example")
    assert "would have junked 1 message that SpamAssassin delivered" in script and "FREE bonus" in script
    assert "shows no mail" in host.run("spamd setup live a.example")
    host.run("spamd setup live b.example | sh -e")
    assert [deliver(plain_spam, user)[0] for user in USERS] == ["INBOX", "INBOX", "Junk"]
    assert deliver(plain_spam, USERS[2], others=USERS[:1])[0] == "Junk" and arrival(USERS[0])[0] == "INBOX"
    assert faults(host) == []

    host.run("spamd setup live | sh -e")
    folder, message = deliver(RAFFLE, USERS[0])
    assert folder == "Junk" and "tests=OTHER_FILTER" in message["X-Spam-Status"]
    live = treatment()
    assert live[0] == ["Junk", "INBOX", "Junk", "INBOX", "INBOX", "Junk"] and "SpamAssassin" not in str(live[1])
    assert host.run("postconf -h smtpd_milters").endswith(
        "spamass.sock, { inet:127.0.0.1:7831, default_action=tempfail }\n"
    )
    assert faults(host) == []

    for server in "postfix", "dovecot", "systemd":
        host.run(f"spamd setup {server} --remove | sh -e")
    host.run("userdel spamd; systemctl restart dovecot")
    assert treatment() == (folders, marks, [None] * 6) and host.run(settings) == before
    assert host.errors() == []


def test_rspamds_verdict_counts_and_the_sites_own_applications_are_spared(host):
    host.add_rspamd()
    host.run("postconf mynetworks=127.0.0.1,10.0.0.0/8")
    host.start_servers()
    file_old_mail()
    for command in *SET_UP, "spamd setup live | sh -e", f"spamd allow add town.example --user {USERS[1]}":
        host.run(command)
    assert deliver(RAFFLE.replace(b"prize", b"cake"), USERS[0])[0] == "INBOX"
    assert deliver(b"X-Spam: No\n" + RAFFLE, USERS[0], others=USERS[1:2])[0] == "Junk"
    assert arrival(USERS[1])[0] == "INBOX"
    folder, message = deliver(ham(2) + b"The raffle prize is a fruit basket.\n", USERS[0])
    assert (folder, message["X-Spam"]) == ("INBOX", "Yes")

    offer = b"From: shop@a.example\n" + spam(1).partition(b"\n")[2]
    relayed = b"Received: from mail.example ([192.0.2.7]) by gateway\n" + offer
    assert [deliver(raw, USERS[0], "10.0.0.7")[0] for raw in (offer, relayed)] == ["INBOX", "Junk"]
