"""`spamd demo`: a real daemon on a temporary store, with a sink behind its SMTP filter that keeps the mail."""

import json
import re
import signal
import smtplib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from typing import Any, NamedTuple

import click
from aiosmtpd.controller import Controller

import spamd
from spamd.cli.messages import answers
from spamd.cli.output import score_change
from spamd.errors import SpamdError, TryLater
from spamd.mailboxes.files import Item, read_messages
from spamd.protocols.client import Client, NotRunning
from spamd.settings.loading import load

_HOST = "127.0.0.1"
_TIMEOUT_SECONDS = 60
_SENT_AS = ("ham", "spam", "spam")  # What the messages of demo.mbox really are.


class _Sink:
    last = b""

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.last = envelope.content
        return "250 OK"


class _DemoSite(NamedTuple):
    client: Client
    smtp_port: int
    sink: _Sink

    def deliver(self, raw: bytes) -> Message:
        """Return the message as the mailbox would get it. The filter answers only after the sink has."""
        with smtplib.SMTP(_HOST, self.smtp_port, "localhost", _TIMEOUT_SECONDS) as smtp:
            smtp.sendmail("sender@example.net", ["office@example.org"], b"\r\n".join([*raw.splitlines(), b""]))
        return message_from_bytes(self.sink.last)


@contextmanager
def _temporary_site() -> Iterator[_DemoSite]:
    with ExitStack() as cleanup:
        home, sink = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="spamd-demo-"))), _Sink()
        server = Controller(sink, _HOST, _free_port(), server_hostname="localhost", ready_timeout=_TIMEOUT_SECONDS)
        server.start()
        cleanup.callback(server.stop)
        config, log, port = home / "spamd.yaml", home / "log", _free_port()
        listen = {"spamc": None, "milter": None, "http": None, "smtp": port}
        config.write_text(
            json.dumps({"state_dir": ".", "workers": 1, "listen": listen, "relay": f"smtp://{_HOST}:{server.port}"})
        )
        client, output = Client(load(str(config))), cleanup.enter_context(log.open("wb"))
        command = [sys.executable, "-P", "-m", "spamd", "serve", "--config", str(config)]
        daemon = cleanup.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        cleanup.callback(daemon.terminate)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not _is_serving(client):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise SpamdError(f"The demo's daemon did not start.\n{log.read_text()}")
            time.sleep(0.05)
        yield _DemoSite(client, port, sink)


def _is_serving(client: Client) -> bool:
    with suppress(NotRunning, TryLater):
        return bool(client.call("status"))
    return False


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@click.command()
@click.option("--config", hidden=True, expose_value=False)  # Every command takes it. The demo has its own.
def demo_command() -> None:
    """See spamd learn, filter mail over SMTP, and take a correction.

    It runs on a temporary store and free loopback ports, reads no settings, and leaves nothing behind.
    """
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with _temporary_site() as site:
        print(f"1. Started a daemon on a temporary store, filtering SMTP on {_HOST}:{site.smtp_port}.")
        print("\n2. Teaching it a small, model-written sample (spamd learn):")
        for label in ("ham", "spam"):
            taught = answers(site.client, f"learn/{label}", _sample(site, label), None)
            print(f"   {sum(answer['outcome'] == 'learned' for _, answer in taught)} {label} learned")
        print("\n3. Sending mail that it has never seen through SMTP:")
        mail = [(item.raw or b"", label) for item, label in zip(_sample(site, "demo"), _SENT_AS, strict=True)]
        mistakes = [(raw, label) for raw, label in mail if not _send(site, raw, label)]
        for raw, label in mistakes:
            _correct(site, raw, label)
        if not mistakes:
            print("\nIt made no mistake this time, so there is nothing to correct.")
    print("\nThe daemon is stopped and its store is gone. `spamd serve` starts one to keep.")


def _sample(site: _DemoSite, name: str) -> Iterator[Item]:
    package = Path(spamd.__file__).parent
    in_wheel, in_checkout = package / "sample", package.parent / "corpora" / "sample"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return read_messages(str(folder / f"{name}.mbox"), site.client.settings.max_message_bytes)


def _send(site: _DemoSite, raw: bytes, label: str) -> bool:
    """Show the headers that the message arrives with, and return whether they are right."""
    delivered = site.deliver(raw)
    is_right = (delivered["X-Spam-Flag"] == "YES") == (label == "spam")
    print(f"\n   From: {delivered['From']}\n   Subject: {delivered['Subject']}")
    print(f"   X-Spam-Status: {delivered['X-Spam-Status'].splitlines()[0]}")
    print(f"   => {'Right' if is_right else 'Wrong'}: this is {label}.")
    return is_right


def _correct(site: _DemoSite, raw: bytes, label: str) -> None:
    print(f"\n4. Correcting the mistake (spamd learn {label}):")
    receipt = site.client.call(f"learn/{label}", raw)
    print(f"   {score_change(receipt)}")
    print("\n5. The sender tries again, with a new Message-ID:")
    _send(site, re.sub(rb"(?m)^Message-ID: <", b"Message-ID: <again.", raw), label)
