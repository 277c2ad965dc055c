"""A message as the filter knows it, whether it has just been read or comes from the record or a lesson."""

import hashlib

from msgspec import Struct

from spamd.bayes.traits import BULK, FORGED, VOUCHER_SHIFT, answer
from spamd.filter.scoring import Scored
from spamd.mail.domains import registered_domain
from spamd.mail.headers.addresses import last_address
from spamd.mail.identity import Identity, identify
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading
from spamd.store.lesson import SHOWN_CHARACTERS, Sample
from spamd.tokens.sketch import sketch
from spamd.tokens.tokenizer import HASH_BITS, Tokenizer, Tokens, pack


class Message(Struct, gc=False):
    """One that is recalled has no `raw` bytes and no headers, but it can be judged and taught like any other."""

    raw: bytes
    parsed: Parsed
    reading: Reading
    tokenizer: Tokenizer
    tokens: Tokens  # Of the whole message.
    scored: Scored  # The part that decided its score, which is what a lesson teaches.
    # Not every scan needs these, so they are worked out when first asked for.
    _identity: Identity | None = None
    _sketch: bytes = b""
    _message_id: str = ""

    @property
    def identity(self) -> Identity:
        self._identity = self._identity or identify(self.raw, parsed=self.parsed)
        return self._identity

    @property
    def sketch(self) -> bytes:
        self._sketch = self._sketch or sketch(self.reading, self.tokens)
        return self._sketch

    def sample(self, *, with_sketch: bool = True) -> Sample:
        identity, reading = self.identity, self.reading
        message_id = self._message_id or self.parsed.head.value(b"message-id").decode(errors="replace")
        sender, address = reading.sender[-SHOWN_CHARACTERS:], reading.origin.address
        if address and last_address(sender) != address:  # A comment has pushed it out, or poses as it.
            sender = f"{sender} <{address}>"[-SHOWN_CHARACTERS:]
        return Sample(
            self.tokenizer.key,
            identity.message,
            identity.fingerprint,
            reading.heading,
            self.sketch if with_sketch else b"",
            pack(self.scored.tokens),
            sender,
            reading.subject[:SHOWN_CHARACTERS],
            message_id[:SHOWN_CHARACTERS],
            self.scored.tokens.traits,
        )


def sender_traits(reading: Reading, key: bytes) -> int:
    """What is known of who sent a message, as the bits that a lesson keeps beside its tokens."""
    origin = reading.origin
    checks, links, traits = origin.checks, origin.link_domains, 0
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
        traits |= answer("own_links", origin.domain in links) | answer("disguised_link", bool(origin.disguised_link))
    if origin.domain:
        traits |= answer("claims_address", bool(origin.claimed_address))
    if b"list-unsubscribe:" in reading.headers or b"list-id:" in reading.headers:
        traits |= BULK
    return traits
