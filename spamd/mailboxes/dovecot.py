"""Reach any user's mail through Dovecot's own IMAP program, which needs no password when root runs it."""

import glob
import imaplib
import io
import os
import pwd
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from subprocess import PIPE
from typing import Any, Self

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamd.errors import ConfigError, TryLater
from spamd.mailboxes.files import Item
from spamd.mailboxes.filing import FLAGS, Filed, Folder, filing_of, folder_of
from spamd.mailboxes.folder_names import SPECIAL_USES, decode_folder_name
from spamd.mailboxes.imap import MOST_SEARCHED, fetch

_TIMEOUT_SECONDS = 600
_NOT_REAL = {"\\noselect", "\\nonexistent", "\\all", "\\flagged", "\\important"}
_PEOPLES_UIDS = range(1000, 60000)  # As useradd gives them out.
_PATH = r"(/(?:%\{.*?\}|[^\s:])*)"
# In the order in which they decide where mail is.
_FOLDER_SETTINGS = (rf"mail_(?:path = |location = \w+:){_PATH}", rf"\bhome ?= ?{_PATH}", rf"mail_home = {_PATH}")
_VARIABLES = {
    "domain": r"%L?d|%\{(?:user ?\| ?)?domain(?: ?\| ?lower)?\}",
    "name": r"%L?[nu]|%\{(?:user ?\| ?)?user(?:name)?(?: ?\| ?lower)?\}",
}


class Dovecot:
    def __init__(self, config: str | None) -> None:
        self._options = ["-c", config] if config else []

    def mailbox(self, user: str) -> "DovecotMailbox":
        command = ["doveadm", *self._options, "exec", "imap", "-u", user, *self._overrides]
        return DovecotMailbox(user, command, self.has_pop3, self._left_out)

    @cached_property
    def has_pop3(self) -> bool:
        return "pop3" in self._run("doveconf", "protocols").stdout

    def users(self) -> list[str]:
        listed = self._run("doveadm", "user", "*")
        cause = _complaint(listed.stderr) or "it gave no cause"
        if listed.returncode and re.search(r"connect(_unix)?\(", cause):
            raise TryLater(f"Dovecot is not running, or this is not root ({cause}).")
        users = set(listed.stdout.splitlines())
        # Beside a userdb that can be listed, Dovecot passes over a static one in silence.
        if listed.returncode or _has_userdb(self._settings, "static"):
            users |= set(filter(self._is_user, set(users_with_folders(self._settings)) - users))
        if listed.returncode and not users:
            raise ConfigError(
                f"Dovecot cannot list its users ({cause}). Let its userdb be iterated, as with iterate_query for SQL. "
                "Or give the folder that holds the Maildirs, or --user."
            )
        return sorted(users - _accounts_without_mail(self._settings))

    def _is_user(self, name: str) -> bool:
        """A folder may outlive its user."""
        return self._run("doveadm", "user", "-u", "--", name).returncode != os.EX_NOUSER

    @cached_property
    def _settings(self) -> str:
        return self._run("doveconf", "-n").stdout

    @cached_property
    def _left_out(self) -> tuple[str, ...]:
        """Where expunged mail goes, and the prefixes of other namespaces, since IMAP does not name the hidden ones."""
        namespaces = re.findall(r"^namespace .*{\n((?:  .*\n)*)", self._settings, re.M)
        others = "".join(namespace for namespace in namespaces if "  inbox = yes" not in namespace)
        expunged = re.findall(r"^ *lazy_expunge(?:_mailbox)? = (.+)", self._settings, re.M)
        return (*expunged, *re.findall(r"^  prefix = (.+)", others, re.M))

    @cached_property
    def _overrides(self) -> list[str]:
        """A sweep is not the user's last login."""
        if "last_login_dict" in self._settings:  # Dovecot 2.3.
            return ["-o", "plugin/last_login_dict="]
        # Without the star, a setting inside `protocol imap` would win.
        return ["-o", "*/mail_plugins/last_login=no"] if "last_login" in self._settings else []

    def _run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            command = [program, *self._options, *arguments]
            return subprocess.run(command, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS)
        except FileNotFoundError:
            raise ConfigError(f"{program} is not installed here. Give the folder that holds the Maildirs.") from None
        except subprocess.TimeoutExpired:
            raise TryLater(f"{program} did not answer. See Dovecot's log.") from None


class _PipeWithTimeout(io.FileIO):
    def readinto(self, buffer: Any) -> int | None:
        waiting = select.poll()
        waiting.register(self, select.POLLIN)
        if not waiting.poll(_TIMEOUT_SECONDS * 1000):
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


class _PipedClient(IMAPClient):  # type: ignore[misc]
    """The library's own stream runs a shell command, which it can neither time out nor kill."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        super().__init__("doveadm", ssl=False, stream=True)
        self.folder_encode = self.normalise_times = False

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return _Piped(self._process)

    def _set_read_timeout(self) -> None:
        """There is no socket, and the pipe has its own."""


class DovecotMailbox:
    def __init__(self, user: str, command: list[str], has_pop3: bool, left_out: tuple[str, ...]) -> None:
        self.user, self.origin, self.has_pop3 = user, f"dovecot:{user}", has_pop3
        self._command, self._left_out = command, left_out

    @contextmanager
    def open(self) -> Iterator[Self]:
        """On pipes, since Dovecot takes a socket for a sign of inetd."""
        with tempfile.TemporaryFile() as log:
            try:
                with subprocess.Popen(self._command, stdin=PIPE, stdout=PIPE, stderr=log) as process:
                    try:
                        self._imap, self._folder, self._status = _PipedClient(process), "", dict[bytes, Any]()
                        yield self
                        if self._status:
                            self._imap.unselect_folder()
                    finally:
                        process.kill()  # Left to end by itself, it would delete the mail that is due for autoexpunge.
            except (OSError, IMAPClientError) as error:
                log.seek(0)
                cause = _complaint(log.read().decode(errors="replace")) or error
                raise TryLater(f"Dovecot cannot read the mail of {self.user}: {cause}") from None

    def listing(self) -> Iterator[Filed]:
        # The inbox comes last, to be open still when its new mail is read.
        for path, folder in sorted(self._folders(), key=lambda found: found[1].use == "inbox"):
            if count := self._examine(path):
                validity = b"%d" % self._status[b"UIDVALIDITY"]  # The sweep's stored marks spell it as bytes.
                latest = f"{max(1, count - MOST_SEARCHED + 1)}:*"
                flags: dict[int, tuple[str, ...]] = dict.fromkeys(self._imap.search(latest), ())
                # A search for a keyword that the folder lacks would add it to the folder's list.
                for flag in FLAGS.intersection(_lowered(self._status[b"FLAGS"])):
                    key = flag[1:] if flag.startswith("\\") else f"KEYWORD {flag}"
                    for uid in self._imap.search(f"{latest} {key}"):
                        flags[uid] = (*flags.get(uid, ()), flag)
                filings = {marks: filing_of(folder, marks) for marks in set(flags.values())}
                for uid, marks in flags.items():
                    if filing := filings[marks]:
                        yield Filed(path, str(uid), f"{validity!r}/{path}/{uid}", folder, *filing)

    def arrivals(self, messages: Sequence[Filed]) -> Iterator[tuple[Filed, float]]:
        for by_uid in self._in_folders(messages):
            for uid, date in fetch(self._imap, sorted(by_uid), "INTERNALDATE").items():
                yield by_uid[uid], date.timestamp()

    def read(self, messages: Sequence[Filed], max_bytes: int) -> Iterator[tuple[Filed, Item]]:
        for by_uid in self._in_folders(messages):
            sizes = fetch(self._imap, sorted(by_uid), "RFC822.SIZE")
            raws = fetch(self._imap, [uid for uid, size in sizes.items() if size <= max_bytes], "BODY.PEEK[]")
            for uid, size in sizes.items():
                origin = f"{self.user}'s {decode_folder_name(self._folder)}, UID {uid}"
                if size > max_bytes:
                    yield by_uid[uid], Item.too_large(origin, 0, max_bytes)
                elif raw := raws.get(uid):
                    yield by_uid[uid], Item(origin, raw, None, len(raw))

    def junk(self, since: float, max_bytes: int, unless: str = "") -> Iterator[tuple[Filed, bytes]]:
        """The mail in Junk that has come since then. With `unless`, only what is unread and lacks that keyword."""
        search = f"UNDELETED YOUNGER {max(1, int(time.time() - since))}" + (unless and f" UNSEEN UNKEYWORD {unless}")
        for path, folder in self._folders():
            for uid in self._imap.search(search) if folder.use == "junk" and self._examine(path) else ():
                found = self.read([Filed(path, str(uid), "", folder, "junk", False)], max_bytes)
                yield from ((filed, item.raw) for filed, item in found if item.raw)

    def move_to_inbox(self, message: Filed) -> None:
        self._imap.move(self._for_writing(message), "INBOX")

    def mark(self, message: Filed, keyword: str) -> None:
        self._imap.add_flags(self._for_writing(message), [keyword], silent=True)

    def add_to_inbox(self, raw: bytes) -> None:
        self._imap.append("INBOX", raw)

    def _for_writing(self, message: Filed) -> int:
        self._folder, self._status = message.path, self._imap.select_folder(message.path)
        return int(message.name)

    def _folders(self) -> Iterator[tuple[str, Folder]]:
        """The user's own: shared, public and virtual folders are in namespaces after the first."""
        prefixes = [prefix.decode() for kind in self._imap.namespace() for prefix, _ in kind or ()]
        others = tuple(each for each in (*prefixes[1:], *self._left_out) if not prefixes[0].startswith(each))
        listed = {}
        for attributes, separator, spelt in self._imap.list_folders():
            if (name := os.fsdecode(spelt)).isascii():  # No other is valid in IMAP.
                listed[tuple(name.split(separator.decode())) if separator else (name,)] = name, _lowered(attributes)
        for path, (name, attributes) in listed.items():
            above = (listed.get(path[: depth + 1], ("", ()))[1] for depth in range(len(path)))
            uses = [next(filter(None, map(SPECIAL_USES.get, each)), None) for each in above]
            is_own = not (attributes & _NOT_REAL or decode_folder_name(name).startswith(others))
            if is_own and (folder := folder_of(path, uses)):
                yield name, folder

    def _examine(self, folder: str) -> int:
        """Return how many messages it has: none, if it has gone."""
        if folder != self._folder:  # Dovecot may read a whole Maildir to open it.
            self._folder, self._status = folder, {}
            try:
                self._status = self._imap.select_folder(folder, readonly=True)
            except IMAPClientError as error:
                if isinstance(error, IMAPClientAbortError) or "SERVERBUG" in str(error):
                    raise
        return int(self._status.get(b"EXISTS", 0))

    def _in_folders(self, messages: Sequence[Filed]) -> Iterator[dict[int, Filed]]:
        for folder, group in groupby(sorted(messages), attrgetter("path")):
            if self._examine(folder):
                yield {int(message.name): message for message in group}


def _lowered(flags: Sequence[bytes]) -> set[str]:
    return {flag.decode("latin-1").lower() for flag in flags}


def _complaint(log: str) -> str | None:
    found = re.search("(?:Error|Fatal): (.*)", log)
    return found[1] if found else None


def _has_userdb(settings: str, driver: str) -> bool:
    return bool(re.search(rf"^userdb (?:{driver} {{|.*{{\n(?:  .*\n)*?  driver = {driver}$)", settings, re.M))


def _accounts_without_mail(settings: str) -> set[str]:
    """The stock userdb lists this host's services too. To open their mail would fail, or would make them a mailbox."""
    needs_home = not re.search(r"^mail_(?:path = |location = \w+:)/", settings, re.M)
    return {
        account.pw_name
        for account in (pwd.getpwall() if _has_userdb(settings, "passwd") else ())
        if _is_service(account) or (needs_home and not os.path.isdir(account.pw_dir))
    }


def _is_service(account: pwd.struct_passwd) -> bool:
    if account.pw_name == "vmail":  # By custom, it owns the mail of virtual users.
        return True
    has_shell = not account.pw_shell.endswith(("/nologin", "/false"))
    return not (has_shell or account.pw_uid in _PEOPLES_UIDS or account.pw_dir.startswith("/home/"))


def users_with_folders(settings: str) -> list[str]:
    """A static userdb cannot be listed, but a path such as /var/vmail/%d/%n shows who has mail."""
    templates = (template for setting in _FOLDER_SETTINGS for template in re.findall(setting, settings))
    template = next((template for template in templates if "%" in template), "")
    for field, variable in _VARIABLES.items():
        template = re.sub(variable, f"\0{field}\0", template)
    pieces = template.split("\0")
    fixed, fields = pieces[::2], pieces[1::2]
    users = set()
    for path in glob.glob("*".join(map(glob.escape, fixed)) + "/") if "name" in fields else ():
        if (found := re.match("([^/]+)".join(map(re.escape, fixed)), path)) and "lost+found" not in path:
            parts = dict(zip(fields, found.groups(), strict=True))
            is_whole = "@" in parts["name"] or "domain" not in parts
            users.add(parts["name"] if is_whole else f"{parts['name']}@{parts['domain']}")
    return sorted(users)
