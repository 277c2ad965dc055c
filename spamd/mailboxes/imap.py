"""Read an IMAP folder without changing it, and remember how far a run got."""

import imaplib
import ipaddress
import json
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from spamd.atomic_files import replacing
from spamd.errors import BadInput, NotAllowed, TryLater
from spamd.mailboxes.batching import batched
from spamd.mailboxes.files import Item
from spamd.mailboxes.folder_names import encode_folder_name

_TIMEOUT_SECONDS = 60
_BATCH_MESSAGES = 200
_BATCH_BYTES = 4 << 20
_UID = re.compile(rb"\bUID (\d+)")


class Address(NamedTuple):
    is_tls: bool
    user: str
    host: str
    port: int
    folder: str

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read `imaps://user@host[:port]/Folder` or `imap://...`. The folder defaults to INBOX."""
        usage = "write an IMAP folder as imaps://USER@HOST[:PORT]/FOLDER"
        try:
            # "#" and "?" are ordinary in folder names.
            parts = urlsplit(url.replace("#", "%23").replace("?", "%3F"))
            port = parts.port
        except ValueError:
            raise BadInput(f"bad host or port: {usage}") from None
        if parts.password is not None:
            raise BadInput("a password in the URL would show in the process list: give it in a file or at the prompt")
        if parts.scheme not in ("imap", "imaps") or not parts.username or not parts.hostname:
            raise BadInput(f"{url}: {usage}")
        is_tls = parts.scheme == "imaps"
        folder = unquote(parts.path).strip("/") or "INBOX"
        return cls(is_tls, unquote(parts.username), parts.hostname, port or (993 if is_tls else 143), folder)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'imaps' if self.is_tls else 'imap'}://{self.user}@{host}:{self.port}/{self.folder}"


class AccessToken(str):
    """OAuth2's stand-in for a password."""


class ImapFolder:
    """The messages that arrived since the bookmark in `state_file`, which serves this one folder.

        with ImapFolder(url, password, state_file) as folder:
            for item in folder.messages(max_bytes):
                learn(item)
            folder.advance()  # Only once those lessons are acknowledged.

    Raises BadInput for a wrong URL or folder, NotAllowed for a refused login or certificate, and otherwise TryLater.
    """

    def __init__(self, url: str, password: str, state_file: str | Path | None, ca_file: str | None = None) -> None:
        self.address = Address.parse(url)
        self._state_file = None if state_file is None else Path(state_file)
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise BadInput(f"{ca_file}: cannot load CA certificates: {error.strerror}") from error
        with self._failures():
            self._imap = self._connect(context)
            try:
                self._secure(context)
                self._log_in(password)
                self._validity, is_empty = self._examine()
                self._last_uid = self._bookmark()
                self._sizes = {} if is_empty else self._new_sizes()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def total_bytes(self) -> int:
        return sum(self._sizes.values())

    def messages(self, max_bytes: int) -> Iterator[Item]:
        """Yield the new messages, oldest first, holding only one batch in memory."""
        for batch in batched(self._sizes, self._sizes.__getitem__, _BATCH_MESSAGES, _BATCH_BYTES):
            with self._failures():
                fetched = fetch_messages(self._imap, [uid for uid in batch if self._sizes[uid] <= max_bytes])
            for uid in batch:
                origin, size = f"{self.address}:{uid}", self._sizes[uid]
                self._last_uid = uid
                if size > max_bytes:
                    yield Item.too_large(origin, size, max_bytes)
                elif raw := fetched.get(uid):
                    yield Item(origin, raw, None, size)
                else:
                    yield Item(origin, None, "empty, or deleted meanwhile", size)

    def advance(self) -> None:
        """Move the bookmark past every message yielded so far."""
        if self._state_file is None:
            return
        state = {"folder": str(self.address), "uidvalidity": self._validity, "uid": self._last_uid}
        try:
            self._state_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._state_file) as draft:
                draft.write_text(json.dumps(state) + "\n")
        except OSError as error:
            raise TryLater(f"{self._state_file}: cannot save the IMAP bookmark: {error.strerror}") from error

    def close(self) -> None:
        with suppress(OSError, imaplib.IMAP4.error):
            try:
                self._imap.logout()
            finally:
                self._imap.shutdown()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise NotAllowed(
                f"{self.address}: the server's certificate is not trusted ({error.verify_message}). "
                "Check the host name, or give the file of the CA that signed it."
            ) from error
        except (OSError, imaplib.IMAP4.error) as error:
            raise TryLater(f"{self.address}: {error}") from error

    def _connect(self, context: ssl.SSLContext) -> imaplib.IMAP4:
        if self.address.is_tls:
            return imaplib.IMAP4_SSL(
                self.address.host, self.address.port, ssl_context=context, timeout=_TIMEOUT_SECONDS
            )
        return imaplib.IMAP4(self.address.host, self.address.port, timeout=_TIMEOUT_SECONDS)

    def _secure(self, context: ssl.SSLContext) -> None:
        if self.address.is_tls or is_loopback(self._imap.sock.getpeername()[0]):
            return
        if "STARTTLS" not in self._imap.capabilities:
            raise NotAllowed(
                f"{self.address}: the server offers no STARTTLS, so the password was not sent. Try imaps://."
            )
        self._imap.starttls(context)

    def _log_in(self, password: str) -> None:
        try:
            if isinstance(password, AccessToken):
                self._present(password)
            elif "AUTH=PLAIN" in self._imap.capabilities:  # Unlike LOGIN, this carries any character.
                self._imap.authenticate("PLAIN", lambda _: f"\0{self.address.user}\0{password}".encode())
            else:
                self._imap.login(quoted(self.address.user), password)
        except imaplib.IMAP4.abort:
            raise
        except (imaplib.IMAP4.error, UnicodeError) as error:
            secret = "that the token has not expired" if isinstance(password, AccessToken) else "password"
            raise NotAllowed(f"{self.address}: login refused ({error}). Check the user name and {secret}.") from error

    def _present(self, token: AccessToken) -> None:
        """A server that refuses the token first sends its reasons, and waits for them to be acknowledged."""
        user = self.address.user
        if "AUTH=XOAUTH2" in self._imap.capabilities:
            mechanism, opening, acknowledgement = "XOAUTH2", f"user={user}", b""
        elif "AUTH=OAUTHBEARER" in self._imap.capabilities:  # RFC 7628.
            name = user.replace("=", "=3D").replace(",", "=2C")
            mechanism, acknowledgement = "OAUTHBEARER", b"\1"
            opening = f"n,a={name},\1host={self.address.host}\1port={self.address.port}"
        else:
            raise NotAllowed(f"{self.address}: the server takes no OAuth2 token. Give --password-file instead.")
        answers = iter([f"{opening}\1auth=Bearer {token}\1\1".encode()])
        self._imap.authenticate(mechanism, lambda _: next(answers, acknowledgement))

    def _examine(self) -> tuple[int, bool]:
        status, reply = self._imap.select(quoted(encode_folder_name(self.address.folder)), readonly=True)
        if status != "OK":
            raise BadInput(f"{self.address}: {(reply[0] or b'no such folder').decode(errors='replace')}")
        return int(self._imap.response("UIDVALIDITY")[1][0] or 0), reply[0] == b"0"

    def _bookmark(self) -> int:
        """Starting again is safe, since a repeated lesson changes nothing. So any doubt means 0."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            state = json.loads(self._state_file.read_bytes()) if self._state_file else {}
            if self._validity and (state["folder"], state["uidvalidity"]) == (str(self.address), self._validity):
                return max(0, int(state["uid"]))
        return 0

    def _new_sizes(self) -> dict[int, int]:
        uids = f"{self._last_uid + 1}:*"
        sizes, flags = fetch_values(self._imap, uids, "RFC822.SIZE"), fetch_values(self._imap, uids, "FLAGS")
        # "N:*" includes the last message even when its UID is below N (RFC 3501, 6.4.8).
        new = (uid for uid in sorted(sizes) if uid > self._last_uid)
        return {uid: int(sizes[uid]) for uid in new if "\\deleted" not in flags.get(uid, "").lower().split()}


def fetch_values(imap: imaplib.IMAP4, uids: str, name: str) -> dict[int, str]:
    """A number, a quoted text or a list for each UID, without its quotes or brackets."""
    value = re.compile(rb'\b%b (?:(\d+)|"(.*?)"|\((.*?)\))' % re.escape(name.encode()), re.I)
    return {
        int(uid[1]): b"".join(found.groups(b"")).decode("latin-1")
        for line in _uid_fetch(imap, uids, name)
        if isinstance(line, bytes) and (uid := _UID.search(line)) and (found := value.search(line))
    }


def fetch_messages(imap: imaplib.IMAP4, uids: list[int]) -> dict[int, bytes]:
    reply = _uid_fetch(imap, ",".join(map(str, uids)), "BODY.PEEK[]") if uids else []
    # A server may put the UID before or after the message.
    return {
        int(uid[1]): entry[1]
        for entry, after in pairwise(reply)
        if isinstance(entry, tuple) and (uid := _UID.search(entry[0]) or _UID.search(after))
    }


def _uid_fetch(imap: imaplib.IMAP4, uids: str, what: str) -> list[Any]:
    status, reply = imap.uid("FETCH", uids, f"({what})")
    if status != "OK":
        raise imaplib.IMAP4.error(f"the server refused to send messages: {reply[-1]!r}")
    return list(reply)


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
