"""Ask a daemon on another host, with the secret that lets Dovecot report and sweep."""

import http.client
import ssl
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from spamd.errors import BadInput, NotAllowed, SpamdError, TryLater
from spamd.protocols.spamc.client import query_of
from spamd.settings.schema import Settings
from spamd.settings.secret import read_secret

_PATIENCE_SECONDS = 120
_LARGEST_REPLY = 1 << 24
_ERRORS: dict[int, type[SpamdError]] = {400: BadInput, 401: NotAllowed, 403: NotAllowed, 413: BadInput, 500: SpamdError}


class RemoteClient:
    """Used as the socket's `Client` is."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._url, self._secret = settings.feedback.server or "", read_secret(settings)
        self._server = urlsplit(self._url)
        self._tls = ssl.create_default_context() if self._server.scheme == "https" else None

    def call(self, operation: str, body: bytes = b"", **parameters: object) -> Any:
        link = (
            http.client.HTTPSConnection(self._server.netloc, timeout=_PATIENCE_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._server.netloc, timeout=_PATIENCE_SECONDS)
        )
        try:
            link.connect()
        except OSError as error:
            raise TryLater(f"Cannot connect to {self._url} ({error.strerror or error}).") from None
        path = f"{self._server.path.rstrip('/')}/v1/{operation}?{query_of(parameters)}"
        with suppress(OSError):  # The reply says why the daemon stopped reading.
            link.request("POST", path, body, {"Authorization": f"Bearer {self._secret}"})
        return self._answer(link)

    def _answer(self, link: http.client.HTTPConnection) -> Any:
        """What a proxy says in the daemon's place is never a reason to give a report up."""
        try:
            with closing(link), link.getresponse() as reply:
                status, body = reply.status, reply.read(_LARGEST_REPLY)
        except (OSError, http.client.HTTPException) as error:
            raise TryLater(f"{self._url} did not answer ({error}). See its log, and try again.") from None
        try:
            if status == http.HTTPStatus.OK:
                return msgspec.json.decode(body)
            cause = msgspec.json.decode(body, type=dict[str, str])["error"]
        except (msgspec.DecodeError, KeyError):
            raise TryLater(f"{self._url} answered {status}, but not as spamd does. Check feedback.server.") from None
        if status == http.HTTPStatus.UNAUTHORIZED:
            cause = "it does not know this secret. Put the same one in feedback.secret_file on both hosts."
        raise _ERRORS.get(status, TryLater)(f"{self._url}: {cause}")
