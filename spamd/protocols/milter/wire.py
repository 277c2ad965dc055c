"""The milter protocol's packets, and the message that they carry, as bytes. Owns no socket."""

import struct
from collections import Counter

from spamd.errors import BadInput
from spamd.filter.marking import Marks
from spamd.mail.headers.rewriting import is_verdict_header, rewrite, tagged

ABORT, BODY, CONNECT, MACROS, END, HELO, RESTART, HEADER, MAIL, END_OF_HEADERS = b"ABCDEHKLMN"
OPTIONS, QUIT, RECIPIENT, DATA, UNKNOWN = b"OQRTU"
LARGEST_PACKET = 4 << 20  # One header is one packet, and Postfix's header_size_limit can be raised.
MOST_FORGERIES = 10_000  # Postfix rereads the headers for each deletion.

_MOST_TAGGED = 10
_VERSION = 6
_EDIT_HEADERS, _DROP_RECIPIENTS, _QUARANTINE, _CHOOSE_MACROS = 0x1 | 0x10, 0x8, 0x20, 0x100
_OMITTED = 0x2 | 0x40 | 0x100 | 0x200  # HELO, end of headers, unknown commands and DATA.
_LEADING_SPACE = 0x100000
_NO_REPLY = {
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    RECIPIENT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    HEADER: 0x80,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
_WANTED_MACROS = b"\0\0\0\2{auth_authen}\0" + b"\0\0\0\5i\0"  # At MAIL, and at the end of the message.
_NUMBER, _OFFER = struct.Struct(">I"), struct.Struct(">III")

Packet = tuple[int, bytes]


def packet(command: bytes, payload: bytes = b"") -> bytes:
    return _NUMBER.pack(len(payload) + 1) + command + payload


def refusal(reply: bytes) -> bytes:
    return packet(b"y", reply.replace(b"%", b"%%") + b"\0")


CONTINUE, DISCARD, TRY_LATER = packet(b"c"), packet(b"d"), packet(b"t")


class Decoder:
    def __init__(self) -> None:
        self.unfinished = bytearray()
        self._missing = self._to_skip = 0

    @property
    def is_in_content(self) -> bool:
        """Whether a header or a piece of the body is halfway here."""
        return len(self.unfinished) > 4 and self.unfinished[4] in (HEADER, BODY)

    def drop_content(self) -> None:
        """Free such a packet. It will come out with no payload."""
        if self.is_in_content and not self._to_skip:
            self.unfinished, self._to_skip, self._missing = (
                bytearray(b"\0\0\0\1") + self.unfinished[4:5],
                self._missing,
                0,
            )

    def feed(self, data: bytes) -> list[Packet]:
        """Return the completed packets, and keep any unfinished one. Raises BadInput for an impossible length."""
        if self.unfinished:
            skipped = min(self._to_skip, len(data))
            self._to_skip -= skipped
            self._missing -= len(data) - skipped
            self.unfinished += data[skipped:]
            if self._to_skip or self._missing > 0:
                return []
            data = bytes(self.unfinished)
        packets, start, size, length_at = [], 0, len(data), _NUMBER.unpack_from
        while (end := start + 4) <= size:
            [length] = length_at(data, start)
            if not 0 < length <= LARGEST_PACKET:
                raise BadInput(f"A packet is empty or larger than {LARGEST_PACKET} bytes. Is the client a mail server?")
            end += length
            if end > size:
                break
            packets.append((data[start + 4], data[start + 5 : end]))
            start = end
        self.unfinished, self._missing = bytearray(data[start:]), end - size
        return packets


class Negotiation:
    """What the mail server offered and we took up. `reply` tells it so."""

    def __init__(self, offer: bytes, *, answer_all: bool = False, answer_recipients: bool = False) -> None:
        if len(offer) < _OFFER.size:
            raise BadInput("The options packet is cut short.")
        version, actions, flags = _OFFER.unpack_from(offer)
        if version < 2 or actions & _EDIT_HEADERS != _EDIT_HEADERS:
            raise BadInput("The mail server does not let filters edit headers. Set milter_protocol = 6.")
        actions &= _EDIT_HEADERS | _DROP_RECIPIENTS | _QUARANTINE | _CHOOSE_MACROS
        flags &= 0 if answer_all else _OMITTED | _LEADING_SPACE | sum(_NO_REPLY.values())
        if answer_recipients:
            flags &= ~_NO_REPLY[RECIPIENT]
        self.answered = {command for command, flag in _NO_REPLY.items() if not flags & flag}
        self.can_quarantine = bool(actions & _QUARANTINE)
        self.can_drop_recipients = bool(actions & _DROP_RECIPIENTS)
        self.keeps_space = bool(flags & _LEADING_SPACE)
        macros = _WANTED_MACROS if actions & _CHOOSE_MACROS else b""
        self.reply = packet(b"O", _OFFER.pack(min(version, _VERSION), actions, flags) + macros)


def macro(payload: bytes, name: bytes) -> str:
    fields = payload[1:].split(b"\0")
    for key, value in zip(fields[::2], fields[1::2], strict=False):
        if key.strip(b"{}") == name:
            return value.decode(errors="replace")
    return ""


def client_address(payload: bytes) -> str:
    """After the host name come a family, a port and the address."""
    _, _, rest = payload.partition(b"\0")
    address = rest[3:].rstrip(b"\0").lower().removeprefix(b"ipv6:")
    return address.decode(errors="replace") if rest[:1] in (b"4", b"6") else ""


def mailbox(payload: bytes) -> str:
    return payload.partition(b"\0")[0].strip(b"<>").decode(errors="replace")


class Content:
    """The headers and body of one message, as packets' payloads."""

    def __init__(self) -> None:
        self.headers: list[bytes] = []
        self.body: list[bytes] = []
        self.forged: list[bytes] = []

    @property
    def has_too_many_forgeries(self) -> bool:
        room = MOST_FORGERIES - len(self.forged)
        return len(self.headers) > room and sum(map(is_verdict_header, self.headers)) > room

    def drop_content(self) -> None:
        """Free what has arrived, but for the names of the headers that must be deleted."""
        if len(self.forged) <= MOST_FORGERIES:
            # No line can be longer, so a longer name is one that no reader would take for a header.
            self.forged += [header.partition(b"\0")[0][:998] for header in self.headers if is_verdict_header(header)]
        self.headers.clear()
        self.body.clear()

    def head(self, negotiation: Negotiation) -> bytes:
        """Return the headers and the blank line, as they will be delivered."""
        line = b"%b:%b\n" if negotiation.keeps_space else b"%b: %b\n"
        lines = line * len(self.headers) % tuple(self._fields())
        return lines.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n"

    def edits(self, negotiation: Negotiation, marks: Marks) -> bytes:
        """Return the packets that do what `rewrite` does to a whole message."""
        add, subject_tag, shadow = marks
        changes = self._changes(subject_tag, shadow)[: MOST_FORGERIES if shadow else None]
        if subject_tag and not any(header[:8].lower() == b"subject\0" for header in self.headers):
            add = [*add, ("Subject", subject_tag.strip())]
        space = " " if negotiation.keeps_space else ""
        # Each insertion goes on top, and a deletion renumbers the later headers of that name.
        packets = [packet(b"m", b"%b%b\0%b\0" % change) for change in reversed(changes)]
        packets += [packet(b"i", f"\0\0\0\0{name}\0{space}{value}\0".encode()) for name, value in reversed(add)]
        return b"".join(packets)

    def _fields(self) -> list[bytes]:
        *fields, rest = b"".join(self.headers).split(b"\0")
        if rest or len(fields) != 2 * len(self.headers):
            raise BadInput("A header packet is not one name and one value.")
        return fields

    def _changes(self, subject_tag: str, shadow: bool) -> list[tuple[bytes, bytes, bytes]]:
        """Return the index, name and new value of each header to change. An empty value deletes."""
        if not (subject_tag or self.forged or b"x-spam" in b"".join(self.headers).lower()):
            return []
        fields = self._fields()
        changes = []
        seen: Counter[bytes] = Counter()
        for name, value in [*((name, b"") for name in self.forged), *zip(fields[::2], fields[1::2], strict=True)]:
            key = name.lower()
            seen[key] = index = seen.get(key, 0) + 1
            if is_verdict_header(name, shadow):
                changes.append((_NUMBER.pack(index), name, b""))
                continue
            new = rewrite(b"a:%b\n" % value, (), "", shadow)[0][2:-1] if b"\r" in value else value
            if subject_tag and key == b"subject" and index <= _MOST_TAGGED:
                new = tagged(new, subject_tag)
            if new != value:
                changes.append((_NUMBER.pack(index), name, new))
        return changes
