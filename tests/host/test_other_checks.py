"""The commands of docs/blocklists-and-viruses.md, typed on a stock Debian host with a DNS server of its own."""

import json
import re
import smtplib
from email.message import EmailMessage

import pytest

from scripts.generate_files import ROOT
from tests.daemon_process import accepts, wait_until
from tests.peers import debian, require
from tests.peers.dns_server import answering
from tests.peers.dovecot import Mailboxes

BANK, STRANGER, LISTED = "192.0.2.7", "192.0.2.8", "192.0.2.9"
RECORDS = {
    "bank.example": f"v=spf1 ip4:{BANK} ~all",
    "_dmarc.bank.example": "v=DMARC1; p=reject",
    "9.2.0.192.zen.spamhaus.org": "127.0.0.2",
    "8.2.0.192.zen.spamhaus.org": "127.255.255.254",  # Its error reply.
}
POLICYD = """
sed -i /^SPF/d /etc/opendmarc.conf
printf 'Header_Type = AR\\nAuthserv_Id = mx.a.example\\n' >>/etc/postfix-policyd-spf-python/policyd-spf.conf
postconf -M 'spf/unix = spf unix - n n - 0 spawn user=policyd-spf argv=/usr/bin/policyd-spf'
postconf 'smtpd_recipient_restrictions = check_policy_service unix:private/spf'
"""


def typed(heading):
    section = (ROOT / "docs/blocklists-and-viruses.md").read_text().partition(f"## {heading}")[2]
    return re.sub(r"(?m)^apt-get .*", "", re.search(r"```sh\n(.*?)```", section, re.S)[1])


@pytest.fixture
def host(home):
    for program in "opendkim", "opendmarc", "policyd-spf", "clamd", "clamav-milter":
        require(program)
    with debian.running(home) as host, answering("127.0.0.1", RECORDS):
        host.run("echo nameserver 127.0.0.1 >/etc/resolv.conf; ip address add 192.0.2.0/24 dev lo")
        host.run("postconf mynetworks=127.0.0.1 postscreen_greet_wait=1s; systemctl restart dovecot")
        host.run("spamd setup systemd | sh -e; spamd allow add bank.example")
        yield host


def reply(client, sender="alerts@bank.example", *, attachment=None, results=None):
    message = EmailMessage()
    if results:
        message["Authentication-Results"] = results
    message["From"], message["Subject"] = sender, "Your statement"
    message.set_content("It is ready.")
    if attachment:
        message.add_attachment(b"Not much of a file.", "application", "octet-stream", filename=attachment)
    try:
        with smtplib.SMTP("127.0.0.1", 25, "client.example.org", source_address=(client, 0)) as session:
            session.send_message(message, sender, debian.USERS[0])
    except smtplib.SMTPRecipientsRefused as refusal:
        return refusal.recipients[debian.USERS[0]][0]
    except smtplib.SMTPDataError as refusal:
        return refusal.smtp_code
    return 250


def first_message():
    with Mailboxes(143, debian.USERS[0]) as mailboxes:
        return wait_until(lambda: mailboxes.messages("INBOX"))[0]


def test_blocklists_dmarc_and_clamav_work_beside_spamd(host):
    for heading in "Blocklists", "SPF", "Viruses":
        host.run(typed(heading))
    wait_until(lambda: all(map(accepts, (8891, 8893, 7357))))
    assert reply(BANK, attachment="statement.pdf") == 250 and b"tests=ALLOWED" in first_message()
    assert reply(STRANGER, "news@shop.example") == 250
    assert reply(LISTED, "news@shop.example") == reply(STRANGER) == reply(BANK, attachment="invoice.pdf.EXE") == 550
    findings = json.loads(host.run("spamd doctor --json"))["findings"]
    assert [each["level"] for each in findings if each["check"] in ("postfix", "dkim")] == ["ok", "ok"]


def test_opendmarc_still_gets_the_result_of_policyd_spf(host):
    host.run(typed("SPF").replace("systemctl", f"{POLICYD}\nsystemctl restart postfix\nsystemctl"))
    wait_until(lambda: all(map(accepts, (8891, 8893))))
    assert reply(BANK) == 250 and b"dmarc=pass" in first_message()
    for forged in "dkim=pass header.d", "spf=none (a);dkim/1=pass header.d":
        assert reply(STRANGER, results=f"mx.a.example; {forged}=bank.example") == 550, forged
    host.run("sed -i '/^if/d; /^endif/d' /etc/postfix/spamd-forged-results")
    assert "removes policyd-spf's result" in host.run("spamd doctor", check=False)
