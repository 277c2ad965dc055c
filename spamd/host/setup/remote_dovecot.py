"""Set up a host that has Dovecot but no daemon, to report and sweep over the network."""

import os

from msgspec.structs import replace

from spamd.errors import ConfigError
from spamd.host.installation import ACCOUNT, RELOAD, Installation, plain
from spamd.host.setup.steps import Step
from spamd.settings.addresses import settle_server
from spamd.settings.loading import SYSTEM_FILE
from spamd.settings.problems import BadSetting


def opening(host: Installation, server: str) -> tuple[Installation, list[Step]]:
    """The first steps, and the installation as it is after them."""
    folder = os.path.dirname(host.config or SYSTEM_FILE)
    secret = plain(host.settings.feedback.secret_file or f"{folder}/feedback-secret")
    feedback = replace(host.settings.feedback, server=server, secret_file=secret)
    try:
        settle_server(feedback, folder)
    except BadSetting as error:
        raise ConfigError(str(error)) from None
    host = host._replace(settings=replace(host.settings, feedback=feedback))
    # With no daemon here, any account could take spamc's port, and Dovecot's hook would send it mail.
    wanted = {"feedback.server": server, "feedback.secret_file": secret, "listen.spamc": None}
    making = f"[ -s {secret} ] || (umask 077 && head -c 32 /dev/urandom | base64 >{secret})"
    return host, [host.settings_step("Where the daemon is.", wanted), Step("The secret, for root alone.", [making])]


def closing(host: Installation) -> list[Step]:
    there = f"{os.path.dirname(SYSTEM_FILE)}/feedback-secret"
    note = (
        f"Copy {host.settings.feedback.secret_file} to the daemon's host, and run this there. "
        f"Its listen.http must be reachable from here as {host.settings.feedback.server}.\n"
        f"  install -m 640 -g {ACCOUNT} feedback-secret {there}\n"
        f"  spamd config --set feedback.secret_file={there}\n"
        f"  {RELOAD}"
    )
    return [Step(note, by_hand=True), Step("Next, on this host: `spamd setup dovecot`.")]
