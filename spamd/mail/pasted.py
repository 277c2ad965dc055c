"""Text that was copied from a message's source, back to the message's own bytes."""

from spamd.errors import BadInput
from spamd.mail.charsets import codec_for
from spamd.mail.parsed import Parsed


def as_sent(pasted: bytes) -> bytes:
    """A paste is UTF-8, whatever charset its headers declare. Read by those, it would be another message."""
    eight_bit = [part for part in Parsed(pasted, "").tree.parts if not pasted[part.start : part.end].isascii()]
    codecs = {codec_for(part.charset) or "utf-8" for part in eight_bit}
    if codecs <= {"utf-8"}:
        return pasted
    try:
        (codec,) = codecs
        return pasted.decode().encode(codec)
    except ValueError:
        raise BadInput(
            "The pasted text does not fit the character set that the message declares, so copying has changed it. "
            "Save the message as a file, and drop that here."
        ) from None
