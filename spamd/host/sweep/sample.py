"""Choose what to send: of the mail that no sweep has looked at, a fair and recent share of each mailbox."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamd.host.sweep.memory import IN_JUNK, YOUNG, mark_of
from spamd.mailboxes.filing import Filed, Mailbox, OpenMailbox

OLD_ENOUGH_SECONDS = 3 * 86400  # Its reader has had a weekend to act.
_SHORTEST_TURN, _TURNS = 2, 1000
_STALE_SECONDS = 365 * 86400
_KINDS = {"kept": "ham", "undecided": "ham", "junk": "spam", "sent": "sent"}


class Topic(NamedTuple):
    kind: str  # ham, spam or sent.
    moves_only: bool  # It teaches only by replacing an observation, which shows that the user moved it.


class Turn(NamedTuple):
    mailbox: Mailbox
    topic: Topic
    messages: list[Filed]


class _Candidate(NamedTuple):
    """The least come first: everyone's newest, then everyone's second newest, and stale mail last of all."""

    is_stale: bool
    rank: int
    age: float
    mailbox: int
    message: Filed


class Sample:
    def __init__(self, most: int, now: float) -> None:
        self._most, self._now = most, now
        self._mailboxes: list[Mailbox] = []
        self._candidates: dict[Topic, list[_Candidate]] = defaultdict(list)
        self._marks: dict[Mailbox, array[int]] = {}
        self._put_back: dict[Mailbox, set[int]] = defaultdict(set)
        self.listed = self.young = 0

    def add(self, mailbox: Mailbox, earlier: set[int], opened: OpenMailbox) -> bool:
        """Return whether it has anything to send. `earlier` has the marks that the last sweep left."""
        listed = {message: mark_of(message) for message in opened.listing()}
        present = set(listed.values())
        marks = present & earlier
        # A sender can put a copy in the inbox, but only the user can take one out of Junk, and the reverse.
        gone = {"spam" if mark & IN_JUNK else "ham" for mark in earlier - marks if mark & ~YOUNG not in present}
        found: dict[Topic, list[tuple[float, Filed]]] = defaultdict(list)
        for message, arrived in opened.arrivals([message for message, mark in listed.items() if mark not in earlier]):
            age, mark, kind = self._now - arrived, listed[message], _KINDS[message.filing]
            is_young = age < OLD_ENOUGH_SECONDS and message.filing in ("kept", "junk")
            marks.add(mark | YOUNG if is_young else mark)
            self.young += is_young
            if not is_young and message.filing != "undecided":
                found[Topic(kind, moves_only=False)].append((age, message))
            elif gone - {kind} and mark | YOUNG not in earlier:
                found[Topic(kind, moves_only=True)].append((age, message))
        for topic, aged in found.items():
            candidates = self._candidates[topic]
            for rank, (age, message) in enumerate(heapq.nsmallest(self._most, aged)):
                candidates.append(_Candidate(age > _STALE_SECONDS, rank, age, len(self._mailboxes), message))
            candidates.sort()
            del candidates[self._most :]
        self._mailboxes.append(mailbox)
        self.listed += len(listed)
        if marks != earlier:
            self._marks[mailbox] = array("Q", marks)
        return bool(found)

    def put_back(self, mailbox: Mailbox, messages: Iterable[Filed]) -> None:
        """Leave these for the next sweep."""
        self._put_back[mailbox].update(map(mark_of, messages))

    def marks(self) -> Iterator[tuple[Mailbox, "array[int]"]]:
        """What to remember once the sample is sent, for each mailbox that has changed."""
        for mailbox, marks in self._marks.items():
            put_back = self._put_back[mailbox]
            yield mailbox, array("Q", (mark for mark in marks if mark & ~YOUNG not in put_back)) if put_back else marks

    def turn_size(self, most: int) -> int:
        """Short turns let each round of learning hear from several users. A large sweep cannot afford them."""
        return max(_SHORTEST_TURN, min(most, sum(map(len, self._candidates.values())) // _TURNS))

    def turns(self, size: int) -> list[Turn]:
        """Oldest first, with each user's ham and spam spread over the whole run, as they would have arrived."""
        return [turn for _, turn in sorted(self._placed_turns(size), key=lambda placed: placed[0])]

    def _placed_turns(self, size: int) -> Iterator[tuple[tuple[float, str], Turn]]:
        for topic, candidates in self._candidates.items():
            by_mailbox = defaultdict(list)
            for candidate in reversed(candidates):
                by_mailbox[self._mailboxes[candidate.mailbox]].append(candidate.message)
            for mailbox, messages in by_mailbox.items():
                starts = range(0, len(messages), size)
                for number, start in enumerate(starts):
                    place = (number + 0.5) / len(starts), mailbox.origin
                    yield place, Turn(mailbox, topic, messages[start : start + size])
