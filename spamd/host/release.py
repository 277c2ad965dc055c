"""Put a message into its users' inboxes, from Junk or from the mail server's hold, and teach it as their good mail.

Messages are told apart here, by their identity, so the daemon is shown no mail but the one that was asked for.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from spamd.errors import BadInput, ConfigError
from spamd.filter.users.names import UserNames
from spamd.host.held_mail import Held, held_mail
from spamd.host.installation import Installation
from spamd.host.setup.servers import Servers
from spamd.mail.identity import identify
from spamd.mail.unwrapping import unwrapped
from spamd.mailboxes.dovecot import Dovecot
from spamd.protocols.client import Client
from spamd.wording import listed

_NEAR_SECONDS = 600  # Between a message's scan and the time that a queue or a mailbox gives it.


class Releaser:
    def __init__(self, host: Installation) -> None:
        self._settings, self._client, self._names = host.settings, Client(host.settings), UserNames(host.settings.users)
        self._servers = Servers.find(host)
        self._dovecot = Dovecot(self._servers.dovecot.main)

    def release(self, wanted: str, user: str | None) -> Iterator[str]:
        """`wanted` is a verdict's id, or the queue id of held mail. Yield a sentence for each thing that is done."""
        held, user = list(held_mail(self._servers, self._settings)), self._names.user(user)
        if named := [each for each in held if each.id == wanted]:
            yield from self._from_hold(named[0], user)
            return
        row = self._client.call("recent/explain", id=wanted)
        is_held = row["action"] == "quarantine" and not row["mailboxes"]  # Other mail may be held for a virus.
        near = [each for each in held if is_held and abs(each.time - row["time"]) < _NEAR_SECONDS]
        # A message has another queue id after a content filter, and Exim gives spamd none.
        near = [each for each in near if each.id == row["queue_id"]] or [
            each for each in near if self._identity(each.read()) == row["identity"]
        ]
        asked = {user} if user else set(row["users"])
        # One message may have been sent to each of several people in turn.
        if copies := [each for each in near if asked.intersection(self._users(each))] or near:
            yield from self._from_hold(copies[0], user)
        elif moved := [name for name in sorted(asked) if self._from_junk(name, row["identity"], row["time"])]:
            yield f"Moved from Junk to the inbox of {listed(moved)}, and taught as their good mail."
        else:
            raise BadInput(f"It is not held, nor in the Junk folder of {listed(sorted(asked)) or 'any known user'}.")

    def _from_hold(self, held: Held, user: str | None) -> Iterator[str]:
        identity, began = self._identity(raw := held.read()), time.time()
        before = Counter(self._client.call("recent/mailboxes", identity=identity))
        for name in (taught := [user] if user else self._users(held)):  # First, so that Dovecot finds it good.
            self._client.call("learn/ham", raw, user=name)
        is_delivered = held.deliver()
        outcome = "Delivered" if is_delivered else "Back in the mail server's queue"
        yield f"{outcome} for {listed(held.recipients)}, and taught as the good mail of {listed(taught)}."
        # Only its delivery shows whom an alias stands for.
        reached = Counter(self._client.call("recent/mailboxes", identity=identity)) - before
        if moved := [name for name in reached if user in (None, name) and self._from_junk(name, identity, began)]:
            yield f"Moved from Junk to the inbox of {listed(moved)}."

    def _from_junk(self, user: str, identity: str, scanned: float) -> bool:
        logins = [login for login in self._logins if self._names.user(login) == user]
        for login in (logins or [user]) if self._servers.dovecot.text else ():
            with self._dovecot.mailbox(login).open() as session:
                for filed, raw in session.junk(scanned - _NEAR_SECONDS, self._settings.max_message_bytes):
                    if self._identity(raw) == identity:
                        self._client.call("learn/ham", raw, user=user)
                        session.move_to_inbox(filed)
                        return True
        return False

    @cached_property
    def _logins(self) -> list[str]:
        with suppress(ConfigError):  # Where Dovecot cannot list its users, spamd's name for one must do.
            return self._dovecot.users() if self._servers.dovecot.text else []
        return []

    def _users(self, held: Held) -> list[str]:
        return sorted(set(filter(None, map(self._names.user, held.recipients))))

    def _identity(self, raw: bytes) -> str:
        return identify(unwrapped(raw), self._settings.policy.subject_tag).message.hex()
