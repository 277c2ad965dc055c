"""The headers that say nothing about the sender: signatures, and whatever a later hand adds."""

import re

from spamd.mail.memo import Memo

IGNORED = b""
_LONGEST_NAME = 76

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


def _label(spelt: bytes) -> bytes:
    name = spelt.rstrip(b": \t").lower()
    return IGNORED if len(name) > _LONGEST_NAME or _IGNORED.fullmatch(name) else name


# From a name as it is spelt, with its colon, to the name in lower case or `IGNORED`.
header_label = Memo(_label, entries=4096, longest=_LONGEST_NAME).__getitem__
