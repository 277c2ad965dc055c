"""Start beside the old filter in shadow mode, and go live in one step."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from spamd.errors import BadInput, SpamdError, TryLater
from spamd.filter.users.names import UserNames
from spamd.filter.users.recipients import Recipients
from spamd.host.installation import Installation, deferral_marker, plain, trial_marker
from spamd.host.setup.other_filters import OtherFilter
from spamd.host.setup.servers import Servers
from spamd.host.setup.steps import Step
from spamd.protocols.client import Client
from spamd.settings.checking import RECIPIENT
from spamd.settings.editing import written_value
from spamd.settings.schema import Policy, RecipientPolicy
from spamd.wording import count_of, listed, printable

_MOST_COMPARED = 1000


def _status(host: Installation) -> dict[str, Any]:
    """Empty if the daemon cannot be asked."""
    with suppress(SpamdError):
        return dict(Client(host.settings).call("status"))
    return {}


def first_steps(
    host: Installation, others: Sequence[OtherFilter], *, is_connected: bool, needs_model: bool = True
) -> tuple[Installation, list[Step]]:
    """The steps that come before a hook, and the installation as it is after them.

    A site that is already live stays so, and so does one whose settings say `shadow: false`.
    """
    found, names = list[Step](), " and ".join(map(str, others))
    is_open = not (host.settings.policy.shadow or is_connected)
    if is_open and written_value(host.config, "policy.shadow") is not None:
        note = (
            f"Mail also passes through {names}. Your settings say `shadow: false`, so spamd's verdict takes the place "
            "of its X-Spam headers. For a trial beside it, set policy.shadow to true first."
        )
        found += [Step(note, by_hand=True)] if others else []
    elif is_open and (others or (needs_model and not _status(host).get("ready"))):
        cause = f"Mail passes through {names}" if others else "spamd is not ready to judge mail yet"
        note = f"{cause}, so start with a trial. spamd scores and learns, but changes nothing about any message."
        found.append(host.settings_step(note, {"policy.shadow": True}))
    counting = _other_filter_steps(host, others)
    changes = {key: value for step in (*found, *counting) for key, value in step.settings.get("policy", {}).items()}
    host = host._replace(settings=replace(host.settings, policy=replace(host.settings.policy, **changes)))
    return host, [*found, marker_step(host, host.settings.policy.shadow), *counting]


def _other_filter_steps(host: Installation, others: Sequence[OtherFilter]) -> list[Step]:
    if host.settings.policy.other_filter or not (name := next((other.name for other in others if other.name), None)):
        return []
    note = f"Count {name}'s spam verdict as evidence, so that its rules and blocklists go on working."
    return [host.settings_step(note, {"policy.other_filter": name.lower()})]


def marker_step(host: Installation, is_trial: bool) -> Step:
    marker = plain(str(trial_marker(host.settings)))
    note = "This file exists only during a trial. Exim and Dovecot look for it while spamd is down."
    return Step(note, [f"install -D -m 644 /dev/null {marker}" if is_trial else f"rm -f {marker}"])


def sweep_steps(host: Installation, dovecot_directory: str) -> list[Step]:
    if not os.path.exists(main := f"{dovecot_directory}/dovecot.conf"):
        return []
    note = "Learn from how users have filed their mail so far. On a large site this takes a few minutes."
    failure = "echo 'The sweep was not complete, but set-up goes on.' >&2"
    return [Step(note, [f"{host.command('sweep')} --dovecot-config {main} </dev/null || {failure}"])]


def last_steps(host: Installation) -> list[Step]:
    found = [
        Step(
            "In scripts, procmail and maildrop, lift spamc's 512 kB limit, or larger mail goes unscanned:\n"
            f"  spamc -U {host.settings.socket_path} -s {host.spamc_limit}"
        ),
        Step(
            "Nothing is called spam until spamd knows both kinds of mail. It learns them from Dovecot's mailboxes. "
            "Without Dovecot, teach it a Junk folder, and above all a first batch of good mail:\n"
            f"  {host.command('learn spam')} /path/to/Maildir/.Junk\n"
            f"  {host.command('learn ham')} /path/to/Maildir/cur"
        ),
        Step(f"Check the result:\n  {host.command('doctor')}"),
    ]
    if host.settings.policy.shadow:
        found.append(
            Step(
                f"This is a trial, so spamd acts on nothing. See how it is doing:\n  {host.command('status')}\n"
                f"  {host.command('compare')}\nWhen you are content, this one step goes live:\n"
                f"  {host.command('setup live')} | sh -e"
            )
        )
    return found


def live(host: Installation, servers: Servers, names: Sequence[str]) -> list[Step]:
    """For the domains or users that are named, or else for the whole site."""
    if not all(re.fullmatch(RECIPIENT, name) and "=" not in name for name in names):
        raise BadInput("Name each domain or user as one word, such as example.org or sales@example.org.")
    if not (status := _status(host)).get("ready"):
        raise TryLater(
            "spamd is not running or not ready, so going live would let spam through. `spamd status` says what it "
            "still needs. To go live all the same, set policy.shadow to false."
        )
    others = servers.other_filters(host.settings)
    found = [*_newly_junked(host, names), *_other_filter_steps(host, others)]
    if sole := listed(status["sole_teachers"]):
        note = (
            f"Nearly all that spamd knows came from {sole}, so it judges no other user's mail. If others get mail "
            "here, run `spamd sweep` or `spamd learn` now, or their spam gets through."
        )
        found.append(Step(note, by_hand=True))
    if names:
        note = f"End the trial for {listed(names)}. Leave the old filter as it is until the whole site is live."
        return [*found, host.settings_step(note, {f"policy.recipients.{name}.shadow": False for name in names})]
    note = "End the trial. From now on spamd's verdict takes the place of any other filter's X-Spam headers."
    found += [host.settings_step(note, {"policy.shadow": False}), marker_step(host, False)]
    if servers.postfix.hooks(host.settings) and deferral_marker(host.settings).exists():
        deferring = f"{host.command('setup postfix --when-down defer')} | sh -e"
        found.append(Step("From now on, defer mail while spamd is down, as you asked.", [deferring]))
    if watched := [name for name, section in host.settings.policy.recipients.items() if section.shadow is True]:
        found.append(Step(f"Your settings keep {listed(watched)} in a trial. Name them to end it.", by_hand=True))
    return [*found, *(other.advice() for other in others)]


def _newly_junked(host: Installation, names: Sequence[str]) -> list[Step]:
    """What the old filter delivered during the trial, and spamd would not have."""
    if not host.settings.recent_verdicts:
        return []
    other, sections = host.settings.policy.other_filter, {name: RecipientPolicy(shadow=False) for name in names}
    comparison = Client(host.settings).call("compare", filter=other, limit=_MOST_COMPARED)
    afterwards = replace(host.settings, policy=Policy(shadow=bool(names), recipients=sections))
    recipients = Recipients(afterwards, UserNames(afterwards.users))
    rows = [
        row
        for row in comparison["verdicts"]
        if row["shadow"] and row["verdict"] == "spam"
        if not all(recipients.named(user).treatment.shadow for user in [*row["recipients"], *row["users"], None])
    ]
    if not rows:
        return [Step("The record shows no mail that spamd would have junked, and another filter delivered.")]
    rows.sort(key=lambda row: (row["outcome"] != "ham", row["outcome"] == "spam", row["score"]))
    at_least = "at least " * (len(comparison["verdicts"]) == _MOST_COMPARED)
    lines = [
        f"spamd would have junked {at_least}{count_of(len(rows), 'message')} that {comparison['filter']} delivered. "
        f"Users treated {sum(row['outcome'] == 'ham' for row in rows):,} of those as good mail. Teach or allow any "
        "that are good. These are the likeliest, and `spamd compare` lists more:",
        *(printable(f"  {row['score']:5.1f}  {row['sender'][:40]:40}  {row['subject'][:50]}") for row in rows[:10]),
    ]
    return [Step("\n".join(lines), by_hand=True)]
