"""spamd backup"""

import os
from pathlib import Path

import click

from spamd.atomic_files import replacing
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.errors import BadInput, SpamdError, StoreDamaged, TryLater
from spamd.protocols.spamc.client import Client
from spamd.settings.loading import load
from spamd.store.backup import check
from spamd.store.state_dir import journal_path
from spamd.wording import count_of, printable


class _CannotWrite(SpamdError):
    exit_code = os.EX_CANTCREAT


@click.command()
@click.argument("file")
@json_option
@config_option
def command(file: str, as_json: bool, config: str | None) -> None:
    """Save all lessons to FILE, while the daemon runs.

    FILE is replaced only by a backup that is whole and has been read back. Guard it as you guard mail.
    """
    settings, target = load(config), Path(os.path.realpath(file))
    try:
        if file == "-" or file.endswith("/") or (target.exists() and not target.is_file()):
            raise _CannotWrite(f"{file} is not an ordinary file. Name one, such as spamd.backup.")
        journal = journal_path(settings).resolve()
        if target.parent == journal.parent and target.name.startswith((f"{journal.stem}.", "token")):
            raise _CannotWrite(f"{file} is a name that the daemon uses. Choose another.")
        lessons = _save(Client(settings), target)
    except OSError as error:
        raise _CannotWrite(f"Cannot write {file}: {error.strerror}.") from None
    if as_json:
        print_json({"file": file, "lessons": lessons, "bytes": target.stat().st_size})
    else:
        print(f"Saved {count_of(lessons, 'lesson')} to {printable(file)}.")


def _save(client: Client, target: Path) -> int:
    with replacing(target, for_folders_owner=False) as draft:
        with draft.open("wb") as output:
            output.writelines(client.send("backup").pieces())
        try:
            return check(draft)
        except (StoreDamaged, BadInput):
            raise TryLater(f"The backup was cut off, so {target} is as it was. See the daemon's log.") from None
