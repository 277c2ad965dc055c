"""Teach the reports that Dovecot's hook, templates/spamd-report, could not deliver.

Each account has a private queue, named after its uid. A report is a line, LABEL USER, then the message.
Root takes on an account's identity to read its queue and to connect, so the daemon decides what a kept
report may teach exactly as it would have at the time, and a planted link leads nowhere new.
"""

import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from spamd.errors import BadInput, NotAllowed, SpamdError, TryLater
from spamd.host.installation import spool_folder
from spamd.protocols.spamc.client import ask_spamc
from spamd.settings.schema import Settings

MOST_REPORTS = 10_000  # For each account.
MOST_KIB = 512 << 10
_KEEP_REFUSED_SECONDS = 14 * 86400  # Time to put feedback.trusted_accounts right.
_KEEP_DRAFT_SECONDS = 3600
_LONGEST_HEAD = 2048
_PATIENCE_SECONDS = 45


class Outcome(Struct):
    taught: int = 0
    dropped: int = 0
    waiting: int = 0
    problems: list[str] = []

    def note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def queues(settings: Settings) -> list[Path]:
    """Every entry for root; for another account, only its own."""
    spool = spool_folder(settings)
    entries = sorted(spool.glob("*")) if os.geteuid() == 0 else [spool / str(os.geteuid())]
    return [entry for entry in entries if os.path.lexists(entry)]


def is_sound(queue: Path) -> bool:
    """Whether only the account that it is named after can have written there."""
    found = queue.lstat()
    return stat.S_ISDIR(found.st_mode) and queue.name == str(found.st_uid) and not found.st_mode & 0o077


def reports(queue: Path) -> list[Path]:
    return sorted(queue.glob("*.report"))


def flush(settings: Settings) -> Outcome:
    outcome = Outcome()
    for queue in queues(settings):
        try:
            if not is_sound(queue):
                outcome.note(f"{queue} is not the private folder of the account that it names. Remove it.")
                continue
            with _as_account(int(queue.name), queue.parent.stat().st_gid), _locked(queue):
                try:
                    _flush_queue(settings, queue, outcome)
                finally:
                    outcome.waiting += len(reports(queue))
        except TryLater as error:
            outcome.note(f"{settings.socket_path}: {error}")
        except OSError as error:
            outcome.note(f"{error.filename or queue}: {error.strerror}")
    return outcome


def _flush_queue(settings: Settings, queue: Path, outcome: Outcome) -> None:
    for draft in queue.glob("*.draft"):  # Left by a hook that was killed.
        if age(draft) > _KEEP_DRAFT_SECONDS:
            draft.unlink(missing_ok=True)
    held: set[str | bytes] = set()  # Users and messages with a report that must go first.
    for report in reports(queue)[:MOST_REPORTS]:
        try:
            label, user, message = _read(report, settings.max_message_bytes)
            digest = hashlib.sha256(message).digest()
            if user in held or digest in held:
                continue
            headers = {"User": user, "Message-class": label, "Set": "local"}
            ask_spamc(settings.socket_path, "TELL", message, headers, _PATIENCE_SECONDS)
            outcome.taught += 1
        except TryLater:
            raise
        except SpamdError as error:
            outcome.note(f"{queue}: {error}")
            if not isinstance(error, BadInput) and age(report) < _KEEP_REFUSED_SECONDS:
                held.add(user if isinstance(error, NotAllowed) else digest)
                continue
            outcome.dropped += 1
        # Only now: the hook goes straight to the daemon once it sees an empty queue.
        report.unlink()


def _read(report: Path, largest: int) -> tuple[str, str, bytes]:
    if not stat.S_ISREG(report.lstat().st_mode):
        raise BadInput("A report is not a plain file.")
    with open(os.open(report, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        label, _, user = file.readline(_LONGEST_HEAD).decode(errors="replace").removesuffix("\n").partition(" ")
        if not (label in ("ham", "spam") and user and user.isprintable()):
            raise BadInput("A report does not start with a label and a printable name.")
        return label, user, file.read(min(size, largest + 1))


def age(path: Path) -> float:
    try:
        return time.time() - path.lstat().st_mtime
    except FileNotFoundError:  # The hook has just finished with it.
        return 0


@contextmanager
def _as_account(uid: int, gid: int) -> Iterator[None]:
    if os.geteuid() != 0:
        yield
        return
    own_gid, own_groups = os.getegid(), os.getgroups()
    try:
        os.setgroups([])
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


@contextmanager
def _locked(queue: Path) -> Iterator[None]:
    """Two runs at once could teach a report after the one that reverses it."""
    descriptor = os.open(queue, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise OSError(error.errno, "another `spamd spool` is at work here") from None
        yield
    finally:
        os.close(descriptor)
