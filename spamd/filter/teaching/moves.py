"""What it means that a user moved a message into or out of Junk, whether Dovecot reports that or a sweep finds it."""

import asyncio
import re
import time
from collections.abc import Sequence

from spamd.filter import administration
from spamd.filter.service import Filter
from spamd.learning import requests
from spamd.learning.history import Selection
from spamd.mail.headers.other_filters import is_our_status, other_verdicts
from spamd.mail.headers.parsing import message_head
from spamd.mail.identity import identify
from spamd.mail.recognising import SUMMARY_MARK
from spamd.mail.unwrapping import unwrapped
from spamd.mailboxes.filing import folder_of
from spamd.store.journal import CHUNK
from spamd.store.lesson import Label
from spamd.store.listing import memo

_MOST_VERSIONS = 10_000
_GOOD_FOLDER_SECONDS = 60 * 86400  # Each sweep renews it.


async def report(service: Filter, raw: bytes, label: Label, user: str, target: str) -> str:
    """Dovecot says spam for a move into Junk, and ham for one out of it. `target` is the folder that it went to."""
    if raw.startswith(SUMMARY_MARK):
        is_meant = False
    elif label == "ham":
        folder = folder_of(re.split("[./]", target))
        is_meant = folder is not None and (
            folder.use in ("inbox", "archive")
            or service.memory.listings.has(memo(service.memory.key[:], "good folder", user, folder.name))
        )
    else:  # A mail program that trusts a filter's header moves such mail by itself, even after a rescue.
        is_meant = not (is_our_catch(raw) or (is_flagged(raw) and await taught_otherwise(service, [raw], label, user)))
    return (await service.learn(raw, label, user, "move")).outcome if is_meant else "unjudged"


async def note_good_folders(service: Filter, user: str, names: Sequence[str]) -> None:
    """The daemon cannot look into a mailbox, so the sweep tells it where a user keeps good mail."""
    key, expires = service.memory.key[:], int(time.time()) + _GOOD_FOLDER_SECONDS
    memos = [memo(key, "good folder", user, name, expires=expires) for name in names[:CHUNK]]
    await service.learner.ask(requests.AddListings(memos), list[str])


def is_flagged(raw: bytes) -> bool:
    """Whether any filter marked it as spam. spamd's own verdict in a trial marks nothing."""
    return is_our_catch(raw) or any(other_verdicts(message_head(raw)).values())


def is_our_catch(raw: bytes) -> bool:
    status = message_head(raw).value(b"x-spam-status")
    return status.startswith(b"Yes") and is_our_status(status)


async def taught_otherwise(service: Filter, raws: Sequence[bytes], label: Label, user: str) -> set[bytes]:
    """Those of which this user's lesson has the other label."""
    tag = service.settings.policy.subject_tag
    identities = await asyncio.to_thread(lambda: [identify(unwrapped(raw), tag).message for raw in raws])
    history = await administration.history(service, Selection(identities=identities), _MOST_VERSIONS)
    found = {x.identity for x in history.entries if x.user == user and x.state == "active" and x.label != label}
    return {raw for raw, identity in zip(raws, identities, strict=True) if identity.hex() in found}
