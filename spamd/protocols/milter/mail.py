"""One message on its way through the milter, and the memory that it takes."""

from spamd.filter.teaching.sent_mail import HEAD_BYTES
from spamd.filter.verdict import Envelope
from spamd.protocols.connection_limits import PIECE_BYTES
from spamd.protocols.milter.wire import Content
from spamd.store.lesson import Label


class Mail(Content):
    size = 0
    other_bytes = 0  # Of the envelope, and of what is kept after shedding.
    is_skipped = is_too_large = is_deferred = False

    def __init__(self, envelope: Envelope) -> None:
        super().__init__()
        self.recipients: list[str] = []
        self.reports: dict[bytes, Label] = {}  # The recipients that are report addresses, as they were given.
        self.sent_head = b""  # A logged-in user's first headers, which outlast shedding.
        self.envelope, envelope.recipients = envelope, self.recipients

    @property
    def is_report(self) -> bool:
        """A stranger's mail to a report address must still reach its other recipients."""
        return bool(self.reports) and bool(self.envelope.login or not self.recipients)

    @property
    def memory(self) -> int:
        pieces = len(self.headers) + len(self.body)
        return self.other_bytes + (self.size if pieces else 0) + PIECE_BYTES * pieces

    def shed(self) -> None:
        known = len(self.forged)
        if self.envelope.login and self.headers:
            lines = b"".join(header.rstrip(b"\0").replace(b"\0", b":", 1) + b"\n" for header in self.headers)
            kept = lines[: HEAD_BYTES - len(self.sent_head)]
            self.sent_head += kept
            self.other_bytes += len(kept)
        super().shed()
        self.other_bytes += sum(len(name) + PIECE_BYTES for name in self.forged[known:])

    def defer(self) -> None:
        self.is_deferred, self.other_bytes, self.sent_head = True, 0, b""
        for kept in self.headers, self.body, self.forged, self.recipients, self.reports:
            kept.clear()
