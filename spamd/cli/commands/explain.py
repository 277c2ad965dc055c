"""spamd explain"""

import click

from spamd.cli.messages import Answer, read_paths
from spamd.cli.options import config_option, json_option, paths_argument, user_option
from spamd.cli.output import print_json, verdict_line
from spamd.cli.recorded_verdicts import bulleted
from spamd.errors import BadInput
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import printable

_BAR_WIDTH = 20
_LONGEST_CLUE = 70


@click.command()
@paths_argument
@user_option
@json_option
@config_option
def command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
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
