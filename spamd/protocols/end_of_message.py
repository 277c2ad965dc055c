"""What the milter and SMTP both do with a whole message: take it as a user's report, or scan it and say its fate."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from spamd.errors import BadInput, NotAllowed, TooLarge
from spamd.filter.marking import Marks, marks_for
from spamd.filter.service import Filter
from spamd.filter.users.names import tagged_address
from spamd.mail.recognising import require_mail
from spamd.mail.unwrapping import attached_messages
from spamd.protocols.connections import counted, too_large
from spamd.store.lesson import LABELS, Label
from spamd.telemetry import metrics
from spamd.telemetry.log import log
from spamd.verdict import Envelope

MOST_ATTACHED = 100
BUSY = b"451 4.3.2 The spam filter is busy, try again later"

_LOG_IN = "This address takes reports only from users who have logged in to send mail."
_HOW_TO_ATTACH = (
    "Nothing was reported, because no message is attached. "
    'Send it again with "Forward as attachment", or drag it into a new message.'
)
_CODES = {NotAllowed: "550 5.7.1", TooLarge: "552 5.3.4", BadInput: "550 5.6.0"}


class Disposition(NamedTuple):
    """With neither a refusal nor marks, the message was a report, and goes no further."""

    refusal: bytes = b""  # An SMTP reply, without its line end.
    marks: Marks | None = None
    is_quarantined: bool = False


async def end_of_message(
    service: Filter, envelope: Envelope, raw: bytes, reports: Collection[Label], unscanned: str = ""
) -> Disposition:
    """`reports` has the label of each report address, which the envelope's recipients leave out.

    `unscanned` is the cause, if the message is to pass without a scan.
    """
    if reports:
        try:
            if unscanned == "too_large":
                raise too_large(service)
            await _take_report(service, raw, reports, envelope.login)
        except Exception as error:
            return Disposition(_refusal(envelope.interface, error))
        if not envelope.recipients:
            return Disposition()
    verdict = service.unscanned(envelope, unscanned) if unscanned else (await service.scan(raw, envelope))[0]
    if verdict.action == "reject":
        metrics.actions.add("reject")
        return Disposition(b"550 5.7.1 Message rejected as spam")
    return Disposition(b"", marks_for(verdict, service.settings.policy), verdict.action == "quarantine")


def not_logged_in(interface: str) -> bytes:
    """The reply to a stranger who names a report address as a recipient."""
    return _refusal(interface, NotAllowed(_LOG_IN))


def report_label(service: Filter, recipient: str) -> Label | None:
    """What mail to this address reports, if anything."""
    addresses = service.settings.feedback.report_addresses
    if addresses.spam or addresses.ham:
        for spelling in service.judge.names.spellings(recipient):
            for label in LABELS:
                if spelling in map(tagged_address, getattr(addresses, label)):
                    return label
    return None


async def _take_report(service: Filter, raw: bytes, labels: Collection[Label], login: str) -> None:
    """Teach each attached message, and return once all are durable. None is taught unless all can be."""
    if not login:
        raise NotAllowed(_LOG_IN)
    label, *others = set(labels)
    if others:
        raise BadInput("Nothing was reported. Send it to the address for spam or to that for good mail, not to both.")
    teacher, messages = service.judge.names.teacher(login), await asyncio.to_thread(attached_messages, raw)
    if not messages:
        raise BadInput(_HOW_TO_ATTACH)
    if len(messages) > MOST_ATTACHED:
        raise TooLarge(f"Nothing was reported. Attach at most {MOST_ATTACHED} messages at a time.")
    for number, message in enumerate(messages, 1):
        require_mail(message, f"Attachment {number}")
    for message in messages:
        await service.learn(message, label, teacher, "forward")


def _refusal(interface: str, error: Exception) -> bytes:
    """The user's mail program shows this reply. Our own trouble is temporary."""
    told = counted(error)
    log("refused", interface=interface, cause=told)
    code = next((code for kind, code in _CODES.items() if isinstance(told, kind)), None)
    text = f"{code} {told}" if code else "451 4.3.0 The spam filter could not store the report, try again later"
    return text.encode("ascii", "replace")
