"""A note beside the journal of how many commits it must hold, since SQLite takes damage in its log for the log's end.

The note is written after the commit is synced, and is not synced itself. So a power cut can leave it behind the
journal or torn, which says nothing, but never ahead of it.
"""

import os
from contextlib import suppress
from pathlib import Path

from spamd.atomic_files import replacing
from spamd.store.journal import Head
from spamd.store.tables import checksum

_SIZE = 16


def note_path(journal: Path) -> Path:
    return Path(f"{journal}-writes")


def read_note(journal: Path) -> bytes:
    with suppress(FileNotFoundError), note_path(journal).open("rb") as file:
        return file.read(_SIZE)
    return b""


def is_ahead(note: bytes, head: Head) -> bool:
    """Whether the note is whole, is about this store, and tells of commits that it lacks."""
    writes = int.from_bytes(note[:8])
    return writes > head.writes and note == _note(head, writes)


def _note(head: Head, writes: int) -> bytes:
    return writes.to_bytes(8) + checksum((head.key, head.generation, writes)).to_bytes(8)


class WriteNote:
    def __init__(self, journal: Path) -> None:
        self._path = note_path(journal)
        self._descriptor: int | None = None

    def write(self, head: Head) -> None:
        note = _note(head, head.writes)
        if self._descriptor is None:
            with replacing(self._path) as draft:
                draft.write_bytes(note)
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_NOFOLLOW)
        else:
            os.pwrite(self._descriptor, note, 0)

    def clear(self) -> None:
        if self._descriptor is None:
            self._path.unlink(missing_ok=True)
        else:
            os.pwrite(self._descriptor, bytes(_SIZE), 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
