"""Model-written mail and helpers that the tests of the milter, SMTP and LMTP hooks share."""

import signal
import socket

from tests import sample_mail
from tests.peers.smtp import SmtpClient

FORGED = b"X-Spam-Flag: FORGED\r\nx-spam-status: FORGED,\r\n\tfolded FORGED\r\nX-SPAM-FLAG: FORGED\r\n"
POLICY = {"subject_tag": "[SPAM]", "deny": ["denied.example"], "quarantine_score": 90, "reject_score": 900}


def crlf(raw):
    return raw.replace(b"\n", b"\r\n")


HAM, SPAM, GTUBE = crlf(sample_mail.ham(1)), crlf(sample_mail.spam(1)), crlf(sample_mail.GTUBE)
DENIED = HAM.replace(b"@example.org", b"@denied.example", 1)
# All that careless software changes: blanks, folding, dots, 8-bit text, and empty lines at the end.
AWKWARD = (
    b"From: Planning <planning@example.org>\r\nTo:office@example.org\r\nSubject:   Caf\xc3\xa9  rota \r\n\tfor May\r\n"
    b"Date: Mon, 6 Jan 2025 09:00:00 +0000\r\nMessage-ID: <rota@example.org>\r\nX-Empty:\r\nMIME-Version: 1.0\r\n"
    b"Content-Type: text/plain;\r\n charset=utf-8\r\nContent-Transfer-Encoding: 8bit\r\n\r\n"
    b".\r\n..\r\n.hidden\r\nFrom here on, caf\xc3\xa9 duty rotates. \t\r\n" + b"long " * 600 + b"\r\n\r\n\r\n"
)


def padded(raw, size):
    return raw + (b"padding " * 9 + b"\r\n") * (size // 74)


def without_verdict(marked):
    """What follows the headers that we put on top."""
    return marked.partition(b"X-Spam-Score: ")[2].partition(b"\n")[2]


def client_of(daemon, interface="smtp"):
    return SmtpClient(daemon.ports[interface], interface == "lmtp")


def begin_stopping(daemon, interface):
    """Send SIGTERM, and return once the worker has dismissed a client that has no mail in flight."""
    with socket.create_connection(("127.0.0.1", daemon.ports[interface]), 60) as idle:
        daemon.request("GET", "/healthz")
        daemon.process.send_signal(signal.SIGTERM)
        return idle.makefile("rb").read()


class Growth:
    """How far series have risen since this was made."""

    def __init__(self, daemon, *series):
        self._daemon, self._before = daemon, {name: daemon.metric(name) for name in series}

    def __call__(self):
        return [self._daemon.metric(name) - before for name, before in self._before.items()]
