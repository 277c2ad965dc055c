"""spamd repair"""

import click

from spamd.cli.imap_folders import forget_bookmarks
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.learning.repair import LostLesson, Repair, repair
from spamd.settings.loading import load
from spamd.wording import count_of, moment, printable

_LISTED = 50


@click.command()
@json_option
@config_option
def command(as_json: bool, config: str | None) -> None:
    """Keep what is whole in a damaged store, and say what was not. Stop the daemon first.

    An intact store is left alone. The damaged file is kept beside the new one.
    """
    settings = load(config)
    outcome = repair(settings)
    if outcome.damage:
        forget_bookmarks(settings)
    if as_json:
        print_json(outcome)
    elif outcome.damage:
        print(*map(printable, _report(outcome)), sep="\n")
    else:
        print(f"The store is intact, with {count_of(outcome.lessons, 'lesson')}. Nothing was changed.")


def _report(outcome: Repair) -> list[str]:
    lines = [f"{outcome.damage}.", f"Kept {count_of(outcome.lessons, 'lesson')}."]
    if outcome.lost:
        lines += [f"Lost {count_of(len(outcome.lost), 'lesson')}:", *map(_line, outcome.lost[:_LISTED])]
        lines += ["  ... and more, which --json would have listed"] * (len(outcome.lost) > _LISTED)
    if outcome.lost_listings:
        lines.append(f"Lost {outcome.lost_listings:,} of the list entries and correspondents.")
    if not outcome.is_all_accounted_for:
        lines.append("Lessons or list entries that cannot be named may be lost too. A recent backup would hold them.")
    elif not (outcome.lost or outcome.lost_listings):
        lines.append("Nothing was lost.")
    if outcome.set_aside:
        lines.append(f"The damaged file is now {outcome.set_aside}. Delete it once all is well.")
    return [*lines, "Start the daemon."]


def _line(lesson: LostLesson) -> str:
    if lesson.time is None:
        return f"  {lesson.id}  (unreadable)"
    return f"  {lesson.id}  {moment(lesson.time)}  {lesson.label}  {lesson.user or '(site)'}  {lesson.subject}".rstrip()
