"""Private files that appear whole, and care for root, since the daemon's account can plant links in state_dir."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spamd.errors import NotAllowed


@contextmanager
def replacing(path: Path, *, for_folders_owner: bool = True) -> Iterator[Path]:
    """Yield an empty private file that replaces `path` once it is written and synced."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if for_folders_owner and os.geteuid() == 0:  # What root restores must stay usable by the daemon.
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


@contextmanager
def opened_folder(folder: Path, *, locked: bool = False) -> Iterator[int]:
    """Yield its descriptor. A link raises OSError, and a lock that another process holds raises BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if locked:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        os.close(descriptor)


def is_own_folder(folder: str) -> bool:
    return os.path.isdir(folder) and os.stat(folder).st_uid == os.geteuid()


def refuse_links(*paths: Path) -> None:
    for path in paths if os.getuid() == 0 else ():  # Also while it acts as the owner.
        if path.is_symlink():
            raise NotAllowed(f"{path} is a link, which root does not follow there. Put the file itself in its place.")


def read_token(path: str) -> str:
    """Raises OSError or ValueError if it cannot be read."""
    refuse_links(Path(path))
    flags = os.O_NONBLOCK | (0 if os.geteuid() else os.O_NOFOLLOW)  # It may be swapped for a link or a pipe even now.
    with open(os.open(path, flags), encoding="utf-8-sig") as file:
        return file.read(4096).strip() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else ""


@contextmanager
def as_owner_of(folder: Path) -> Iterator[None]:
    """Have root act as the folder's owner. A link planted at any moment then gains its planter nothing."""
    with ExitStack() as stack:
        if os.geteuid() == 0 and folder.exists():
            owner = folder.lstat() if folder.lstat().st_uid else folder.stat()
            if owner.st_uid:
                stack.enter_context(as_account(owner.st_uid, owner.st_gid or owner.st_uid))
                if not os.access(folder.parent, os.X_OK, effective_ids=True):  # Then it cannot plant anything.
                    stack.close()
        yield


@contextmanager
def as_account(uid: int, gid: int) -> Iterator[None]:
    """Have root act as another account, with only this group. Anyone else stays who they are."""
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
