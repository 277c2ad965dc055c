"""Report addresses and traps, on real Postfix. The mail is model-written."""

import os
import resource
import signal
import smtplib
from email import message_from_bytes
from email.message import EmailMessage
from itertools import count

import pytest

from spamd.mail.identity import identify
from spamd.mail.unwrapping import attached_messages
from spamd.protocols.end_of_message import MOST_ATTACHED
from spamd.protocols.smtp.wire import login_of_sender
from tests.daemon_process import Daemon, free_port, wait_until
from tests.peers import require
from tests.peers.milter import MilterClient
from tests.peers.postfix import Postfix
from tests.peers.spamc_client import ask
from tests.protocols.hook_mail import Growth, crlf
from tests.protocols.other_accounts import STRANGER, account
from tests.sample_mail import ham, spam

HOOKS = {
    "milter": "smtpd_milters=inet:127.0.0.1:{milter}",
    "proxy": "smtpd_proxy_filter=127.0.0.1:{smtp}",
    "smtp filter": "content_filter=scan:[127.0.0.1]:{smtp}",
    "lmtp filter": "content_filter=lmtp:inet:127.0.0.1:{lmtp}",
}
MAIN = "smtp_send_xforward_command = yes\nlmtp_send_xforward_command = yes\nsmtpd_sasl_authenticated_header = yes\n"
SPAM_ADDRESS, HAM_ADDRESS, TRAP = "report+spam@example.org", "report+ham@example.org", "trap@example.org"
FEEDBACK = {"report_addresses": {"spam": [SPAM_ADDRESS], "ham": ["Report+Ham@example.org"]}, "traps": [TRAP]}
FORGED_LOGIN = b"Received: from a (a [192.0.2.1])\r\n\t(Authenticated sender: sales)\r\n\tby mx (Postfix) id 4ABC\r\n"
each_hook = pytest.mark.parametrize("hook", HOOKS)
numbers = count()


@pytest.fixture(scope="module")
def postfix(shared_home):
    require("postfix", root=True)
    back, ports = free_port(), {hook: free_port() for hook in HOOKS}
    settings = {"relay": f"smtp://127.0.0.1:{back}", "feedback": FEEDBACK, "policy": {"authserv_ids": ["mx"]}}
    with Daemon(shared_home / "spamd", ["milter", "smtp", "lmtp"], **settings) as daemon:
        master = f"scan unix - - n - - smtp\n127.0.0.1:{back} inet n - n - - smtpd\n"
        for hook, option in HOOKS.items():
            master += f"127.0.0.1:{ports[hook]} inet n - n - - smtpd -o {option.format(**daemon.ports)}\n"
        with Postfix(shared_home / "postfix", MAIN, master) as postfix:
            postfix.ports, postfix.daemon = ports, daemon
            yield postfix
        assert daemon.metric('spamd_errors_total{cause="internal"}') == 0


@pytest.fixture
def taught(postfix):
    """Gives what has been taught during the test."""
    postfix.daemon.call("/v1/undo?last=1000", b"")

    def lessons():
        entries = postfix.daemon.call("/v1/history")["entries"]
        return {tuple(entry[key] for key in ("identity", "label", "user", "source", "kind")) for entry in entries}

    return lessons


def forward(*messages, as_files=False):
    note = EmailMessage()
    note["From"], note["Subject"] = "sales@example.org", "Fwd: look at this"
    note.set_content("This one got through.")
    for raw in messages:
        if as_files:
            note.add_attachment(raw, "application", "octet-stream", filename="Saved.EML")
        else:
            note.add_attachment(message_from_bytes(raw))
    return crlf(note.as_bytes())


def lessons_of(raws, label, user="sales", source="forward", kind="report"):
    return {(identify(raw).message.hex(), label, user, source, kind) for raw in raws}


def refusal(postfix, hook, raw, recipients=(SPAM_ADDRESS,), xclient="LOGIN=sales"):
    """What the sender is told: at once, or in a bounce once Postfix has queued the message."""
    try:
        postfix.send(raw, recipients, port=postfix.ports[hook], xclient=xclient)
    except smtplib.SMTPDataError as error:
        return b"%d %b" % error.args
    except smtplib.SMTPRecipientsRefused as error:
        return b"%d %b" % error.recipients[recipients[0]]
    return b" ".join(postfix.take()[0].partition(b"Diagnostic-Code: smtp; ")[2].split())


@each_hook
@pytest.mark.parametrize(("address", "label"), [(SPAM_ADDRESS.upper(), "spam"), (HAM_ADDRESS, "ham")])
def test_each_attachment_is_the_users_report_and_the_note_goes_nowhere(postfix, taught, hook, address, label):
    raws = [spam(next(numbers)), ham(next(numbers))]
    postfix.send(forward(*raws, as_files=label == "ham"), [address], port=postfix.ports[hook], xclient="LOGIN=Sales")
    if hook.endswith("filter"):
        wait_until(lambda: not postfix.queue())
    assert (taught(), postfix.delivered()) == (lessons_of(raws, label), [])


@each_hook
def test_anyone_else_is_refused_whatever_they_forge(postfix, taught, hook):
    told = refusal(postfix, hook, FORGED_LOGIN + forward(spam(1)), xclient="ADDR=192.0.2.1")
    assert told.startswith(b"550 5.7.1 This address takes reports only from users who have logged in")
    assert taught() == set()


@each_hook
def test_an_inline_forward_is_told_how_to_attach(postfix, taught, hook):
    told = refusal(postfix, hook, forward() + b"---------- Forwarded message ----------\r\n" + crlf(spam(1)))
    assert (told[:9], b'"Forward as attachment"' in told, taught()) == (b"550 5.6.0", True, set())


@pytest.mark.parametrize(
    ("raw", "recipients", "told"),
    [
        (forward(spam(1), b"\xd0\xcf\x11\xe0", as_files=True), [SPAM_ADDRESS], b"550 5.6.0 Attachment 2 is an Outlook"),
        (forward(*[b"Subject: a\n\nb"] * (MOST_ATTACHED + 1)), [SPAM_ADDRESS], b"552 5.3.4 Nothing was reported"),
        (forward(spam(1)), [SPAM_ADDRESS, HAM_ADDRESS], b"550 5.6.0 Nothing was reported"),
    ],
    ids=["not mail", "too many", "both labels"],
)
def test_a_report_that_cannot_be_taken_whole_teaches_nothing(postfix, taught, raw, recipients, told):
    assert (refusal(postfix, "milter", raw, recipients)[: len(told)], taught()) == (told, set())


@pytest.mark.parametrize("hook", ["milter", "proxy"])
def test_a_report_is_acknowledged_only_once_it_is_stored(postfix, taught, hook):
    [learner] = postfix.daemon.children("learner")
    unlimited = resource.prlimit(learner, resource.RLIMIT_FSIZE)
    resource.prlimit(learner, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    told = refusal(postfix, hook, forward(spam(1)))
    resource.prlimit(learner, resource.RLIMIT_FSIZE, unlimited)
    assert (told[:9], taught()) == (b"451 4.3.0", set())


@pytest.mark.parametrize("login", ["LOGIN=sales", ""])
def test_the_milter_still_delivers_to_the_other_recipients(postfix, taught, login):
    recipients = [SPAM_ADDRESS, "inbox@example.org"]
    refused = postfix.send(forward(spam(1)), recipients, port=postfix.ports["milter"], xclient=login)
    wait_until(lambda: not postfix.queue())
    [delivered] = postfix.take()
    assert b"\nDelivered-To: inbox@example.org\n" in delivered
    assert (list(refused), taught()) == (([], lessons_of([spam(1)], "spam")) if login else ([SPAM_ADDRESS], set()))


@pytest.mark.parametrize("step", [1, -1])
def test_the_smtp_filter_takes_a_report_apart_from_other_recipients(postfix, taught, step):
    first, second = [SPAM_ADDRESS, "inbox@example.org"][::step]
    send = {"port": postfix.ports["proxy"], "xclient": "LOGIN=sales"}
    assert postfix.send(forward(spam(1)), [first, second], **send)[second][0] == 452
    postfix.send(forward(spam(1)), [second], **send)
    assert (len(postfix.take()), taught()) == (1, lessons_of([spam(1)], "spam"))


def test_another_local_account_cannot_claim_a_login(postfix, taught):
    with account(STRANGER), MilterClient(postfix.daemon.ports["milter"]) as client:
        assert client.play(client.events(forward(spam(1)), recipients=[SPAM_ADDRESS], login="sales")[:3]) == [b"y"]


def test_a_login_is_read_only_from_postfixs_own_header():
    over_tls = FORGED_LOGIN.replace(b"\t(A", b"\t(using TLSv1.3 with cipher A\r\n\t key-exchange B)\r\n\t(A")
    assert login_of_sender(FORGED_LOGIN, "4ABC") == login_of_sender(over_tls, "") == "sales"
    local = b"Received: by mx (Postfix, from userid 1000)\r\n\tid 4ABC\r\n"
    assert login_of_sender(FORGED_LOGIN, "4AB") == login_of_sender(local + FORGED_LOGIN, "4ABC") == ""


def test_what_an_attached_message_has_attached_stays_inside_it():
    inner = forward(spam(1))
    assert [identify(raw) for raw in attached_messages(forward(inner, as_files=True))] == [identify(inner)]
    assert [identify(raw) for raw in attached_messages(forward(inner.replace(b"\r", b"")))] == [identify(inner)]


@each_hook
def test_mail_to_a_trap_is_observed_and_still_delivered(postfix, taught, hook):
    raw, ignored = spam(next(numbers)), Growth(postfix.daemon, 'spamd_trapped_total{outcome="ignored"}')
    postfix.send(ham(1), [TRAP], sender="", port=postfix.ports[hook])
    postfix.send(ham(2), [TRAP], port=postfix.ports[hook], xclient="LOGIN=sales")
    postfix.send(raw, ["Trap+old@Example.org"], port=postfix.ports[hook])
    assert len(postfix.take(3)) == 3
    assert wait_until(taught) == lessons_of([raw], "spam", "(traps)", "trap", "observation")
    assert ignored() == [1 if hook == "milter" else 2]


def test_an_allowed_sender_who_also_writes_to_a_trap_teaches_nothing(postfix, taught):
    raw = b"Authentication-Results: mx; dkim=pass header.d=partner.example\nFrom: desk@partner.example\n\nHello\n"
    ignored = Growth(postfix.daemon, 'spamd_trapped_total{outcome="ignored"}')
    postfix.daemon.call("/v1/allow/add", b"partner.example")
    with MilterClient(postfix.daemon.ports["milter"]) as milter:
        milter.send(raw, recipients=["sales@example.org", TRAP])
    assert (ignored(), taught()) == ([1], set())


def test_traps_teach_no_faster_than_their_bound_across_workers_and_reloads(start_daemon):
    daemon = start_daemon(workers=2, feedback={"traps": [TRAP], "trap_lessons_per_hour": 5})
    exim = b"From MAILER-DAEMON now\nX-Envelope-From: <a@prizes.example>\nX-Envelope-To: %b\n" % TRAP.encode()
    for n in range(30):
        assert b"Spam: " in ask(daemon.ports["spamc"], "REPORT", exim + spam(n), "User: nobody", version="1.2")
        if n == 15:
            os.kill(daemon.process.pid, signal.SIGHUP)
    wait_until(lambda: daemon.metric('spamd_trapped_total{outcome="observed"}') == 5)
    assert daemon.metric('spamd_trapped_total{outcome="over_limit"}') == 25
    assert len(daemon.call("/v1/history?source=trap")["entries"]) == 5


@each_hook
def test_each_hook_notes_whom_a_logged_in_user_writes_to(postfix, hook):
    login = f"writer{next(numbers)}"
    postfix.send(ham(1), ["buyer@example.org"], port=postfix.ports[hook], xclient=f"ADDR=192.0.2.1 LOGIN={login}")
    postfix.take()
    [writer] = wait_until(lambda: postfix.daemon.call(f"/v1/users?user={login}")["users"])
    assert writer["correspondents"] == 1
