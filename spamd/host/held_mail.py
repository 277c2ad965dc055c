"""The mail in Postfix's hold queue, and what Exim has frozen."""

import json
import re
import string
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from spamd.errors import TryLater
from spamd.host.programs import run_program
from spamd.host.setup.servers import Servers
from spamd.settings.schema import Settings

_DELIVERY_SECONDS = 20
_FROZEN = re.compile(r"^ *\S+ +\S+ (\w{6}-\S+) <.*\*\*\* frozen \*\*\*\n((?: .+\n)*)", re.M)
_BASE_62 = string.digits + string.ascii_uppercase + string.ascii_lowercase


class Held(NamedTuple):
    id: str
    time: float
    recipients: list[str]
    postfix: str | None  # The folder of its settings. None is Exim.

    def read(self) -> bytes:
        if self.postfix:
            return run_program("postcat", "-c", self.postfix, "-bhq", self.id)
        return run_program("exim", "-Mvc", self.id)

    def deliver(self) -> bool:
        """Let it go to all its recipients, and return whether it has left the queue."""
        if not self.postfix:
            run_program("exim", "-M", self.id)
            return self.id.encode() not in run_program("exim", "-bp")
        run_program("postsuper", "-c", self.postfix, "-H", self.id)
        deadline = time.monotonic() + _DELIVERY_SECONDS
        with suppress(TryLater):  # Postfix is stopped, and will deliver it once it runs.
            run_program("postqueue", "-c", self.postfix, "-i", self.id)
            while time.monotonic() < deadline:
                if all(each["queue_id"] != self.id for each in _postfix_queue(self.postfix)):
                    return True
                time.sleep(0.2)
        return False


def held_mail(servers: Servers, settings: Settings) -> Iterator[Held]:
    for each in _postfix_queue(folder := servers.postfix.directory) if servers.postfix.hooks(settings) else ():
        if each["queue_name"] == "hold":
            yield Held(each["queue_id"], each["arrival_time"], [to["address"] for to in each["recipients"]], folder)
    listing = run_program("exim", "-bp").decode(errors="replace") if servers.exim.is_connected else ""
    for name, recipients in _FROZEN.findall(listing):
        arrival = reduce(lambda total, digit: total * 62 + _BASE_62.index(digit), name[:6], 0)  # An id begins with it.
        yield Held(name, arrival, re.findall(r"^ {10}(.+)", recipients, re.M), None)


def _postfix_queue(folder: str) -> Iterator[Any]:
    return (
        json.loads(line.decode(errors="replace")) for line in run_program("postqueue", "-c", folder, "-j").splitlines()
    )
