"""Open the IMAP folders that `learn` names: their passwords, and where their bookmarks are kept."""

import hashlib
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from spamd.errors import BadInput
from spamd.mailboxes.imap import AccessToken, ImapFolder, ImapUrl
from spamd.private_files import is_own_folder, refuse_links
from spamd.settings.schema import Settings


def forget_bookmarks(settings: Settings) -> None:
    """The store may no longer hold the mail that they say was taught. rmtree follows no link."""
    shutil.rmtree(Path(settings.state_dir, "imap"), ignore_errors=True)


class Bookmarks:
    """Mail that one store, label or user has been taught is still new to another."""

    def __init__(self, settings: Settings, label: str, user: str | None, *, from_start: bool, dry_run: bool) -> None:
        # Beside the store, so that they go when it goes. Other accounts keep theirs in their own state directory.
        state = settings.state_dir if is_own_folder(settings.state_dir) else Settings().state_dir
        self._folder, self._from_start, self._dry_run = Path(state, "imap").expanduser(), from_start, dry_run
        self._scope = settings.state_dir, settings.store, label, (user or "").lower()

    def file_for(self, url: ImapUrl) -> Path | None:
        file = self._folder / hashlib.sha256(ascii((*self._scope, str(url))).encode()).hexdigest()[:32]
        refuse_links(self._folder, file)
        if self._from_start:
            if self._dry_run:
                return None
            file.unlink(missing_ok=True)
        return file


@contextmanager
def open_folders(
    urls: Sequence[str], password_file: str | None, token_file: str | None, ca_file: str | None, bookmarks: Bookmarks
) -> Iterator[list[ImapFolder]]:
    passwords: dict[str, str] = {}
    # Read once, since the file may be a pipe.
    given = _read_token(token_file) if token_file else password_file and _first_line(password_file, "IMAP password")
    with ExitStack() as stack:
        folders = []
        for url in dict.fromkeys(map(ImapUrl.parse, urls)):
            if (account := f"{url.user} at {url.host}") not in passwords:
                passwords[account] = given or _ask_password(account)
            folder = ImapFolder(url, passwords[account], bookmarks.file_for(url), ca_file)
            folders.append(stack.enter_context(folder))
        yield folders


def _read_token(path: str) -> AccessToken:
    if not (found := re.fullmatch(r"\s*(?:Bearer +)?([\w.~+/=!*$-]+)\s*", _first_line(path, "token"), re.I | re.A)):
        raise BadInput(f"{path} should hold only the access token. If it is JSON, take out the value of access_token.")
    return AccessToken(found[1])


def _first_line(path: str, what: str) -> str:
    try:
        line = Path(path).read_text("utf-8-sig").strip("\n").partition("\n")[0]
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except UnicodeError:
        raise BadInput(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    if not line:
        raise BadInput(f"{path} is empty. Put the {what} on its first line.")
    return line


def _ask_password(account: str) -> str:
    if not sys.stdin.isatty():
        raise click.UsageError("There is no terminal to ask for the IMAP password on. Give --password-file.")
    return str(click.prompt(f"Password of {account}", hide_input=True, err=True))
