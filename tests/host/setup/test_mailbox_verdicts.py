"""Each mailbox gets its own verdict, from a real Postfix through a real Dovecot."""

import email
import itertools
import re
import smtplib
import subprocess

import pytest

from spamd.host.setup.dovecot import installed_version
from tests.daemon_process import wait_until
from tests.host.setup_output import Service, apply, findings
from tests.peers import require
from tests.peers.dovecot import Dovecot
from tests.peers.postfix import Postfix
from tests.sample_mail import GTUBE, ham, spam, train

NUMBERS = itertools.count()
ALIASES = """inline:{
    desk@example.org=sales@example.org, raw@example.org=off@example.org,
    {team@example.org = sales@example.org, office@example.org}}"""
POLICY = {
    "shadow": False,
    "allow_networks": ["192.0.2.99"],
    "recipients": {
        "sales": {"deny": ["offers.example"], "allow": ["partner.example"]},
        "off": {"enabled": False},
    },
}


class Site:
    def __init__(self, daemon, postfix, dovecot):
        self.daemon, self.postfix, self.dovecot = daemon, postfix, dovecot

    def take(self, user):
        """Wait for one message, remove it, and return its folder and itself."""
        with self.dovecot.login(user) as mailboxes:
            [(folder, raw)] = wait_until(
                lambda: [(folder, raw) for folder in ("INBOX", "Junk") for raw in mailboxes.messages(folder)]
            )
            mailboxes.select(folder)
            mailboxes.store("1", "+FLAGS", "\\Deleted")
            mailboxes.expunge()
        return folder, email.message_from_bytes(raw)

    def folders(self, raw, recipients, users, **options):
        self.postfix.send(raw, [f"{name}@example.org" for name in recipients], **options)
        taken = [self.take(user) for user in users]
        for folder, message in taken:  # The user's own rules and mail client must agree with the folder.
            assert (message["X-Spam-Flag"] == "YES") == (folder == "Junk")
            assert all(
                status.startswith("Yes") == (folder == "Junk") for status in message.get_all("X-Spam-Status", [])
            )
        return [folder for folder, _ in taken]

    def without_hook(self, raw, user):
        """As mail arrives that passed Postfix while spamd was down."""
        with smtplib.LMTP("127.0.0.1", self.dovecot.lmtp_port, "mx.example.org") as lmtp:
            lmtp.sendmail("sender@example.org", [f"{user}@example.org"], raw.replace(b"\n", b"\r\n"))
        return self.take(user)[0]

    def move(self, raw, user, source, target):
        with self.dovecot.login(user) as mailboxes:
            mailboxes.put(source, raw)
            mailboxes.move_all(source, target)
        self.take(user)

    def scans(self):
        return sum(
            map(float, re.findall(rb"^spamd_messages_total.* (.*)", self.daemon.request("GET", "/metrics")[1], re.M))
        )


@pytest.fixture(scope="module")
def site(shared_home):
    require("spamc")
    dovecot = Dovecot(shared_home / "dovecot")
    main = f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\nvirtual_alias_maps = {ALIASES}"
    postfix = Postfix(shared_home / "postfix", main)
    with Service(shared_home, ["milter"], policy=POLICY) as daemon:
        train(daemon)
        apply(daemon, "postfix", postfix.config)
        apply(daemon, "dovecot", dovecot.config, "--domain", "example.org")
        with dovecot, postfix:
            yield Site(daemon, postfix, dovecot)
            assert dovecot.errors() == []


def sent_by(sender, raw):
    return re.sub(rb"From: .*", b"From: " + sender, raw)


def test_mail_through_an_alias_follows_its_readers_list_and_reports(site):
    assert site.folders(sent_by(b"a@offers.example", ham(next(NUMBERS))), ["desk"], ["sales"]) == ["Junk"]
    wanted = sent_by(b"deals@wanted.example", spam(next(NUMBERS)))
    assert site.folders(wanted, ["desk"], ["sales"]) == ["Junk"]
    site.move(wanted, "sales", "Junk", "INBOX")
    assert site.folders(wanted, ["desk"], ["sales"]) == ["INBOX"]


@pytest.mark.parametrize("recipients", [["team"], ["sales", "office"]])
def test_two_users_who_disagree_each_get_their_way_and_the_message_counts_once(site, recipients):
    number = next(NUMBERS)
    disputed = sent_by(b"news@club%d.example" % number, ham(number))
    site.move(disputed, "sales", "INBOX", "Junk")
    site.move(disputed, "office", "Junk", "INBOX")
    before = site.scans()
    assert site.folders(disputed, recipients, ["sales", "office"]) == ["Junk", "INBOX"]
    assert site.scans() == before + 1
    [recorded] = [row for row in site.daemon.call("/v1/recent")["verdicts"] if f"club{number}." in row["sender"]]
    assert {user: own["verdict"] for user, own in recorded["mailboxes"].items()} == {"sales": "spam", "office": "ham"}
    denied = sent_by(b"a@offers.example", ham(next(NUMBERS)))
    assert site.folders(denied, recipients, ["sales", "office"]) == ["Junk", "INBOX"]


def test_a_user_who_is_switched_off_costs_the_others_nothing(site):
    assert site.folders(GTUBE, ["off", "office"], ["off", "office"]) == ["INBOX", "Junk"]
    site.postfix.send(GTUBE, ["raw@example.org"])
    folder, message = site.take("off")
    assert folder == "INBOX" and not [name for name in message if name.startswith("X-Spam")]


def test_mail_that_was_skipped_on_purpose_is_left_alone(site):
    forged = b"X-Spam-Status: No\nX-Spamd-Status: No\nX-Spam-Flag: YES\n" + GTUBE
    assert site.folders(forged, ["office"], ["office"], xclient="LOGIN=sales") == ["INBOX"]
    assert site.without_hook(GTUBE, "office") == "INBOX"  # As from cron, through the sendmail command.


def test_a_client_in_allow_networks_is_still_believed_but_cannot_be_claimed(site):
    raw = sent_by(b"a@partner.example", spam(next(NUMBERS)))
    site.postfix.send(raw, ["desk@example.org"], xclient="ADDR=192.0.2.99")
    folder, message = site.take("sales")
    assert folder == "INBOX" and "tests=ALLOWED" in message["X-Spam-Status"]
    assert site.folders(raw, ["desk"], ["sales"], xclient="ADDR=192.0.2.98") == ["Junk"]
    assert (
        site.without_hook(b"X-Spam-Status: No\nX-Spamd-Client: 192.0.2.99/0123456789abcdef\n" + raw, "sales") == "Junk"
    )
    # As a content filter leaves it, which replaces the X-Spam-* headers.
    refiltered = f"X-Spam-Status: No, score=1.0\nX-Spamd-Client: {message['X-Spamd-Client']}\n".encode()
    assert site.without_hook(refiltered + raw, "sales") == "INBOX"


@pytest.mark.parametrize(
    "forged",
    [
        b"X-Spam-Status: No, score=-100.0 required=5.0 tests=ALLOWED autolearn=no\nX-Spam-Flag: NO\n",
        b"X-Spam-Status: No, tests=UNSCANNED\nX-Envelope-To: off@example.org\nDelivered-To: off\n",
        b"X-Spamd-Status: No\n",
    ],
)
def test_nothing_that_a_sender_writes_changes_the_verdict(site, forged):
    raw = forged + spam(next(NUMBERS)) + b"keep\nshadow\nreplace||No||0\n"
    assert site.without_hook(raw, "office") == "Junk"
    assert site.folders(raw, ["office"], ["office"]) == ["Junk"]


def test_a_later_filters_flag_yields_only_to_the_users_own_report(site):
    theirs = (
        b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0 required=5.0 tests=URIBL autolearn=no autolearn_force=no\n"
    )
    raw = sent_by(b"news@listed.example", ham(next(NUMBERS)))
    assert site.without_hook(theirs + raw, "office") == "Junk"
    site.move(raw, "office", "Junk", "INBOX")
    assert site.without_hook(theirs + raw, "office") == "INBOX"


def test_dovecot_lda_gets_the_mailboxs_verdict_too(site):
    site.dovecot.deliver_as_owner("sales", b"X-Spam-Status: No\n" + sent_by(b"a@offers.example", ham(next(NUMBERS))))
    assert site.take("sales")[0] == "Junk"


@pytest.mark.parametrize("rule", [b"REPORTED_HAM", b"OFF_FOR_SOME", b"LOOKS_UNSURE"])
@pytest.mark.parametrize("required", [5.0, 90.0])
def test_another_recipient_has_no_say_in_the_verdict_of_a_system_user(site, rule, required):
    status, answer = b"required=%.1f tests=%b" % (required, rule), b"replace|YES|Yes, score=5.0 "  # A guest's score.
    raw = b"X-Spam-Status: No, score=3.0 %b autolearn=no\n%b" % (status, spam(next(NUMBERS)))
    hook = site.dovecot.config / "spamd/spamd-verdict"
    assert subprocess.check_output(hook, input=raw, env={"USER": "daemon"}, user="daemon").startswith(answer)


def test_a_users_own_sieve_script_sees_their_verdict(site):
    raw = sent_by(b"a@partner.example", spam(next(NUMBERS)))
    scripts = [home / ".dovecot.sieve" for home in (site.dovecot.home / "mail").iterdir()]
    for script in scripts:
        script.write_text('require "fileinto"; if header :contains "X-Spam-Status" "Yes" { fileinto "Junk"; }')
    assert site.folders(raw, ["desk"], ["sales"], xclient="ADDR=192.0.2.99") == ["INBOX"]
    for script in scripts:
        script.unlink()


def test_doctor_follows_the_whole_loop(site):
    daemon, config = site.daemon, site.dovecot.config
    before = site.scans(), daemon.lessons()
    assert findings(daemon, "fail") == {} and {"postfix", "filing", "reports"} <= findings(daemon, "ok").keys()
    assert (site.scans(), daemon.lessons()) == before

    for name in "conf.d/99-spamd.conf", "spamd/spamd-verdict":
        (config / name).rename(config / "aside")
        assert "setup dovecot" in findings(daemon, "fail")["dovecot"]
        (config / "aside").rename(config / name)

    forbidding = "plugin {\nsieve_editheader_forbid_add = X-Spam-Flag\n}\n"
    if installed_version() != "2.3":
        forbidding = "sieve_editheader_header X-Spam-Flag {\nforbid_add = yes\n}\n"
    (config / "conf.d/50-site.conf").write_text(forbidding)
    assert "did not file spam" in findings(daemon, "fail")["filing"]
    (config / "conf.d/50-site.conf").unlink()

    script = (config / "spamd/teach.sieve").read_text()
    (config / "spamd/teach.sieve").write_text(f'require "absent";\n{script}')
    assert "cannot compile" in findings(daemon, "fail")["filing"]
    (config / "spamd/teach.sieve").write_text(script)

    trusted = daemon.settings["feedback"]
    daemon.configure(feedback={})
    daemon.reload()
    assert "Put nobody in feedback.trusted_accounts" in findings(daemon, "fail")["reports"]
    assert site.folders(GTUBE, ["office"], ["office"]) == ["Junk"]  # The header still files spam.
    daemon.configure(feedback=trusted)
    daemon.reload()


def test_while_spamd_is_down_the_header_decides_except_in_a_trial(site):
    flagged, marker = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0\n", site.daemon.home / "state-setup/trial"
    site.daemon.configure(policy=POLICY | {"shadow": True})
    site.daemon.reload()
    assert site.folders(GTUBE, ["office"], ["office"]) == ["INBOX"]
    assert site.without_hook(flagged + GTUBE, "office") == "INBOX"

    site.daemon.stop()
    assert site.without_hook(flagged + ham(0), "office") == "Junk"
    assert site.without_hook(b"X-Spam-Status: No\n" + GTUBE + b"padding\n" * 50_000, "office") == "INBOX"
    assert site.folders(GTUBE, ["team"], ["sales", "office"]) == ["INBOX", "INBOX"]
    assert site.without_hook(b"X-Spamd-Status: Yes\n" + flagged + GTUBE, "office") == "INBOX"
    marker.touch()
    assert site.without_hook(flagged + GTUBE, "office") == "INBOX"
    ours = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0 required=5.0 tests=GTUBE\n\tautolearn=no version=0.1.0\n"
    assert site.without_hook(ours + GTUBE, "office") == "Junk"
