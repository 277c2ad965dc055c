"""Transfer encodings, charsets and encoded words, read as forgivingly as mail clients read them."""

import binascii
import re
from encodings.aliases import aliases
from itertools import groupby
from urllib.parse import unquote_to_bytes

from spamd.mail.memo import Memo

# Only what mail clients know: a sender must not pick a codec that blinds us while the reader sees plain ASCII.
_MAIL_CODEC = re.compile(
    r"utf_(?:7|16.*|32.*)|iso8859_.*|iso2022_.*|cp125.|cp866|koi8_r|euc_jp|mac_(?:roman|cyrillic)|hz"
)
# Clients read these labels as their supersets.
_SUBSTITUTES = {"latin_1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "gb18030": "gb18030", "tis_620": "cp874"}
_SUBSTITUTES |= {"big5": "cp950", "shift_jis": "cp932", "cp932": "cp932", "euc_kr": "cp949", "cp949": "cp949"}
# Python's ISO-2022-JP-2 raises RuntimeError on some escapes, whatever the error handler.
_SUBSTITUTES["iso2022_jp_2"] = "iso2022_jp_1"
_CODECS = {
    re.sub(r"[\W_]", "", label).encode(): _SUBSTITUTES.get(codec, codec)
    for alias, codec in aliases.items()
    if codec in _SUBSTITUTES or _MAIL_CODEC.fullmatch(codec)
    for label in (alias, codec)
} | {b"koi8u": "koi8_u", b"windows874": "cp874", b"iso88598i": "iso8859_8", b"xsjis": "cp932", b"xgbk": "gb18030"}
_codecs = Memo[bytes, str | None](
    lambda label: _CODECS.get(label.lower().translate(None, b"-_:. ")), entries=256, longest=60
)
_NOT_ASCII_BASED = ("utf", "iso2022", "hz")

_NOT_BASE64 = bytes(byte for byte in range(256) if not re.match(rb"[A-Za-z0-9+/=]", bytes([byte])))
_FOOTER = re.compile(rb"\n(?:--|__|\n.*? )(?!(?s:.*)\n[A-Za-z0-9+/]{40})")
_FOOTER_BYTES = 1000
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n")
_PARAMETER = re.compile(rb"""([\w-]++)(?:\*(\d{1,3}))?(\*?)\s*+=\s*+(?:"((?>[^"\\]|\\.)*+)"?|([^;]*+))|[\w-]++""")
_ENCODED_WORD = re.compile(rb"=\?([^?\s*]{1,60}+)[^?\s]{0,20}+\?([bBqQ])\?([^?]*+)\?=(?:\s++(?==\?))?")

# Postfix breaks a line at 998 bytes. Dot-stuffing makes the piece one shorter, and mbox quoting one longer.
_SHORTEST_PIECE, _LONGEST_PIECE = 997, 999
_QUOTED_FROM = re.compile(rb"From (?<=>From )")


def as_utf8(content: bytes, charset: bytes) -> bytes:
    """Convert from the declared charset. Without a known one, text is UTF-8 already."""
    codec = _codecs[charset]
    if codec is None or (content.isascii() and not codec.startswith(_NOT_ASCII_BASED)):
        return content
    return content.decode(codec, "replace").encode(errors="ignore")


def decode_transfer(encoded: bytes, encoding: bytes) -> bytes:
    """Undo a Content-Transfer-Encoding, named in lower case. Damage costs only the bytes that it touches."""
    if encoding == b"base64":
        return _decode_base64(encoded)
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"", encoded))
    return encoded


def whole_base64(encoded: bytes) -> tuple[bytes, bytes]:
    """Split the start of a body into digits that can be decoded alone, even as UTF-32, and those left over."""
    digits = encoded.translate(None, _NOT_BASE64)
    cut = len(digits) - (len(digits) - digits.rfind(b"=") - 1) % 16
    return digits[:cut], digits[cut:]


def decode_header(value: bytes) -> str:
    """Decode RFC 2047 words wherever they stand, even inside another word or with a character split between two."""
    if value.find(b"=?") < 0:
        return value.decode(errors="replace")
    fields = _ENCODED_WORD.split(value)
    pieces = [(b"", fields[0])]
    for charset, encoding, word, plain in zip(fields[1::4], fields[2::4], fields[3::4], fields[4::4], strict=True):
        pieces.append((charset, _decode_base64(word) if encoding in b"bB" else binascii.a2b_qp(word, header=True)))
        if plain:
            pieces.append((b"", plain))
    runs = groupby(pieces, key=lambda piece: piece[0])
    return b"".join([as_utf8(b"".join([content for _, content in run]), charset) for charset, run in runs]).decode(
        errors="replace"
    )


def decode_parameter(header: bytes, wanted: bytes) -> str:
    """Decode a parameter such as a file name, which may come in numbered pieces and name a charset (RFC 2231)."""
    pieces = {}
    charset = b""
    for name, number, is_extended, quoted, bare in _PARAMETER.findall(header):
        if name.lower() == wanted:
            value = quoted.replace(b'\\"', b'"') or bare.rstrip()
            if is_extended and not int(number or 0) and value.count(b"'") >= 2:
                charset, _, value = value.split(b"'", 2)
            pieces[int(number or 0)] = unquote_to_bytes(value) if is_extended else value
    return decode_header(as_utf8(b"".join([piece for _, piece in sorted(pieces.items())]), charset))


def _decode_base64(encoded: bytes) -> bytes:
    footer = _FOOTER.search(encoded, max(1, len(encoded) - _FOOTER_BYTES))
    digits = encoded[: footer.start() if footer else None].translate(None, _NOT_BASE64)
    # Some senders pad every line. One digit left over is less than a byte.
    runs = (run[:-1] if len(run) % 4 == 1 else run for run in digits.split(b"=") if run)
    return b"".join([binascii.a2b_base64(run + b"==") for run in runs])


def original_text(encoded: bytes) -> bytes:
    """Return part of a body with LF line endings, long lines rejoined and no mbox quoting."""
    text = original_lines(encoded)
    if _QUOTED_FROM.search(text):
        return re.sub(rb"\n>++From ", b"\nFrom ", b"\n" + text)[1:]
    return text


def original_lines(lines: bytes) -> bytes:
    lines = lines.replace(b"\r", b"")
    pieces = []
    kept = line = 0
    last_start = len(lines) - _SHORTEST_PIECE
    while line < last_start:
        # Leap over all the short lines in reach at once.
        leap = lines.rfind(b"\n", line, line + _SHORTEST_PIECE)
        if leap < 0:
            leap = lines.find(b"\n", line)
            if leap < 0:
                break
            if leap - line <= _LONGEST_PIECE and lines.startswith(b"\n ", leap):
                pieces.append(lines[kept:leap])
                kept = leap + 2
        line = leap + 1
    return b"".join([*pieces, lines[kept:]]) if pieces else lines
