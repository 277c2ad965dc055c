"""spamd demo"""

import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import spamd
from spamd.cli.demo_rig import HOST, Rig, temporary_rig
from spamd.cli.messages import answers
from spamd.cli.output import score_change
from spamd.mailboxes.files import Item, read_messages

_SENT_AS = ("ham", "spam", "spam")  # What the messages of demo.mbox really are.


@click.command()
@click.option("--config", hidden=True, expose_value=False)  # Every command takes it. The demo has its own.
def command() -> None:
    """See spamd learn, filter mail over SMTP, and take a correction.

    It runs on a temporary store and free loopback ports, reads no settings, and leaves nothing behind.
    """
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with temporary_rig() as rig:
        print(f"1. Started a daemon on a temporary store, filtering SMTP on {HOST}:{rig.smtp_port}.")
        print("\n2. Teaching it a small, model-written sample (spamd learn):")
        for label in ("ham", "spam"):
            taught = answers(rig.client, f"learn/{label}", _sample(rig, label), None)
            print(f"   {sum(answer['outcome'] == 'learned' for _, answer in taught)} {label} learned")
        print("\n3. Sending mail that it has never seen through SMTP:")
        mail = [(item.raw or b"", label) for item, label in zip(_sample(rig, "demo"), _SENT_AS, strict=True)]
        mistakes = [(raw, label) for raw, label in mail if not _send(rig, raw, label)]
        for raw, label in mistakes:
            _correct(rig, raw, label)
        if not mistakes:
            print("\nIt made no mistake this time, so there is nothing to correct.")
    print("\nThe daemon is stopped and its store is gone. `spamd serve` starts one to keep.")


def _sample(rig: Rig, name: str) -> Iterator[Item]:
    package = Path(spamd.__file__).parent
    in_wheel, in_checkout = package / "sample", package.parent / "corpora" / "sample"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return read_messages(str(folder / f"{name}.mbox"), rig.client.settings.max_message_bytes)


def _send(rig: Rig, raw: bytes, label: str) -> bool:
    """Show the headers that the message arrives with, and return whether they are right."""
    delivered = rig.deliver(raw)
    is_right = (delivered["X-Spam-Flag"] == "YES") == (label == "spam")
    print(f"\n   From: {delivered['From']}\n   Subject: {delivered['Subject']}")
    print(f"   X-Spam-Status: {delivered['X-Spam-Status'].splitlines()[0]}")
    print(f"   => {'Right' if is_right else 'Wrong'}: this is {label}.")
    return is_right


def _correct(rig: Rig, raw: bytes, label: str) -> None:
    print(f"\n4. Correcting the mistake (spamd learn {label}):")
    receipt = rig.client.call(f"learn/{label}", raw)
    print(f"   {score_change(receipt)}")
    print("\n5. The sender tries again, with a new Message-ID:")
    _send(rig, re.sub(rb"(?m)^Message-ID: <", b"Message-ID: <again.", raw), label)
