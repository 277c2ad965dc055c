"""The spamc protocol from the client's side, byte for byte."""

import socket


def connect(address):
    """To a loopback port, or to a Unix socket's path."""
    link = socket.socket(socket.AF_INET if isinstance(address, int) else socket.AF_UNIX)
    if isinstance(address, int):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.settimeout(60)
    link.connect(("127.0.0.1", address) if isinstance(address, int) else str(address))
    return link


def request(verb, raw, *headers, version="1.5"):
    return "\r\n".join([f"{verb} SPAMC/{version}", *headers, f"Content-length: {len(raw)}", "", ""]).encode() + raw


def read_to_end(link):
    return b"".join(iter(lambda: link.recv(1 << 18), b""))


def exchange(address, data):
    with connect(address) as link:
        link.sendall(data)
        link.shutdown(socket.SHUT_WR)
        return read_to_end(link)


def ask(address, verb, raw, *headers, **options):
    return exchange(address, request(verb, raw, *headers, **options))
