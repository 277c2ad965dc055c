"""Who a message is for, and the policy that applies to each of them."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from msgspec import UNSET, Struct
from msgspec.structs import replace

from spamd.filter.users.names import UserNames
from spamd.mail.headers.addresses import ascii_domain, with_parents
from spamd.mail.memo import Memo
from spamd.settings.schema import RecipientPolicy, Settings
from spamd.store.lesson import SITE
from spamd.verdict import Action, Envelope, Verdict

_ALWAYS_REACHABLE = {"postmaster", "abuse"}  # RFC 5321, 4.5.1, and RFC 2142. People send spam there to complain of it.
_KEYS = ("enabled", "shadow", "required_score", "quarantine_score", "reject_score", "file_into_junk")
_LONGEST_ADDRESS = 320
_LOOKUP_SECONDS = 0.2


class Treatment(Struct, frozen=True, gc=False):
    required_score: float
    quarantine_score: float | None
    reject_score: float | None
    enabled: bool = True
    shadow: bool = False
    file_into_junk: bool = True

    def action(self, spam_score: float) -> Action:
        if self.shadow:
            return "deliver"
        if self.reject_score is not None and spam_score >= self.reject_score:
            return "reject"
        return "quarantine" if self.quarantine_score is not None and spam_score >= self.quarantine_score else "deliver"


class Recipient(Struct, frozen=True, gc=False):
    user: str | None
    scopes: tuple[str, ...]  # Whose lists apply, most specific first: an address, a user, domains and SITE.
    treatment: Treatment


class Recipients:
    def __init__(self, settings: Settings, names: UserNames) -> None:
        self._names, self._policy, self._most = names, settings.policy, settings.limits.recipients
        self._login_domain = next(iter(names.domains), "")
        self.sections = _by_scope(settings.policy.recipients, names)
        self._known = Memo(self._resolve, entries=4096, longest=_LONGEST_ADDRESS)

    def named(self, name: str | None) -> Recipient:
        """For an address or a login. None stands for someone about whom nothing is known."""
        return self._known[(name or "")[-_LONGEST_ADDRESS:]]

    def of(self, envelope: Envelope) -> Sequence[Recipient]:
        """A guest's recipients, and those past `limits.recipients`, count as one stranger."""
        if (first := self.named(envelope.user)).user or not (envelope.recipients or envelope.is_guest):
            return (first,)
        everyone = list(dict.fromkeys(map(self.named, envelope.recipients[: self._most])))
        if envelope.is_guest or len(envelope.recipients) > self._most:  # That stranger may be the postmaster.
            everyone.append(replace(first, treatment=replace(first.treatment, reject_score=None)))
        return everyone

    def _resolve(self, name: str) -> Recipient:
        user = self._names.user(name)
        addresses = [self._names.address(name), user] if user else []
        domains = [address.rpartition("@")[2] if "@" in address else self._login_domain for address in addresses]
        if addresses and "@" in addresses[0] and "@" not in addresses[1]:
            domains.pop()  # The address says which of the login's domains this mail came to.
        parents = [f"@{parent}" for domain in domains if domain for parent in with_parents(domain)]
        scopes = tuple(dict.fromkeys([*addresses, *parents, SITE]))
        values: dict[str, Any] = {}
        for section in [*(each for scope in scopes for each in self.sections.get(scope, ())), self._policy]:
            for key in _KEYS:
                if (value := getattr(section, key, UNSET)) is not UNSET:
                    values.setdefault(key, value)
        if any(address.partition("@")[0] in _ALWAYS_REACHABLE for address in addresses):
            values["reject_score"] = None
        # Scores have one decimal, and clients compare the two numbers as they are printed.
        values["required_score"] = math.ceil(round(values["required_score"] * 10, 6)) / 10
        return Recipient(user, scopes, Treatment(**values))


def within_time(recipients: Sequence[Recipient]) -> Iterator[Recipient]:
    """Yield them in turn. Once the caller has spent too long on them, the rest keep only their settings."""
    yield recipients[0]
    if len(recipients) > 1:
        deadline = time.thread_time() + _LOOKUP_SECONDS
        for place in range(1, len(recipients)):
            if time.thread_time() > deadline:
                yield from (Recipient(None, (SITE,), each) for each in {rest.treatment for rest in recipients[place:]})
                return
            yield recipients[place]


def shared_verdict(verdicts: list[Verdict]) -> Verdict:
    """One copy for several recipients is spam, or is held or refused, only if it would be for each of them.

    If one of them is in a trial, the other filter's headers must stay, so the copy is in that trial too.
    """
    if len(verdicts) == 1:
        return verdicts[0]
    lowest = min(verdicts, key=lambda each: (each.label == "spam", each.score, -each.required_score, each.log_odds))
    lowest = replace(lowest, shadow=any(each.shadow for each in verdicts))
    if lowest.rule == "SWITCHED_OFF" and any(each.rule != lowest.rule for each in verdicts):
        return replace(lowest, rule="OFF_FOR_SOME")  # This one is marked, so that each mailbox can ask for its own.
    return replace(lowest, action=min((each.action for each in verdicts), key=get_args(Action).index))


def _by_scope(sections: dict[str, RecipientPolicy], names: UserNames) -> dict[str, list[RecipientPolicy]]:
    """A domain's scope starts with @. A key such as first.last may be a login or a domain, so it stands for both."""
    found: dict[str, list[RecipientPolicy]] = {}
    for key, section in sections.items():
        is_domain = names.is_only_a_domain(key)
        if is_domain or ("@" not in key and "." in key):
            found.setdefault("@" + ascii_domain(key.strip().strip("*@.")), []).append(section)
        if not is_domain:
            found.setdefault(names.address(key), []).append(section)
    # A user's other addresses share what is set for one of them, unless the user's own name says otherwise.
    for key, section in sections.items():
        if (user := names.user(key)) and user != names.address(key) and not names.is_only_a_domain(key):
            found.setdefault(user, []).append(section)
    return found
