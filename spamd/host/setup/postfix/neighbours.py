"""Find out which programs Postfix's other milters and filters are."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from spamd.host.installation import output_of, read_text
from spamd.host.setup.other_filters import OtherFilter, name_in
from spamd.host.setup.postfix.config import FILTERS, PostfixConfig, entries, leads_to_spamd, words
from spamd.protocols.client import connect
from spamd.settings.schema import Address, Settings

MILTERS = ("smtpd_milters", "non_smtpd_milters")
_OTHER_JOBS = re.compile(r"dkim|dmarc|openarc|clam|spf|srs|grey|:(8891|8893|12301)\b", re.I)


class Neighbour(NamedTuple):
    key: str
    entry: str
    command: list[str]  # Of the program behind it, if that can be seen.

    def __str__(self) -> str:
        return " ".join([self.entry, *self.command])


def neighbours(config: PostfixConfig) -> Iterator[Neighbour]:
    keys = [key for key in config.keys(*MILTERS, *FILTERS) if config.values.get(key)]
    listening = output_of("ss", "-Hlnp", "-A", "tcp,unix").splitlines() if keys else []
    for key in keys:
        for entry in entries(config.values[key]):
            transport = config.services.get(f"{entry.partition(':')[0]}/unix", [])
            if "pipe" in transport:
                yield Neighbour(key, entry, transport[8:])
            elif words(entry):
                yield Neighbour(key, entry, _listener(_address(entry, config), listening))


def _address(entry: str, config: PostfixConfig) -> Address | str:
    if found := re.fullmatch(r"\[?([^\[\]]*?)\]?:(\d+)", re.sub(r"^[\w-]+:(?=.*:)", "", words(entry)[0])):
        return Address(found[1] or "127.0.0.1", int(found[2]))
    path = words(entry)[0].partition(":")[2]
    jailed = f"{config.value('queue_directory')}/{path.lstrip('/')}"  # As smtpd sees it from its chroot.
    return path if path.startswith("/") and not os.path.exists(jailed) else jailed


def _listener(address: Address | str, listening: list[str]) -> list[str]:
    end = f":{address.port}" if isinstance(address, Address) else address
    for line in listening:
        if line.split()[4].endswith(end) and (process := re.search(r"pid=(\d+)", line)):
            return read_text(f"/proc/{process[1]}/cmdline").split("\0")
    return []


def _calls_spamd(command: str, settings: Settings) -> bool:
    """SpamAssassin's client may well be asking us."""
    port = named[1] if (named := re.search(r"(?:-p|--port)[ =]?(\d+)", command)) else "783"
    is_our_port = (settings.listen.spamc or "").endswith(f":{port}")
    return bool(re.search(r"\bspamc\b", command)) and (is_our_port or settings.socket_path in command)


def absent_milters(config: PostfixConfig, settings: Settings) -> list[str]:
    """Others' that nothing listens for. One may be spamd's own, from before its address changed."""
    absent = []
    for entry in dict.fromkeys(each for key in config.keys("smtpd_milters") for each in entries(config.values[key])):
        if words(entry) and not leads_to_spamd(entry, settings):
            with suppress(OSError):  # Such as a socket that is closed to this account, which says nothing.
                try:
                    connect(_address(entry, config), 5).close()
                except (ConnectionRefusedError, FileNotFoundError):
                    absent.append(entry)
    return absent


def other_filters(config: PostfixConfig, settings: Settings) -> list[OtherFilter]:
    """All that may judge spam, with their names where those are known."""
    found = []
    for neighbour in neighbours(config):
        name = name_in(str(neighbour))
        is_ours = leads_to_spamd(neighbour.entry, settings) or _calls_spamd(str(neighbour), settings)
        if not is_ours and (name or not _OTHER_JOBS.search(str(neighbour))):
            found.append(OtherFilter(name, f"{neighbour.key} = {neighbour.entry}"))
    command = config.value("mailbox_command")
    rules = "/etc/procmailrc" if "procmail" in command else "/etc/maildroprc" if "maildrop" in command else ""
    command += re.sub("#.*", "", read_text(rules))
    if (name := name_in(command)) and not _calls_spamd(command, settings):
        found.append(OtherFilter(name, rules or "mailbox_command"))
    return found
