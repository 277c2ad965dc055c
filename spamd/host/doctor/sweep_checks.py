"""Whether sweeps reach the daemon. The daemon's own advice covers one that is late or that failed."""

from collections.abc import Iterator
from typing import Any

from spamd.errors import SpamdError
from spamd.host.doctor.findings import Finding
from spamd.host.installation import SERVICE, Installation
from spamd.protocols.client import Client
from spamd.wording import count_of, moment


def last(host: Installation, status: dict[str, Any], *, has_dovecot: bool) -> Iterator[Finding]:
    if sweep := status["sweep"]:
        found = f"{sweep['ham']:,} ham and {sweep['spam']:,} spam in {count_of(sweep['mailboxes'], 'mailbox')}"
        yield Finding("ok", "sweep", f"The last sweep, at {moment(sweep['time'])}, found {found}.")
    elif has_dovecot:
        remedy = f"Run `{host.command('sweep')}`, and check that {SERVICE}-sweep.timer is running."
        yield Finding("warn", "sweep", "The mailboxes have never been swept.", remedy)


def remote_daemon(host: Installation) -> Iterator[Finding]:
    try:
        Client(host.settings, remote=True).call("sweep/begin", b"[]")
    except SpamdError as error:
        remedy = "Check feedback.server here, listen.http on the daemon's host, and feedback.secret_file on both."
        yield Finding("fail", "daemon", str(error), remedy)
    else:
        yield Finding("ok", "daemon", f"{host.settings.feedback.server} takes this host's reports and sweeps.")
