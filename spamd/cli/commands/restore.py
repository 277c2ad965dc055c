"""`spamd restore` and `spamd repair`, which replace the store while the daemon is stopped."""

from pathlib import Path

import click

from spamd.cli.imap_folders import forget_bookmarks
from spamd.cli.options import config_and_json
from spamd.cli.output import print_result
from spamd.errors import StoreDamaged
from spamd.host.installation import SERVICE
from spamd.learning.repair import LostLesson, Repair, repair
from spamd.learning.restore import restore
from spamd.settings.loading import load
from spamd.wording import count_of, moment, printable

_LISTED = 50
_BACKUPS = Path("/var/backups", SERVICE)  # Where the nightly timer keeps them.


@click.command()
@click.argument("file")
@click.option("--replace", is_flag=True, help="Discard the lessons that the store holds now.")
@config_and_json
def restore_command(file: str, replace: bool, as_json: bool, config: str | None) -> None:
    """Put the backup FILE in place of the store. Stop the daemon first.

    A file that is cut off or damaged is refused whole, and the store stays as it was.
    """
    settings = load(config)
    lessons = restore(settings, Path(file), replace=replace)
    forget_bookmarks(settings)
    text = f"Restored {count_of(lessons, 'lesson')} from {printable(file)}. Start the daemon to use them."
    print_result(as_json, {"file": file, "lessons": lessons}, text)


@click.command()
@config_and_json
def repair_command(as_json: bool, config: str | None) -> None:
    """Keep what is whole in a damaged store, and say what was not. Stop the daemon first.

    An intact store is left alone. The damaged file is kept beside the new one.
    """
    settings = load(config)
    try:
        outcome = repair(settings)
    except StoreDamaged as error:
        raise StoreDamaged(f"{error} {_newest_backup()}") from None
    if outcome.damage:
        forget_bookmarks(settings)
    intact = f"The store is intact, with {count_of(outcome.lessons, 'lesson')}. Nothing was changed."
    print_result(as_json, outcome, map(printable, _report(outcome)) if outcome.damage else intact)


def _report(outcome: Repair) -> list[str]:
    lines = [f"{outcome.damage}.", f"Kept {count_of(outcome.lessons, 'lesson')}."]
    if outcome.lost:
        lines += [f"Lost {count_of(len(outcome.lost), 'lesson')}:", *map(_line, outcome.lost[:_LISTED])]
        lines += ["  ... and more, which --json would have listed"] * (len(outcome.lost) > _LISTED)
    if outcome.lost_listings:
        lines.append(f"Lost {outcome.lost_listings:,} of the list entries and correspondents.")
    if not outcome.is_all_accounted_for:
        lines.append(f"Lessons or list entries that cannot be named may be lost too. {_newest_backup()}")
    elif not (outcome.lost or outcome.lost_listings):
        lines.append("Nothing was lost.")
    if outcome.set_aside:
        lines.append(f"The damaged file is now {outcome.set_aside}. Delete it once all is well.")
    return [*lines, "Start the daemon."]


def _newest_backup() -> str:
    if newest := max(_BACKUPS.glob("*.backup"), key=lambda file: file.lstat().st_mtime, default=None):
        return f"The newest backup is {newest}."
    return f"There is no backup in {_BACKUPS}."


def _line(lesson: LostLesson) -> str:
    if lesson.time is None:
        return f"  {lesson.id}  (unreadable)"
    return f"  {lesson.id}  {moment(lesson.time)}  {lesson.label}  {lesson.user or '(site)'}  {lesson.subject}".rstrip()
