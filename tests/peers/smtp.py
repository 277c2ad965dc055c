"""A plain SMTP or LMTP client, and a quick next hop that can be made to misbehave."""

import re
import socket
import socketserver
import threading
from collections import namedtuple
from contextlib import suppress

from tests.peers.milter import Client

EXTENSIONS = ("PIPELINING", "SIZE", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE")
Received = namedtuple("Received", "commands recipients data")


def stuffed(raw):
    """The message as DATA carries it, with the final dot."""
    return (b"\r\n" + raw).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


class SmtpClient(Client):
    def __init__(self, address, lmtp=False):
        super().__init__(address)
        self.lmtp = lmtp
        self.greeting = self.reply()
        if self.greeting.startswith(b"220"):
            [self.extensions] = self.ask(b"LHLO client.example.org" if lmtp else b"EHLO client.example.org")

    def reply(self):
        lines = [self._replies.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._replies.readline())
        return b"".join(lines)

    def ask(self, *commands):
        """Pipeline the commands, and return their replies."""
        self.link.sendall(b"".join(command + b"\r\n" for command in commands))
        return [self.reply() for _ in commands]

    def codes(self, *commands):
        return [int(reply[:3]) for reply in self.ask(*commands)]

    def begin(self, recipients=(b"inbox@example.org",), sender=b"sender@example.org"):
        """Return the codes for MAIL, each RCPT and DATA."""
        codes = self.codes(b"MAIL FROM:<%b>" % sender, *(b"RCPT TO:<%b>" % to for to in recipients), b"DATA")
        self.accepted = codes[1:-1].count(250)
        return codes

    def end(self, data):
        """Send bytes as they are, and return the codes that follow the final dot."""
        self.link.sendall(data)
        return [int(self.reply()[:3]) for _ in range(self.accepted if self.lmtp else 1)]

    def send(self, raw, *envelope):
        codes = self.begin(*envelope)
        assert codes[-1] == 354, codes
        return self.end(stuffed(raw))


class Sink:
    """Collects `messages`, or with keep=False only their `count`.

    `script(line)` sees each command, and b"." plus the recipient at the end of a message. It may return a reply to
    give instead of the usual one, or b"" to hang up. A `lenient` sink lets a bare CR or LF end a line of DATA.
    """

    def __init__(self, lmtp=False, extensions=EXTENSIONS, path=None, keep=True, lenient=False):
        self.lmtp, self.extensions, self.keep, self.lenient = lmtp, extensions, keep, lenient
        self.script = lambda line: None
        self.messages, self.links, self.count = [], [], 0
        kind = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer
        self._server = kind(str(path) if path else ("127.0.0.1", 0), self._serve, bind_and_activate=False)
        self._server.daemon_threads, self._server.request_queue_size = True, 128
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"{'lmtp' if lmtp else 'smtp'}://{path or f'127.0.0.1:{self._server.server_address[1]}'}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def hang_up(self):
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _serve(self, link, *_):
        self.links.append(link)
        if link.family != socket.AF_UNIX:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, EOFError):
            _Session(self, link).run()


class _Session:
    def __init__(self, sink, link):
        self.sink, self.link, self.unread, self.unsent = sink, link, bytearray(), []

    def run(self):
        self.answer(b"CONNECT", b"220 sink.example.org")
        commands, recipients = [], []
        while True:
            line = self.until(b"\r\n")[:-2]
            verb = line[:4].upper()
            if verb in (b"EHLO", b"LHLO"):
                *lines, last = "sink.example.org", *self.sink.extensions
                usual = "".join([*(f"250-{line}\r\n" for line in lines), f"250 {last}"]).encode()
                self.answer(line, usual if (verb == b"LHLO") == self.sink.lmtp else b"500 Wrong protocol")
            elif verb == b"DATA":
                if self.answer(line, b"354 Go on").startswith(b"3"):
                    self.receive(commands, recipients)
                    commands, recipients = [], []
            elif verb == b"QUIT":
                return
            else:
                commands.append(line)
                if self.answer(line, b"250 Ok").startswith(b"2") and verb == b"RCPT":
                    recipients.append(line[line.find(b"<") + 1 : line.find(b">")])

    def receive(self, commands, recipients):
        self.unread[:0] = b"\r\n"
        data = self.until(b"\r\n.\r\n")
        if self.sink.lenient and (early := re.search(rb"[\r\n]\.(?:\r\n|\r|\n)", data)).end() < len(data):
            self.unread[:0], data = data[early.end() :], data[: early.start()] + b"\r\n.\r\n"
        if self.sink.lmtp:
            taken = [to for to in recipients if self.answer(b"." + to, b"250 Saved").startswith(b"2")]
        else:
            taken = recipients if self.answer(b".", b"250 Queued").startswith(b"2") else []
        self.sink.count += bool(taken)
        if taken and self.sink.keep:
            self.sink.messages.append(Received(commands, taken, data[:-3].replace(b"\r\n.", b"\r\n")[2:]))

    def answer(self, line, usual):
        reply = self.sink.script(line)
        if reply == b"":
            self.flush()
            raise EOFError
        self.unsent.append((reply or usual) + b"\r\n")
        return reply or usual

    def flush(self):
        if self.unsent:
            self.link.sendall(b"".join(self.unsent))
            self.unsent.clear()

    def until(self, mark):
        searched = 0
        while (end := self.unread.find(mark, searched)) < 0:
            self.flush()
            searched = max(0, len(self.unread) - len(mark))
            if not (data := self.link.recv(1 << 18)):
                raise EOFError
            self.unread += data
        data = bytes(self.unread[: end + len(mark)])
        del self.unread[: len(data)]
        return data
