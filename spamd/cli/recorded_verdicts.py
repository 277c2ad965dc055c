"""Print what the record of verdicts holds, for `find` and `compare`."""

import textwrap
from typing import Any

from spamd.cli.output import verdict_line
from spamd.wording import count_of, moment, printable

MOST_FOUND = 10_000
_MOST_NAMES = 10
_WIDTH = 100


def described(row: dict[str, Any]) -> str:
    names = row["recipients"] or row["users"]
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    facts = [
        ("Subject", row["subject"]),
        ("From", row["sender"]),
        ("Sent by", row["envelope_sender"] if row["envelope_sender"] not in row["sender"] else ""),
        ("To", ", ".join(names[:_MOST_NAMES]) + more),
        ("Message-ID", row["message_id"]),
        ("Queue id", row["queue_id"]),
        *(("Delivery", f"{user}: {verdict_line(own)}") for user, own in row["mailboxes"].items()),
    ]
    lines = [f"  {name + ':':12}{printable(value)}" for name, value in facts if value]
    return "\n".join([f"{moment(row['time'], seconds=True)}  {verdict_line(row)}", *lines, bulleted(row["reasons"])])


def bulleted(sentences: list[str]) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, "  - ", "    ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(printable(sentence)) for sentence in sentences)


def coverage(answer: dict[str, Any]) -> str:
    if not answer["enabled"]:
        return "No verdicts are kept, because `recent_verdicts` is false."
    reach = f"reaches back to {moment(answer['oldest'], seconds=True)}" if answer["oldest"] else "is empty"
    nodes = (
        f" It covers only the node {answer['node']}, so ask the cluster's others too." if answer["in_cluster"] else ""
    )
    return f"The record {reach}, and keeps {count_of(answer['days'], 'day')} at most.{nodes}"
