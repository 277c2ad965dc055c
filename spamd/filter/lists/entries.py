"""Entries of the allow and deny lists as people write them: one by one, in a file, or for SpamAssassin."""

import re
from typing import Literal

from msgspec import Struct

from spamd.errors import BadInput
from spamd.mail.headers.addresses import ascii_address
from spamd.settings.schema import Policy
from spamd.store.listing import LONGEST_VALUE

SenderList = Literal["allow", "deny"]
SENDER_LISTS: tuple[SenderList, ...] = ("allow", "deny")

NOTHING_VOUCHES = "No allow entry can match, because policy.authserv_ids is empty and so nothing vouches for a sender."
HOW_TO_VOUCH = "Put the name that begins your DKIM or DMARC checker's Authentication-Results in policy.authserv_ids."

_LOCAL = r'[^\s@<>,;:"\\()\[\]]+'
_ENTRY = re.compile(rf"(?:{_LOCAL}@)?(?![\d.]+\Z)[\w*?-]+(?:\.[\w*?-]+)*|(?=.*[*?]){_LOCAL}(?:@[\w*?.-]+)?")
_WHOLE_DOMAIN = re.compile(r"\*?[@.](?!.*[*?@])")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_NAME_OR_COMMENT = re.compile(r'(?:"[^"]*+"|\([^()]*+\))(?!\s*@)')
_DIRECTIVE = re.compile(r"(un)?(?:(welcome|white)|block|black)list[_-](?:from|auth)", re.I)


class Skipped(Struct):
    line: int
    text: str
    problem: str


def can_vouch(policy: Policy) -> bool:
    return bool(policy.authserv_ids or policy.allow_networks)


def allows_anyone(policy: Policy) -> bool:
    return bool(policy.allow) or any(section.allow for section in policy.recipients.values())


def plain_entry(text: str) -> str:
    """Return the one spelling of an address or a domain."""
    text = text.strip().lower()
    return ascii_address(text[prefix.end() if (prefix := _WHOLE_DOMAIN.match(text)) else 0 :])


def checked_entry(text: str) -> str:
    """Return the one spelling of an address, a domain or a pattern with * and ?, or raise BadInput."""
    text = re.sub(r"\A<(.*)>\Z", r"\1", text.strip())
    entry = plain_entry(text)
    if entry.isalnum() and _WHOLE_DOMAIN.match(text):  # A bare word is more likely a typing error.
        entry = f"*@{entry}" if "@" in text else f"*@*.{entry}"
    is_entry = entry.isprintable() and len(entry.encode()) <= LONGEST_VALUE and _ENTRY.fullmatch(entry)
    if not (is_entry and any(mark in entry for mark in "@.*?")):
        raise BadInput(f"{text[:100]!r} is not an address, a domain or a pattern such as news-*@example.org.")
    if not any(map(str.isalnum, entry)):
        raise BadInput(f"{text[:100]!r} would match every sender.")
    return entry


def new_entry(text: str) -> str:
    """Also refuse a pattern that cannot match what it seems to. One that is stored already can still be removed."""
    entry = checked_entry(text)
    if re.fullmatch(r"[\d*?]+(?:\.[\d*?]+)+", entry):
        raise BadInput(f"{entry!r} is an IP address, but the lists match the sender's mail address.")
    if re.fullmatch(r"(?!\*)(?=.*[*?])(?:[^@]*\.[^@]*|[^@*]*)", entry):
        raise BadInput(f"A pattern must fit the whole address. For the domain {entry}, write *@{entry}.")
    return entry


def typed_entries(text: str) -> list[str]:
    """Of `Name <address>` only the address counts, since a forger's name is often the real sender's domain."""
    mailboxes = re.split(r"(?<=>)\s*+[,;]|(?<=>)\n|\n(?!<)", _NAME_OR_COMMENT.sub(" ", text.replace("\r", "")))
    return [word for mailbox in mailboxes for word in re.findall(r"[^\s,>]+", mailbox.rpartition("<")[2])]


def read_entries(content: bytes, list_name: SenderList) -> tuple[list[str], list[Skipped]]:
    """Return a file's entries for one list, and each line that could not be carried over whole."""
    if b"\0" in content:
        raise BadInput("The file is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    entries: dict[str, None] = {}
    skipped = []
    for number, line in enumerate(content.splitlines(), 1):
        text = _COMMENT.sub("", line.decode("utf-8-sig", "replace")).strip()
        if problems := _take_line(text, list_name, entries):
            skipped.append(Skipped(number, text[:200], " ".join(problems[:3])))
    return list(entries), skipped


def _take_line(text: str, list_name: SenderList, entries: dict[str, None]) -> list[str]:
    """Put a line's entries in `entries`, and return what kept any out."""
    words = text.replace(",", " ").split()
    directive = _DIRECTIVE.fullmatch(words[0]) if words else None
    if directive:
        meant = "allow" if directive[2] else "deny"
        if meant != list_name:
            return [f"It is for the {meant} list, which `spamd {meant} import` fills."]
        words = [_from_spamassassin(word) for word in words[1:]] or [""]
    elif len(words) > 1:
        return ["It is neither one entry nor a setting that spamd can carry over."]
    problems = []
    for word in words:
        try:
            entry = new_entry(word)
        except BadInput as error:
            problems.append(str(error))
            continue
        if not (directive and directive[1]):
            entries[entry] = None
        elif entry in entries:
            del entries[entry]
        else:
            problems.append(f"No earlier line lists {entry}, so there is nothing to take back.")
    return problems


def _from_spamassassin(pattern: str) -> str:
    """There, *.example.org leaves out example.org itself."""
    pattern = pattern.replace("\\#", "#")
    return f"*@{pattern}" if pattern.startswith("*.") and "@" not in pattern else pattern
