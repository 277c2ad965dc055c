"""Who is on the other end of a connection, and whose verdicts they may see."""

import ipaddress
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from spamd.errors import NotAllowed
from spamd.filter.users.names import UserNames
from spamd.settings.schema import SPAM_SCORE, Feedback, Settings
from spamd.telemetry.log import log
from spamd.verdict import UNSURE_SCORE, Envelope, Verdict

_REMEMBERED = 1024
_GUEST_ADVICE = "gets the site's verdict alone. If it is your mail server, list it under mail_servers"
_RULES_WITH_OWN_SCORES = ("GTUBE", "DENIED", "ALLOWED", "NOT_READY")


class Networks:
    def __init__(self, networks: Iterable[str]) -> None:
        self._networks = [ipaddress.ip_network(network, strict=False) for network in networks]

    def __contains__(self, address: str) -> bool:
        if self._networks:
            with suppress(ValueError):
                parsed = ipaddress.ip_address(address)
                parsed = getattr(parsed, "ipv4_mapped", None) or parsed
                return any(parsed in network for network in self._networks)
        return False


class Caller(NamedTuple):
    uid: int | None  # As the kernel tells it, for a Unix socket or loopback.
    address: str  # Empty on a Unix socket.
    is_local: bool

    @property
    def key(self) -> int | str:
        """One account is one caller, whichever loopback address it uses."""
        return self.address if self.uid is None else self.uid


def is_administrator(uid: int) -> bool:
    return uid in (0, os.geteuid())


def login_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def accounts_teacher(feedback: Feedback, names: UserNames, uid: int, named: str | None) -> str:
    """Whose lessons an ordinary account's reports are."""
    login = login_of(uid)
    teacher = names.teacher(login if named is None else named)
    if teacher != names.teacher(login) and not {login, str(uid)} & set(feedback.trusted_accounts):
        raise NotAllowed(f"The account {login} may teach only as itself, unless it is in feedback.trusted_accounts.")
    return teacher


def as_told(verdict: Verdict, envelope: Envelope) -> Verdict:
    """A score moves with each word that the model knows, so a guest's says no more than the label does."""
    if not envelope.is_guest or verdict.rule in _RULES_WITH_OWN_SCORES:
        return verdict
    score = {"ham": -SPAM_SCORE, "unsure": UNSURE_SCORE, "spam": verdict.required_score}[verdict.label]
    return replace(verdict, score=score, log_odds=0.0, site=None)


class Callers:
    """A trusted caller acts for every user. Any other acts only for its own login."""

    def __init__(self, settings: Settings, names: UserNames) -> None:
        servers, feedback = settings.mail_servers, settings.feedback
        self._names, self._accounts = names, {*servers.accounts, *feedback.trusted_accounts}
        self._servers, self._teachers = Networks(servers.networks), Networks(feedback.networks)
        # Looking up an account may read the disk, so that is done once for each.
        self.is_trusted = lru_cache(_REMEMBERED)(self._is_trusted)
        self.login = lru_cache(_REMEMBERED)(login_of)
        self._log_once = lru_cache(_REMEMBERED)(self._log)

    def may_send_mail(self, caller: Caller) -> bool:
        """The next hop relays whatever spamd hands it."""
        return caller.is_local or caller.address in self._servers

    def is_own_name(self, caller: Caller, name: str | None) -> bool:
        return caller.uid is not None and self._names.user(name) == self._names.user(self.login(caller.uid))

    def confine(self, envelope: Envelope, caller: Caller) -> Envelope:
        """Take out of the envelope whatever this caller may not say."""
        if not self.is_trusted(caller):
            if not self.is_own_name(caller, envelope.user):
                envelope.user = None
                self._log_once(caller.key, envelope.interface)
            # On a Unix socket the caller may teach, which shows real scores, so there is nothing to hide.
            envelope.is_guest = bool(caller.address) or envelope.user is None
            envelope.recipients, envelope.client_address, envelope.login = (), "", ""
        return envelope

    def _is_trusted(self, caller: Caller) -> bool:
        uid = caller.uid
        if uid is not None and (is_administrator(uid) or {self.login(uid), str(uid)} & self._accounts):
            return True
        return caller.address in self._servers or caller.address in self._teachers

    def _log(self, key: int | str, interface: str) -> None:
        log(
            "guest", caller=self.login(key) if isinstance(key, int) else key, interface=interface, outcome=_GUEST_ADVICE
        )
