"""Mail to sweep, and what the daemon made of it."""

import itertools
import os
import time
from urllib.parse import quote

_NUMBERS = itertools.count()
_FLAG = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=5.1 required=5.0 tests=%b\n"
OUR_FLAG = _FLAG % b"LOOKS_SPAM\n\tautolearn=no version=0.1.0"
THEIR_FLAG = _FLAG % b"URIBL autolearn=no autolearn_force=no"


def note(subject):
    return (
        f"From: desk@example.org\nSubject: {subject}\nMessage-ID: <{quote(subject)}@x>\n\nAbout {subject}.\n".encode()
    )


def put(folder, raw, flags="S", days_old=5):
    for part in "cur", "tmp":
        (folder / part).mkdir(parents=True, exist_ok=True)
    path = folder / "cur" / f"{next(_NUMBERS)}.M1.host:2,{flags}"
    path.write_bytes(raw)
    os.utime(path, (arrived := time.time() - days_old * 86400, arrived))
    return path


def observed(daemon, user):
    """The label of each subject that the sweep has taught for this user."""
    entries = daemon.call(f"/v1/history?source=sweep&limit=1000&user={quote(user)}")["entries"]
    assert all(entry["kind"] == "observation" for entry in entries)
    return {entry["subject"]: entry["label"] for entry in entries if entry["state"] == "active"}
