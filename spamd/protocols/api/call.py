"""One call of an operation, and its parameters."""

from collections.abc import Awaitable, Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

from spamd.errors import BadInput, NotAllowed, TooLarge
from spamd.filter.access.callers import Caller
from spamd.filter.service import Filter
from spamd.verdict import Envelope

_MOST_IN_BULK = 500
_MOST_LISTED = 1_000_000


class Call(NamedTuple):
    service: Filter
    interface: str
    source: str  # Recorded with lessons.
    parameters: Mapping[str, str]
    body: bytes
    teacher_for: Callable[[str | None], str]  # Maps the `user` parameter, or raises NotAllowed.
    caller: Caller | None  # None if it has shown the token or the secret.

    def envelope(self) -> Envelope:
        user, caller, callers = self.parameters.get("user"), self.caller, self.service.callers
        if user and caller and not (callers.is_trusted(caller) or callers.is_own_name(caller, user)):
            raise NotAllowed("This account may ask only as itself, unless it is in feedback.trusted_accounts.")
        return Envelope(self.interface, user)

    def teacher(self) -> str:
        return self.teacher_for(self.parameters.get("user"))

    def number(self, name: str, default: int) -> int:
        text = self.parameters.get(name, str(default))
        if not (text.isdecimal() and len(text) < 10):
            raise BadInput(f"`{name}` must be a whole number.")
        return min(int(text), _MOST_LISTED)

    def messages(self) -> list[bytes]:
        """A bulk request's body is its messages, end to end, and `sizes` lists their lengths."""
        sizes = self.parameters.get("sizes", "").split(",")
        if len(sizes) > _MOST_IN_BULK:
            raise TooLarge(f"Send at most {_MOST_IN_BULK} messages at a time.")
        if not all(size.isdecimal() and len(size) < 12 for size in sizes) or sum(map(int, sizes)) != len(self.body):
            raise BadInput("`sizes` must list the length of each message in the body, with commas between.")
        return [self.body[start:end] for start, end in pairwise(accumulate(map(int, sizes), initial=0))]


class Operation(NamedTuple):
    method: Literal["GET", "POST"]
    perform: Callable[[Call], Awaitable[Any]]  # Gives a value for JSON, or an iterator of a file's bytes.
    for_administrator: bool = False  # Needs the token on the socket too.
    takes_secret: bool = False  # Over HTTP, the secret of a Dovecot on another host will do for the token.
