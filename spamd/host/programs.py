"""Run the mail servers' own tools."""

import os
import subprocess

from spamd.errors import ConfigError, TryLater


def run_program(program: str, *arguments: str, given: bytes = b"") -> bytes:
    """Return what it prints, or raise an error that has its complaint."""
    search = {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin"}
    try:
        return subprocess.check_output(
            [program, *arguments], input=given, env=os.environ | search, stderr=subprocess.PIPE, timeout=30
        )
    except OSError as error:
        raise ConfigError(f"Cannot run {program}: {error.strerror}.") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise TryLater(f"{program} failed: {(error.stderr or b'').decode(errors='replace').strip() or error}") from None
