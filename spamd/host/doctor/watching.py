"""Mail the administrator once about each outage, and about each new fault."""

import re
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from spamd.errors import ConfigError
from spamd.host.doctor import Finding
from spamd.host.mailing import send_mail
from spamd.settings.loading import find_file, read
from spamd.settings.schema import Settings

SECOND_LOOK_SECONDS = 15  # So that a restart is not taken for an outage.


class _Told(msgspec.Struct):
    address: str | None = Settings().admin_address  # For when the settings cannot be read.
    faults: set[str] = set()
    is_down: bool = False


def mail_new_faults(examine: Callable[[], Iterable[Finding]], config: str | None, note: Path) -> list[Finding]:
    """Return the new faults. `note` remembers the others, and is written only once the mail is queued."""
    told = _Told()
    with suppress(FileNotFoundError, msgspec.DecodeError):
        told = msgspec.json.decode(note.read_bytes(), type=_Told)
    with suppress(ConfigError, AttributeError):  # A mistake in another key must not lose the address.
        written = {key.lower(): value for key, value in read(find_file(config) or "").items()}
        told.address = written.get("admin_address", _Told().address)
    if (faults := _urgent(examine())).keys() - told.faults:
        time.sleep(SECOND_LOOK_SECONDS)
        faults = _urgent(examine())
    is_down = any(fault.check == "daemon" and fault.urgent for fault in faults.values())
    new = [] if is_down and told.is_down else [fault for key, fault in faults.items() if key not in told.faults]
    if new and told.address:
        subject = f"spamd {'is down' if is_down else 'has a fault'} on {socket.gethostname()}"
        text = "".join(f"{fault.text}\nRemedy: {fault.remedy}\n\n" for fault in new)
        send_mail(str(told.address), subject, f"{text}`spamd doctor` checks again. This mail is not repeated.\n")
    note.write_bytes(msgspec.json.encode(_Told(told.address, set(faults), is_down)))
    return new


def _urgent(findings: Iterable[Finding]) -> dict[str, Finding]:
    """A fault is the same while only its figures change."""
    return {re.sub(r"\d[\d,]*", "", each.text): each for each in findings if each.level == "fail" or each.urgent}
