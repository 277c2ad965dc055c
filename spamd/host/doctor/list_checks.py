"""Check that the allow list can do anything."""

from collections.abc import Iterator

from spamd.errors import SpamdError
from spamd.filter.lists.entries import HOW_TO_VOUCH, NOTHING_VOUCHES, allows_anyone, can_vouch
from spamd.host.doctor.findings import Finding
from spamd.protocols.client import Client
from spamd.settings.schema import Settings


def allow_list(settings: Settings) -> Iterator[Finding]:
    policy = settings.policy
    if not can_vouch(policy) and (allows_anyone(policy) or _stored_entries(settings)):
        yield Finding("warn", "lists", NOTHING_VOUCHES, HOW_TO_VOUCH)


def _stored_entries(settings: Settings) -> int:
    try:
        return int(Client(settings).call("allow/list", all=1, limit=0)["total"])
    except SpamdError:  # The check of the daemon reports that.
        return 0
