"""What is known of who sent a message, as the traits that a lesson keeps beside its tokens."""

import hashlib
import re

from spamd.bayes.traits import FORGED, NOTICE, VOUCHER_SHIFT, answer
from spamd.mail.domains import registered_domain
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import FIELDS, HASH_BITS, Tokens

_TEXT = FIELDS.index("text")
_NOTICE_TOKENS = 250  # About 150 words.
_REPLY_OR_ATTACHMENT = 1 << 4 | 1 << 7
_ROLE = re.compile(
    r"reply|respond|repond|antwort|account$|secur|verif|auth|login|sign-?in|password|notif|support|service|team|hello"
)


def sender_traits(reading: Reading, tokens: Tokens, key: bytes) -> int:
    origin = reading.origin
    checks, links, traits = origin.checks, origin.own_links, 0
    if checks.dkim or checks.dmarc:
        traits |= answer("vouched", bool(origin.vouched))
    if checks.spf:
        traits |= answer("spf_fails", checks.spf in ("fail", "softfail"))
    if checks.dkim:
        traits |= answer("dkim_fails", checks.dkim == "fail")
    if checks.dmarc:
        traits |= answer("dmarc_fails", checks.dmarc == "fail")
        if checks.dmarc == "fail" and checks.policy in ("reject", "quarantine"):
            traits |= FORGED
    if origin.vouched:
        digest = hashlib.blake2s(registered_domain(origin.vouched).encode(), key=key, digest_size=HASH_BITS // 8)
        traits |= int.from_bytes(digest.digest()) << VOUCHER_SHIFT
    if links:
        traits |= answer("own_links", links != "none") | answer("disguised_link", bool(origin.disguised_link))
    if origin.domain:
        traits |= answer("claims_address", bool(origin.claimed_address))
    if links in ("", "all") and not traits & FORGED and _is_notice(reading, tokens):
        traits |= NOTICE
    return traits


def _is_notice(reading: Reading, tokens: Tokens) -> bool:
    """A few lines that a program sent, such as a sign-in code."""
    if tokens.bounds[_TEXT + 1] - tokens.bounds[_TEXT] >= _NOTICE_TOKENS or tokens.traits & _REPLY_OR_ATTACHMENT:
        return False
    return bool(_ROLE.search(reading.origin.address.partition("@")[0])) or b"auto-submitted: auto-g" in reading.headers
