"""Go back and forth between the mailboxes, and read the sample's messages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from spamd.errors import SpamdError
from spamd.host.sweep.sample import Turn
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Filed, Mailbox, OpenMailbox

_MOST_BYTES_EACH = 1 << 30  # One user's huge files must not hold up everyone's sweep.
_MOST_OPEN = 200  # Each may be a process of 2 MB, on three descriptors.


class Sessions:
    """Keeps mailboxes open, since Dovecot's program takes longer to start than to read a turn."""

    def __init__(self, on_failure: Callable[[Mailbox, str, int], None]) -> None:
        self._on_failure = on_failure
        self._held: dict[Mailbox, tuple[ExitStack, OpenMailbox]] = {}

    def use(self, mailbox: Mailbox, work: Callable[[OpenMailbox], bool]) -> bool:
        """`work` says whether the mailbox will be needed again. Return False if it failed."""
        closing, opened = self._held.pop(mailbox, (ExitStack(), None))
        try:
            with closing:
                opened = opened or closing.enter_context(mailbox.open())
                if work(opened) and len(self._held) < _MOST_OPEN:
                    self._held[mailbox] = closing.pop_all(), opened
        except SpamdError as error:
            self._on_failure(mailbox, str(error), error.exit_code)
            return False
        return True

    def read(self, turns: list[Turn], largest: int) -> Iterator[tuple[Turn, dict[Item, Filed]]]:
        """Yield every turn, with what could be read of it."""
        last_turns = {turn.mailbox: turn for turn in turns}
        bytes_left = dict.fromkeys(last_turns, _MOST_BYTES_EACH)

        def fetch(turn: Turn, found: dict[Item, Filed], opened: OpenMailbox) -> bool:
            found.update((item, message) for message, item in opened.read(turn.messages, largest))
            bytes_left[turn.mailbox] -= sum(item.size for item in found)
            return turn is not last_turns[turn.mailbox]

        for turn in turns:
            found: dict[Item, Filed] = {}
            if bytes_left[turn.mailbox] > 0 and not self.use(turn.mailbox, partial(fetch, turn, found)):
                bytes_left[turn.mailbox] = 0
            yield turn, found

    def close(self) -> None:
        for mailbox in list(self._held):
            self.use(mailbox, lambda _: False)
