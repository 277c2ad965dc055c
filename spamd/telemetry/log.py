"""One line per event on standard error, as key=value pairs. The service manager adds the time."""

import json
import os
import re
import traceback
from contextlib import suppress

_is_plain = re.compile(r"[!#-~]+").fullmatch


def quoted(value: str) -> str:
    """Keep a value that someone else chose to one field of one line."""
    return value if _is_plain(value) else json.dumps(value)


def write(line: str) -> None:
    # One write keeps lines from different processes whole. A full log disk must not stop the mail.
    with suppress(OSError):
        os.write(2, f"{line}\n".encode())


def log(event: str, **fields: object) -> None:
    write(" ".join([event, *(f"{key}={quoted(str(value))}" for key, value in fields.items() if value is not None)]))


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    """Log where a bug struck, but not the exception's text, which may quote mail."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = ",".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    log(event, **fields, error=type(error).__name__, at=where)
