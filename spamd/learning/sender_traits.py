"""What is known of who sent a message, as the traits that a lesson keeps beside its tokens."""

import hashlib
import re

from spamd.bayes.traits import FORGED, NOTICE, VOUCHER_SHIFT, answer
from spamd.mail.domains import registered_domain
from spamd.mail.reading import Reading
from spamd.mail.text.folding import fold
from spamd.tokens.tokenizer import FIELDS, HASH_BITS, Tokens

_TEXT = FIELDS.index("text")
_NOTICE_TOKENS = 250  # About 150 words.
_REPLY_OR_ATTACHMENT = 1 << 4 | 1 << 7
_ROLE = re.compile(
    r"reply|respond|repond|antwort|account$|secur|verif|auth|login|sign-?in|password|notif"
    r"|support|service|team|hello|^info|[ck]onta[ck]t|^mail$"
)
_DIGITS = re.compile(rb"\d{4}|\d{3}[ -]\d{3}")
_CODE_WORDS = "code código codice kod kód koodi otp код κωδικ رمز קוד कोड コード 验证码 驗證碼 코드 인증번호"
_CODE = re.compile(b"|".join(re.escape(word) for word in fold(_CODE_WORDS, 500).split()))
_ACTION = re.compile(rb"reset|passw|token|verif|confirm|activat|login|sign-?in|magic|recover")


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
    """A few lines that a program sent, such as a sign-in code. A bounce is no example of those."""
    size, mailbox = tokens.bounds[_TEXT + 1] - tokens.bounds[_TEXT], reading.origin.address.partition("@")[0]
    if size >= _NOTICE_TOKENS or tokens.traits & _REPLY_OR_ATTACHMENT or mailbox in ("", "mailer-daemon", "postmaster"):
        return False
    if _ROLE.search(mailbox) or b"auto-submitted: auto-g" in reading.headers:
        return True
    return size < _NOTICE_TOKENS // 2 and bool(
        _ACTION.search(reading.links) or (_CODE.search(reading.text) and _DIGITS.search(reading.text))
    )
