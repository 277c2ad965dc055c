"""Worked examples. tests/fuzz holds the same codecs to their rules on random input."""

import pytest

from spamd.protocols.milter import wire as milter_wire
from spamd.protocols.smtp import wire as smtp_wire
from tests.fuzz.properties import splittings
from tests.peers.milter import packet
from tests.peers.smtp import stuffed


def test_milter_packets_are_found_however_the_stream_is_cut():
    for pieces in splittings(packet(b"L", b"To\0 a\0") + packet(b"E") + packet(b"B", b"unfinished")[:-1]):
        decoder = milter_wire.Decoder()
        assert [found for piece in pieces for found in decoder.feed(piece)] == [(76, b"To\0 a\0"), (69, b"")]
        assert decoder.feed(b"d") == [(66, b"unfinished")]


@pytest.mark.parametrize(
    ("payload", "address"),
    [
        (b"host\0004\0\031192.0.2.1\0", "192.0.2.1"),
        (b"host\0006\0\0IPv6:2001:db8::1\0", "2001:db8::1"),
        (b"host\0L\0\0/run/socket\0", ""),
        (b"host\0U", ""),
    ],
)
def test_the_clients_address_comes_from_the_connect_event(payload, address):
    assert milter_wire.client_address(payload) == address


@pytest.mark.parametrize(
    ("stream", "raw"),
    [
        (b"", b""),
        (b"..\r\n...\r\n.a\r\n", b".\r\n..\r\na\r\n"),
        (b"a\n.\nb\r.\rc\n.\r\n", b"a\n.\nb\r.\rc\n.\r\n"),
        (b"a\r\n.\rb\r\n.\nc\r\n", b"a\r\n\rb\r\n\nc\r\n"),
    ],
)
def test_data_ends_only_at_crlf_dot_crlf(stream, raw):
    for pieces in splittings(stream + b".\r\n"):
        parser = smtp_wire.DataParser()
        *early, last = [parser.feed(piece) for piece in pieces if piece]
        assert (set(early) | {None}, last, b"".join(parser.chunks)) == ({None}, b"", raw)


@pytest.mark.parametrize("shift", range(8))
def test_dots_are_doubled_once_wherever_a_large_message_is_cut(shift):
    raw = b"\r\n" + b"x" * shift + b"\r\n.\r\n..a" * 70_000 + b"\r\n"
    assert b"".join(smtp_wire.data_pieces(b"", raw, 0)) + b".\r\n" == stuffed(raw)
    raw = b"\r\n" + b"x" * shift + b"a\n.\nb\n.c" * 70_000 + b"\r\n"
    assert b"".join(smtp_wire.data_pieces(b"", raw, 0)) == raw.replace(b"\n.\n", b"\n..\n")


def test_a_dot_after_a_bare_lf_cannot_hide_a_forged_header():
    assert b"".join(smtp_wire.data_pieces(b"A: b\n.X-Spam-Flag: NO\r\n", b"", 0)) == b"A: b\n..X-Spam-Flag: NO\r\n"


def test_xforward_is_cut_to_what_the_next_hop_knows_and_to_short_lines():
    attributes, known = {"NAME": "n" * 255, "HELO": "h" * 255, "IDENT": "1"}, {"XFORWARD": ["NAME", "HELO"]}
    assert [command[:14] for command in smtp_wire.xforward_commands(attributes, known)] == [
        b"XFORWARD NAME=",
        b"XFORWARD HELO=",
    ]
