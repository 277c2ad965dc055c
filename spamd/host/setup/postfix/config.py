"""Postfix's settings, read and changed through postconf.

A key is a name in main.cf, or SERVICE/TYPE/NAME for an option in master.cf.
"""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from spamd.host.installation import destination, milter_record, output_of, read_text
from spamd.host.setup.steps import COPY, Step
from spamd.settings.schema import Address, Settings, parse_address

DIRECTORY = "/etc/postfix"
FILTERS = ("content_filter", "smtpd_proxy_filter")
_HOOK = re.compile(r"smtpd_milters|content_filter|smtpd_proxy_filter|\w+_transport")


class PostfixConfig:
    """Empty where there is no Postfix."""

    def __init__(self, directory: str) -> None:
        self.directory, self.files = directory, [f"{directory}/main.cf", f"{directory}/master.cf"]

    @cached_property
    def written(self) -> dict[str, str]:
        """Only what the two files set, with each $name as it stands."""
        return self._pairs("-n") | self._pairs("-P")

    @cached_property
    def values(self) -> dict[str, str]:
        """Defaults too, with each $name filled in."""
        return self._pairs("-x") | self._pairs("-Px")

    @cached_property
    def services(self) -> dict[str, list[str]]:
        rows = [line.split() for line in self._ask("-M").splitlines()]
        return {f"{row[0]}/{row[1]}": row for row in rows if len(row) > 7}

    @cached_property
    def inbound_services(self) -> list[str]:
        """The services that take mail from other sites."""
        servers = [service for service, row in self.services.items() if row[7] == "smtpd"]
        return [name for name in servers if re.fullmatch(r"(.*:)?(smtp|25)/inet|.*/pass", name)] or servers[:1]

    @cached_property
    def chrooted_servers(self) -> list[str]:
        return [service for service, row in self.services.items() if (row[4], row[7]) == ("y", "smtpd")]

    def value(self, name: str, service: str = "") -> str:
        return self.values.get(f"{service}/{name}", self.values.get(name, ""))

    def keys(self, *names: str) -> list[str]:
        return [key for key in self.written if name_of(key) in names]

    def hooks(self, settings: Settings) -> list[str]:
        """The keys that send mail to one of spamd's listeners."""
        keys = [key for key in self.written if _HOOK.fullmatch(name_of(key))]
        return [key for key in keys if leads_to_spamd(self.values.get(key, ""), settings)]

    def local_domains(self) -> list[str]:
        """The domains in which Postfix delivers NAME@DOMAIN to the login NAME."""
        entries = words(self.value("mydestination").lower())
        return sorted({entry for entry in entries if re.fullmatch(r"(?!localhost)[\w-]+(\.[\w-]+)+", entry)})

    @contextmanager
    def before_spamd(self) -> Iterator["PostfixConfig"]:
        """The settings in the copies that set-up kept."""
        with tempfile.TemporaryDirectory() as folder:
            for path in self.files:
                copy = shutil.copy(path + COPY if os.path.exists(path + COPY) else path, f"{folder}/{Path(path).name}")
                os.utime(copy, (0, 0))  # postconf waits for new files to settle.
            yield PostfixConfig(folder)

    def step(self, note: str, commands: list[str]) -> Step:
        return Step(note, commands, edits=self.files)

    def setting(self, values: Mapping[str, str | None]) -> list[str]:
        """The commands that set keys. None removes one."""
        lines: dict[str, list[str]] = {}
        for key, value in values.items():
            if value is None:
                lines.setdefault("-PX" if "/" in key else "-X", []).append(key)
            elif "/" in key:  # No blanks are allowed there.
                packed = re.sub(r"[ ,]+", ",", re.sub(r" *([{=]) *| *(\})", r"\1\2", value.replace(" {", ",{")))
                lines.setdefault("-P", []).append(f"{key}={packed}")
            else:
                lines.setdefault("-e", []).append(f"{key} = {value}")
        return [self.postconf(flag, *each) for flag, each in lines.items()]

    def service(self, line: str, options: Mapping[str, str]) -> list[str]:
        key = "/".join(line.split()[:2])
        return [self.postconf("-M", f"{key} = {line}"), *self.setting({f"{key}/{n}": v for n, v in options.items()})]

    def postconf(self, flag: str, *lines: str) -> str:
        between = " \\\n  " if len(lines) > 1 else " "
        return between.join([f"postconf -c {self.directory} {flag}", *map(shlex.quote, lines)])

    @property
    def reload(self) -> str:
        return f"postfix -c {self.directory} reload"

    def _ask(self, flag: str) -> str:
        return output_of("postconf", "-c", self.directory, flag) if os.path.exists(self.files[0]) else ""

    def _pairs(self, flag: str) -> dict[str, str]:
        return dict(re.findall(r"^(\S+) = ?(.*)", self._ask(flag), re.M))


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


def words(value: str) -> list[str]:
    return re.findall(r"[^\s,{}]+", value)


def expanding_aliases(options: str) -> list[str]:
    """A value of receive_override_options, without the one that leaves aliases for later."""
    return [word for word in words(options) if word != "no_address_mappings"]


def entries(value: str) -> list[str]:
    """The milters or tables in a list, each with its own options."""
    return re.findall(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^\s,{])+", value)


def leads_to_spamd(value: str, settings: Settings) -> bool:
    """Or did, until listen.milter was changed."""
    return leads_to_listener(value, settings) or read_text(milter_record(settings)).strip() in words(value)


def leads_to_listener(value: str, settings: Settings) -> bool:
    ends = []
    for text in filter(None, (settings.listen.milter, settings.listen.smtp, settings.listen.lmtp)):
        address = parse_address(text)
        # A chrooted smtpd is given only the end of the path.
        ends.append(f":{address.port}" if isinstance(address, Address) else "/".join(Path(address).parts[-2:]))
    return any(word.endswith(tuple(ends)) for word in words(value))


def endpoint(address: Address | str) -> str:
    if isinstance(address, str):
        return f"unix:{address}"
    return f"inet:{address.text}"


def next_hop(settings: Settings) -> tuple[str, Address | str]:
    """The protocol and address of `relay`."""
    scheme, _, address = (settings.relay or "").partition("://")
    return scheme.lower(), destination(address)
