"""What earlier sweeps have looked at, so that each filing of a message is observed once and an undo lasts.

A mailbox has one file of 64-bit marks, which holds for one generation of the store.
"""

import fcntl
import hashlib
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spamd.atomic_files import replacing
from spamd.errors import ConfigError, TryLater
from spamd.mailboxes.filing import Filed, Mailbox
from spamd.settings.schema import Settings

YOUNG = 1  # A mark's bit for mail that is to be looked at again once it is old enough.
IN_JUNK = 2


def mark_of(message: Filed) -> int:
    digest = hashlib.blake2s(os.fsencode(message.filing + message.key), digest_size=8).digest()
    return int.from_bytes(digest) & ~(YOUNG | IN_JUNK) | (IN_JUNK if message.filing == "junk" else 0)


def memory_folder(state_dir: str) -> Path:
    """Root writes nothing where the daemon's account could plant a link."""
    with suppress(OSError):
        if os.stat(state_dir).st_uid == os.geteuid():
            return Path(state_dir, "sweep")
    return Path(f"{state_dir.rstrip('/')}-sweep")


class Memory:
    def __init__(self, settings: Settings, generation: str) -> None:
        self._folder, self._generation = memory_folder(settings.state_dir), _hashed(generation)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep any other sweep out, and drop what held for an earlier store."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            raise ConfigError(f"The sweep cannot keep its notes in {self._folder}: {error.strerror}.") from None
        try:
            if os.fstat(folder).st_uid != os.geteuid():
                raise ConfigError(f"{self._folder} belongs to another account. Sweep as that account, or remove it.")
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TryLater("Another sweep is running.") from None
            for file in self._folder.glob("*.marks"):
                if not file.name.startswith(self._generation):
                    file.unlink()
            yield
        finally:
            os.close(folder)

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
