"""Try each listener and the next hop as a mail server would. Nothing here delivers mail or teaches."""

import http.client
import select
import smtplib
import socket
import struct
from collections.abc import Iterator
from contextlib import closing, suppress

from msgspec.structs import asdict

from spamd.errors import SpamdError
from spamd.filter.doctor_probe import probe_text
from spamd.host.doctor import Finding
from spamd.host.installation import destination
from spamd.host.setup.postfix.config import next_hop
from spamd.private_files import read_token
from spamd.protocols.client import ask_spamc, connect
from spamd.protocols.milter.wire import Decoder, packet
from spamd.settings.schema import Address, Settings

_SECONDS = 10
_SUBJECT = b"spamd doctor"
_CAUGHT = "calls GTUBE spam"
_FAILURES = (OSError, ValueError, SpamdError, http.client.HTTPException)
_MILTER_OFFER = struct.pack(">III", 6, 0x1FF, 0)  # With no flags, each packet gets an answer.


def message(settings: Settings) -> bytes:
    return b"Subject: %b\r\n\r\n%b\r\n" % (_SUBJECT, probe_text(read_token(settings.token_path)).encode())


def ping(settings: Settings) -> None:
    """Raise soon if the daemon hangs. Other calls would wait for minutes."""
    with suppress(OSError), connect(settings.socket_path, _SECONDS) as link:
        link.sendall(b"PING SPAMC/1.5\r\n\r\n")
        if not select.select([link], [], [], _SECONDS)[0]:
            raise SpamdError(f"The daemon has not answered in {_SECONDS} seconds.")


def listeners(settings: Settings) -> Iterator[Finding]:
    for name, text in {"socket": settings.socket_path, **asdict(settings.listen)}.items():
        if not text:
            continue
        check = name if name == "socket" else f"listen.{name}"
        try:
            yield Finding("ok", check, f"{text} {_probe(name, destination(text), settings)}.")
        except _FAILURES as error:
            remedy = "Restart spamd if `listen` has changed. Otherwise read its log, and see what holds that address."
            yield Finding("fail", check, f"{text} failed: {_cause(error)}", remedy)


def taken_addresses(settings: Settings) -> Iterator[Finding]:
    """With the daemon down, whatever answers is in its way."""
    for name, text in asdict(settings.listen).items():
        if text:
            try:
                connect(destination(text), _SECONDS).close()
            except OSError:
                continue
            remedy = f"If that is spamd, give its --config. Otherwise stop that program, or change listen.{name}."
            yield Finding("fail", f"listen.{name}", f"Something else is listening on {text}.", remedy)


def relay(settings: Settings) -> Iterator[Finding]:
    if not (settings.listen.smtp or settings.listen.lmtp):
        return
    try:
        with _greeted(*next_hop(settings)):
            yield Finding("ok", "relay", f"{settings.relay} answers.")
    except _FAILURES as error:
        remedy = "Start that server, or correct `relay`. `spamd setup postfix` prints the listener that Postfix needs."
        yield Finding("fail", "relay", f"{settings.relay} failed, so mail is deferred: {_cause(error)}", remedy)


def _probe(name: str, address: Address | str, settings: Settings) -> str:
    if name in ("smtp", "lmtp"):
        with _greeted(name, address) as session:
            # A real message would be delivered.
            _, reply = session.docmd("XSCAN", probe_text(read_token(settings.token_path)))
            _expect_success(*session.mail(""))
    elif name == "milter":
        reply = _milter(address, settings)
    elif name == "http":
        reply = _http(address, settings)
    else:
        reply = ask_spamc(address, "SYMBOLS", message(settings), {}, _SECONDS)
    if b"GTUBE" not in reply:
        raise ValueError("it did not recognise GTUBE")
    return _CAUGHT


def _milter(address: Address | str, settings: Settings) -> bytes:
    conversation = [
        (b"O", _MILTER_OFFER),
        (b"C", b"localhost\0U"),
        (b"M", b"<>\0"),
        (b"R", b"<postmaster>\0"),
        (b"L", b"Subject\0%b\0" % _SUBJECT),
        (b"B", probe_text(read_token(settings.token_path)).encode()),
        (b"E", b""),
        (b"Q", b""),
    ]
    with connect(address, _SECONDS) as link, link.makefile("rb") as stream:
        link.sendall(b"".join(packet(*each) for each in conversation))
        replies = Decoder().feed(stream.read(1 << 16))
    return b"".join(payload for _, payload in replies)


def _http(address: Address | str, settings: Settings) -> bytes:
    with closing(http.client.HTTPConnection("localhost")) as link:
        link.sock = connect(address, _SECONDS)
        link.request(
            "POST", "/v1/check", message(settings), {"Authorization": f"Bearer {read_token(settings.token_path)}"}
        )
        reply = link.getresponse()
        if reply.status != 200:
            raise ValueError(f"it answered {reply.status} {reply.reason}")
        return reply.read(1 << 16)


def _greeted(protocol: str, address: Address | str) -> closing[smtplib.SMTP]:
    session = (smtplib.LMTP if protocol == "lmtp" else smtplib.SMTP)(local_hostname=socket.gethostname())
    session.sock = connect(address, _SECONDS)
    try:
        _expect_success(*session.getreply())
        session.ehlo_or_helo_if_needed()
    except _FAILURES:
        session.close()
        raise
    return closing(session)


def _expect_success(code: int, text: bytes) -> None:
    if code // 100 != 2:
        raise ValueError(f"it answered {code} {text[:200].decode(errors='replace')}")


def _cause(error: Exception) -> str:
    return f"{getattr(error, 'strerror', None) or error}".rstrip(".") + "."
