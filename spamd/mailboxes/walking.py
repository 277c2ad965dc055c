"""Choose which files under a path to read, going by the names of its folders."""

import os
import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from spamd.mailboxes.folder_names import GOOD, role_of

Purpose = Literal["ham", "spam", "scan", "forget"]

_LEFT_OUT: dict[Purpose, set[str]] = {
    "ham": {"junk", "trash"},
    "spam": {"good", "sent", "drafts", "trash"},
    "scan": {"junk", "trash"},
    "forget": set(),
}
_NOT_MAIL = re.compile(
    r"\..*|dovecot[.-].*|subscriptions|maildirfolder|maildirsize|.*\.(msf|emlxpart)|Info\.plist|table_of_contents"
)
# As in INBOX.Junk, .Junk, spam-2024.mbox.gz and Junk (1).sbd.
_DECORATION = re.compile(
    r"^\.?(inbox\.(?!mb[oxs]|sbd))?|[\d ()_.-]*(\.(mbox|mbx|mbs|sbd|maildir))?(\.(gz|bz2|xz|zst|lz4))?$", re.I
)
_NAME = attrgetter("name")
_SYSTEM_INBOXES = ("/var/mail", "/var/spool/mail")


class Found(NamedTuple):
    kind: Literal["file", "maildir", "left out"]
    path: str


def walk(path: str, purpose: Purpose) -> Iterator[Found]:
    """The path itself is never left out."""
    if not os.path.isdir(path):
        yield Found("file", path)
    elif _maildir_parts(path):
        yield Found("maildir", path)
    else:
        try:
            entries = _entries(path)
        except OSError:
            yield Found("file", path)  # To fail when it is opened.
            return
        for entry in entries:
            # A file such as spam1 is more likely one message than a folder of them.
            is_numbered = entry.name[-1].isdigit() and not entry.is_dir()
            if not is_numbered and _role(entry.name) in _LEFT_OUT[purpose]:
                yield Found("left out", entry.path)
            elif entry.is_dir(follow_symlinks=False) or _is_file(entry):
                yield from walk(entry.path, purpose)


def files(path: str, purpose: Purpose) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether it may be an mbox. An unreadable folder is yielded too, to fail when opened."""
    for kind, found in walk(path, purpose):
        if kind == "maildir":
            entries: list[os.DirEntry[str]] = []
            for part in _maildir_parts(found):
                try:
                    entries += _entries(part)
                except OSError:
                    yield part, False
            yield from ((entry.path, False) for entry in sorted(entries, key=_NAME) if _is_file(entry))
        elif kind != "left out":
            yield found, True


def inboxes(paths: Sequence[str]) -> list[str]:
    """The inboxes among what `learn spam` would read. A single Maildir with no junk folder is taken for a trap."""
    paths = list(dict.fromkeys(re.sub(r"(?<=.)/(cur|new)/*$", "", path) for path in paths))
    maildirs = [
        found.path
        for path in paths
        for found in walk(path, "spam")
        if found.kind == "maildir" and "junk" not in map(_role, os.path.abspath(found.path).split("/")[-2:])
    ]
    if len(maildirs) == 1 and maildirs[0] in paths and "junk" not in map(_role, os.listdir(maildirs[0])):
        maildirs = []
    real = [os.path.realpath(path) for path in paths]
    mboxes = [path for path in real if os.path.dirname(path) in _SYSTEM_INBOXES and os.path.isfile(path)]
    return maildirs + [path for path in real if path in _SYSTEM_INBOXES] + (mboxes if len(mboxes) > 1 else [])


def maildir_flags(name: str) -> str:
    """The letters after ":2,". Other systems put ";" or "!" in place of the colon."""
    found = re.search(r"[:;!]2,([A-Za-z]*)(?:,[^/]*)?$", name)
    return found[1] if found else ""


def _role(name: str) -> str | None:
    name = _DECORATION.sub("", name) or name
    return "good" if GOOD.fullmatch(name) else role_of(name)


def _maildir_parts(path: str) -> list[str]:
    return [part for name in ("cur", "new") if os.path.isdir(part := os.path.join(path, name))]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    return sorted((entry for entry in os.scandir(folder) if not _NOT_MAIL.fullmatch(entry.name)), key=_NAME)


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported. A pipe would block the run."""
    return os.path.isfile(entry.path) or not os.path.exists(entry.path)
