"""Reports that users forward to `feedback.report_addresses`, and the mail server's answer to them."""

import asyncio
from collections.abc import Collection

from spamd.errors import BadInput, NotAllowed, TooLarge
from spamd.filter.service import Filter
from spamd.filter.users.names import tagged_address
from spamd.mail.recognising import require_mail
from spamd.mail.unwrapping import attached_messages
from spamd.protocols.connection import counted
from spamd.store.lesson import LABELS, Label
from spamd.telemetry.log import log

MOST_ATTACHED = 100

_HOW_TO_ATTACH = (
    "Nothing was reported, because no message is attached. "
    'Send it again with "Forward as attachment", or drag it into a new message.'
)
_CODES = {NotAllowed: "550 5.7.1", TooLarge: "552 5.3.4", BadInput: "550 5.6.0"}


def not_logged_in() -> NotAllowed:
    return NotAllowed("This address takes reports only from users who have logged in to send mail.")


def report_label(service: Filter, recipient: str) -> Label | None:
    """What mail to this address reports, if anything."""
    addresses = service.settings.feedback.report_addresses
    if addresses.spam or addresses.ham:
        for spelling in service.judge.names.spellings(recipient):
            for label in LABELS:
                if spelling in map(tagged_address, getattr(addresses, label)):
                    return label
    return None


async def take_report(service: Filter, raw: bytes, labels: Collection[Label], login: str) -> None:
    """Teach each attached message, and return once all are durable. None is taught unless all can be."""
    if not login:
        raise not_logged_in()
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


def refusal(interface: str, error: Exception) -> bytes:
    """An SMTP reply, without its line end. The user's mail program shows it, and our own trouble is temporary."""
    told = counted(error)
    log("refused", interface=interface, cause=told)
    code = next((code for kind, code in _CODES.items() if isinstance(told, kind)), None)
    text = f"{code} {told}" if code else "451 4.3.0 The spam filter could not store the report, try again later"
    return text.encode("ascii", "replace")
