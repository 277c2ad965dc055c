"""Start the learner, the recorder and the workers, and replace any that die or hang. Reload, and stop."""

import gc
import os
import resource
import secrets
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from spamd import __version__
from spamd.daemon import learner, recorder, worker
from spamd.daemon.children import Child
from spamd.daemon.shared import LEARNER, Shared, bind_all, close_all
from spamd.errors import ConfigError
from spamd.mail.body import pdf
from spamd.private_files import refuse_links, replacing
from spamd.settings.building import BadSetting
from spamd.settings.checking import resolve_addresses
from spamd.settings.loading import load
from spamd.settings.schema import Settings
from spamd.store.state_dir import OTHER_FILES, lock_state_dir
from spamd.telemetry import last_sweep, metrics, timeline
from spamd.telemetry.log import flush, log, never_block

_STOP = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*_STOP, signal.SIGHUP, signal.SIGCHLD, signal.SIGUSR1}
_TICK_SECONDS = 0.5
# The learner may be undoing every lesson, or catching up. The recorder may be waiting for the disk.
_HUNG_SECONDS = {"worker": 15, "learner": 300, "recorder": 60}
_LEAST_LIFE_SECONDS = 0.5  # A child that cannot start is not restarted in a tight loop.
_CATCH_UP_SECONDS = 3
_FIXED_UNTIL_RESTART = ("state_dir", "socket", "workers", "listen", "store")


def serve(config: str | None) -> int:
    """Run the daemon until it is stopped; return the exit code."""
    settings = load(config)
    os.umask(0o077)
    never_block()
    # Children inherit the mask, and each unblocks a signal once it can handle it.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    lock_state_dir(state := Path(settings.state_dir))
    refuse_links(*(path for path in state.iterdir() if path.name.startswith(OTHER_FILES)))
    shared = Shared(settings, _token(Path(settings.token_path)))
    sockets = bind_all(settings)
    try:
        _import_before_fork(sockets)
        workers = [
            Child("worker", slot, partial(worker.run, shared, slot, sockets))
            for slot in range(1, 1 + settings.worker_count)
        ]
        return _Supervisor(config, shared, workers).run()
    finally:
        close_all(sockets)


def _import_before_fork(interfaces: Iterable[str]) -> None:
    """So that the workers share the pages."""
    environment = dict(os.environ)
    os.environ["SSL_CERT_FILE"] = os.devnull  # Or aiohttp loads 3 MB of certificates for its client, which is unused.
    for interface in interfaces:
        worker.listener(interface)
    del os.environ["SSL_CERT_FILE"]
    os.environ.update(environment)
    pdf.library()
    gc.freeze()


def _token(path: Path) -> str:
    try:
        if not (path.exists() and path.read_text("utf-8-sig").strip()):
            with replacing(path) as draft:
                draft.write_text(secrets.token_urlsafe(32) + "\n")
        elif (found := path.stat()).st_uid == os.geteuid() and found.st_mode & 0o007:
            path.chmod(0o600)  # Written by hand, or copied without its mode.
        return path.read_text("utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot use the token file {path}: {error}") from None


class _Supervisor:
    def __init__(self, config: str | None, shared: Shared, workers: list[Child]) -> None:
        self._config, self._shared, self._workers = config, shared, workers
        self._learner = Child("learner", LEARNER, partial(learner.run, shared, LEARNER))
        last_slot = len(workers) + 1
        self._recorder = Child("recorder", last_slot, partial(recorder.run, shared, last_slot))
        self._children = [self._learner, *workers, self._recorder]
        self._stopping, self._next_ping = False, 0.0

    def run(self) -> int:
        metrics.start_time.set(time.time())
        last_sweep.load(self._shared.settings.state_dir)
        try:
            if failed := self._start():
                return max(failed.exit_code, 1)
            while not self._stopping:
                self._wait(_TICK_SECONDS)
                if not self._stopping:
                    self._replace_failed()
            return os.EX_OK
        finally:
            self._stop()

    def _start(self) -> Child | None:
        """Return a child that could not start, if any."""
        shared = self._shared
        self._learner.start()
        self._until(lambda: bool(shared.heartbeats[LEARNER]) or not self._learner.is_running())
        # A cluster's node that is only a little behind catches up before it scans.
        self._until(lambda: bool(shared.memory.is_current[0]) or not self._learner.is_running(), _CATCH_UP_SECONDS)
        if not self._learner.is_running():
            return self._learner
        timeline.load(shared.settings.state_dir)
        for child in (*self._workers, self._recorder):
            child.start()
        self._until(lambda: all(shared.heartbeats[child.slot] or not child.is_running() for child in self._workers))
        if failed := next((child for child in self._workers if not child.is_running() and child.exit_code > 0), None):
            return failed
        listening = {name: address for name, address in asdict(shared.settings.listen).items() if address}
        log("started", version=__version__, workers=len(self._workers), socket=shared.settings.socket_path, **listening)
        _tell_systemd("READY=1")
        return None

    def _until(self, condition: Callable[[], bool], seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._wait(0.01)

    def _wait(self, seconds: float) -> None:
        if time.monotonic() >= self._next_ping:
            _tell_systemd("WATCHDOG=1")
            flush()
            self._next_ping = time.monotonic() + _TICK_SECONDS / 2
        if received := signal.sigtimedwait(_SIGNALS, seconds):
            if received.si_signo in _STOP:
                self._stopping = True
            elif received.si_signo == signal.SIGHUP:
                self._reload()

    def _replace_failed(self) -> None:
        shared, now = self._shared, time.monotonic()
        for child in self._children:
            if child.is_running():
                if now - max(child.started_at, shared.heartbeats[child.slot]) > _HUNG_SECONDS[child.role]:
                    log("hung", role=child.role, pid=child.pid)
                    child.send(signal.SIGKILL)
            elif now - child.started_at >= _LEAST_LIFE_SECONDS:
                log("restarting", role=child.role, exit_code=child.exit_code)
                metrics.restarts.add(child.role)
                try:
                    child.start()
                except OSError as error:
                    log("restart_failed", role=child.role, cause=error.strerror)
        if shared.settings.store:
            metrics.journal_lag.set(max(0.0, time.time() - (shared.memory.level_at[0] or metrics.start_time.value())))

    def _reload(self) -> None:
        try:
            new = load(self._config)
            fixed = _kept_until_restart(self._shared.settings, new)
            self._shared.publish(replace(new, **fixed))
        except ConfigError as error:
            log("reload_refused", cause=error, outcome="the old settings stay")
            return
        for child in self._children:
            child.send(signal.SIGHUP)
        log("reloaded", needs_restart=",".join(fixed) or None)

    def _stop(self) -> None:
        _tell_systemd("STOPPING=1")
        self._end(self._workers, signal.SIGTERM)
        self._end([self._learner, self._recorder], signal.SIGUSR1)
        log("stopped")

    def _end(self, children: list[Child], number: int) -> None:
        for sent, seconds in ((number, worker.DRAIN_SECONDS + 2), (signal.SIGKILL, 5)):
            for child in children:
                child.send(sent)
            self._until(lambda: not any(child.is_running() for child in children), seconds)


def _kept_until_restart(old: Settings, new: Settings) -> dict[str, Any]:
    kept = {key: getattr(old, key) for key in _FIXED_UNTIL_RESTART if getattr(old, key) != getattr(new, key)}
    try:
        resolve_addresses(replace(new, **kept), "/")
    except BadSetting:  # The listeners that stay open would have no next hop, or would be their own.
        kept["relay"] = old.relay
    return kept


def _tell_systemd(*assignments: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.settimeout(2)
            link.sendto("\n".join(assignments).encode(), "\0" + path[1:] if path[0] == "@" else path)
