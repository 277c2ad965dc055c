"""Operations behind `spamd release` and `spamd summary`. The daemon itself opens no mailbox and no queue."""

import asyncio
from contextlib import closing
from typing import Any

import msgspec

from spamd.errors import BadInput, TryLater
from spamd.filter.teaching.moves import is_flagged
from spamd.mail.unwrapping import unwrapped
from spamd.protocols.api.call import Call, Operation
from spamd.record.searching import copies

_NEAR_THRESHOLD = 1.5  # Times the required score.


async def _review(call: Call) -> Any:
    """Today's verdict, which is neither counted nor recorded. Mail that no filter flagged is in Junk by choice."""
    envelope = call.envelope()
    message = await call.service.read(await asyncio.to_thread(unwrapped, call.body))
    verdict, reading = call.service.judge.verdict(message, envelope), message.reading
    is_near = (
        verdict.rule in ("LOOKS_SPAM", "OTHER_FILTER") and verdict.score < _NEAR_THRESHOLD * verdict.required_score
    )
    is_doubtful = (is_near or verdict.is_spam is False) and is_flagged(call.body) and not verdict.shadow
    return {"sender": reading.sender, "subject": reading.subject, "score": verdict.score, "is_doubtful": is_doubtful}


async def _mailboxes(call: Call) -> Any:
    """The user of each recorded delivery of one message."""
    try:
        identity = bytes.fromhex(call.parameters.get("identity", ""))
    except ValueError:
        raise BadInput("`identity` must be a message's identity, in hexadecimal.") from None
    entries = (
        await call.service.recent.ask(lambda db: copies(db, identity)) if call.service.settings.recent_verdicts else []
    )
    return [user for entry in entries for user in entry.mailboxes]


async def _release(call: Call) -> Any:
    """systemd runs `spamd release` as root for each connection to this socket."""
    wanted, user = str((await call.service.recent.entry(call.parameters.get("id", ""))).id), call.teacher()
    try:
        reader, writer = await asyncio.open_unix_connection(call.service.settings.release_path)
        with closing(writer):
            writer.write(msgspec.json.encode([wanted, user or None]) + b"\n")
            answer = msgspec.json.decode(await reader.read())
    except (OSError, msgspec.DecodeError):
        raise TryLater(
            f"The release service did not answer. Apply `spamd setup systemd`, or run `sudo spamd release {wanted}`."
        ) from None
    if answer["failed"]:
        raise BadInput(answer["failed"][wanted])
    return {"text": answer["released"][wanted]}


OPERATIONS = {
    "review": Operation("POST", _review, for_administrator=True),
    "recent/mailboxes": Operation("GET", _mailboxes, for_administrator=True),
    "recent/release": Operation("POST", _release, for_administrator=True),
}
