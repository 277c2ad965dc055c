"""The state directory: its lock, and private files that appear whole or not at all."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spamd.errors import ConfigError, TryLater

_LOCK_PATIENCE_SECONDS = 2  # A killed daemon's processes take a moment to let go.


def lock_state_dir(path: Path) -> int:
    """Create the directory if need be, and hold it until the returned descriptor is closed in every process."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise ConfigError(f"state_dir {path}: {error.strerror}. Choose a directory that this account owns.") from None
    if not os.access(path, os.W_OK):
        os.close(descriptor)
        raise ConfigError(f"state_dir {path} is read-only. Make it writable for this account, or choose another.")
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise TryLater(f"Another spamd is already running on {path}. Stop it first.") from None
            time.sleep(0.05)
        else:
            return descriptor


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty private file that replaces `path` once it is written and synced."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if os.geteuid() == 0:  # What root restores must stay usable by the daemon's account.
            owner = path.parent.stat()
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
        yield draft
        os.fsync(descriptor)
        draft.replace(path)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
