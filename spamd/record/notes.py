"""What workers tell the recorder. An `Entry` is also what the record keeps of a message, and it holds no body."""

import time

from msgspec import Struct

from spamd.mail.sender import Origin
from spamd.store.lesson import Label, Sample
from spamd.verdict import Verdict

_WORKER_BITS = 7


class Entry(Struct, array_like=True, tag=0, gc=False):
    id: int
    interface: str
    queue_id: str
    envelope_sender: str
    user: str  # As the client named them.
    recipients: list[str]
    users: list[str]  # Whom those names stood for.
    sender: str
    subject: str
    verdict: Verdict
    mailboxes: dict[str, Verdict]  # By user, where the verdict was asked for again at delivery.
    others: dict[str, bool]  # Whether each other filter that had marked it called it spam.
    shadow: bool
    origin: Origin
    hosts: list[bytes]  # That its links lead to.
    sample: Sample  # Without its sketch, which follows from the rest.

    @property
    def time(self) -> float:
        return self.id / 1e9

    def verdicts(self, user: str = "") -> list[Verdict]:
        """What this user's copy got, or with no user, what all the copies did."""
        if user:
            return [self.mailboxes.get(user, self.verdict)]
        return [*self.mailboxes.values()] or [self.verdict]


class Report(Struct, array_like=True, tag=1, gc=False):
    """Somebody taught a single message, or took that back."""

    identity: bytes
    teacher: str
    label: Label | None
    is_spam_now: bool | None = None  # Stands in for the verdict on mail that is not in the record.
    entry_id: int | None = None  # If the teacher pointed at one.
    is_record_whole: bool = False  # It has all of the site's recent verdicts.


class UserChange(Struct, array_like=True, tag=2, gc=False):
    """Rename or erase a user in some entries. The change's last note has none."""

    moment: int  # Unix time in nanoseconds. Later verdicts are left alone, since the name may be in use again.
    old: str
    new: str  # Empty to erase.
    ids: list[int] = []
    addresses: set[str] = set()  # Those in the entries that stand for `old`.


Note = Entry | Report | UserChange


def new_id(worker: int) -> int:
    """The time in nanoseconds, so that a span of time is a range of ids. Its last bits keep the workers apart."""
    return time.time_ns() >> _WORKER_BITS << _WORKER_BITS | worker


def id_at(seconds: float) -> int:
    return int(max(0, min(seconds * 1e9, 1 << 62)))
