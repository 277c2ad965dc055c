"""What a message's headers say of the conversation that it is part of."""

import re
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from spamd.mail.headers.addresses import parse_mailboxes
from spamd.mail.headers.parsing import VALUE_BYTES, Head, unfolded

_MOST_IDS = 10
_ID = re.compile(rb"<([^<>\s]{3,500}+)>")
_AUTOMATIC = {
    b"auto-submitted": re.compile(rb"(?!no\b).", re.I),  # RFC 3834.
    b"precedence": re.compile(rb"bulk|junk|list|auto", re.I),
    b"x-autoreply": re.compile(rb"."),
    b"x-autorespond": re.compile(rb"."),
    b"content-type": re.compile(rb"multipart/report", re.I),  # Bounces and read receipts.
    b"from": re.compile(rb".{0,100}?\bmailer-daemon\b", re.I),
    b"subject": re.compile(rb"unsubscribe\b", re.I),  # What a mail program's button sends.
    b"resent-from": re.compile(rb"."),  # The message, and its id, are someone else's.
    b"list-id": re.compile(rb"."),
}
LIST_ADDRESS = re.compile(
    r"(?:^|[-.+_])(?:lists?|users|devel|discuss|announce)[-.+_@]|-l@"
    r"|[@.](?:lists?|listserv|mailman|groups|googlegroups|freelists|vger)\.[^@]*+$"
)


def is_automatic(head: Head) -> bool:
    return any(pattern.match(head.value(name)) for name, pattern in _AUTOMATIC.items() if name in head.first)


def came_through_a_list(head: Head) -> bool:
    return b"list-id" in head.first or b"list-post" in head.first


def own_id(head: Head) -> bytes:
    found = _ID.search(head.value(b"message-id"))
    return found[1] if found else b""


def answered_ids(head: Head) -> set[bytes]:
    """The messages before it in its thread, or the latest of them."""
    named = (_ID.findall(head.value(name))[-_MOST_IDS:] for name in (b"in-reply-to", b"references"))
    return {message_id for ids in named for message_id in ids}


def addresses_in(head: Head, *names: bytes) -> list[str]:
    values = (unfolded(*header)[:VALUE_BYTES] for name in names for header in head.every(name)[:_MOST_IDS])
    return [address for value in values for address in parse_mailboxes(value.decode(errors="replace")).addresses]


def written_at(head: Head) -> float | None:
    with suppress(ValueError, OverflowError):
        if parsed := parsedate_tz(head.value(b"date")[:100].decode(errors="replace")):
            return mktime_tz(parsed)
    return None
