"""Find an operation, check that the caller may use it, and run it. HTTP and the socket both come through here."""

from collections.abc import AsyncGenerator
from functools import partial
from urllib.parse import parse_qsl

import msgspec

from spamd.errors import BadInput, NotAllowed
from spamd.filter.access.callers import Caller
from spamd.filter.access.permissions import has_secret, has_token, teacher_for
from spamd.filter.service import Filter
from spamd.protocols.api import lessons, lists, releases, upkeep, verdicts
from spamd.protocols.api.call import Call

OPERATIONS = verdicts.OPERATIONS | lessons.OPERATIONS | lists.OPERATIONS | releases.OPERATIONS | upkeep.OPERATIONS


class NoToken(NotAllowed):
    http_status = 401


class NoSuchOperation(BadInput):
    exit_code, http_status = 76, 404  # EX_PROTOCOL


class Dispatch:
    """Making one raises unless the request is allowed, so HTTP can refuse before the body is sent.

    `target` is NAME?QUERY. `account` is the caller on the Unix socket, who may scan and teach without the token.
    """

    def __init__(self, service: Filter, target: str, token: str, account: Caller | None = None) -> None:
        name, _, self._query = target.partition("?")
        operation, is_administrator = OPERATIONS.get(name), has_token(service, token)
        if not (is_administrator or account):
            if not has_secret(service, token):
                raise NoToken("Send the token in state_dir as `Authorization: Bearer TOKEN`.")
            if not (operation and operation.takes_secret):
                raise NotAllowed("This secret allows only users' reports and the sweep.")
        if not operation:
            raise NoSuchOperation("There is no such operation. If you have just upgraded spamd, restart it.")
        if account and operation.for_administrator and not is_administrator:
            raise NotAllowed(
                "This needs state_dir/token. Run it as root or the daemon's account; if the file is gone, restart."
            )
        self.operation, self._service, self._account = operation, service, account
        self._caller = None if is_administrator else account

    async def run(self, body: bytes) -> bytes | AsyncGenerator[bytes]:
        """Return JSON, or the pieces of a file."""
        service = self._service
        parameters = dict(parse_qsl(self._query, keep_blank_values=True)) if self._query else {}
        if self._account:
            teacher = partial(teacher_for, service, self._account.key)
            call = Call(service, "socket", "cli", parameters, body, teacher, self._caller)
        else:
            call = Call(service, "http", "http", parameters, body, service.judge.names.administrators_teacher, None)
        result = await self.operation.perform(call)
        return result if isinstance(result, AsyncGenerator) else msgspec.json.encode(result)
