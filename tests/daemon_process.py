"""A real `spamd serve` on free loopback ports, and the calls that tests make to it."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

SPAMD = [sys.executable, "-m", "spamd"]


# Below the ports that the kernel hands out, and apart for each worker, so nothing takes one before its server starts.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(10_000 + _WORKER, 30_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_ports = islice(cycle(_PORTS), os.getpid() % len(_PORTS), None)


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_ports)))
            return port


def wait_until(condition, seconds=30):
    """Return the first true value of `condition()`. The limit only stops a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    """`listeners` get free ports beside spamc and http; other keywords are top-level settings."""

    def __init__(self, home, listeners=(), **settings):
        self.home = Path(home)
        self.home.mkdir(exist_ok=True)
        self.ports = {name: free_port() for name in ("spamc", "http", *listeners)}
        listen = {"milter": None} | {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.settings = {"state_dir": str(self.home / "state"), "workers": 1, "listen": listen}
        self.config, self.log = self.home / "spamd.yaml", self.home / "spamd.log"
        self.process = None
        self.configure(**settings)

    def configure(self, **settings):
        self.settings |= settings
        self.state = Path(self.settings["state_dir"])
        self.socket = Path(self.settings.get("socket") or self.state / "spamd.sock")
        self.config.write_text(json.dumps(self.settings))

    def start(self, command=SPAMD, **popen):
        with self.log.open("ab") as log:
            earlier = log.tell()
            self.process = subprocess.Popen(
                [*command, "serve", "--config", self.config], stdout=log, stderr=log, start_new_session=True, **popen
            )
        wait_until(lambda: self.process.poll() is not None or b"started version=" in self.log.read_bytes()[earlier:])
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            return self.process.wait(60)
        return None

    def kill(self):
        """kill -9 every process of the daemon at once."""
        children = self.children()
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_running, children)))

    def children(self, role=""):
        """The ids of its processes; `role` is "worker" or "learner"."""
        pid = self.process.pid
        found = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [int(child) for child in found if role in _read_proc(child, "comm")]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def token(self):
        return (self.state / "token").read_text().strip()

    def request(self, method, path, body=None, headers=None):
        """Return the status and body of an HTTP request, by default with the token."""
        link = http.client.HTTPConnection("127.0.0.1", self.ports["http"], timeout=60)
        try:
            link.request(method, path, body, {"Authorization": f"Bearer {self.token}"} if headers is None else headers)
            reply = link.getresponse()
            return reply.status, reply.read()
        finally:
            link.close()

    def call(self, path, body=None):
        """GET, or POST if there is a body; return the JSON of a successful reply."""
        status, reply = self.request("GET" if body is None else "POST", path, body)
        assert status == 200, reply
        return json.loads(reply)

    def metric(self, series):
        lines = self.request("GET", "/metrics")[1].decode().splitlines()
        return float(next(line for line in lines if line.startswith(f"{series} ")).split()[-1])

    def cli(self, *arguments, input=b""):
        return subprocess.run([*SPAMD, *arguments, "--config", self.config], input=input, capture_output=True)


def _read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def is_running(pid):
    return _read_proc(pid, "stat").rpartition(")")[2].split()[:1] not in ([], ["Z"])
