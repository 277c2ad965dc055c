"""Operations that edit and show the allow and deny lists."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from msgspec import Struct

from spamd.errors import BadInput
from spamd.filter.lists.entries import (
    EVERY_SENDER,
    SENDER_LISTS,
    SenderList,
    checked_entry,
    new_entry,
    read_entries,
    typed_entries,
)
from spamd.filter.lists.matching import owners_of
from spamd.learning.list_writer import MOST_ENTRIES
from spamd.learning.requests import AddListings, GetEntries, RemoveListings
from spamd.mail.headers.addresses import ascii_address, ascii_domain, domain_of, with_parents
from spamd.protocols.api.call import Call, Operation
from spamd.store.journal import chunks
from spamd.store.listing import Listing
from spamd.wording import readable_domains


class _Row(Struct, gc=False):
    entry: str
    user: str  # Empty for everyone.
    in_settings: bool


def _owner(call: Call, named: str = "") -> str:
    """As in `policy.recipients`, *@example.org and .example.org are the domain. A domain has no tag to drop."""
    names, typed = call.service.judge.names, named or call.parameters.get("user")
    user, name = names.administrators_teacher(typed), (typed or "").strip().lower()
    if name.startswith(("@", "*@", ".", "*.")) or ("@" not in name and "." in name and names.address(name) != name):
        return f"@{ascii_domain(name.lstrip('*@.'))}"
    return user


def _new_owner(call: Call) -> str:
    if re.search(r"[\s,;]|@.*@|^(everyone|everybody|all|[*@.]+)$", call.parameters.get("user", "").strip().lower()):
        raise BadInput("Name one user, by their login or whole address. For everyone, name no user.")
    return _owner(call)


def _spellings(owner: str) -> Collection[str]:
    """All the names whose entries apply to the same mail. One such as first.last may be a login or a domain."""
    return (owner,) if "@" in owner[1:] or "." not in owner else owners_of(f"@{owner.lstrip('@')}")


def _warning(list_name: SenderList, call: Call) -> str | None:
    if list_name == "deny" or call.service.settings.policy.authserv_ids:
        return None
    return (
        "policy.authserv_ids is empty, so spamd cannot tell a forged sender from a real one. An allow entry spares "
        "both, unless the model is sure that the message is spam."
    )


async def _given(list_name: SenderList, call: Call, checked: Callable[[str], str]) -> list[str]:
    """One bad entry refuses them all."""
    text = call.body.decode("utf-8-sig", "replace")
    if text.strip() == EVERY_SENDER and list_name == "allow" and _owner(call):
        return [EVERY_SENDER]
    if entries := await asyncio.to_thread(lambda: list(dict.fromkeys(map(checked, typed_entries(text))))):
        return entries
    raise BadInput("Give an address or a domain. Over HTTP, send them as the body, one on each line.")


async def _store(
    call: Call, edit: type[AddListings | RemoveListings], list_name: SenderList, owner: str, entries: list[str]
) -> list[str]:
    """Return each entry's outcome, once the change is durable and scans see it."""
    outcomes = []
    for listings in chunks(Listing(0, list_name, owner, entry, 0) for entry in entries):  # Reports go in between.
        outcomes += await call.service.learner.ask(edit(listings), list[str])
    if refused := outcomes.count("full"):
        raise BadInput(f"The lists are full, with {MOST_ENTRIES:,} entries, so {refused:,} could not be added.")
    return outcomes


async def _add(list_name: SenderList, call: Call) -> Any:
    owner, entries = _new_owner(call), await _given(list_name, call, new_entry)
    outcomes = await _store(call, AddListings, list_name, owner, entries)
    return {"user": owner, "outcomes": dict(zip(entries, outcomes, strict=True)), "warning": _warning(list_name, call)}


async def _remove(list_name: SenderList, call: Call) -> Any:
    owner, entries = _owner(call), await _given(list_name, call, checked_entry)
    outcomes, in_settings = dict.fromkeys(entries, "absent"), call.service.judge.lists.in_settings(list_name)
    for name in _spellings(owner):
        done = zip(entries, await _store(call, RemoveListings, list_name, name, entries), strict=True)
        outcomes |= {entry: outcome for entry, outcome in done if outcome != "absent"}
    remaining = {entry for name in _spellings(owner) for entry in in_settings.get(name, ())}
    return {"user": owner, "outcomes": outcomes | dict.fromkeys(remaining.intersection(entries), "in_settings")}


async def _import(list_name: SenderList, call: Call) -> Any:
    owner, groups = _new_owner(call), defaultdict[tuple[SenderList, str], list[str]](list)
    lists: list[dict[str, Any]] = []
    entries, skipped = await asyncio.to_thread(read_entries, call.body, list_name, not owner)
    for name, recipient, entry in entries:
        groups[name, _owner(call, recipient) if recipient else owner].append(entry)
    for (name, user), values in sorted(groups.items()):
        outcomes = Counter(await _store(call, AddListings, name, user, values))
        lists.append({"list": name, "user": user, "added": outcomes["added"], "present": outcomes["present"]})
    counts = {outcome: sum(each[outcome] for each in lists) for outcome in ("added", "present")}
    warning = _warning("allow", call) if any(name == "allow" for name, _ in groups) else None
    return {"user": owner, **counts, "lists": lists, "skipped": skipped, "warning": warning}


def _finder(search: str) -> Callable[[str, str], bool]:
    """Find an entry by part of it or of its user, with a domain in either form, or by an address that it covers."""
    address = ascii_address("".join(typed_entries(search)[-1:]))
    covering = {address, *with_parents(domain_of(address))}

    def is_found(entry: str, user: str) -> bool:
        if search in (text := f"{entry} {user}") or search in readable_domains(text) or entry in covering:
            return True
        return ("*" in entry or "?" in entry) and fnmatchcase(address, entry)

    return is_found


async def _list(list_name: SenderList, call: Call) -> Any:
    is_all = call.parameters.get("all", "0").lower() not in ("0", "false")
    if is_all and "user" in call.parameters:
        raise BadInput("Pass `user` or `all`, not both.")
    owner = None if is_all else _owner(call)
    names = (None,) if owner is None else _spellings(owner)
    stored = [each for name in names for each in await call.service.learner.ask(GetEntries(name), list[Listing])]
    in_settings = call.service.judge.lists.in_settings(list_name)
    is_found = _finder(call.parameters.get("search", "").lower())

    def rows() -> list[_Row]:
        found = {(owner or each.owner, each.value, False) for each in stored if each.list_name == list_name}
        scopes = [scope for scope in in_settings if is_all or scope in names]
        found |= {(owner or scope, entry, True) for scope in scopes for entry in in_settings[scope]}
        return [_Row(entry, user, fixed) for user, entry, fixed in sorted(found) if is_found(entry, user)]

    entries = await asyncio.to_thread(rows)
    shown = entries[: call.number("limit", len(entries))]
    return {"total": len(entries), "entries": shown, "warning": _warning(list_name, call)}


OPERATIONS = {
    f"{list_name}/{verb}": Operation("GET" if verb == "list" else "POST", partial(perform, list_name), True)
    for list_name in SENDER_LISTS
    for verb, perform in {"add": _add, "remove": _remove, "import": _import, "list": _list}.items()
}
