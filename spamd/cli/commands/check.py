"""`spamd check` and `spamd explain`."""

import os
import sys

import click

from spamd.cli.messages import Answer, answers, read_paths
from spamd.cli.options import config_and_json, paths_argument, user_option
from spamd.cli.output import bulleted, print_json, verdict_line, warn
from spamd.errors import BadInput
from spamd.mailboxes.files import Item
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import printable

_UNSCANNED = {"verdict": "unsure", "score": 0.0, "log_odds": 0.0, "rule": "UNSCANNED"}
_BAR_WIDTH = 20
_LONGEST_CLUE = 70


@click.command()
@paths_argument
@user_option
@config_and_json
def check_command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Say whether messages are spam, one line for each.

    PATH is a message, an mbox, a Maildir or a folder of messages; the default is standard input.
    Exits 1 if any message is spam, 0 if none is, and 64 or more on failure.
    """
    settings = load(config)
    too_large = Item.too_large("", 0, settings.max_message_bytes).problem
    labels = set()
    for item, answer in answers(Client(settings), "check", read_paths(paths, settings.max_message_bytes), user):
        verdict = _UNSCANNED if item.problem == too_large else answer
        labels.add(verdict.get("verdict"))
        if as_json:
            print_json({"path": item.origin, **verdict} | ({"problem": item.problem} if item.problem else {}))
        elif verdict:
            print(f"{printable(item.origin)}: " * (item.origin != "-") + verdict_line(verdict))
        if item.problem:
            warn(f"{printable(item.origin)}: {item.problem}; not scanned.")
    if not labels:
        warn("Found no messages.")
    sys.exit(os.EX_DATAERR if None in labels else int("spam" in labels))


@click.command()
@paths_argument
@user_option
@config_and_json
def explain_command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Show a message's verdict, the reasons for it, each field's share of its score, and the strongest clues.

    PATH is as for `spamd check`. Plus leans to spam and minus to ham. Exits 0 whatever the verdict.
    """
    settings = load(config)
    for number, item in enumerate(read_paths(paths, settings.max_message_bytes)):
        if not item.raw:
            raise BadInput(f"{item.origin}: {item.problem}.")
        explanation = Client(settings).call("explain", item.raw, user=user)
        if as_json:
            print_json({"path": item.origin, **explanation})
            continue
        if number:
            print()
        if item.origin != "-":
            print(f"Message: {printable(item.origin)}")
        _print_explanation(explanation)


def _print_explanation(explanation: Answer) -> None:
    print(f"From:    {printable(explanation['sender'])}\nSubject: {printable(explanation['subject'])}")
    print(f"Verdict: {verdict_line(explanation)}")
    print(f"\n{bulleted(explanation['reasons'])}")
    if shares := {name: points for name, points in explanation["shares"].items() if points}:
        print(f"\nPoints ({explanation['required_score']} or more is spam)")
        widest = max(map(abs, shares.values()))
        for name, points in sorted(shares.items(), key=lambda share: -abs(share[1])):
            bar = ("+" if points > 0 else "-") * round(_BAR_WIDTH * abs(points) / widest)
            print(f"  {points:+8.2f}  {name:14}{bar}".rstrip())
        print(f"  {explanation['score']:+8.2f}  in all")
    if explanation["clues"]:
        print("\nStrongest clues (points)")
    for clue in explanation["clues"]:
        print(f"  {clue['points']:+8.2f}  {clue['field']:14}{printable(clue['text'][:_LONGEST_CLUE])}")
