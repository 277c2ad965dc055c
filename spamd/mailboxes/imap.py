"""Read an IMAP folder without changing it, and remember how far a run got."""

import ipaddress
import json
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from spamd.errors import BadInput, NotAllowed, TryLater
from spamd.mailboxes.files import Item, batched
from spamd.private_files import replacing

_TIMEOUT_SECONDS = 60
_BATCH_MESSAGES = 200
_BATCH_BYTES = 4 << 20
MOST_SEARCHED = 100_000  # So that a reply fits imaplib's longest line.
_MOST_FETCHED = 5000  # So that a command fits the server's.


class ImapUrl(NamedTuple):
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

    def __init__(self, url: ImapUrl, password: str, state_file: str | Path | None, ca_file: str | None = None) -> None:
        self._url = url
        self._state_file = None if state_file is None else Path(state_file)
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise BadInput(f"{ca_file}: cannot load CA certificates: {error.strerror}") from error
        with self._failures():
            self._imap = IMAPClient(url.host, url.port, ssl=url.is_tls, ssl_context=context, timeout=_TIMEOUT_SECONDS)
            try:
                self._secure(context)
                self._log_in(password)
                self._validity, count = self._examine()
                self._last_uid = self._bookmark()
                self._sizes = self._new_sizes(count)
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
                bodies = fetch(self._imap, [uid for uid in batch if self._sizes[uid] <= max_bytes], "BODY.PEEK[]")
            for uid in batch:
                origin, size = f"{self._url}:{uid}", self._sizes[uid]
                self._last_uid = uid
                if size > max_bytes:
                    yield Item.too_large(origin, size, max_bytes)
                elif raw := bodies.get(uid):
                    yield Item(origin, raw, None, size)
                else:
                    yield Item(origin, None, "empty, or deleted meanwhile", size)

    def advance(self) -> None:
        """Move the bookmark past every message yielded so far."""
        if self._state_file is None:
            return
        state = {"folder": str(self._url), "uidvalidity": self._validity, "uid": self._last_uid}
        try:
            self._state_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._state_file) as draft:
                draft.write_text(json.dumps(state) + "\n")
        except OSError as error:
            raise TryLater(f"{self._state_file}: cannot save the IMAP bookmark: {error.strerror}") from error

    def close(self) -> None:
        with self._imap:  # It logs out, or failing that hangs up.
            pass

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise NotAllowed(
                f"{self._url}: the server's certificate is not trusted ({error.verify_message}). "
                "Check the host name, or give the file of the CA that signed it."
            ) from error
        except (OSError, IMAPClientError) as error:
            raise TryLater(f"{self._url}: {error}") from error

    def _secure(self, context: ssl.SSLContext) -> None:
        if self._url.is_tls or is_loopback(self._imap.socket().getpeername()[0]):
            return
        if not self._imap.has_capability("STARTTLS"):
            raise NotAllowed(f"{self._url}: the server offers no STARTTLS, so the password was not sent. Try imaps://.")
        self._imap.starttls(context)

    def _log_in(self, password: str) -> None:
        imap, user, is_token = self._imap, self._url.user, isinstance(password, AccessToken)
        try:
            if is_token and imap.has_capability("AUTH=XOAUTH2"):
                imap.oauth2_login(user, password)
            elif is_token and imap.has_capability("AUTH=OAUTHBEARER"):
                imap.oauthbearer_login(user, password)
            elif is_token:
                raise NotAllowed(f"{self._url}: the server takes no OAuth2 token. Give --password-file instead.")
            elif imap.has_capability("AUTH=PLAIN"):  # Unlike LOGIN, this carries any character.
                imap.plain_login(user, password)
            else:  # The library quotes only the password, and a name may be DOMAIN\user.
                imap.login('"{}"'.format(user.replace("\\", "\\\\").replace('"', '\\"')), password)
        except (LoginError, UnicodeError) as error:
            if isinstance(error.__context__, IMAPClientAbortError):  # The connection broke.
                raise
            secret = "that the token has not expired" if is_token else "password"
            raise NotAllowed(f"{self._url}: login refused ({error}). Check the user name and {secret}.") from error

    def _examine(self) -> tuple[int, int]:
        try:
            folder = self._imap.select_folder(self._url.folder, readonly=True)
        except IMAPClientAbortError:
            raise
        except (IMAPClientError, UnicodeError) as error:
            raise BadInput(f"{self._url}: {str(error).removeprefix('select failed: ')}") from None
        return folder.get(b"UIDVALIDITY", 0), folder[b"EXISTS"]

    def _bookmark(self) -> int:
        """Starting again is safe, since a repeated lesson changes nothing. So any doubt means 0."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            state = json.loads(self._state_file.read_bytes()) if self._state_file else {}
            if self._validity and (state["folder"], state["uidvalidity"]) == (str(self._url), self._validity):
                return max(0, int(state["uid"]))
        return 0

    def _new_sizes(self, count: int) -> dict[int, int]:
        uids: set[int] = set()
        for last in range(count, 0, -MOST_SEARCHED):  # From the end, so that an expunge meanwhile hides nothing.
            first = max(1, last - MOST_SEARCHED)
            uids.update(self._imap.search(f"{first}:{last} UID {self._last_uid + 1}:* UNDELETED"))
        # "N:*" includes the last message even when its UID is below N (RFC 3501, 6.4.8).
        return fetch(self._imap, sorted(uid for uid in uids if uid > self._last_uid), "RFC822.SIZE")


def fetch(imap: IMAPClient, uids: Sequence[int], name: str) -> dict[int, Any]:
    """One data item of each message that is still there, in the order of `uids`."""
    key, found = name.replace(".PEEK", "").encode(), {}
    for start in range(0, len(uids), _MOST_FETCHED):
        reply = imap.fetch(uids[start : start + _MOST_FETCHED], [name])
        found.update({uid: items[key] for uid, items in reply.items() if key in items})
    return found


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
