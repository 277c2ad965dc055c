"""Labelled mail in arrival order: a folder with an `index` of 'ham|spam PATH [KIND]' lines."""

import os
from pathlib import Path
from typing import NamedTuple

CORPORA = Path(os.environ.get("SPAMD_CORPORA") or Path(__file__).resolve().parents[2] / "corpora")


class Message(NamedTuple):
    is_spam: bool
    path: Path
    raw: bytes
    kind: str = ""


def load(name: str) -> list[Message]:
    """`name` is a folder, or the name of one in $SPAMD_CORPORA (by default corpora/)."""
    root = Path(name) if Path(name, "index").exists() else CORPORA / name
    if not (root / "index").exists():
        raise SystemExit(f"{root} has no index. corpora/README.md says how to get a corpus.")
    rows = (line.split() for line in (root / "index").read_text().splitlines())
    return [Message(label == "spam", root / path, (root / path).read_bytes(), *kind) for label, path, *kind in rows]
