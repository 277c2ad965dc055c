"""The mail server's side of the milter protocol, as Postfix speaks it."""

import re
import struct

from spamd.mail.headers.parsing import body_start, header_end
from tests.peers.spamc_client import connect

_NO_REPLY = {b"C": 0x1000, b"M": 0x4000, b"R": 0x8000, b"L": 0x80, b"B": 0x80000}
_LEADING_SPACE = 0x100000
_FIELD = re.compile(rb"^([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)", re.M)


def packet(command, payload=b""):
    return struct.pack(">I", len(payload) + 1) + command + payload


class Client:
    def __init__(self, address):
        self.link = connect(address)
        self._replies = self.link.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.link.close()


class MilterClient(Client):
    def __init__(self, address, offer=(6, 0x1FF, 0x1FFFFF), client="192.0.2.1"):
        super().__init__(address)
        self.link.sendall(packet(b"O", struct.pack(">III", *offer)))
        self.version, self.actions, self.flags = struct.unpack_from(">III", self.reply()[1])
        self.greeting = self.play([(b"C", b"client.example.org\0" + b"4\0\31" + client.encode() + b"\0")])

    def reply(self):
        """Return a command and its payload; both are empty once the filter has hung up."""
        data = self._replies.read(int.from_bytes(self._replies.read(4)))
        return data[:1], data[1:]

    def events(self, raw, sender="sender@example.org", recipients=("inbox@example.org",), login="", queue_id="4ABC"):
        """Return all that comes before the end of the message."""
        macros = f"i\0{queue_id}\0".encode()
        events = [(b"D", b"M" + (f"{{auth_authen}}\0{login}\0".encode() if login else b""))]
        events += [(b"M", f"<{sender}>\0".encode()), *((b"R", f"<{to}>\0".encode()) for to in recipients)]
        for name, value in _FIELD.findall(raw[: header_end(raw)].replace(b"\r\n", b"\n")):
            value = value if self.flags & _LEADING_SPACE else value.removeprefix(b" ")
            events += [(b"D", b"L" + macros), (b"L", name + b"\0" + value + b"\0")]
        body = raw[body_start(raw) :].replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        for start in range(0, len(body), 65535):
            events += [(b"D", b"B" + macros), (b"B", body[start : start + 65535])]
        return [*events, (b"D", b"E" + macros)]

    def play(self, events):
        """Send events, and return the replies to those that get one."""
        replies, unsent = [], []
        for command, payload in events:
            unsent.append(packet(command, payload))
            if command in _NO_REPLY and not self.flags & _NO_REPLY[command]:
                self.link.sendall(b"".join(unsent))
                unsent.clear()
                replies.append(self.reply()[0])
        if unsent:
            self.link.sendall(b"".join(unsent))
        return replies

    def outcome(self):
        """Return the edits, and last the verdict."""
        replies = [self.reply()]
        while replies[-1][0] in (b"h", b"i", b"m", b"q"):
            replies.append(self.reply())
        return replies

    def send(self, raw, **envelope):
        self.play([*self.events(raw, **envelope), (b"E", b"")])
        return self.outcome()


def added(outcome):
    """The headers that an outcome inserts, by name."""
    fields = [payload[4:].decode().split("\0") for command, payload in outcome if command == b"i"]
    return {name: value.strip() for name, value, _ in fields}


def changed(outcome):
    """The index, name and new value of each header that an outcome changes, in order."""
    return [(int.from_bytes(data[:4]), *data[4:].split(b"\0")[:2]) for command, data in outcome if command == b"m"]
