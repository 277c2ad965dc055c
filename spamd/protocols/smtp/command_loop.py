"""aiosmtpd's command loop without its overheads, which would cost more than a scan on each connection.

This leans on aiosmtpd's internals, so pyproject.toml pins its minor version.
"""

import asyncio
import sys
from functools import cache
from types import SimpleNamespace
from typing import Any, cast

import aiosmtpd.smtp

from spamd.protocols.smtp.wire import LONGEST_COMMAND


def silence_aiosmtpd() -> None:
    """Its log quotes the client, and its entries cost time even when they are switched off."""
    aiosmtpd.smtp.log = cast(Any, SimpleNamespace(debug=_ignore, info=_ignore, warning=_ignore, exception=_ignore))
    aiosmtpd.smtp.sanitized_log = cast(Any, _ignore)


def _ignore(*_: object) -> None:
    pass


@cache
def _first_state(hostname: str, ident: str, loop: asyncio.AbstractEventLoop) -> dict[str, Any]:
    """aiosmtpd would work this out again for each connection, by searching its own attributes four times."""
    model = aiosmtpd.smtp.SMTP(object(), enable_SMTPUTF8=True, hostname=hostname, ident=ident, loop=loop)
    return vars(model) | {"_timeout_handle": SimpleNamespace(cancel=_ignore)}


@cache
def _method_names(verbs: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(verb, sys.intern(f"smtp_{verb}")) for verb in verbs]


class LeanSMTP(aiosmtpd.smtp.SMTP):
    """Calls `smtp_VERB` for each of `verbs`. It has no idle timer: the limiter watches for idle clients."""

    command_size_limit = LONGEST_COMMAND
    line_length_limit = 65536  # Only the command reader's buffer: lines of a message may have any length.

    def __init__(self, verbs: tuple[str, ...], hostname: str, ident: str) -> None:
        vars(self).update(_first_state(hostname, ident, asyncio.get_running_loop()))
        reader = asyncio.StreamReader(self.line_length_limit, self.loop)
        asyncio.StreamReaderProtocol.__init__(self, reader, self._cb_client_connected, self.loop)
        self._smtp_methods = {verb: getattr(self, name) for verb, name in _method_names(verbs)}

    @property
    def unread(self) -> bytearray:
        """What the client has sent beyond the current command."""
        return cast(bytearray, cast(Any, self._reader)._buffer)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # Without these cycles, the connection is freed at once and not by the garbage collector.
        self._smtp_methods.clear()
        self._client_connected_cb = self._handler_coroutine = None

    def _reset_timeout(self, duration: float | None = None) -> None:
        pass
