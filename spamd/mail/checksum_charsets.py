"""The charsets that release 0.1.0 knew. Stored checksums cover subjects and file names as it decoded them."""

import re
from encodings.aliases import aliases

from spamd.mail.charsets import bare_label, converted

_MAIL_CODEC = re.compile(
    r"utf_(?:7|16.*|32.*)|iso8859_.*|iso2022_.*|cp125.|cp866|koi8_r|euc_jp|mac_(?:roman|cyrillic)|hz"
)
_SUBSTITUTES = {"latin_1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "gb18030": "gb18030", "tis_620": "cp874"}
_SUBSTITUTES |= {"big5": "cp950", "shift_jis": "cp932", "cp932": "cp932", "euc_kr": "cp949", "cp949": "cp949"}
_SUBSTITUTES["iso2022_jp_2"] = "iso2022_jp_1"
# Python learned these after 3.11, and a checksum must not depend on its version.
_LATER_ALIASES = ("windows_31j", "cseuckr", "iso_8859_8_e")
_CODECS = {
    bare_label(label).encode(): _SUBSTITUTES.get(codec, codec)
    for alias, codec in aliases.items()
    if alias not in _LATER_ALIASES and (codec in _SUBSTITUTES or _MAIL_CODEC.fullmatch(codec))
    for label in (alias, codec)
} | {b"koi8u": "koi8_u", b"windows874": "cp874", b"iso88598i": "iso8859_8", b"xsjis": "cp932", b"xgbk": "gb18030"}


def as_checksummed(content: bytes, label: bytes) -> bytes:
    return converted(content, _CODECS.get(label.lower().translate(None, b"-_:. ")))
