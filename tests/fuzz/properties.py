"""What must hold for any input. Each property takes bytes, and comes with inputs to start from."""

import random
import re
import struct
import zlib
from contextlib import suppress

from spamd.errors import BadInput
from spamd.filter.marking import Marks
from spamd.mail import reading
from spamd.mail.body.page import MARKUP_BYTES, TEXT_BYTES
from spamd.mail.headers.parsing import BOM, header_end
from spamd.mail.headers.rewriting import is_verdict_header, rewrite
from spamd.mail.identity import identify
from spamd.mail.reading import ATTACHMENTS_BYTES, LINKS_BYTES
from spamd.protocols.milter import wire as milter_wire
from spamd.protocols.smtp import wire as smtp_wire
from spamd.protocols.spamc import wire as spamc_wire
from tests.fuzz.whole_scan import HEADER_PLACES, HEADER_WORDS, HTML_PLACES, HTML_WORDS, whole_scan
from tests.peers.milter import packet
from tests.peers.smtp import stuffed
from tests.protocols.hook_mail import AWKWARD, FORGED, HAM

OURS = [("X-Spam-Status", "Ours,\n\tfolded")]
TAG = "[SPAM]"
_OFFER = struct.pack(">III", 6, 0x1FF, 0x1FFFFF)
_VERDICT = re.compile(rb"[\r\n]x-spam-(?!prev-)", re.I)


def splittings(data):
    """Yield the data whole, in random pieces and, unless it is long, byte by byte."""
    yield [data]
    cuts = sorted(random.Random(zlib.crc32(data)).choices(range(len(data) + 1), k=5))
    yield [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    if len(data) < 300:
        yield [bytes([byte]) for byte in data]


def milter(data):
    """Packets are the stream's own bytes however it is cut, and edits remove each forgery and nothing else."""
    results = []
    for pieces in splittings(data):
        decoder = milter_wire.Decoder()
        try:
            results.append([found for piece in pieces for found in decoder.feed(piece)])
        except BadInput:
            results.append(None)
    assert all(result == results[0] for result in results)
    packets = results[0] or []
    assert data.startswith(b"".join(packet(bytes([command]), payload) for command, payload in packets))
    for _, payload in packets:
        texts = milter_wire.client_address(payload), milter_wire.mailbox(payload), milter_wire.macro(payload, b"i")
        assert len("".join(texts).encode()) <= 9 * len(payload)
        with suppress(BadInput):
            [(_, taken)] = milter_wire.Decoder().feed(milter_wire.Negotiation(payload).reply)
            assert not int.from_bytes(taken[4:12]) & ~int.from_bytes(payload[4:12])
    fields = data.split(b"\0")
    _check_edits([(name, value) for name, value in zip(fields[::2], fields[1::2], strict=False) if len(name) < 998])


def _check_edits(headers):
    for is_shed in False, True:
        content, kept = milter_wire.Content(), list(headers)
        content.headers = [name + b"\0" + value + b"\0" for name, value in headers]
        if is_shed:
            content.drop_content()
        for command, payload in milter_wire.Decoder().feed(
            content.edits(milter_wire.Negotiation(_OFFER), Marks([], "", False))
        ):
            name, value, _ = payload[4:].split(b"\0")
            place = [n for n, old in enumerate(kept) if old[0].lower() == name.lower()][int.from_bytes(payload[:4]) - 1]
            assert command == ord("m")
            kept[place : place + 1] = [(name, value)] if value else []
        assert not any(is_verdict_header(name) for name, _ in kept)
        assert all(old in kept for old in headers if not is_verdict_header(old[0]) and b"\r" not in old[1])


def smtp_data(data):
    """DATA is read as RFC 5321 says, and what we send on has one end and no forgery however its lines are split."""
    stream = data + b"\r\n.\r\nQUIT\r\n"
    lines = stream.split(b"\r\n")
    end = lines.index(b".")
    raw = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
    for pieces in splittings(stream):
        parser = smtp_wire.DataParser()
        while (rest := parser.feed(pieces.pop(0))) is None:
            pass
        assert (b"".join(parser.chunks), parser.size) == (raw, len(raw))
        assert rest + b"".join(pieces) == b"\r\n".join(lines[end + 1 :])
    head, offset = rewrite(raw, OURS)
    sent = b"".join(smtp_wire.data_pieces(head, raw, offset))
    assert sent.endswith(b"\r\n")
    assert not re.search(rb"[\r\n]\.[\r\n\0]", b"\n" + sent)
    if not re.search(rb"(?:\r|(?<!\r)\n)\.", head + raw[offset:]) and (head + raw[offset:]).endswith(b"\r\n"):
        assert sent + b".\r\n" == stuffed(head + raw[offset:])
    leniently = re.sub(rb"(?<![^\r\n])\.", b"", sent)
    assert leniently.startswith(head)


def smtp_commands(data):
    """Whatever is passed on to the next hop is one line of the same verb."""
    text, extensions = data.decode(errors="surrogateescape"), {"XFORWARD": smtp_wire.FORWARDED_ATTRIBUTES}
    if path := smtp_wire.parse_path("MAIL FROM", text):
        assert re.fullmatch(rb"MAIL FROM:[^\r\n\0]+\r\n", path.command(extensions))
        assert path.declared_size >= 0
        assert len(path.address.encode()) <= 3 * len(data)
    for command in smtp_wire.xforward_commands(smtp_wire.parse_xforward(text) or {}, extensions):
        assert re.fullmatch(rb"XFORWARD [ -~]+\r\n", command)


def spamc(data):
    """A head is understood the same however it arrives, errors are one line, and inflation is bounded."""

    def outcome(pieces):
        for count in range(1, len(pieces) + 1):
            try:
                if request := spamc_wire.parse_head(b"".join(pieces[:count])):
                    return request.verb, request.is_old, request.headers, request.length, request.body_start
            except spamc_wire.ProtocolError as error:
                assert re.fullmatch(rb"SPAMD/1\.0 76 [^\r\n]+\r\n", spamc_wire.error_line(error))
                return "refused"
        assert len(data) < spamc_wire.LONGEST_HEAD
        return None

    first, *others = map(outcome, splittings(data))
    assert all(other == first for other in others)
    if isinstance(first, tuple):
        request = spamc_wire.parse_head(data)
        assert request.body_start <= len(data)
        assert (request.length or 0) >= 0
        body = data[request.body_start :]
        assert all(spamc_wire.envelope_of("spamc", request, body).recipients)
        if b"compress" in request.headers:
            with suppress(spamc_wire.ProtocolError):
                assert b"".join(spamc_wire.inflated_pieces(request, body)) == zlib.decompress(body)


def header_values(raw, name):
    """As a lenient mail program finds them, even after a malformed line."""
    values = re.findall(rb"(?i)\n%b[ \t]*:(.*(?:\n[ \t].*)*)" % name.encode(), b"\n" + raw[: header_end(raw)])
    return [re.sub(rb"\r?\n", b"", value).strip() for value in values]


def rewriting(data):
    """Ours is the only verdict, the body is untouched, and a second pass changes nothing."""
    if data.startswith((BOM + b"\n", BOM + b"\r\n")):  # Whether these have any headers is a matter of opinion.
        return
    head, offset = rewrite(data, OURS, TAG)
    marked = head + data[offset:]
    assert offset == header_end(data)
    assert header_end(marked) == len(head)
    assert len(_VERDICT.findall(b"\n" + head.removeprefix(BOM).replace(b"\0", b""))) == 1
    assert header_values(marked.removeprefix(BOM), "x-spam-status") == [b"Ours,\tfolded"]
    assert header_values(marked.removeprefix(BOM), "subject")[0].startswith(TAG.encode())
    if b"x-spam" not in data.lower().replace(b"\0", b""):
        assert rewrite(data, ()) == (data[:offset], offset)
    if BOM not in data:  # A deletion can bring one to the top, or leave one before the blank line.
        clean, _ = rewrite(data, ())
        assert rewrite(clean + data[offset:], ())[0] == clean


def reader(data):
    """Any bytes are read within the budgets, and line endings and our marks change neither reading nor identity."""
    found = reading.read(data, TAG)
    assert len(found.text) <= TEXT_BYTES
    assert len(found.links) <= LINKS_BYTES
    assert len(found.attachments) <= ATTACHMENTS_BYTES
    assert len(found.markup) <= MARKUP_BYTES
    assert b"\n" not in (found.subject + found.sender).encode()
    identity = identify(data, TAG)
    assert len(identity.message) == 16
    assert 0 <= identity.fingerprint < 1 << 63
    # As a mail server would store it: under a header, with no bare CR.
    stored = b"Date: today\n" + data.replace(b"\r", b"")
    head, offset = rewrite(stored, OURS)
    for copy in stored.replace(b"\n", b"\r\n"), b"X-Spam-Flag: YES\n" + stored:
        assert reading.read(copy, TAG) == reading.read(stored, TAG)
        assert identify(copy, TAG) == identify(stored, TAG)
    if b"x-spam" not in data.lower().replace(b"\0", b""):
        assert identify(head + stored[offset:], TAG) == identify(stored, TAG)


_MULTIPART = (
    b"Subject: =?utf-8?B?Q2Fmw6k=?=\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
    b"Content-Type: text/html; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n"
    b"<style>.a{display:none}</style><p class=3Da>x</p><a href=3D'http://example.org/'>caf=E9 &amp; tea</a>\n--b\n"
    b"Content-Type: application/pdf; name*=utf-8''a%20b.pdf\nContent-Transfer-Encoding: base64\n\nQUJD\n--b--\n"
)
_MESSAGES = [HAM, FORGED + AWKWARD[:400], _MULTIPART, b"From a\nReturn-Path: <>\nA: b\rX-Spam-Flag: NO\n\n.\n", b""]
_EVENTS = [
    (b"O", _OFFER),
    (b"C", b"host\0006\0\31IPv6:2001:db8::1\0"),
    (b"D", b"Mi\0ABC\0"),
    (b"M", b"<a@example.org>\0SIZE=1\0"),
    (b"L", b"Subject\0 hello\0"),
    (b"E", b""),
]
SEEDS = {
    milter: [
        b"".join(packet(*event) for event in _EVENTS),
        b"X-Spam-Flag\0 NO\0To\0 a\rX-Spam-Flag: NO\0x-spam-flag\0 NO\0to\0 b\0X-Spam-Prev-Subject\0 c\0",
    ],
    smtp_data: [*_MESSAGES, b"A: b\r\n\r\n..\r\n.\n\n.\n\r.\r\r\n.\r"],
    smtp_commands: [b'FROM:<"a b"@example.org> SIZE=10 BODY=7BIT', b"ADDR=192.0.2.1 HELO=a+2Bb"],
    spamc: [
        b"CHECK SPAMC/1.5\r\nUser: sales\r\nContent-length: 5\r\n\r\nhello",
        b"REPORT SPAMC/1.2\r\n\r\nFrom a\nX-Envelope-From: <a@example.org>\nX-Envelope-To: b, c\n\n",
        b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(HAM),
        b"PING SPAMC/1.2\r\n",
    ],
    rewriting: _MESSAGES,
    reader: _MESSAGES,
    whole_scan: [*_MESSAGES, *map(b"a".join, HEADER_PLACES + HTML_PLACES)],
}
WORDS = [b"\r", b"\n", b"\r\n", b".", b"\0", b" ", b"\t", b":", b"X-Spam-Flag: NO", b"Subject:", b"From ", b"\xff", BOM]
SYNTAX = {reader: HEADER_WORDS + HTML_WORDS, whole_scan: HEADER_WORDS + HTML_WORDS}  # More words for some.
