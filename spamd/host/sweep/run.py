"""One sweep: list the mailboxes, send the daemon a sample, and remember what was looked at."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial

import msgspec
from msgspec import Struct

from spamd.errors import SpamdError
from spamd.filter.teaching.sweep_terms import MOST_IN_TURN, Observed, SweepTerms
from spamd.host.sweep.sample import MarkFiles, SweepSample, UserBatch
from spamd.mail.recognising import ENCRYPTED
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Filed, Mailbox, OpenMailbox
from spamd.protocols.client import Client, batches, packed

_MOST_NAMED = 20
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
_MOST_BYTES_EACH = 1 << 30  # One user's huge files must not hold up everyone's sweep.
_MOST_OPEN = 200  # Each may be a process of 2 MB, on three descriptors.


class SweepOutcome(Struct):
    mailboxes: int = 0
    switched_off: int = 0
    failed: int = 0
    messages: int = 0  # In folders that say something.
    too_young: int = 0
    ham: int = 0  # Observed anew.
    spam: int = 0
    moved: int = 0  # Of those, how many replaced an observation.
    duplicate: int = 0
    unjudged: int = 0  # Nothing shows that a person agrees with where it is.
    sent: int = 0
    unreadable: int = 0


class Sweep:
    """A mailbox that fails costs only itself. If the daemon fails, the next run starts over."""

    def __init__(self, client: Client, warn: Callable[[str], None], progress: Progress) -> None:
        self._client, self._warn, self._progress = client, warn, progress
        self._failed: set[Mailbox] = set()
        self._open = _OpenMailboxes(self._fail_once)
        self.outcome, self.exit_code = SweepOutcome(), os.EX_OK

    def fail(self, cause: str, exit_code: int = os.EX_DATAERR) -> None:
        """Count a mailbox that cannot be swept."""
        self._warn(cause)
        self.outcome.failed += 1
        self.exit_code = exit_code

    def run(self, mailboxes: Sequence[Mailbox], *, dry_run: bool) -> None:
        users = msgspec.json.encode([_name(mailbox) for mailbox in mailboxes])
        terms = msgspec.convert(self._client.call("sweep/begin", users), SweepTerms)
        mark_files, wanted = MarkFiles(self._client.settings, terms.generation), list(self._wanted(mailboxes, terms))
        with ExitStack() as stack, closing(self._open):
            if not dry_run:
                mark_files.lock(stack)
            sample = self._choose(wanted, mark_files, terms.most_messages)
            chosen = sample.batches(sample.batch_size(MOST_IN_TURN))
            if dry_run:
                for batch in chosen:
                    self._count(batch.kind, 0 if batch.signs.moves_only else len(batch.messages))
            else:
                for user, folders in sample.good_folders.items():
                    self._client.call(
                        "sweep/folders", msgspec.json.encode(list(filter(str.isprintable, folders))), user=user
                    )
                self._send(chosen, sample, terms.largest_message)
                for mailbox, marks in sample.marks():
                    mark_files.keep(mailbox, marks)
        self.outcome.mailboxes = len(wanted) - len(self._failed)
        if not dry_run:
            self._client.call("sweep/end", msgspec.json.encode(self.outcome))

    def _wanted(self, mailboxes: Sequence[Mailbox], terms: SweepTerms) -> Iterator[Mailbox]:
        for mailbox, standing in zip(mailboxes, terms.users, strict=True):
            if standing == "invalid":
                self.fail(f"{mailbox.origin}: this cannot be a user's name.")
            elif standing == "off":
                self.outcome.switched_off += 1
            else:
                yield mailbox

    def _choose(self, mailboxes: Sequence[Mailbox], mark_files: MarkFiles, most: int) -> SweepSample:
        sample = SweepSample(most, time.time())
        with self._progress("Listing mailboxes", len(mailboxes)) as advance:
            for mailbox in mailboxes:
                self._open.use(mailbox, partial(sample.add, mailbox, mark_files.recall(mailbox)))
                advance(1)
        self.outcome.messages, self.outcome.too_young = sample.listed, sample.young
        return sample

    def _send(self, chosen: list[UserBatch], sample: SweepSample, largest: int) -> None:
        with self._progress("Teaching messages", sum(len(batch.messages) for batch in chosen)) as advance:
            for batch, found in self._open.read(chosen, largest):
                # A change of flags renames a Maildir's file, so what was not read may be there next time.
                sample.put_back(batch.mailbox, set(batch.messages) - set(found.values()))
                for item, observed in self._observe(batch, list(found), largest):
                    if observed.problem == ENCRYPTED:  # Keep failing, until the sweep is run through Dovecot.
                        sample.put_back(batch.mailbox, [found[item]])
                        self._fail_once(batch.mailbox, f"{batch.mailbox.origin} has mail {ENCRYPTED}.", os.EX_DATAERR)
                    elif observed.problem:
                        self._unreadable(item.origin, observed.problem)
                    elif observed.outcome in ("duplicate", "unjudged"):
                        self._count(observed.outcome, not batch.signs.moves_only)
                    else:
                        self._count(batch.kind, 1)
                        self.outcome.moved += observed.outcome == "relabelled"
                advance(len(batch.messages))

    def _observe(self, batch: UserBatch, items: list[Item], largest: int) -> Iterator[tuple[Item, Observed]]:
        """One request at a time, so that a sweep keeps only one core busy and scans do not wait."""
        yield from ((item, Observed("unreadable", item.problem)) for item in items if item.problem)
        signs = {name: int(value) for name, value in msgspec.structs.asdict(batch.signs).items()}
        for request in batches((item for item in items if item.raw), largest):
            body, sizes = packed(request)
            answers = self._client.call(f"sweep/{batch.kind}", body, sizes=sizes, user=batch.mailbox.user, **signs)
            yield from zip(request, msgspec.convert(answers, list[Observed]), strict=True)

    def _count(self, kind: str, number: int) -> None:
        setattr(self.outcome, kind, getattr(self.outcome, kind) + number)

    def _unreadable(self, origin: str, problem: str) -> None:
        self.outcome.unreadable += 1
        if self.outcome.unreadable <= _MOST_NAMED:
            self._warn(f"{origin}: {problem}; skipped.")

    def _fail_once(self, mailbox: Mailbox, cause: str, exit_code: int) -> None:
        if mailbox not in self._failed:
            self._failed.add(mailbox)
            self.fail(cause, exit_code)


def _name(mailbox: Mailbox) -> str:
    """A folder's name may be any bytes. One that is not text is sent as what the daemon will refuse."""
    return mailbox.user if mailbox.user.isprintable() else ""


class _OpenMailboxes:
    """Keeps mailboxes open, since Dovecot's program takes longer to start than to read a batch."""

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

    def read(self, chosen: list[UserBatch], largest: int) -> Iterator[tuple[UserBatch, dict[Item, Filed]]]:
        """Yield every batch, with what could be read of it."""
        last_batches = {batch.mailbox: batch for batch in chosen}
        bytes_left = dict.fromkeys(last_batches, _MOST_BYTES_EACH)

        def fetch(batch: UserBatch, found: dict[Item, Filed], opened: OpenMailbox) -> bool:
            found.update((item, message) for message, item in opened.read(batch.messages, largest))
            bytes_left[batch.mailbox] -= sum(item.size for item in found)
            return batch is not last_batches[batch.mailbox]

        for batch in chosen:
            found: dict[Item, Filed] = {}
            if bytes_left[batch.mailbox] > 0 and not self.use(batch.mailbox, partial(fetch, batch, found)):
                bytes_left[batch.mailbox] = 0
            yield batch, found

    def close(self) -> None:
        for mailbox in list(self._held):
            self.use(mailbox, lambda _: False)
