"""The header field: what the sender wrote, with junk headers kept from crowding or diluting it."""

import re

from spamd.mail.decoding import decode_header
from spamd.mail.headers.parsing import LONGEST_NAME, SHORT_LINE, Head
from spamd.mail.headers.rewriting import untagged
from spamd.mail.memo import Memo

BYTES_PER_HEADER = 200
HEADERS_BYTES = 2500
MAX_UNUSUAL_HEADERS = 12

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
# Anyone can type these, so they must earn no trust.
_THREAD = rb"in-reply-to|references"
_IGNORED = re.compile(b"|".join([_THREAD, _DELIVERY, _FILTERS, _MAIL_CLIENTS, _BLOBS]))
_is_evidence = Memo[bytes, bool](
    lambda name: len(name) <= LONGEST_NAME and not _IGNORED.fullmatch(name), entries=4096, longest=LONGEST_NAME
)

# These are never crowded out by junk headers.
_USUAL = frozenset(
    {b"from", b"subject", b"to", b"reply-to", b"date", b"message-id", b"content-type", b"mime-version", b"x-mailer"}
    | {b"user-agent", b"sender", b"cc", b"list-id", b"list-unsubscribe", b"content-transfer-encoding"}
)

_TAG_WORD = re.compile(r"spam|junk|bulk|phishing|phish|mass[ ]?mail|marketing|suspicious|pmx")
_SPAM_WORDS = (
    r"(?:(?:suspected|suspect|possibl[ey]|probabl[ey]|potential|likely|maybe|definitely|marked[ ]as)[ _-])?"
    rf"(?:norton[ ]anti)?(?:{_TAG_WORD.pattern})"
    r"(?:[ *_:-]{0,4}(?:e?-?mail|message|score(?:/req)?|low|med|medium|high|[hlm]|detected|suspected|warning|alert"
    r"|verdacht|released[ ]by[ ]\w+[ ]\w+))?"
)
_SPAM_TAG = re.compile(
    rf"""(?: [\[{{(][ *!?]{{0,9}} {_SPAM_WORDS} (?>[ \d.,:=/?!*#%+-]|\([\d./ ]{{1,12}}\)){{0,30}}+ [\]}})]  # [SPAM 7.2]
           | [*+#]{{2,9}}+[ ]? {_SPAM_WORDS} [ \d.,:=/?!()]{{0,20}}+ [*+#]{{2,9}}+  # ***SPAM***
           | (?:^|(?<=:[ ])) {_SPAM_WORDS} \??:  # SPAM:, also after Re:
         ) :?\s*+""",
    re.I | re.X,
)


def without_spam_tags(subject: str) -> str:
    """Another filter's tag stays in the subject of every reply, and would teach spamd that filter's mistakes."""
    return _SPAM_TAG.sub("", subject) if _TAG_WORD.search(subject.lower()) else subject


def _untagged_subject(value: bytes) -> bytes:
    """It stays encoded, unless a tag is inside an encoded word."""
    value = without_spam_tags(value.decode("latin-1")).encode("latin-1")
    if b"=?" in value and (plain := without_spam_tags(decoded := decode_header(value))) != decoded:
        return plain.encode()
    return value


def evidence_headers(head: Head, subject_tag: str) -> bytes:
    """Return `name: value` lines in their order, each name once. The sender's own headers are the lowest."""
    lines = []
    unusual = 0
    for name, value in head.first.items():
        if name not in _USUAL:
            if unusual == MAX_UNUSUAL_HEADERS or not _is_evidence[name]:
                continue
            unusual += 1
        if name == b"subject":
            value = _untagged_subject(untagged(head.value(name), subject_tag))
            if not value:  # Tagging gives a subject to a message that had none.
                continue
        elif len(value) >= SHORT_LINE:
            value = head.value(name)
        lines.append(b"%b: %b\n" % (name, b" ".join(value.split())[:BYTES_PER_HEADER]))
    lines.reverse()
    evidence = b"".join(lines)
    if len(evidence) > HEADERS_BYTES:
        evidence = b"".join(sorted(lines, key=lambda line: line.partition(b":")[0] not in _USUAL))
    return evidence[:HEADERS_BYTES]
