"""Find users' Maildirs under a root, and read them although their owners may plant anything there.

No link below the root is followed, and only ordinary files of the Maildir's owner are read.
"""

import errno
import os
import pwd
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from itertools import groupby
from operator import attrgetter

from spamd.errors import BadInput, TryLater
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import Filed, Filing, Folder, filing_of, folder_of
from spamd.mailboxes.walking import maildir_flags

_PARTS = ("cur", "new")
_FLAGS = {"S": "\\seen", "R": "\\answered", "F": "\\flagged", "T": "\\deleted", "D": "\\draft"}
_GONE = (errno.ENOENT, errno.ELOOP, errno.ENXIO)  # Or a link or a socket has taken its place.
_DEEPEST = 12
_KEYWORDS_BYTES = 8192


def find_maildirs(root: str, on_problem: Callable[[str], None], on_link: Callable[[str], None]) -> Iterator["Maildir"]:
    """Yield USER and DOMAIN/USER, each of which either holds `Maildir` or is one."""
    try:
        names = _subfolders(root, "")
    except OSError as error:
        raise BadInput(f"{root}: {error.strerror}.") from None
    if "Maildir" in names or "cur" in names:
        raise BadInput(f"{root} is one user's mail. Give the folder that holds USER/Maildir, and --user USER.")

    def name_links(folder: str) -> None:
        with suppress(OSError):
            for entry in os.scandir(folder):
                if entry.is_symlink() and os.path.isdir(entry):
                    on_link(entry.path)

    def search(path: str, user: str) -> Iterator[Maildir]:
        try:
            inside = _subfolders(root, path)
        except OSError as error:
            on_problem(f"{root}/{path}: {error.strerror}.")
            return
        if "Maildir" in inside or "cur" in inside:
            yield Maildir(user, root, f"{path}/Maildir" if "Maildir" in inside else path)
        elif "mdbox" in inside or "sdbox" in inside or "mailboxes" in inside:
            on_problem(f"{root}/{path} is in Dovecot's own format. Leave ROOT out, so that Dovecot reads it.")
        elif os.path.islink(f"{root}/{path}/Maildir"):
            on_link(f"{root}/{path}/Maildir")
        elif path == user and not _is_home(root, path):
            name_links(f"{root}/{path}")
            for name in inside:
                yield from search(f"{path}/{name}", f"{name}@{path}")

    name_links(root)
    for name in names:
        if not name.startswith(".") and name != "lost+found":
            yield from search(name, name)


class Maildir:
    has_pop3 = False  # Only Dovecot's settings can tell.

    def __init__(self, user: str, root: str, path: str) -> None:
        self.user, self.origin = user, os.path.join(os.path.realpath(root), path)
        self._root, self._path, self._owner = root, path, 0

    @contextmanager
    def open(self) -> Iterator["Maildir"]:
        try:
            with self._folder("") as top:
                self._owner = os.fstat(top).st_uid
            yield self
        except OSError as error:
            raise TryLater(f"{self.origin}: {error.strerror}.") from None

    def listing(self) -> Iterator[Filed]:
        return self._listing("", [])

    def arrivals(self, messages: Sequence[Filed]) -> Iterator[tuple[Filed, float]]:
        for folder, message in self._in_folders(messages):
            try:
                yield message, os.stat(message.name, dir_fd=folder, follow_symlinks=False).st_mtime
            except FileNotFoundError:
                continue

    def read(self, messages: Sequence[Filed], max_bytes: int) -> Iterator[tuple[Filed, Item]]:
        for folder, message in self._in_folders(messages):
            origin = os.path.join(self.origin, message.path, message.name)
            try:
                item = self._read(folder, message.name, origin, max_bytes)
            except OSError as error:
                if error.errno not in _GONE:
                    raise
            else:
                yield message, item

    def _listing(self, path: str, names: list[str]) -> Iterator[Filed]:
        """Subfolders are `.A.B` at the top, or else `A/B`."""
        with suppress(FileNotFoundError):
            for name in _subfolders(self._root, f"{self._path}/{path}"):
                if name in _PARTS:
                    if folder := folder_of(names):
                        yield from self._messages(path, name, folder)
                elif name != "tmp" and path.count("/") < _DEEPEST:
                    levels = name[1:].split(".") if name.startswith(".") else [name]
                    yield from self._listing(f"{path}{name}/", names + levels)

    def _messages(self, path: str, part: str, folder: Folder) -> Iterator[Filed]:
        meanings, where = _FLAGS | self._keywords(path), path + part

        @cache
        def filing_for(letters: str) -> tuple[Filing, bool] | None:
            return filing_of(folder, [meanings.get(letter, "") for letter in letters])

        with self._folder(where) as descriptor, os.scandir(descriptor) as entries:
            for entry in entries:
                name = entry.name
                is_message = name[0] != "." and entry.is_file(follow_symlinks=False)
                if is_message and (filing := filing_for(maildir_flags(name))):
                    yield Filed(where, name, name.partition(":")[0], folder, *filing)

    def _keywords(self, path: str) -> dict[str, str]:
        """Dovecot numbers a folder's keywords in a file, and spells them a to z in the names of messages."""
        with suppress(OSError), self._folder(path) as folder:
            text = (self._read(folder, "dovecot-keywords", "", _KEYWORDS_BYTES).raw or b"").decode("latin-1")
            keywords = dict(line.partition(" ")[::2] for line in text.lower().splitlines())
            return {chr(ord("a") + number): keywords.get(str(number), "") for number in range(26)}
        return {}

    def _read(self, folder: int, name: str, origin: str, max_bytes: int) -> Item:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
        try:
            found = os.fstat(descriptor)
            # A hard link could lead to a file that the user may not read.
            if not stat.S_ISREG(found.st_mode) or self._owner not in (0, found.st_uid):
                return Item(origin, None, "not an ordinary file of the Maildir's owner", 0)
            if found.st_size > max_bytes:
                return Item.too_large(origin, 0, max_bytes)
            stored = os.read(descriptor, found.st_size)
            return Item(origin, stored or None, None if stored else "empty", len(stored))
        finally:
            os.close(descriptor)

    def _in_folders(self, messages: Sequence[Filed]) -> Iterator[tuple[int, Filed]]:
        for path, group in groupby(messages, attrgetter("path")):
            with suppress(FileNotFoundError), self._folder(path) as folder:
                yield from ((folder, message) for message in group)

    def _folder(self, path: str) -> AbstractContextManager[int]:
        return _opened(self._root, f"{self._path}/{path}")


@contextmanager
def _opened(root: str, path: str) -> Iterator[int]:
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, path.split("/")):
            above, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def _subfolders(root: str, path: str) -> list[str]:
    with _opened(root, path) as folder, os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))


def _is_home(root: str, name: str) -> bool:
    """Were a login's own folder taken for a domain, its owner could invent any number of users."""
    try:
        return pwd.getpwnam(name).pw_uid == os.lstat(f"{root}/{name}").st_uid
    except (KeyError, OSError):
        return False
