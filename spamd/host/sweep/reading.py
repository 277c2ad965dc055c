"""Read the sample's messages, going back and forth between the mailboxes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from spamd.errors import SpamdError
from spamd.host.sweep.sample import Turn
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Filed, Mailbox, OpenMailbox

_MOST_BYTES_EACH = 1 << 30  # One user's huge files must not hold up everyone's sweep.
_MOST_OPEN = 200  # Dovecot's program takes longer to start than to read a turn, but each needs memory and descriptors.


def read_turns(
    turns: list[Turn], largest: int, on_failure: Callable[[Mailbox, str, int], None]
) -> Iterator[tuple[Turn, dict[Item, Filed]]]:
    """Yield every turn, with what could be read of it."""
    last_turns = {turn.mailbox: turn for turn in turns}
    bytes_left = dict.fromkeys(last_turns, _MOST_BYTES_EACH)
    held: dict[Mailbox, tuple[ExitStack, OpenMailbox]] = {}

    def read(turn: Turn) -> dict[Item, Filed]:
        mailbox = turn.mailbox
        closing, opened = held.pop(mailbox, (ExitStack(), None))
        with closing:
            opened = opened or closing.enter_context(mailbox.open())
            found = {item: message for message, item in opened.read(turn.messages, largest)}
            bytes_left[mailbox] -= sum(item.size for item in found)
            if turn is not last_turns[mailbox] and len(held) < _MOST_OPEN:
                held[mailbox] = closing.pop_all(), opened
        return found

    try:
        for turn in turns:
            try:
                found = read(turn) if bytes_left[turn.mailbox] > 0 else {}
            except SpamdError as error:
                found, bytes_left[turn.mailbox] = {}, 0
                on_failure(turn.mailbox, str(error), error.exit_code)
            yield turn, found
    finally:
        for closing, _ in held.values():
            closing.close()
