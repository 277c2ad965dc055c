"""A message's Subject and From, decoded for people to read."""

from spamd.mail.decoding import decode_header
from spamd.mail.folding import squeeze
from spamd.mail.headers import untagged
from spamd.mail.original import Head

# Stored heading keys and fingerprints depend on this.
_SHOWN_CHARACTERS = 1000


def subject_and_sender(head: Head, subject_tag: str) -> tuple[str, str]:
    """Decode the first Subject, without our tag, and the first From."""
    return _shown(untagged(head.value(b"subject"), subject_tag)), _shown(head.value(b"from"))


def _shown(value: bytes) -> str:
    text = decode_header(value)
    # Control characters could drive the terminal of whoever lists the subject.
    return (" ".join(text.split()) if text.isprintable() else squeeze(text))[:_SHOWN_CHARACTERS]
