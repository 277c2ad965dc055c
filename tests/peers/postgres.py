"""A private PostgreSQL on a loopback port."""

import os
import shutil
import signal
import subprocess
from itertools import count
from pathlib import Path

import psycopg

from tests.daemon_process import free_port, is_running, wait_until
from tests.peers import missing

PASSWORD = "never-show-this"


class Postgres:
    def __init__(self, home):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        if not installed[-1]:
            missing("PostgreSQL is not installed")
        self.programs, self.home, self.port = Path(installed[-1]).parent, Path(home, "postgres"), free_port()
        self.account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        self.data, self.process, self._numbers = self.home / "data", None, count()
        self.home.mkdir()
        if self.account:
            shutil.chown(self.home, "postgres")
        command = [self.programs / "initdb", "-D", self.data, "-U", "spamd", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*command, "--locale=C"], check=True, capture_output=True, cwd="/", **self.account)

    def start(self):
        options = ["-D", self.data, "-p", str(self.port), "-k", self.home, "-h", "127.0.0.1", "-F"]  # No fsync.
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen([self.programs / "postgres", *options], stderr=log, cwd="/", **self.account)
        wait_until(self._is_up, 60)
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(60)

    def send(self, number):
        """Signal the server and all its processes; return their ids."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)  # So that it starts no more.
        pids = [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), pid]
        for each in pids:
            os.kill(each, number)
        return pids

    def kill(self):
        pids = self.send(signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_running, pids)))

    def url(self, database="postgres"):
        return f"postgresql://spamd:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def run(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as link:
            link.execute(sql)

    def new_database(self):
        name = f"model{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_up(self):
        assert self.process.poll() is None, (self.home / "log").read_text()
        try:
            self.run("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True
