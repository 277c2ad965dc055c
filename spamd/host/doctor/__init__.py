"""`spamd doctor`: checks of the installation, each of which yields findings."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    level: Literal["ok", "warn", "fail"]
    check: str
    text: str
    remedy: str | None = None  # None only when all is well.
    urgent: bool = False  # An outage, or a warning that is worth a mail as every failure is.
