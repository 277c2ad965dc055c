"""spamd backup"""

import os
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing, nullcontext, suppress
from itertools import chain
from pathlib import Path

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import print_result, warn
from spamd.errors import BadInput, SpamdError, StoreDamaged, TryLater
from spamd.private_files import as_owner_of, refuse_links, replacing
from spamd.protocols.client import Client, NotRunning
from spamd.settings.loading import load
from spamd.settings.schema import Settings
from spamd.store.backup import check, dump
from spamd.store.journal import Journal
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import OTHER_FILES, journal_path, shared_journal
from spamd.store.tables import LESSONS
from spamd.wording import count_of, printable


class _CutOff(TryLater):
    pass


class _CannotWrite(SpamdError):
    exit_code = os.EX_CANTCREAT


@click.command()
@click.argument("file")
@config_and_json
def backup_command(file: str, as_json: bool, config: str | None) -> None:
    """Save all lessons, lists and correspondents to FILE, whether or not the daemon is running.

    FILE is replaced only by a backup that is whole and has been read back. Guard it as you guard mail.
    """
    settings, target = load(config), Path(os.path.realpath(file))
    try:
        if file == "-" or file.endswith("/") or (target.exists() and not target.is_file()):
            raise _CannotWrite(f"{file} is not an ordinary file. Name one, such as spamd.backup.")
        state, named = Path(settings.state_dir).resolve(), Path(file).absolute()
        inside = [step for step in (named, *named.parents) if step.parent.resolve().is_relative_to(state)]
        refuse_links(*inside)
        if target.parent == state and target.name.startswith((f"{journal_path(settings).stem}.", *OTHER_FILES)):
            raise _CannotWrite(f"{file} is a name that the daemon uses. Choose another.")
        with closing(_pieces(settings)) as pieces:
            # The first piece opens the source, which may take root's rights.
            lessons = _save(chain([next(pieces, b"")], pieces), target, state if inside else None)
    except _CutOff:
        with suppress(NotRunning, TryLater):
            Client(settings).call("verify")  # A reply that has begun cannot tell of damage, but this names it.
        raise
    except OSError as error:
        raise _CannotWrite(f"Cannot write {file}: {error.strerror}.") from None
    text = f"Saved {count_of(lessons, 'lesson')} to {printable(file)}."
    print_result(as_json, {"file": file, "lessons": lessons, "bytes": target.stat().st_size}, text)


def _pieces(settings: Settings) -> Generator[bytes]:
    try:
        reply = Client(settings).send("backup")
    except NotRunning:
        if not journal_path(settings).exists():
            raise
    else:
        yield from reply.pieces()
        return
    if settings.store:
        with closing(shared_journal(settings.store)) as shared:
            if _is_fit(shared):
                yield from dump(shared)
                return
    with ExitStack() as stack:
        with as_owner_of(Path(settings.state_dir)):
            journal = stack.enter_context(closing(SqliteJournal(journal_path(settings))))
            journal.require_every_write()
        yield from stack.enter_context(closing(dump(journal)))


def _is_fit(shared: Journal) -> bool:
    try:
        with shared.reading():
            if shared.has_rows(LESSONS):
                return True
        cause = f"{shared.name} holds no lessons."
    except TryLater as error:
        cause = str(error)
    warn(f"{cause}\nSaving this node's own copy, which is as the daemon left it.")
    return False


def _save(pieces: Iterable[bytes], target: Path, state: Path | None) -> int:
    """`state` is given if the target lies in it."""
    with as_owner_of(state) if state else nullcontext(), replacing(target, for_folders_owner=False) as draft:
        with draft.open("wb") as output:
            output.writelines(pieces)
        try:
            return check(draft)
        except (StoreDamaged, BadInput):
            raise _CutOff(f"The backup was cut off, so {target} is as it was. See the daemon's log.") from None
