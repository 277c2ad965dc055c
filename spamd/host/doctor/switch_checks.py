"""Checks of how far the switch to spamd has come: Exim's hook, the trial, other filters and DKIM results."""

from collections.abc import Iterator

from spamd.host.doctor import Finding
from spamd.host.installation import Installation, read_text, trial_marker
from spamd.host.setup import exim
from spamd.host.setup.servers import Servers


def exim_hook(host: Installation, config: exim.EximConfig) -> Iterator[Finding]:
    remedy = "Apply `spamd setup exim`."
    if not (config.is_connected or host.directory_of("exim")):
        if config.lines("acl_smtp_rcpt") and not host.directory_of("postfix"):
            yield Finding("warn", "exim", f"Exim in {config.directory} is not connected to spamd.", remedy)
        return
    files = [file for step in exim.steps(host, config, config.when_down) for file in step.files]
    stale = [file.path for file in files if read_text(file.path) != file.content]
    if not config.includes_spamd:
        yield Finding("fail", "exim", f"Exim's settings in {config.directory} do not include spamd's.", remedy)
    elif stale:
        yield Finding("fail", "exim", f"{stale[0]} is missing, or from another release or other settings.", remedy)
    else:
        yield Finding("ok", "exim", "Exim asks spamd about incoming mail.")


def trial(host: Installation, servers: Servers) -> Iterator[Finding]:
    going_live = f"{host.command('setup live')} | sh -e"
    marker = trial_marker(host.settings)
    if host.settings.policy.shadow:
        remedy = f"When `spamd compare` and `spamd status` satisfy you, run `{going_live}`."
        yield Finding("warn", "trial", "This is a trial, so spamd marks and files nothing.", remedy)
        if not marker.exists() and (servers.exim.is_connected or servers.dovecot.is_connected):
            text = "While spamd is down, Exim and Dovecot do not know of the trial."
            yield Finding("warn", "trial", text, f"install -D -m 644 /dev/null {marker}")
        return
    if marker.exists():
        yield Finding(
            "warn", "trial", "The trial has ended, but Exim and Dovecot were not told.", f"Run `{going_live}`."
        )
    for other in servers.other_filters(host.settings) if servers.has_hook(host.settings) else ():
        if other.only_judges_spam:
            yield Finding("warn", "trial", f"Mail still passes through {other}.", f"Run `{going_live}`.")


def authentication(host: Installation) -> Iterator[Finding]:
    if host.settings.feedback.server:  # No mail is scanned here.
        return
    if names := host.settings.policy.authserv_ids:
        yield Finding("ok", "dkim", f"spamd reads the DKIM, SPF and DMARC results of {', '.join(names)}.")
    else:
        text = "policy.authserv_ids is empty, so spamd cannot tell a forged sender from a real one."
        remedy = "Install OpenDKIM or OpenDMARC and apply `spamd setup postfix` again, or apply `spamd setup exim`."
        yield Finding("warn", "dkim", text, remedy)
