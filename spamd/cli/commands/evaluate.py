"""spamd evaluate: what the filter would have done with the user's own mail."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec

import click

from spamd.bayes.tuning import LESSONS_TO_BE_READY
from spamd.cli.messages import say_what_is_left_out
from spamd.cli.options import config_and_json
from spamd.cli.output import print_result, progress
from spamd.errors import ConfigError
from spamd.evaluation.labelled_mail import indexed_mail, sorted_mail
from spamd.evaluation.replay import Figures, Replay, replay, report
from spamd.mailboxes.files import total_bytes
from spamd.settings.loading import load
from spamd.wording import count_of, printable


class _SeveralPaths(click.Command):
    """Reads `--ham A B` as `--ham A --ham B`, so that a shell's wildcard works."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-") and word != "-":
                option = word.partition("=")[0]
            elif option in ("--ham", "--spam") and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


@click.command(cls=_SeveralPaths)
@click.option("--ham", metavar="PATH...", multiple=True, help="Good mail: messages, mboxes, Maildirs or folders.")
@click.option("--spam", metavar="PATH...", multiple=True, help="Spam, likewise.")
@click.option("--index", metavar="FILE", help="Instead, a TREC index: 'ham PATH' and 'spam PATH' lines, oldest first.")
@click.option("--plot", metavar="FILE", help="Draw the ROC curve, learning curves and scores (.png, .svg, .pdf).")
@config_and_json
def evaluate_command(
    ham: tuple[str, ...], spam: tuple[str, ...], index: str | None, plot: str | None, as_json: bool, config: str | None
) -> None:
    """Measure accuracy on your own mail.

    Each message, in order of arrival, is scored and then learned by a scratch model.
    No daemon is needed, and the real model is not touched.
    """
    if (ham or spam) if index else not (ham and spam):
        raise click.UsageError("Give both --ham PATH and --spam PATH, or only --index FILE.")
    draw = None if plot is None else _drawer(plot)
    settings = load(config)
    with ExitStack() as stack:
        if index:
            mail = indexed_mail(index, settings.max_message_bytes)
        else:
            say_what_is_left_out(ham, "ham")
            say_what_is_left_out(spam, "spam")

            def size() -> int:
                return sum(total_bytes(path, "ham") for path in ham) + sum(total_bytes(path, "spam") for path in spam)

            with progress("Reading dates", size) as advance:
                mail = stack.enter_context(sorted_mail(ham, spam, settings.max_message_bytes, advance))
        with progress("Replaying", lambda: mail.expected) as advance:
            run = replay(mail, settings, advance)
    figures = report(run, settings)
    print_result(as_json, figures, _describe(run, figures))
    if draw:
        draw(run)


def _drawer(path: str) -> Callable[[Replay], None]:
    if not find_spec("matplotlib"):
        raise ConfigError(
            f"--plot needs matplotlib, which is spamd's `plot` extra. Run: {sys.executable} -m pip install matplotlib"
        )
    from spamd.evaluation.plot import check_target, draw

    check_target(path)
    return partial(draw, path=path)


def _describe(run: Replay, figures: Figures) -> Iterator[str]:
    ham, spam = figures.messages.ham, figures.messages.spam
    yield f"Scored, then learned, {ham:,} ham and {spam:,} spam. Unsure mail is delivered, so it counts as ham.\n"
    yield run.confusion().describe("ham", "spam")
    yield f"ROC error {figures.roc_error:>9.3%}  (how often a ham outranks a spam)\n"
    yield f"{'Threshold':>9}{'ham lost':>20}{'spam missed':>20}"
    for row in figures.thresholds:
        cells = f"{row.lost:>11,}{row.lost / ham:>9.2%}{row.missed:>11,}{row.missed / spam:>9.2%}"
        yield f"{row.score:>9g}{cells}{'  <- spam' if row.score == run.required_score else ''}"
    yield ""
    yield from _notes(figures)


def _share(part: int, whole: int, name: str) -> str:
    return f"{part:,} of {whole:,} {name}" + (f" ({part / whole:.2%})" if whole else "")


def _notes(figures: Figures) -> Iterator[str]:
    early, need = figures.before_ready, f"{LESSONS_TO_BE_READY} of each class"
    if early == figures.messages:
        yield f"The model never became ready, so these figures say little. It needs {need}, and more mail after that."
    else:
        yield f"{early.ham:,} ham and {early.spam:,} spam came before the model had {need} and could call mail spam."
        kept, lost, missed, caught = figures.confusion_once_ready.values()
        of_ham, of_spam = _share(lost, kept + lost, "ham"), _share(missed, missed + caught, "spam")
        yield f"After that it lost {of_ham} and missed {of_spam}."
        if 2 * early.ham > figures.messages.ham or 2 * early.spam > figures.messages.spam:
            yield "That is most of one class. For telling figures, give more ham and spam from the same period."
    for number, remark in (
        (figures.undated, "had no date; such mail is spread evenly through the replay."),
        (figures.duplicates, "repeated an earlier one, which flatters the figures."),
        (figures.conflicts, "had come earlier with the other label."),
        (figures.unreadable, "could not be read:"),
    ):
        if number:
            yield f"{count_of(number, 'message')} {remark}"
    yield from (f"  {printable(problem)}" for problem in figures.problems)
    if unlisted := figures.unreadable - len(figures.problems):
        yield f"  and {unlisted:,} more"
