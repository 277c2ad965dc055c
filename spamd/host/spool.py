"""Teach the reports that Dovecot's hook, templates/spamd-report, kept for later.

Each account has a private queue, named after its uid. A report is a line, LABEL USER<tab>FOLDER, then the message.
If another account has taken that name, the hook uses spare folders, UID.RANDOM, whose names nobody can foresee.
Root takes on an account's identity to read its queue and to connect, so the daemon decides what a kept
report may teach exactly as it would have at the time, and a planted link leads nowhere new.
"""

import hashlib
import os
import stat
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from spamd.errors import BadInput, NotAllowed, SpamdError, TryLater
from spamd.filter.access.callers import accounts_teacher
from spamd.filter.users.names import UserNames
from spamd.host.installation import spool_folder
from spamd.private_files import as_account, opened_folder
from spamd.protocols.client import Client, ask_spamc
from spamd.settings.schema import Settings

MOST_REPORTS = 10_000  # For each account.
MOST_KIB = 512 << 10
_KEEP_REFUSED_SECONDS = 14 * 86400  # Time to put feedback.trusted_accounts right.
_KEEP_DRAFT_SECONDS = 3600
_KEEP_EMPTY_SPARE_SECONDS = 20
_LONGEST_HEAD = 4096
_MOST_PROBLEMS = 50
_TIMEOUT_SECONDS = 45
_Deliver = Callable[[str, str, str, bytes], None]  # Takes the label, the user, the folder and the message.


class SpoolOutcome(Struct):
    taught: int = 0
    dropped: int = 0
    waiting: int = 0
    problems: list[str] = []

    def note(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)

    @contextmanager
    def catching(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            self.note(f"{folder}: another `spamd spool` is at work here")
        except OSError as error:
            self.note(f"{error.filename or folder}: {error.strerror}")


def entries(settings: Settings) -> list[Path]:
    """Every entry for root; for another account, only its own queue."""
    spool = spool_folder(settings)
    found = sorted(spool.glob("*")) if os.geteuid() == 0 else [spool / str(os.geteuid())]
    return [entry for entry in found if os.path.lexists(entry) and entry.name != "lost+found"]


def is_queue(folder: Path) -> bool:
    """Whether only the account that it is named after can have written there."""
    try:
        found = folder.lstat()
    except FileNotFoundError:
        return False
    is_private = stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077
    return is_private and folder.name.partition(".")[0] == str(found.st_uid)


def queues(settings: Settings) -> dict[int, list[Path]]:
    """Each account's folders."""
    found: dict[int, list[Path]] = {}
    for folder in filter(is_queue, entries(settings)):
        found.setdefault(int(folder.name.partition(".")[0]), []).append(folder)
    return found


def reports(folders: Iterable[Path]) -> list[Path]:
    return sorted((report for folder in folders for report in folder.glob("*.report")), key=lambda path: path.name)


def flush(settings: Settings) -> SpoolOutcome:
    """The folders are locked, since two runs at once could teach a report after the one that reverses it."""
    outcome, spool = SpoolOutcome(), spool_folder(settings)
    with ExitStack() as held:
        if os.geteuid() == 0 and spool.exists():
            with outcome.catching(spool):
                held.enter_context(opened_folder(spool.resolve(), locked=True))
            if outcome.problems:
                return outcome
            _remove_foreign_entries(settings, outcome)
        deliver = _deliverer(settings)
        for uid, folders in queues(settings).items():
            with outcome.catching(spool / str(uid)):
                _trim(folders, outcome)
                with as_account(uid, spool.stat().st_gid), opened_folder(folders[0], locked=True):
                    try:
                        _teach(settings, deliver, reports(folders), spool / str(uid), outcome)
                    except TryLater as error:
                        outcome.note(str(error) if settings.feedback.server else f"{settings.socket_path}: {error}")
                    finally:
                        outcome.waiting += len(reports(folders))
    return outcome


def _remove_foreign_entries(settings: Settings, outcome: SpoolOutcome) -> None:
    """Remove all that is no account's queue, and give each account back its own name."""
    spool = spool_folder(settings)
    if foreign := [entry.name for entry in entries(settings) if not is_queue(entry)]:
        outcome.note(f"Removed from {spool}, as it was no account's private queue: {', '.join(foreign[:5])}")
        with outcome.catching(spool):
            _remove(spool.resolve(), foreign)
    for uid, folders in queues(settings).items():
        with suppress(OSError):
            # The hook looks only in that folder to see whether earlier reports are waiting.
            for newest in reports(folders)[-1:]:
                newest.parent.rename(spool / str(uid))
        for spare in folders:
            if spare.suffix and age(spare) > _KEEP_EMPTY_SPARE_SECONDS:
                with suppress(OSError):
                    spare.rmdir()


def _trim(folders: list[Path], outcome: SpoolOutcome) -> None:
    """An account can write in its queue without the hook, so the limits are applied again here. The oldest stay."""
    files, room, surplus = MOST_REPORTS, MOST_KIB << 10, defaultdict(list)
    paths = [path for folder in folders for path in folder.iterdir()]
    for path in sorted(paths, key=lambda path: (path.suffix != ".report", path.name)):
        with suppress(FileNotFoundError):
            found, is_draft = path.lstat(), "draft" in path.name
            is_wanted = path.suffix == ".report" or (is_draft and age(path) < _KEEP_DRAFT_SECONDS)
            if is_wanted and stat.S_ISREG(found.st_mode) and files and found.st_blocks * 512 <= room:
                files, room = files - 1, room - found.st_blocks * 512
            else:
                surplus[path.parent].append(path.name)
                if not is_draft:  # Left by a hook that was killed.
                    outcome.dropped += 1
                    outcome.note(f"{path.parent}: removed what was past the queue's limit, or was no report.")
    for folder, names in surplus.items():
        _remove(folder, names)


def _remove(folder: Path, names: list[str]) -> None:
    """Follows no link, even if the folder's owner swaps one in meanwhile, and copes with a tree of any depth."""
    with opened_folder(folder) as descriptor:
        subprocess.run(
            ["xargs", "-0", "rm", "-rf", "--one-file-system", "--"],
            input=b"\0".join(map(os.fsencode, names)),
            cwd=f"/proc/self/fd/{descriptor}",
            pass_fds=[descriptor],
        )


def _deliverer(settings: Settings) -> _Deliver:
    """Call this as root, who alone can read the secret, and what it returns as the account that made the report."""
    remote, names = Client(settings, remote=True) if settings.feedback.server else None, UserNames(settings.users)

    def deliver(label: str, user: str, folder: str, message: bytes) -> None:
        if remote:
            if uid := os.geteuid():  # The daemon cannot see this host's accounts.
                accounts_teacher(settings.feedback, names, uid, user)
            remote.call(f"report/{label}", message, user=user, folder=folder)
        else:
            headers = {"User": f"{user}\t{folder}", "Message-class": label, "Set": "local"}
            ask_spamc(settings.socket_path, "TELL", message, headers, _TIMEOUT_SECONDS)

    return deliver


def _teach(settings: Settings, deliver: _Deliver, waiting: list[Path], queue: Path, outcome: SpoolOutcome) -> None:
    held: set[str | bytes] = set()  # Users and messages with a report that must go first.
    for report in waiting:
        try:
            label, user, folder, message = _read(report, settings.max_message_bytes)
            digest = hashlib.sha256(message).digest()
            if user in held or digest in held:
                continue
            deliver(label, user, folder, message)
            outcome.taught += 1
        except TryLater:
            raise
        except SpamdError as error:
            outcome.note(f"{queue}: {error}")
            # This runs every minute, so a report that seems far older than the limit shows a wrong clock.
            if not isinstance(error, BadInput) and age(report) // _KEEP_REFUSED_SECONDS != 1:
                held.add(user if isinstance(error, NotAllowed) else digest)
                continue
            outcome.dropped += 1
        # Not before it is taught: once the queue is empty, new reports go straight to the daemon.
        report.unlink()


def _read(report: Path, largest: int) -> tuple[str, str, str, bytes]:
    if not stat.S_ISREG(report.lstat().st_mode):
        raise BadInput("A report is not a plain file.")
    with open(os.open(report, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        label, _, user = file.readline(_LONGEST_HEAD).decode(errors="replace").removesuffix("\n").partition(" ")
        user, _, folder = user.partition("\t")
        if not (label in ("ham", "spam") and user and user.isprintable() and "\r" not in folder):
            raise BadInput("A report does not start with a label and a printable name.")
        return label, user, folder, file.read(min(size, largest + 1))


def age(path: Path) -> float:
    try:
        return abs(time.time() - path.lstat().st_mtime)
    except FileNotFoundError:  # The hook has just finished with it.
        return 0
