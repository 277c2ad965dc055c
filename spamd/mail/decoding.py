"""Transfer encodings and encoded words, read as forgivingly as mail clients read them."""

import binascii
import re
from collections.abc import Callable
from itertools import groupby
from urllib.parse import unquote_to_bytes

from spamd.mail.text.charsets import as_utf8

Converter = Callable[[bytes, bytes], bytes]  # From content and its charset's label to UTF-8.

_NOT_BASE64 = bytes(byte for byte in range(256) if not re.match(rb"[A-Za-z0-9+/=]", bytes([byte])))
_FOOTER = re.compile(rb"\n(?:--|__|\n.*? )(?!(?s:.*)\n[A-Za-z0-9+/]{40})")
_FOOTER_BYTES = 1000
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n")
_PARAMETER = re.compile(rb"""([\w-]++)(?:\*(\d{1,3}))?(\*?)\s*+=\s*+(?:"((?>[^"\\]|\\.)*+)"?|([^;]*+))|[\w-]++""")
_ENCODED_WORD = re.compile(rb"=\?([^?\s*]{1,60}+)[^?\s]{0,20}+\?([bBqQ])\?([^?]*+)\?=(?:\s++(?==\?))?")

# Postfix breaks a line at 998 bytes. Dot-stuffing makes the piece one shorter, and mbox quoting one longer.
_SHORTEST_PIECE, _LONGEST_PIECE = 997, 999
_QUOTED_FROM = re.compile(rb"From (?<=>From )")


def decode_transfer(encoded: bytes, encoding: bytes) -> bytes:
    """Undo a Content-Transfer-Encoding, named in lower case. Damage costs only the bytes that it touches."""
    if encoding == b"base64":
        return _decode_base64(encoded)
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"", encoded))
    return encoded


def decode_header(value: bytes, convert: Converter = as_utf8) -> str:
    """Decode RFC 2047 words wherever they stand, even inside another word or with a character split between two."""
    if value.find(b"=?") < 0:
        return (value if convert is as_utf8 else convert(value, b"")).decode(errors="replace")
    fields = _ENCODED_WORD.split(value)
    pieces = [(b"", fields[0])]
    for charset, encoding, word, plain in zip(fields[1::4], fields[2::4], fields[3::4], fields[4::4], strict=True):
        pieces.append((charset, _decode_base64(word) if encoding in b"bB" else binascii.a2b_qp(word, header=True)))
        if plain:
            pieces.append((b"", plain))
    runs = groupby(pieces, key=lambda piece: piece[0])
    converted = [convert(b"".join([content for _, content in run]), charset) for charset, run in runs]
    return b"".join(converted).decode(errors="replace")


def decode_parameter(header: bytes, wanted: bytes, convert: Converter = as_utf8) -> str:
    """Decode a parameter such as a file name, which may come in numbered pieces and name a charset (RFC 2231)."""
    pieces = {}
    charset = b""
    for name, number, is_extended, quoted, bare in _PARAMETER.findall(header):
        if name.lower() == wanted:
            value = quoted.replace(b'\\"', b'"') or bare.rstrip()
            if is_extended and not int(number or 0) and value.count(b"'") >= 2:
                charset, _, value = value.split(b"'", 2)
            pieces[int(number or 0)] = unquote_to_bytes(value) if is_extended else value
    return decode_header(convert(b"".join([piece for _, piece in sorted(pieces.items())]), charset), convert)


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
