"""The command line. `group.py` lists the commands."""

import os
import signal
import sys
from typing import TextIO

from spamd.cli.group import run
from spamd.cli.output import warn
from spamd.errors import SpamdError

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def main() -> None:
    # Before anything loads numpy: its threads only contend with the workers, and do not survive a fork.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(_exit_code(sys.argv[1:]))


def _exit_code(arguments: list[str]) -> int:
    """Exit code 1 means spam, so no failure may end with it, as Python's would."""
    try:
        try:
            return run(arguments)
        finally:
            sys.stdout.flush()
    except SpamdError as error:
        return _failure(str(error), error.exit_code)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        place = f"{error.filename}: " if error.filename else ""
        return _failure(f"{place}{error.strerror or error}", os.EX_IOERR)
    except Exception:
        sys.excepthook(*sys.exc_info())
        return os.EX_SOFTWARE


def _failure(cause: str, code: int) -> int:
    try:
        warn(cause)
    except OSError:
        _discard(sys.stderr)
    return code


def _discard(stream: TextIO) -> None:
    """Python would try to flush again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
