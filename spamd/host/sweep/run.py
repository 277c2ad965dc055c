"""One sweep: list the mailboxes, send the daemon a sample, and remember what was looked at."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct

from spamd.errors import SpamdError
from spamd.filter.teaching.sweep_terms import Observed, SweepTerms
from spamd.host.sweep.sample import MarkFiles, SweepSample, UserBatch
from spamd.mail.recognising import ENCRYPTED
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Filed, Mailbox
from spamd.protocols.client import Client, batches, packed

_MOST_NAMED = 20
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
_MOST_BYTES_EACH = 1 << 30  # One user's huge files must not hold up everyone's sweep.
_MOST_OPEN = 200  # Each may be a process of 2 MB, on three descriptors.
T = TypeVar("T")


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
        self._open: dict[Mailbox, ExitStack] = {}
        self._bytes_read: Counter[Mailbox] = Counter()
        self.outcome, self.exit_code = SweepOutcome(), os.EX_OK

    def fail(self, cause: str, exit_code: int = os.EX_DATAERR) -> None:
        """Count a mailbox that cannot be swept."""
        self._warn(cause)
        self.outcome.failed += 1
        self.exit_code = exit_code

    def run(self, mailboxes: Sequence[Mailbox], *, dry_run: bool) -> None:
        # A folder's name may be any bytes. One that is not text is sent as what the daemon will refuse.
        users = msgspec.json.encode([each.user if each.user.isprintable() else "" for each in mailboxes])
        terms = msgspec.convert(self._client.call("sweep/begin", users), SweepTerms)
        mark_files, wanted = MarkFiles(self._client.settings, terms.generation), list(self._wanted(mailboxes, terms))
        sample = SweepSample(terms.most_messages, time.time())
        with ExitStack() as stack:
            stack.callback(self._close)
            if not dry_run:
                mark_files.lock(stack)
            with self._progress("Listing mailboxes", len(wanted)) as advance:
                for mailbox in wanted:
                    self._use(mailbox, partial(sample.add, mailbox, mark_files.recall(mailbox)))
                    advance(1)
            if dry_run:
                for batch in sample.batches():
                    self._count(batch.kind, 0 if batch.signs.moves_only else len(batch.messages))
            else:
                self._send(sample, terms.largest_message)
                for mailbox, marks in sample.marks.items():
                    mark_files.keep(mailbox, marks)
        self.outcome.messages, self.outcome.too_young = sample.listed, sample.young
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

    def _send(self, sample: SweepSample, largest: int) -> None:
        for user, folders in sample.good_folders.items():
            self._client.call("sweep/folders", msgspec.json.encode(list(filter(str.isprintable, folders))), user=user)
        chosen = sample.batches()
        with self._progress("Teaching messages", sum(len(batch.messages) for batch in chosen)) as advance:
            for batch in chosen:
                found = self._use(batch.mailbox, partial(self._read, batch, largest)) or {}
                # A change of flags renames a Maildir's file, so what was not read may be there next time.
                sample.put_back(batch.mailbox, set(batch.messages) - set(found.values()))
                for item, observed in self._observe(batch, list(found), largest):
                    if observed.problem == ENCRYPTED:  # Keep failing, until the sweep is run through Dovecot.
                        sample.put_back(batch.mailbox, [found[item]])
                        self._fail_once(batch.mailbox, f"{batch.mailbox.origin} has mail {ENCRYPTED}.", os.EX_DATAERR)
                    elif observed.problem:
                        self.outcome.unreadable += 1
                        if self.outcome.unreadable <= _MOST_NAMED:
                            self._warn(f"{item.origin}: {observed.problem}; skipped.")
                    elif observed.outcome in ("duplicate", "unjudged"):
                        self._count(observed.outcome, not batch.signs.moves_only)
                    else:
                        self._count(batch.kind, 1)
                        self.outcome.moved += observed.outcome == "relabelled"
                advance(len(batch.messages))

    def _use(self, mailbox: Mailbox, work: Callable[[], T]) -> T | None:
        """If `work` finds anything, the mailbox stays open: Dovecot takes longer to start than to read a batch."""
        if self._bytes_read[mailbox] >= _MOST_BYTES_EACH:
            return None
        is_open = mailbox in self._open
        try:
            with self._open.pop(mailbox, ExitStack()) as stack:
                if not is_open:
                    stack.enter_context(mailbox.open())
                if (found := work()) and len(self._open) < _MOST_OPEN and self._bytes_read[mailbox] < _MOST_BYTES_EACH:
                    self._open[mailbox] = stack.pop_all()
                return found
        except SpamdError as error:
            self._bytes_read[mailbox] = _MOST_BYTES_EACH
            self._fail_once(mailbox, str(error), error.exit_code)
            return None

    def _close(self) -> None:
        for mailbox in list(self._open):
            self._use(mailbox, lambda: None)

    def _read(self, batch: UserBatch, largest: int) -> dict[Item, Filed]:
        found = {item: message for message, item in batch.mailbox.read(batch.messages, largest)}
        self._bytes_read[batch.mailbox] += sum(item.size for item in found)
        return found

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

    def _fail_once(self, mailbox: Mailbox, cause: str, exit_code: int) -> None:
        if mailbox not in self._failed:
            self._failed.add(mailbox)
            self.fail(cause, exit_code)
