"""The spamc protocol's requests and replies, as bytes. Owns no socket."""

import re
import zlib
from collections.abc import Iterator

from msgspec import Struct

from spamd.errors import BadInput, SpamdError
from spamd.filter.marking import marks_for
from spamd.mail.headers.parsing import body_start
from spamd.mail.headers.rewriting import rewrite
from spamd.settings.schema import Policy
from spamd.verdict import Envelope, Explanation, Verdict

LONGEST_HEAD = 16384
OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
RETURNS_MESSAGE = (b"PROCESS", b"HEADERS")
UNEXPLAINED_SCANS = {b"CHECK", b"SYMBOLS", *RETURNS_MESSAGE}
SCANS = {*UNEXPLAINED_SCANS, b"REPORT", b"REPORT_IFSPAM"}
VERBS = {*SCANS, b"TELL", b"CALL", b"SENT"}
_PIECE_BYTES = 1 << 16
_MAILBOX = b"mailbox "
_BARE_VERBS = (b"PING", b"SKIP")
_REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# Exim and Haraka put the envelope before the message. Lower down, the same headers are the sender's.
_ENVELOPE = re.compile(rb"(?:From .*+\n)?(?:X-Envelope-From: <?+([^>\r\n]*+).*+\n)?(?:(?<=\n)X-Envelope-To: (.*+))?")


class ProtocolError(BadInput):
    exit_code = 76  # EX_PROTOCOL


class SpamcRequest(Struct, gc=False):
    """The head of a request."""

    verb: bytes
    is_old: bool
    headers: dict[bytes, bytes]
    length: int | None  # Of the body, if it is declared.
    body_start: int

    @property
    def mailbox(self) -> str | None:
        """Whose mail Dovecot is delivering. spamc can say so only in the user's name."""
        if self.verb == b"SYMBOLS" and (user := self.headers.get(b"user", b"")).startswith(_MAILBOX):
            return user.removeprefix(_MAILBOX).decode(errors="replace")
        return None

    def text(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return value.decode(errors="replace") if value else None


def parse_head(data: bytes) -> SpamcRequest | None:
    """Return None while the head is incomplete."""
    line = _REQUEST_LINE.match(data)
    if not line:
        if b"\n" in data or len(data) > 100:
            raise ProtocolError("Bad request line: expected VERB SPAMC/1.5")
        return None
    verb, version = line[1], (int(line[2]), int(line[3]))
    if verb not in VERBS:
        if verb not in _BARE_VERBS:
            raise ProtocolError(f"Unknown verb {verb[:20].decode()}")
        if version < (1, 5):  # No blank line follows.
            return SpamcRequest(verb, False, {}, None, line.end())
    end = _END_OF_HEAD.search(data, line.end() - 1, LONGEST_HEAD)
    if not end:
        if len(data) >= LONGEST_HEAD:
            raise ProtocolError(f"The request's headers are longer than {LONGEST_HEAD} bytes")
        return None
    headers = {}
    for header in data[line.end() : end.start()].splitlines():
        name, colon, value = header.partition(b":")
        if not colon:
            raise ProtocolError("A request header has no colon")
        headers[name.strip().lower()] = value.strip()
    length = headers.get(b"content-length")
    if length is not None and not (length.isdigit() and len(length) < 16):
        raise ProtocolError("Content-length is not a number")
    return SpamcRequest(verb, version < (1, 3), headers, None if length is None else int(length), end.end())


def inflated_pieces(request: SpamcRequest, body: bytes) -> Iterator[bytes]:
    if request.headers[b"compress"].lower() != b"zlib":
        raise ProtocolError("Compress must be zlib")
    inflater = zlib.decompressobj()
    try:
        for start in range(0, len(body), _PIECE_BYTES):
            yield inflater.decompress(body[start : start + _PIECE_BYTES], _PIECE_BYTES)
            while inflater.unconsumed_tail and not inflater.eof:
                yield inflater.decompress(inflater.unconsumed_tail, _PIECE_BYTES)
            if inflater.eof:
                return
    except zlib.error:
        raise ProtocolError("The body is not valid zlib data") from None
    raise ProtocolError("The compressed body is cut short")


def envelope_of(interface: str, request: SpamcRequest, raw: bytes) -> Envelope:
    found = _ENVELOPE.match(raw, 0, 1 << 18)
    if not found or found.lastindex is None:
        return Envelope(interface, request.text(b"user"))
    sender, recipients = (part.decode(errors="replace") for part in found.groups(b""))
    return Envelope(interface, request.text(b"user"), sender, [*filter(None, map(str.strip, recipients.split(",")))])


def scan_reply(
    request: SpamcRequest, raw: bytes, verdict: Verdict, explanation: Explanation | None, policy: Policy
) -> list[bytes | memoryview]:
    verb, told = request.verb, verdict
    if verdict.shadow:  # Clients act on the Spam line, and Exim on its score alone, so it must say nothing.
        told = Verdict("unsure", 0.0, "", required_score=verdict.required_score)
    if verb == b"CHECK":
        return [_verdict_head(request, told, None)]
    body: list[bytes | memoryview] = []
    if verb in RETURNS_MESSAGE:
        head, rest = rewrite(raw, *marks_for(verdict, policy))
        body = [head, memoryview(raw)[rest : body_start(raw) if verb == b"HEADERS" else None]]
    elif verb == b"SYMBOLS":
        body = [verdict.rule.encode() + (b"\r\n" if request.is_old else b"")]
    elif verb == b"REPORT" or told.label == "spam":
        body = [b"shadow " * verdict.shadow + _report(verdict, explanation)]
    return [_verdict_head(request, told, sum(map(len, body))), *body]


def delivery_reply(request: SpamcRequest, answer: str) -> bytes:
    return _verdict_head(request, Verdict("unsure", 0.0, ""), len(answer)) + answer.encode()


def _verdict_head(request: SpamcRequest, verdict: Verdict, length: int | None) -> bytes:
    """Clients before 1.3, Exim among them, understand only one header."""
    spam = b"Spam: %r ; %.1f / %.1f\r\n" % (verdict.label == "spam", verdict.score, verdict.required_score)
    if length is None:
        return OK + spam + b"\r\n"
    size = b"Content-length: %d\r\n" % length
    if request.is_old:
        return OK + (size if request.verb in RETURNS_MESSAGE else spam) + b"\r\n"
    return OK + size + spam + b"\r\n"


def _report(verdict: Verdict, explanation: Explanation | None) -> bytes:
    """Short and ASCII, since Exim puts it in a header."""
    lines = [f"{verdict.label}: {verdict.score:.1f} points, {verdict.required_score:.1f} required ({verdict.rule})"]
    if verdict.action != "deliver":  # Exim's ACL reads this line.
        lines[0] += f", {verdict.action}"
    if explanation:
        lines += [f"{points:+6.1f} {name}" for name, points in explanation.shares.items() if points]
        for clue in explanation.clues:
            lines.append(f"{'spammy' if clue.weight > 0 else 'hammy':>6} {clue.field} {clue.text[:50]!a}")
    return "".join(f"{line}\n" for line in lines).encode()


def error_line(error: SpamdError) -> bytes:
    """With no blank line after it, which spamc would take for success."""
    return f"SPAMD/1.0 {error.exit_code} {' '.join(str(error).split())}\r\n".encode(errors="replace")
