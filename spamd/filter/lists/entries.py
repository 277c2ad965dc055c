"""Entries of the allow and deny lists as people write them: one by one, in a file, or for SpamAssassin."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from spamd.errors import BadInput
from spamd.mail.headers.addresses import ascii_address
from spamd.mail.headers.parsing import BOM
from spamd.store.listing import LONGEST_VALUE

SenderList = Literal["allow", "deny"]
SENDER_LISTS: tuple[SenderList, ...] = ("allow", "deny")

_LOCAL = r'[^\s@<>,;:"\\()\[\]]+'
_ENTRY = re.compile(rf"(?:{_LOCAL}@)?(?![\d.]+\Z)[\w*?-]+(?:\.[\w*?-]+)*|(?=.*[*?]){_LOCAL}(?:@[\w*?.-]+)?")
_WHOLE_DOMAIN = re.compile(r"\*?[@.](?!.*[*?@])")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_NAME_OR_COMMENT = re.compile(r'(?:"[^"]*+"|\([^()]*+\))(?!\s*@)')
_DIRECTIVE = re.compile(
    r"(un)?((?:welcome|white)list|bl[ao]cklist|(?:all|more)_spam)[_-](from|auth|from_rcvd|to)", re.I
)
_ABOUT_LISTS = re.compile(r"\w*(?:(?:welcome|white|bl[ao]ck)list|spam_to|enlist)|include\b", re.I)
_SETTING = re.compile(rb"(?m)^[ \t]*+(?:[a-z]+_\w+|score|ifplugin)[ \t]+[^\s#]", re.I)
EVERY_SENDER = "*"  # Only on a recipient's allow list.


class Imported(NamedTuple):
    list_name: SenderList
    recipient: str  # Empty for the lists that were asked for.
    entry: str


class Skipped(Struct):
    line: int
    text: str
    problem: str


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


def read_entries(content: bytes, list_name: SenderList, is_for_all: bool) -> tuple[list[Imported], list[Skipped]]:
    """Return a file's entries, and each line that matters and was not carried over. Bare ones go to `list_name`."""
    if b"\0" in content:
        raise BadInput("The file is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    entries: dict[Imported, None] = {}
    skipped, has_settings = [], _SETTING.search(content.removeprefix(BOM))
    for number, line in enumerate(content.splitlines(), 1):
        text = _COMMENT.sub("", line.decode("utf-8-sig", "replace")).strip()
        if has_settings and re.match(r"\w+(?:\s|\Z)", text) and not _ABOUT_LISTS.match(text):
            continue
        if problems := _take_line(text, list_name, is_for_all, entries):
            skipped.append(Skipped(number, text[:200], " ".join(problems[:3])))
    return list(entries), skipped


def _take_line(text: str, list_name: SenderList, is_for_all: bool, entries: dict[Imported, None]) -> list[str]:
    """Put a line's entries in `entries`, and return what kept any out."""
    words, problems = text.replace(",", " ").split(), []
    directive = _DIRECTIVE.fullmatch(words[0].lower()) if words else None
    is_undone, kind, field = directive.groups() if directive else (None, "", "")
    if directive:
        list_name = "deny" if kind.startswith("bl") else "allow"
        # What follows the sender in such a line is a relay's name, which spamd does not see.
        words = [_from_spamassassin(word) for word in words[1 : 2 if field == "from_rcvd" else None]] or [""]
    if (len(words) > 1 and not directive) or (field == "to" and (list_name == "deny" or not is_for_all)):
        return ["It is neither one entry nor a setting that spamd can carry over."]
    for word in words:
        try:
            found = _for_recipient(word) if field == "to" else Imported(list_name, "", new_entry(word))
        except BadInput as error:
            problems.append(str(error))
            continue
        if not is_undone:
            entries[found] = None
        elif found in entries:
            del entries[found]
        else:
            problems.append(f"No earlier line lists {word[:100]}, so there is nothing to take back.")
    return problems


def _for_recipient(text: str) -> Imported:
    recipient = checked_entry(text)
    if "*" in recipient or "?" in recipient:
        raise BadInput(f"A recipient is one address or a whole domain, and {text[:100]!r} is neither.")
    return Imported("allow", recipient if "@" in recipient else f"@{recipient}", EVERY_SENDER)


def _from_spamassassin(pattern: str) -> str:
    """There, *.example.org leaves out example.org itself."""
    pattern = pattern.replace("\\#", "#")
    return f"*@{pattern}" if pattern.startswith("*.") and "@" not in pattern else pattern
