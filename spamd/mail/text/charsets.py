"""From text under a charset's label to UTF-8, as a mail client would read it."""

import codecs
import re
from encodings.aliases import aliases

import webencodings
from webencodings.labels import LABELS

from spamd.mail.memo import Memo

_NOT_ASCII_BASED = ("utf", "iso2022", "hz")
_WIDE = ("utf-16", "utf-32")
_ASCII = bytes(range(32, 127))
# ASCII often turns out to be UTF-8. Big5 and GBK stand for supersets. Python's ISO-2022-JP-2 can raise.
_READ_AS = {"ascii": None, "utf-8": None, "big5": "cp950", "gbk": "gb18030", "iso2022_jp_2": "iso2022_jp_1"}


def _bare_label(label: str) -> str:
    return re.sub(r"[\W_]", "", label.lower())


_PYTHONS = {_bare_label(label): codec for alias, codec in aliases.items() for label in (alias, codec)}
_WEBS = {_bare_label(label): name for label, name in LABELS.items() if name != "replacement"}


def _codec(label: bytes) -> str | None:
    """Browsers' labels come first, since they know the supersets that senders really use. Python's add the rest."""
    bare = _bare_label(label.decode(errors="replace"))
    if bare not in _WEBS:
        bare = bare.removeprefix("x")
    try:
        codec = codecs.lookup(_PYTHONS[bare]).name if bare in _PYTHONS else ""
        web = webencodings.lookup(_WEBS.get(bare) or _WEBS.get(_bare_label(codec), ""))
        if web and codec not in _READ_AS and not codec.startswith(_WIDE):
            codec = web.codec_info.name
        # A sender must not pick a codec that blinds us while the reader sees plain ASCII.
        if not codec.startswith(_NOT_ASCII_BASED) and _ASCII.decode(codec, "replace") != _ASCII.decode():
            return None
    except LookupError:
        return None
    return _READ_AS.get(codec, codec)


codec_for = Memo(_codec, entries=256, longest=60).__getitem__


def as_utf8(content: bytes, label: bytes) -> bytes:
    """Without a known label, text is UTF-8 already."""
    codec = codec_for(label)
    if codec and codec.startswith(_WIDE) and 0 not in content and (content.isascii() or "32" in codec):
        return content  # It is not what its label says.
    return _converted(content, codec)


def _converted(content: bytes, codec: str | None) -> bytes:
    if codec is None or (content.isascii() and not codec.startswith(_NOT_ASCII_BASED)):
        return content
    return content.decode(codec, "replace").encode(errors="ignore")


# The charsets that release 0.1.0 knew. Stored checksums cover subjects and file names as it decoded them.
_MAIL_CODEC = re.compile(
    r"utf_(?:7|16.*|32.*)|iso8859_.*|iso2022_.*|cp125.|cp866|koi8_r|euc_jp|mac_(?:roman|cyrillic)|hz"
)
_SUBSTITUTES = {"latin_1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "gb18030": "gb18030", "tis_620": "cp874"}
_SUBSTITUTES |= {"big5": "cp950", "shift_jis": "cp932", "cp932": "cp932", "euc_kr": "cp949", "cp949": "cp949"}
_SUBSTITUTES["iso2022_jp_2"] = "iso2022_jp_1"
# Python learned these after 3.11, and a checksum must not depend on its version.
_LATER_ALIASES = ("windows_31j", "cseuckr", "iso_8859_8_e")
CHECKSUM_CODECS = {
    _bare_label(label).encode(): _SUBSTITUTES.get(codec, codec)
    for alias, codec in aliases.items()
    if alias not in _LATER_ALIASES and (codec in _SUBSTITUTES or _MAIL_CODEC.fullmatch(codec))
    for label in (alias, codec)
} | {b"koi8u": "koi8_u", b"windows874": "cp874", b"iso88598i": "iso8859_8", b"xsjis": "cp932", b"xgbk": "gb18030"}


def as_checksummed(content: bytes, label: bytes) -> bytes:
    return _converted(content, CHECKSUM_CODECS.get(label.lower().translate(None, b"-_:. ")))
