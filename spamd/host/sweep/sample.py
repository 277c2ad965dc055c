"""Choose what to send: of the mail that no sweep has looked at, a fair and recent share of each mailbox."""

import hashlib
import heapq
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from spamd.errors import ConfigError, TryLater
from spamd.filter.teaching.sweep_terms import MOST_IN_TURN, Signs
from spamd.mailboxes.filing import Filed, Mailbox
from spamd.private_files import is_own_folder, opened_folder, replacing
from spamd.settings.schema import Settings

YOUNG = 1  # A mark's bit for mail that is to be looked at again once it is old enough.
IN_JUNK = 2
OLD_ENOUGH_SECONDS = 3 * 86400  # Long enough to be read and filed, even over a weekend.
_SMALLEST_BATCH, _BATCHES = 2, 1000
_MONTH_SECONDS, _STALE_SECONDS = 30 * 86400, 365 * 86400
_KINDS = {"kept": "ham", "undecided": "ham", "junk": "spam", "sent": "sent"}


def mark_of(message: Filed, now: float) -> int:
    """Sent mail is looked at again each month, so that correspondents whom a wrong clock cost come back."""
    month = str(now // _MONTH_SECONDS) if message.filing == "sent" else ""
    digest = hashlib.blake2s(os.fsencode(message.filing + message.key + month), digest_size=8).digest()
    return int.from_bytes(digest) & ~(YOUNG | IN_JUNK) | (IN_JUNK if message.filing == "junk" else 0)


def _listing(mailbox: Mailbox) -> list[Filed]:
    """POP3 marks what it fetches as read. So that counts only if the user has also done something that POP3 cannot."""
    listed = list(mailbox.listing())
    if mailbox.has_pop3 and not any(
        each.is_answered or (each.folder.use != "inbox" and each.filing in ("kept", "sent")) for each in listed
    ):
        return [each._replace(filing="undecided") if each.filing == "kept" else each for each in listed]
    return listed


class MarkFiles:
    """What earlier sweeps have looked at. This only saves work and shows moves: the store knows what was undone.

    A mailbox has one file of 64-bit marks, which holds for one generation of the store.
    """

    def __init__(self, settings: Settings, generation: str) -> None:
        state, self._generation = settings.state_dir, _hashed(generation)
        # Root writes nothing where the daemon's account could plant a link.
        self._folder = Path(state, "sweep") if is_own_folder(state) else Path(f"{state.rstrip('/')}-sweep")

    def lock(self, until: ExitStack) -> None:
        """Keep any other sweep out, and drop the marks of an earlier store."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = until.enter_context(opened_folder(self._folder, locked=True))
        except BlockingIOError:
            raise TryLater("Another sweep is running.") from None
        except OSError as error:
            raise ConfigError(f"The sweep cannot keep its notes in {self._folder}: {error.strerror}.") from None
        if os.fstat(folder).st_uid != os.geteuid():
            raise ConfigError(f"{self._folder} belongs to another account. Sweep as that account, or remove it.")
        for file in self._folder.glob("*.marks"):
            if not file.name.startswith(self._generation):
                file.unlink()

    def recall(self, mailbox: Mailbox) -> set[int]:
        """Looking again does no harm, so a file that cannot be used counts as empty."""
        with suppress(OSError, ValueError):
            return set(array("Q", self._file(mailbox).read_bytes()))
        return set()

    def keep(self, mailbox: Mailbox, marks: "array[int]") -> None:
        with replacing(self._file(mailbox)) as draft:
            draft.write_bytes(marks)

    def _file(self, mailbox: Mailbox) -> Path:
        return self._folder / f"{self._generation}-{_hashed(f'{mailbox.user} {mailbox.origin}')}.marks"


def _hashed(text: str) -> str:
    return hashlib.blake2s(os.fsencode(text), digest_size=12).hexdigest()


class UserBatch(NamedTuple):
    mailbox: Mailbox
    kind: str  # ham, spam or sent.
    signs: Signs
    messages: list[Filed]


class _Candidate(NamedTuple):
    """Sorts as everyone's newest, then everyone's second newest, and so on. Mail over a year old comes last."""

    is_stale: bool
    rank: int
    age: float
    mailbox: int
    message: Filed
    signs: Signs


class SweepSample:
    def __init__(self, most: int, now: float) -> None:
        self._most, self._now = most, now
        self._mailboxes: list[Mailbox] = []
        self._candidates: dict[tuple[str, bool], list[_Candidate]] = defaultdict(list)
        self.marks: dict[Mailbox, array[int]] = {}  # To remember once the sample is sent, where they have changed.
        self.listed = self.young = 0
        self.good_folders: dict[str, set[str]] = {}  # By user: those of their own in which they have answered mail.

    def add(self, mailbox: Mailbox, earlier: set[int]) -> bool:
        """Return whether it has anything to send. `earlier` has the marks that the last sweep left."""
        listed = {message: mark_of(message, self._now) for message in _listing(mailbox)}
        if good := {each.folder.name for each in listed if each.is_answered and each.folder.use == "unknown"}:
            self.good_folders[mailbox.user] = good
        present = set(listed.values())
        marks = present & earlier
        # A new copy counts as a move only if mail has left the other side, since any sender can deliver a copy.
        gone = {"spam" if mark & IN_JUNK else "ham" for mark in earlier - marks if mark & ~YOUNG not in present}
        found: dict[tuple[str, bool], list[tuple[float, Filed, Signs]]] = defaultdict(list)
        for message, arrived in mailbox.arrivals([message for message, mark in listed.items() if mark not in earlier]):
            age, mark, kind = self._now - arrived, listed[message], _KINDS[message.filing]
            is_young = age < OLD_ENOUGH_SECONDS and message.filing in ("kept", "junk")
            marks.add(mark | YOUNG if is_young else mark)
            self.young += is_young
            is_settled = not is_young and message.filing != "undecided"
            may_be_moved = bool(gone - {kind}) and mark | YOUNG not in earlier
            is_good = kind == "ham" and (message.folder.use != "unknown" or message.folder.name in good)
            if is_settled or (may_be_moved and (is_good or kind == "spam")):
                from_junk = may_be_moved and message.folder.use == "inbox" and message.filing == "kept"
                signs = Signs(not is_settled, message.is_answered, is_good, from_junk)
                found[kind, is_settled].append((age, message, signs))
        for quota, aged in found.items():
            candidates = self._candidates[quota]
            for rank, (age, message, signs) in enumerate(heapq.nsmallest(self._most, aged)):
                candidates.append(_Candidate(age > _STALE_SECONDS, rank, age, len(self._mailboxes), message, signs))
            candidates.sort()
            del candidates[self._most :]
        self._mailboxes.append(mailbox)
        self.listed += len(listed)
        if marks != earlier:
            self.marks[mailbox] = array("Q", marks)
        return bool(found)

    def put_back(self, mailbox: Mailbox, messages: Iterable[Filed]) -> None:
        """Leave these for the next sweep."""
        if unread := {mark_of(message, self._now) for message in messages}:
            self.marks[mailbox] = array("Q", (mark for mark in self.marks[mailbox] if mark & ~YOUNG not in unread))

    def batches(self, size: int = 0) -> list[UserBatch]:
        """Oldest first, with each user's ham and spam spread over the whole run, as they would have arrived."""
        # Small batches mix the users' lessons well, but would make a large sweep slow.
        size = size or max(_SMALLEST_BATCH, min(MOST_IN_TURN, sum(map(len, self._candidates.values())) // _BATCHES))
        places = []
        for (kind, _), candidates in self._candidates.items():
            by_mailbox = defaultdict(list)
            for candidate in reversed(candidates):
                by_mailbox[self._mailboxes[candidate.mailbox], candidate.signs].append(candidate.message)
            for (mailbox, signs), messages in by_mailbox.items():
                for number, start in enumerate(starts := range(0, len(messages), size)):
                    batch = UserBatch(mailbox, kind, signs, messages[start : start + size])
                    places.append(((number + 0.5) / len(starts), mailbox.origin, batch))
        return [batch for *_, batch in sorted(places, key=lambda place: place[:2])]
