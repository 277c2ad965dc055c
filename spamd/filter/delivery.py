"""Each mailbox's own verdict, which Dovecot asks for as it delivers.

A hook sees the envelope before aliases are expanded, and writes one set of headers for all recipients. Those headers
say here only that the message was scanned. Their verdict is not believed, since a sender can write one too, and it
survives if spamd was down at the hook.
"""

import hmac
import re

from spamd.filter.access.callers import as_told
from spamd.filter.marking import client_stamp, marks_for
from spamd.filter.message import Message
from spamd.filter.service import Filter
from spamd.filter.users.recipients import Treatment
from spamd.mail.headers.other_filters import is_our_status
from spamd.mail.headers.parsing import header_values
from spamd.settings.schema import Policy
from spamd.telemetry.faults import attempt
from spamd.telemetry.log import log
from spamd.verdict import Envelope, Verdict

INTERFACE = "delivery"
_CLIENT = re.compile(rb"(([\w.:]{1,45})/\w+)")


async def deliver(service: Filter, raw: bytes, envelope: Envelope) -> str:
    """Answer Dovecot for one mailbox. The hook has counted the message already."""
    policy, treatment = service.settings.policy, service.judge.recipients.named(envelope.user).treatment
    if not envelope.user or _hooks_status(raw, treatment) is None:
        return answer(raw, None, policy, treatment)
    message = await service.read(raw)
    verdict = service.judge.verdict(message, _as_at_hook(envelope, message))
    told = answer(raw, as_told(verdict, envelope), policy, treatment)
    if not service.is_probe(message):
        attempt(service.recent.add, message, envelope, verdict, otherwise=None)
        log("delivery", verdict=verdict.label, score=verdict.score, rule=verdict.rule, header=told.split("|")[0])
    return told


def _hooks_status(raw: bytes, treatment: Treatment) -> bytes | None:
    """None for mail that was skipped on purpose, such as a user's own outgoing mail."""
    for name in ("x-spamd-status",) if treatment.shadow else ("x-spamd-status", "x-spam-status"):
        if values := header_values(raw, name):
            return values[0]
    return None


def _as_at_hook(envelope: Envelope, message: Message) -> Envelope:
    """Add what the hook knew. Dovecot puts the envelope's sender on top."""
    envelope.sender = b"".join(header_values(message.raw, "return-path")[:1]).strip(b"<>").decode(errors="replace")
    found = _CLIENT.match(message.parsed.head.value(b"x-spamd-client"))
    author, key = message.reading.origin.address, message.tokenizer.key
    if found and hmac.compare_digest(found[1], client_stamp(found[2].decode(), author, key).encode()):
        envelope.client_address = found[2].decode()
    return envelope


def answer(raw: bytes, verdict: Verdict | None, policy: Policy, treatment: Treatment) -> str:
    """What the Sieve scripts in host/setup/templates are told."""
    if treatment.shadow:
        return "shadow"
    keep = "keep" if treatment.file_into_junk else "inbox"
    is_flagged = any(value.upper() == b"YES" for value in header_values(raw, "x-spam-flag"))
    was_in_trial = bool(header_values(raw, "x-spamd-status"))  # As when it shared a copy with a mailbox that is.
    if verdict is None or (is_flagged == (verdict.label == "spam") and not was_in_trial):
        return keep
    is_weighed = policy.other_filter or was_in_trial or any(map(is_our_status, header_values(raw, "x-spam-status")))
    if is_flagged and not is_weighed and verdict.rule.startswith(("LOOKS_", "NOT_READY")):
        return keep  # Another filter had the last word, and only the user's own rules overrule that.
    headers = dict(marks_for(verdict, policy).add)
    values = (" ".join(headers.get(f"X-Spam-{name}", "").split()) for name in ("Flag", "Status", "Level", "Score"))
    return "|".join(["replace", *values])
