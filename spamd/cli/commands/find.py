"""`spamd find` and `spamd compare`, which read the record of verdicts."""

from typing import Any

import click

from spamd.cli.options import config_and_json, since_option, until_option
from spamd.cli.output import bulleted, print_json, verdict_line
from spamd.mail.headers.other_filters import FILTERS
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import count_of, moment, printable

_VERDICTS = click.Choice(["ham", "unsure", "spam"], case_sensitive=False)
_OUTCOMES = {"spam": "Spam", "left_in_junk": "Left in Junk", "ham": "Good mail", "undecided": "Undecided"}
_MOST_FOUND = 10_000
_MOST_NAMES = 10


@click.command()
@click.argument("words", nargs=-1)
@click.option("--verdict", type=_VERDICTS, help="Only mail that got this verdict.")
@click.option("--user", metavar="NAME", help="Only mail to this user, with the verdict that their copy got.")
@since_option
@until_option
@click.option("--limit", metavar="N", type=click.IntRange(1, _MOST_FOUND), default=20, help="At most N. Default: 20.")
@config_and_json
def find_command(words: tuple[str, ...], limit: int, as_json: bool, config: str | None, **conditions: Any) -> None:
    """List the recent verdicts that match every word, newest first, with their reasons.

    A word may be any part of the subject, the sender, a recipient, a user, the Message-ID or the queue id. Put a
    phrase in quotes.
    """
    search = " ".join(word if '"' in word else f'"{word}"' for word in words)
    found = Client(load(config)).call("recent", q=search, limit=limit, **conditions)
    if as_json:
        return print_json(found)
    rows = found["verdicts"]
    for row in rows:
        print(_described(row), end="\n\n")
    if len(rows) == limit:
        print(f"These are the latest {limit:,} that match. Give more words, or a higher --limit.")
    elif not rows and found["enabled"]:
        print("No verdicts match.")
    return print(_coverage(found))


@click.command()
@click.option("--filter", type=click.Choice(FILTERS, case_sensitive=False), help="Default: policy.other_filter.")
@since_option
@until_option
@click.option("--outcome", type=click.Choice([*_OUTCOMES], case_sensitive=False), help="List only these.")
@click.option("--sample", is_flag=True, help="List a random sample of the undecided mail, for you to label.")
@click.option("--limit", metavar="N", type=click.IntRange(0, _MOST_FOUND), default=20, help="List N. Default: 20.")
@config_and_json
def compare_command(as_json: bool, config: str | None, **conditions: Any) -> None:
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
        print(f"{'TIME':21}{'SPAMD':14}{answer['filter'].upper():14}{'TURNED OUT':14}MESSAGE")
        for row in answer["verdicts"]:
            ours, theirs = f"{row['verdict']} {row['score']:.1f}", "ham" if row["verdict"] == "spam" else "spam"
            message = printable(f"{row['subject'][:60]}  ({row['sender']})")
            print(f"{moment(row['time'], seconds=True):21}{ours:14}{theirs:14}{_OUTCOMES[row['outcome']]:14}{message}")
        print()
    return print(_coverage(answer))


def _described(row: dict[str, Any]) -> str:
    names = row["recipients"] or row["users"]
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    facts = [
        ("ID", row["id"]),
        ("Subject", row["subject"]),
        ("From", row["sender"]),
        ("Sent by", row["envelope_sender"] if row["envelope_sender"] not in row["sender"] else ""),
        ("To", ", ".join(names[:_MOST_NAMES]) + more),
        ("Message-ID", row["message_id"]),
        ("Queue id", row["queue_id"]),
        *(("Delivery", f"{user}: {verdict_line(own)}") for user, own in row["mailboxes"].items()),
    ]
    lines = [f"  {name + ':':12}{printable(value)}" for name, value in facts if value]
    verdict = verdict_line(row["explained"] if row["for_user"] else row)
    return "\n".join([f"{moment(row['time'], seconds=True)}  {verdict}", *lines, bulleted(row["reasons"])])


def _coverage(answer: dict[str, Any]) -> str:
    if not answer["enabled"]:
        return "No verdicts are kept, because `recent_verdicts` is false."
    reach = f"reaches back to {moment(answer['oldest'], seconds=True)}" if answer["oldest"] else "is empty"
    nodes = (
        f" It covers only the node {answer['node']}, so ask the cluster's others too." if answer["in_cluster"] else ""
    )
    return f"The record {reach}, and keeps {count_of(answer['days'], 'day')} at most.{nodes}"
