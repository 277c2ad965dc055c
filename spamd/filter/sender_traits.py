"""What is known of who sent a message, as the traits that a lesson keeps beside its tokens."""

import hashlib

from spamd.bayes.traits import BULK, FORGED, VOUCHER_SHIFT, answer
from spamd.mail.domains import registered_domain
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import HASH_BITS


def sender_traits(reading: Reading, key: bytes) -> int:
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
    if b"list-unsubscribe:" in reading.headers or b"list-id:" in reading.headers:
        traits |= BULK
    return traits
