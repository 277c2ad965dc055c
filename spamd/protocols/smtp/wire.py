"""SMTP's and LMTP's commands, replies and message data, as bytes. Owns no socket."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spamd.mail.headers.parsing import message_head

LONGEST_COMMAND = 4096
FORWARDED_ATTRIBUTES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
DATA_PIECE_BYTES = 256 << 10

_LONGEST_XFORWARD = 500
_QUOTED = r'"(?>[^"\\]|\\.)*+"?'
_PATH = re.compile(rf"(FROM|TO):\s*+((?><(?>{_QUOTED}|[^>])*+>?|{_QUOTED}|\S)++)(.*)", re.I | re.A)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_XTEXT = re.compile(r"\+([0-9A-Fa-f]{2})")
_RECEIVED_WITHIN_BYTES = 16384
# Postfix's own Received header. It takes brackets and line ends out of all that the client can put there.
_AUTHENTICATED = re.compile(rb"\s*+from [^\n]*+\n(?>\t[ (][^\n]*+\n)*?\t\(Authenticated sender: ([^\r\n]+)\)\r?\n\tby ")
_EXTENSION_FOR = {
    "AUTH": "AUTH",
    "BODY": "8BITMIME",
    "ENVID": "DSN",
    "NOTIFY": "DSN",
    "ORCPT": "DSN",
    "RET": "DSN",
    "SIZE": "SIZE",
    "SMTPUTF8": "SMTPUTF8",
}
# Some servers end a line at a bare CR or LF. There a lone dot would end the message, and in the headers any dot
# would be taken off, which could uncover a forged verdict. Other dots in the body stay as the client sent them.
_DOT_IN_HEAD = re.compile(rb"\.(?<![^\r\n]\.)")
_DOT_IN_BODY = re.compile(rb"\.(?<=[\r\n]\.)(?:(?<=\r\n\.)|(?=[\r\n\0]))")

Extensions = Mapping[str, list[str]]


class Path(NamedTuple):
    """The argument of MAIL or RCPT. It is passed on as it came, for the next hop to judge."""

    verb: str
    text: str
    parameters: list[str]

    @property
    def address(self) -> str:
        address = self.text.strip("<>")
        return address if address.isascii() else address.encode(errors="surrogateescape").decode(errors="replace")

    @property
    def declared_size(self) -> int:
        sizes = [parameter[5:] for parameter in self.parameters if parameter[:5].upper() == "SIZE="]
        return int(sizes[0]) if sizes and sizes[0].isdecimal() else 0

    def command(self, extensions: Extensions) -> bytes:
        """Leave out the parameters of extensions that the next hop lacks."""
        words = [f"{self.verb}:{self.text}"]
        for parameter in self.parameters:
            extension = _EXTENSION_FOR.get(parameter.partition("=")[0].upper())
            if not extension or extension in extensions:
                words.append(parameter)
        return " ".join(words).encode(errors="surrogateescape") + b"\r\n"


def parse_path(verb: str, argument: str | None) -> Path | None:
    """`verb` is "MAIL FROM" or "RCPT TO"."""
    found = _PATH.match(argument or "")
    if not found or found[1].upper() != verb[5:] or _CONTROL.search(found.string):
        return None
    return Path(verb, found[2], found[3].split())


def parse_xforward(argument: str | None) -> dict[str, str] | None:
    """Return the attributes, still in xtext."""
    attributes = {}
    for word in (argument or "").split():
        name, equals, value = word.partition("=")
        if not (equals and name.upper() in FORWARDED_ATTRIBUTES and word.isascii() and word.isprintable()):
            return None
        attributes[name.upper()] = value
    return attributes or None


def forwarded_value(attributes: Mapping[str, str], name: str) -> str:
    value = attributes.get(name, "")
    if "+" in value:
        value = _XTEXT.sub(lambda escape: chr(int(escape[1], 16)), value)
    return "" if value.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]") else value


def login_of_sender(raw: bytes, queue_id: str) -> str:
    """XFORWARD has no login, but Postfix can write it in its Received header, which the queue id identifies."""
    received = message_head(raw[:_RECEIVED_WITHIN_BYTES]).first.get(b"received", b"")
    if not (found := _AUTHENTICATED.match(received)):
        return ""
    is_postfixs = not queue_id or queue_id.encode() in received[found.end() :].replace(b";", b" ").split()
    return found[1].decode(errors="replace") if is_postfixs else ""


def xforward_commands(attributes: Mapping[str, str], extensions: Extensions) -> list[bytes]:
    known = extensions.get("XFORWARD", ())
    words = [f"{name}={value}" for name, value in attributes.items() if name in known]
    if words and len(line := " ".join(words)) <= _LONGEST_XFORWARD:
        words = [line]
    return [f"XFORWARD {word}\r\n".encode() for word in words]


def parse_extensions(reply: bytes) -> Extensions:
    lines = [line[4:].upper().split() for line in reply.decode(errors="replace").splitlines()[1:]]
    return {words[0]: words[1:] for words in lines if words}


class DataParser:
    """Finds the end of DATA, which only CRLF, dot, CRLF marks, and undoes the doubling of dots."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self._edge = b"\r\n"  # The last two bytes that were dealt with, then any that may begin the end.

    def feed(self, data: bytes) -> bytes | None:
        """Return None until the message ends, and then what came after it."""
        if len(self._edge) == 2 and b"." not in data:  # True of base64, which is most of any large message.
            chunk, rest, self._edge = data, None, (self._edge + data[-2:])[-2:]
        else:
            text = self._edge + data
            if (end := text.find(b"\r\n.\r\n")) >= 0:
                stop, rest = end + 2, text[end + 5 :]
            else:
                stop, rest = len(text) - text.endswith(b"\r\n.") - 2 * text.endswith(b"\r\n.\r"), None
            chunk, self._edge = text[:stop].replace(b"\r\n.", b"\r\n")[2:], text[stop - 2 :]
        self.chunks.append(chunk)
        self.size += len(chunk)
        return rest


def data_pieces(head: bytes, raw: bytes, offset: int) -> Iterator[bytes | memoryview]:
    """Yield `head + raw[offset:]` as DATA sends it, without the final dot. `offset` is where the headers end."""
    yield _DOT_IN_HEAD.sub(b"..", head)
    for start in range(offset, len(raw), DATA_PIECE_BYTES):
        end = start + DATA_PIECE_BYTES
        if raw.find(b".", start, end) < 0:
            yield memoryview(raw)[start:end]
            continue
        # The neighbouring bytes are only looked at: their own dots belong to other pieces.
        before, after = raw[max(0, start - 2) : start].replace(b".", b" "), raw[end : end + 1].replace(b".", b" ")
        piece = _DOT_IN_BODY.sub(b"..", before + raw[start:end] + after)
        yield memoryview(piece)[len(before) : len(piece) - len(after)]
    if not (raw if offset < len(raw) else head).endswith(b"\r\n"):
        yield b"\r\n"
