"""aiosmtpd's command loop without its overheads, which would cost more than a scan on each connection.

This leans on aiosmtpd's internals, so pyproject.toml pins its minor version.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

import aiosmtpd.smtp

from spamd.protocols.smtp.wire import LONGEST_COMMAND


def silence_aiosmtpd() -> None:
    """Its log quotes the client, and it prepares two entries for each command even when they are switched off."""
    logging.getLogger("mail.log").disabled = True
    aiosmtpd.smtp.sanitized_log = lambda *_: None


class _NoTimer:
    def cancel(self) -> None:
        pass


class LeanSMTP(aiosmtpd.smtp.SMTP):
    """Calls `smtp_VERB` for each of `verbs`. It has no idle timer: the limiter watches for idle clients."""

    command_size_limit = LONGEST_COMMAND
    line_length_limit = 65536  # Only the command reader's buffer: lines of a message may have any length.

    def __init__(self, verbs: Iterable[str], hostname: str, ident: str) -> None:
        self.command_size_limits = defaultdict(lambda: LONGEST_COMMAND)
        super().__init__(self, enable_SMTPUTF8=True, hostname=hostname, ident=ident, loop=asyncio.get_running_loop())
        self._smtp_methods = {verb: getattr(self, f"smtp_{verb}") for verb in verbs}
        self._timeout_handle = cast(asyncio.TimerHandle, _NoTimer())

    def __dir__(self) -> list[str]:
        """aiosmtpd searches this four times for each connection."""
        return []

    @property
    def unread(self) -> bytearray:
        """What the client has sent beyond the current command."""
        return cast(bytearray, cast(Any, self._reader)._buffer)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # Without these cycles, the connection is freed at once and not by the garbage collector.
        self._smtp_methods.clear()
        self.event_handler = self._client_connected_cb = self._handler_coroutine = None

    def _reset_timeout(self, duration: float | None = None) -> None:
        pass
