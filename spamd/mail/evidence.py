"""Which headers count as evidence: those that the sender wrote, and none that a later hand adds."""

import re

from spamd.mail.headers import untagged

BYTES_PER_HEADER = 200
HEADERS_BYTES = 2500

# Patterns for whole lower-case names.
_FILTERS = (
    rb"x-[\w-]{0,40}?(?:spam|virus|scan|bogosity|amavis|clamav|junk|phish)[\w-]*|x-(?:barracuda|proofpoint|ironport"
    rb"|mimecast|forefront|sophos|kaspersky|klms|kse|crm114|pyzor|razor|dcc|greylist|quarantine|sa-exim|milter)[\w-]*"
)
_DELIVERY = (
    rb"received(?:-spf)?|x-received|return-path|delivered-to|delivery-date|envelope-to|x-original-to|x-delivered-to"
    rb"|x-envelope-[\w-]*|x-haraka-[\w-]*|x-sieve[\w-]*|x-fetchmail[\w-]*|x-getmail[\w-]*|(?:resent-)?bcc"
    rb"|(?:x-original-)?authentication-results[\w-]*|content-length|lines"
)
_MAIL_CLIENTS = (
    rb"(?:x-)?status|x-keywords|x-uidl?|x-label|x-account-key|x-tuid|x-(?:mozilla|imap|evolution|kmail|gmail)[\w-]*"
)
_BLOBS = (
    rb"(?:x-)?(?:dkim|domainkey|arc)-[\w-]*|x-(?:ms|microsoft|google|gm|exchange|ymail|sonic|yahoo|eop)[\w-]*"
    rb"|x-(?:sg-e?id|entity-id|message-info|message-delivery|incoming[\w-]*)|autocrypt|(?:x-)?face"
)
_IGNORED = re.compile(b"|".join([_DELIVERY, _FILTERS, _MAIL_CLIENTS, _BLOBS]))
_HEADER = re.compile(rb"\n([!-9;-~]{1,76}+)[ \t]*+:[ \t]*+(.{0,%d})" % (2 * BYTES_PER_HEADER))
# These come first when the budget is short, so that junk headers cannot push them out.
_ESSENTIAL = (
    *(b"from:", b"subject:", b"to:", b"reply-to:", b"date:", b"message-id:", b"content-type:", b"mime-version:"),
    *(b"x-mailer:", b"user-agent:", b"sender:", b"cc:", b"in-reply-to:", b"list-id:", b"list-unsubscribe:"),
)
_REMEMBERED_NAMES = 4096
_ignored_by_name: dict[bytes, bool] = {}


def evidence_headers(head: bytes, subject_tag: str) -> bytes:
    """Return `name: value` lines in lower case, from headers as `split_original` gives them."""
    lines = []
    for name, value in _HEADER.findall(head.lower()):
        ignored = _ignored_by_name.get(name)
        if ignored is None:
            ignored = _IGNORED.fullmatch(name) is not None
            if len(_ignored_by_name) < _REMEMBERED_NAMES:
                _ignored_by_name[name] = ignored
        if ignored:
            continue
        if name == b"subject":
            value = untagged(value, subject_tag.lower())
            if not value:  # Tagging gives a subject to a message that had none.
                continue
        lines.append(name + b": " + value[:BYTES_PER_HEADER].rstrip() + b"\n")
    evidence = b"".join(lines)
    if len(evidence) > HEADERS_BYTES:
        evidence = b"".join(sorted(lines, key=lambda line: not line.startswith(_ESSENTIAL)))
    return evidence[:HEADERS_BYTES]
