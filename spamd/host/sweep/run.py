"""One sweep: list the mailboxes, send the daemon a sample, and remember what was looked at."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

import msgspec
from msgspec import Struct

from spamd.filter.teaching.sweep_terms import MOST_IN_TURN, Observed, SweepTerms
from spamd.host.sweep.memory import Memory
from spamd.host.sweep.sample import Sample, Turn
from spamd.host.sweep.sessions import Sessions
from spamd.mail.recognising import ENCRYPTED
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Mailbox
from spamd.protocols.client import Client, batches, packed
from spamd.telemetry.last_sweep import LastSweep

_MOST_NAMED = 20
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


class Outcome(Struct):
    mailboxes: int = 0
    switched_off: int = 0
    failed: int = 0
    messages: int = 0  # In folders that say something.
    too_young: int = 0
    ham: int = 0  # Observed anew.
    spam: int = 0
    moved: int = 0  # Of those, how many replaced an observation.
    duplicate: int = 0
    sent: int = 0
    unreadable: int = 0


class Sweep:
    """A mailbox that fails costs only itself. If the daemon fails, the next run starts over."""

    def __init__(self, client: Client, warn: Callable[[str], None], progress: Progress) -> None:
        self._client, self._warn, self._progress = client, warn, progress
        self._failed: set[Mailbox] = set()
        self._sessions = Sessions(self._fail_once)
        self.outcome, self.exit_code = Outcome(), os.EX_OK

    def fail(self, cause: str, exit_code: int = os.EX_DATAERR) -> None:
        """Count a mailbox that cannot be swept."""
        self._warn(cause)
        self.outcome.failed += 1
        self.exit_code = exit_code

    def run(self, mailboxes: Sequence[Mailbox], *, dry_run: bool) -> None:
        users = msgspec.json.encode([_name(mailbox) for mailbox in mailboxes])
        terms = msgspec.convert(self._client.call("sweep/begin", users), SweepTerms)
        memory, wanted = Memory(self._client.settings, terms.generation), list(self._wanted(mailboxes, terms))
        with nullcontext() if dry_run else memory.held(), closing(self._sessions):
            sample = self._choose(wanted, memory, terms.most_messages)
            turns = sample.turns(sample.turn_size(MOST_IN_TURN))
            if dry_run:
                for turn in turns:
                    self._count(turn.topic.kind, 0 if turn.topic.moves_only else len(turn.messages))
            else:
                self._send(turns, sample, terms.largest_message)
                for mailbox, marks in sample.marks():
                    memory.keep(mailbox, marks)
        self.outcome.mailboxes = len(wanted) - len(self._failed)
        if not dry_run:
            found = msgspec.convert(msgspec.structs.asdict(self.outcome), LastSweep)
            self._client.call("sweep/end", msgspec.json.encode(found))

    def _wanted(self, mailboxes: Sequence[Mailbox], terms: SweepTerms) -> Iterator[Mailbox]:
        for mailbox, standing in zip(mailboxes, terms.users, strict=True):
            if standing == "invalid":
                self.fail(f"{mailbox.origin}: this cannot be a user's name.")
            elif standing == "off":
                self.outcome.switched_off += 1
            else:
                yield mailbox

    def _choose(self, mailboxes: Sequence[Mailbox], memory: Memory, most: int) -> Sample:
        sample = Sample(most, time.time())
        with self._progress("Listing mailboxes", len(mailboxes)) as advance:
            for mailbox in mailboxes:
                self._sessions.use(mailbox, partial(sample.add, mailbox, memory.recall(mailbox)))
                advance(1)
        self.outcome.messages, self.outcome.too_young = sample.listed, sample.young
        return sample

    def _send(self, turns: list[Turn], sample: Sample, largest: int) -> None:
        with self._progress("Teaching messages", sum(len(turn.messages) for turn in turns)) as advance:
            for turn, found in self._sessions.read(turns, largest):
                # A change of flags renames a Maildir's file, so what was not read may be there next time.
                sample.put_back(turn.mailbox, set(turn.messages) - set(found.values()))
                for item, observed in self._observe(turn, list(found), largest):
                    if observed.problem == ENCRYPTED:  # Each sweep is to fail here, until Dovecot is asked instead.
                        sample.put_back(turn.mailbox, [found[item]])
                        self._fail_once(turn.mailbox, f"{turn.mailbox.origin} has mail {ENCRYPTED}.", os.EX_DATAERR)
                    elif observed.problem:
                        self._unreadable(item.origin, observed.problem)
                    elif observed.outcome == "duplicate":
                        self.outcome.duplicate += not turn.topic.moves_only
                    else:
                        self._count(turn.topic.kind, 1)
                        self.outcome.moved += observed.outcome == "relabelled"
                advance(len(turn.messages))

    def _observe(self, turn: Turn, items: list[Item], largest: int) -> Iterator[tuple[Item, Observed]]:
        """One request at a time, so that a sweep keeps only one core busy and scans do not wait."""
        yield from ((item, Observed("unreadable", item.problem)) for item in items if item.problem)
        parameters = {"user": turn.mailbox.user, "moves_only": int(turn.topic.moves_only)}
        for batch in batches((item for item in items if item.raw), largest):
            body, sizes = packed(batch)
            answers = self._client.call(f"sweep/{turn.topic.kind}", body, sizes=sizes, **parameters)
            yield from zip(batch, msgspec.convert(answers, list[Observed]), strict=True)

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
