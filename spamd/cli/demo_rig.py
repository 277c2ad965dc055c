"""A throwaway mail site for the demo: a real daemon, and a sink behind its SMTP filter that keeps the mail."""

import json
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

from aiosmtpd.controller import Controller

from spamd.errors import SpamdError, TryLater
from spamd.protocols.client import Client, NotRunning
from spamd.settings.loading import load

HOST = "127.0.0.1"
_PATIENCE_SECONDS = 60


class _Sink:
    last = b""

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.last = envelope.content
        return "250 OK"


class Rig(NamedTuple):
    client: Client
    smtp_port: int
    sink: _Sink

    def deliver(self, raw: bytes) -> Message:
        """Return the message as the mailbox would get it. The filter answers only after the sink has."""
        with smtplib.SMTP(HOST, self.smtp_port, "localhost", _PATIENCE_SECONDS) as smtp:
            smtp.sendmail("sender@example.net", ["office@example.org"], b"\r\n".join([*raw.splitlines(), b""]))
        return message_from_bytes(self.sink.last)


@contextmanager
def temporary_rig() -> Iterator[Rig]:
    with ExitStack() as cleanup:
        home, sink = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="spamd-demo-"))), _Sink()
        server = Controller(sink, HOST, _free_port(), server_hostname="localhost", ready_timeout=_PATIENCE_SECONDS)
        server.start()
        cleanup.callback(server.stop)
        config, log, port = home / "spamd.yaml", home / "log", _free_port()
        listen = {"spamc": None, "milter": None, "http": None, "smtp": port}
        config.write_text(
            json.dumps({"state_dir": ".", "workers": 1, "listen": listen, "relay": f"smtp://{HOST}:{server.port}"})
        )
        client, output = Client(load(str(config))), cleanup.enter_context(log.open("wb"))
        command = [sys.executable, "-P", "-m", "spamd", "serve", "--config", str(config)]
        daemon = cleanup.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        cleanup.callback(daemon.terminate)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _is_serving(client):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise SpamdError(f"The demo's daemon did not start.\n{log.read_text()}")
            time.sleep(0.05)
        yield Rig(client, port, sink)


def _is_serving(client: Client) -> bool:
    with suppress(NotRunning, TryLater):
        return bool(client.call("status"))
    return False


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
