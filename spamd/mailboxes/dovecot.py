"""Read any user's mail through Dovecot's own IMAP program, which needs no password when root runs it."""

import imaplib
import io
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import IO, Any

from spamd.errors import ConfigError, TryLater
from spamd.mailboxes.dovecot_users import accounts_without_mail, has_userdb, users_with_folders
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import FLAGS, Filed, Place, filing_of, place_of
from spamd.mailboxes.folder_names import SPECIAL_USES, decode_folder_name
from spamd.mailboxes.imap import fetch_messages, fetch_values, quoted

_PATIENCE_SECONDS = 600
_LATEST_IN_FOLDER = 100_000  # So that a reply fits imaplib's longest line.
_UIDS_AT_ONCE = 5000  # So that a command fits Dovecot's.
_LISTED = re.compile(r'\((.*?)\) (?:"\\?(.)"|NIL) (.*)', re.S)
_NOT_REAL = {"\\noselect", "\\nonexistent", "\\all", "\\flagged", "\\important"}


class Dovecot:
    def __init__(self, config: str | None) -> None:
        self._options = ["-c", config] if config else []

    def mailbox(self, user: str) -> "DovecotMailbox":
        return DovecotMailbox(user, ["doveadm", *self._options, "exec", "imap", "-u", user, *self._overrides])

    def users(self) -> list[str]:
        listed = self._run("doveadm", "user", "*")
        cause = _complaint(listed.stderr) or "it gave no cause"
        if listed.returncode and re.search(r"connect(_unix)?\(", cause):
            raise TryLater(f"Dovecot is not running, or this is not root ({cause}).")
        users = set(listed.stdout.splitlines())
        # Beside a userdb that can be listed, Dovecot passes over a static one in silence.
        if listed.returncode or has_userdb(self._settings, "static"):
            users |= set(filter(self._is_user, set(users_with_folders(self._settings)) - users))
        if listed.returncode and not users:
            raise ConfigError(
                f"Dovecot cannot list its users ({cause}). Let its userdb be iterated, as with iterate_query for SQL. "
                "Or give the folder that holds the Maildirs, or --user."
            )
        return sorted(users - accounts_without_mail(self._settings))

    def _is_user(self, name: str) -> bool:
        """A folder may outlive its user."""
        return self._run("doveadm", "user", "-u", "--", name).returncode != os.EX_NOUSER

    @cached_property
    def _settings(self) -> str:
        return self._run("doveconf", "-n").stdout

    @property
    def _overrides(self) -> list[str]:
        """A sweep is not the user's last login."""
        if "last_login_dict" in self._settings:  # Dovecot 2.3.
            return ["-o", "plugin/last_login_dict="]
        return ["-o", "mail_plugins/last_login=no"] if re.search("^last_login {", self._settings, re.M) else []

    def _run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            command = [program, *self._options, *arguments]
            return subprocess.run(command, capture_output=True, errors="replace", timeout=_PATIENCE_SECONDS)
        except FileNotFoundError:
            raise ConfigError(f"{program} is not installed here. Give the folder that holds the Maildirs.") from None
        except subprocess.TimeoutExpired:
            raise TryLater(f"{program} did not answer. See Dovecot's log.") from None


class DovecotMailbox:
    def __init__(self, user: str, command: list[str]) -> None:
        self.user, self.origin, self._command = user, f"dovecot:{user}", command

    @contextmanager
    def open(self) -> Iterator["_Session"]:
        with tempfile.TemporaryFile() as log:
            try:
                with _program(self._command, log) as process:
                    imap = _Piped(process)
                    yield _Session(self.user, imap)
                    if imap.state == "SELECTED":
                        imap.unselect()
            except (OSError, imaplib.IMAP4.error) as error:
                log.seek(0)
                cause = _complaint(log.read().decode(errors="replace")) or error
                raise TryLater(f"Dovecot cannot read the mail of {self.user}: {cause}") from None


@contextmanager
def _program(command: list[str], log: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """On pipes, since Dovecot takes a socket for a sign of inetd."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()  # Left to end by itself, it would delete the mail that is due for autoexpunge.


class _PipeWithTimeout(io.FileIO):
    def readinto(self, buffer: Any) -> int | None:
        waiting = select.poll()
        waiting.register(self, select.POLLIN)
        if not waiting.poll(_PATIENCE_SECONDS * 1000):
            raise TimeoutError("it stopped answering")
        return super().readinto(buffer)


class _Piped(imaplib.IMAP4_stream):
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        imaplib.IMAP4.__init__(self)

    def open(self, *_: object, **__: object) -> None:
        assert self.process.stdout and self.process.stdin
        self.readfile = io.BufferedReader(_PipeWithTimeout(self.process.stdout.fileno(), closefd=False))
        self.writefile = self.process.stdin

    def shutdown(self) -> None:
        """`_program` does that."""


class _Session:
    def __init__(self, user: str, imap: imaplib.IMAP4) -> None:
        self._user, self._imap = user, imap
        self._examined = "", 0

    def listing(self) -> Iterator[Filed]:
        # The inbox comes last, to be open still when its new mail is read.
        for folder, place in sorted(self._folders(), key=lambda found: found[1] == "inbox"):
            if count := self._examine(folder):
                validity = self._imap.response("UIDVALIDITY")[1][-1]
                latest = f"{max(1, count - _LATEST_IN_FOLDER + 1)}:*"
                flags: dict[int, tuple[str, ...]] = dict.fromkeys(self._search(latest), ())
                # A search for a keyword that the folder lacks would add it to the folder's list.
                in_use = (self._imap.response("FLAGS")[1][-1] or b"").decode("latin-1").lower().strip("()").split()
                for flag in FLAGS.intersection(in_use):
                    for uid in self._search(f"{latest} {_search_key(flag)}"):
                        flags[uid] = (*flags.get(uid, ()), flag)
                filings = {marks: filing_of(place, marks) for marks in set(flags.values())}
                for uid, marks in flags.items():
                    if filing := filings[marks]:
                        yield Filed(folder, str(uid), f"{validity}/{folder}/{uid}", filing)

    def arrivals(self, messages: Sequence[Filed]) -> Iterator[tuple[Filed, float]]:
        for by_uid in self._in_folders(messages):
            for uid, date in fetch_values(self._imap, ",".join(by_uid), "INTERNALDATE").items():
                if message := by_uid.get(str(uid)):
                    yield message, datetime.strptime(date.strip(), "%d-%b-%Y %H:%M:%S %z").timestamp()

    def read(self, messages: Sequence[Filed], max_bytes: int) -> Iterator[tuple[Filed, Item]]:
        for by_uid in self._in_folders(messages):
            sizes = {uid: int(size) for uid, size in fetch_values(self._imap, ",".join(by_uid), "RFC822.SIZE").items()}
            raws = fetch_messages(self._imap, [uid for uid, size in sizes.items() if size <= max_bytes])
            for uid, size in sizes.items():
                message, raw = by_uid[str(uid)], raws.get(uid)
                origin = f"{self._user}'s {decode_folder_name(message.folder)}, UID {uid}"
                if size > max_bytes:
                    yield message, Item.too_large(origin, 0, max_bytes)
                elif raw:
                    yield message, Item(origin, raw, None, len(raw))

    def _folders(self) -> Iterator[tuple[str, Place]]:
        """The user's own: shared, public and virtual folders are in namespaces after the first."""
        namespaces = re.findall(rb'\("([^"]*)" (?:"|NIL)', self._imap.namespace()[1][0])
        others = tuple(prefix.decode() for prefix in namespaces[1:] if prefix)
        listed = {}
        for line in self._imap.list()[1]:
            if isinstance(line, bytes) and (found := _LISTED.fullmatch(line.decode("latin-1"))):
                name = re.sub(r"\\(.)", r"\1", found[3][1:-1]) if found[3].startswith('"') else found[3]
                listed[tuple(name.split(found[2])) if found[2] else (name,)] = name, set(found[1].lower().split())
        for path, (name, attributes) in listed.items():
            above = (listed.get(path[:depth], ("", ()))[1] for depth in range(len(path), 0, -1))
            marked = next((SPECIAL_USES[use] for uses in above for use in uses if use in SPECIAL_USES), None)
            if not (attributes & _NOT_REAL or name.startswith(others)) and (place := place_of(path, marked)):
                yield name, place

    def _examine(self, folder: str) -> int:
        """Return how many messages it has: none, if it has gone."""
        if folder != self._examined[0]:  # Dovecot may read a whole Maildir to open it.
            status, reply = self._imap.select(quoted(folder), readonly=True)
            if status != "OK" and b"SERVERBUG" in (reply[0] or b""):
                raise imaplib.IMAP4.error(f"{folder} cannot be opened")
            self._examined = folder, int(reply[-1] or 0) if status == "OK" else 0
        return self._examined[1]

    def _search(self, conditions: str) -> list[int]:
        status, reply = self._imap.uid("SEARCH", conditions)
        if status != "OK":
            raise imaplib.IMAP4.error(reply[0])
        return list(map(int, reply[0].split()))

    def _in_folders(self, messages: Sequence[Filed]) -> Iterator[dict[str, Filed]]:
        for folder, group in groupby(sorted(messages), attrgetter("folder")):
            in_folder = sorted(group, key=lambda message: int(message.name)) if self._examine(folder) else []
            for start in range(0, len(in_folder), _UIDS_AT_ONCE):
                yield {message.name: message for message in in_folder[start : start + _UIDS_AT_ONCE]}


def _search_key(flag: str) -> str:
    return flag[1:] if flag.startswith("\\") else f"KEYWORD {flag}"


def _complaint(log: str) -> str | None:
    found = re.search("(?:Error|Fatal): (.*)", log)
    return found[1] if found else None
