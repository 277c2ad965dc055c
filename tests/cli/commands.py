"""Run `spamd` as people and scripts do."""

import json
import os
import pty
import subprocess
from contextlib import suppress

from tests.daemon_process import SPAMD


def spamd(*arguments, input=b""):
    return subprocess.run([*SPAMD, *arguments], input=input, capture_output=True)


def as_json(daemon, *arguments, input=b""):
    run = daemon.cli(*arguments, "--json", input=input)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def digest(daemon):
    return daemon.call("/v1/status")["digest"]


def on_terminal(daemon, *arguments, prompt=None, answer=None):
    """Type what `answer()` returns once `prompt` shows. Return the exit code and all that was shown."""
    ours, theirs = pty.openpty()
    command, shown = [*SPAMD, *arguments, "--config", daemon.config], b""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, **streams, start_new_session=True, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):  # How a terminal ends.
            while piece := os.read(ours, 4096):
                shown += piece
                if prompt and prompt in shown:
                    os.write(ours, answer())
                    prompt = None
    os.close(ours)
    return process.returncode, shown.decode()
