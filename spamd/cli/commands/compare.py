"""spamd compare"""

from typing import Any

import click

from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.cli.recorded_verdicts import MOST_FOUND, coverage
from spamd.cli.times import since_option, until_option
from spamd.mail.headers.other_filters import FILTERS
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import moment, printable

_OUTCOMES = {"spam": "Spam", "left_in_junk": "Left in Junk", "ham": "Good mail", "undecided": "Undecided"}


@click.command()
@click.option("--filter", type=click.Choice(FILTERS, case_sensitive=False), help="Default: whichever marked most mail.")
@since_option
@until_option
@click.option("--outcome", type=click.Choice([*_OUTCOMES], case_sensitive=False), help="List only these.")
@click.option("--limit", metavar="N", type=click.IntRange(0, MOST_FOUND), default=20, help="List N. Default: 20.")
@json_option
@config_option
def command(as_json: bool, config: str | None, **conditions: Any) -> None:
    """Show where spamd and the site's other filter disagreed, and who was right by what users then did."""
    answer = Client(load(config)).call("compare", **conditions)
    if as_json:
        return print_json(answer)
    if answer["enabled"]:
        print("\n".join(answer["summary"]), end="\n\n")
    if answer["messages"] > answer["agreed"]:
        print(f"{'Called spam only by':20}" + "".join(f"{name:>14}" for name in _OUTCOMES.values()))
        for name, counts in (("spamd", answer["only_spamd"]), (answer["filter"], answer["only_other"])):
            print(f"{name:20}" + "".join(f"{counts[outcome]:>14,}" for outcome in _OUTCOMES))
        print()
    if answer["verdicts"]:
        print(f"{'TIME':21}{'SPAM FOR':14}{'SCORE':>6}  {'TURNED OUT':14}MESSAGE")
        for row in answer["verdicts"]:
            who = "spamd" if row["verdict"] == "spam" else answer["filter"]
            message = printable(f"{row['subject'][:60]}  ({row['sender'][:60]})")
            when = moment(row["time"], seconds=True)
            print(f"{when:21}{who:14}{row['score']:6.1f}  {_OUTCOMES[row['outcome']]:14}{message}")
        print()
    return print(coverage(answer))
