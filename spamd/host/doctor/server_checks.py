"""Whether Postfix or Exim hands every incoming message to spamd, once and unaltered, and with which other filters."""

import re
from collections.abc import Iterator

from spamd.host.doctor import Finding
from spamd.host.installation import Installation, read_text, trial_marker
from spamd.host.setup import exim
from spamd.host.setup.postfix import authentication, neighbours, services
from spamd.host.setup.postfix.config import (
    FILTERS,
    PostfixConfig,
    entries,
    leads_to_listener,
    leads_to_spamd,
    name_of,
    next_hop,
)
from spamd.host.setup.servers import Servers
from spamd.settings.schema import Address, Settings
from spamd.wording import listed

_POSTFIX_ADDS_BYTES = 4096  # Its Received header, after it has measured the message.
_SET_UP = "Apply `spamd setup postfix`."


def postfix_hook(host: Installation, config: PostfixConfig) -> Iterator[Finding]:
    settings, was_set_up = host.settings, host.directory_of("postfix")
    if not (limit := config.value("message_size_limit")).isdecimal():
        if was_set_up:
            yield Finding("fail", "postfix", f"postconf cannot read {config.directory}.", "Run `postfix check`.")
        return
    hooks = sorted({name_of(key) for key in config.hooks(settings)})
    if not hooks:
        text = f"Nothing in {config.directory} sends mail to a listener of spamd's."
        yield Finding("fail" if was_set_up else "warn", "postfix", text, _SET_UP)
    elif stale := [key for key in config.hooks(settings) if not leads_to_listener(config.values[key], settings)]:
        yield Finding("fail", "postfix", f"{stale[0]} still has the address that listen.milter had before.", _SET_UP)
    elif len({"transport" if hook.endswith("transport") else hook for hook in hooks}) > 1:
        yield Finding("warn", "postfix", f"Mail is scanned twice: {', '.join(hooks)}.", "Keep only one of those hooks.")
    elif missed := [service for service in config.inbound_services if not _is_scanned(service, config, settings)]:
        text = f"Mail that comes in by {missed[0]} is not scanned, since an option there switches {hooks[0]} off."
        yield Finding("fail", "postfix", text, f"{_SET_UP} Take no_milters out of receive_override_options.")
    else:
        yield Finding("ok", "postfix", f"Mail reaches spamd through {' and '.join(hooks)}.")
    if settings.policy.reject_score is not None and set(hooks) - {"smtpd_milters", "smtpd_proxy_filter"}:
        text = "Mail is refused after Postfix has queued it, so spam bounces to forged senders."
        yield Finding("warn", "postfix", text, "Unset policy.reject_score, or use the milter.")
    if set(hooks) - {"smtpd_milters"}:
        yield from _inherited(config, settings)
    if hooks:
        yield from _results(config, settings)
        yield from _blocking_milters(config, settings)
    yield _size(settings, int(limit))


def _is_scanned(service: str, config: PostfixConfig, settings: Settings) -> bool:
    names = [
        *FILTERS,
        *([] if "no_milters" in config.value("receive_override_options", service) else ["smtpd_milters"]),
    ]
    is_last_hop = any(key.endswith("_transport") for key in config.hooks(settings))
    return is_last_hop or any(leads_to_spamd(config.value(name, service), settings) for name in names)


def _inherited(config: PostfixConfig, settings: Settings) -> Iterator[Finding]:
    """Find main.cf's settings for other sites that the services to spamd and back would inherit."""
    pinned = {}
    for key in config.hooks(settings):
        if row := config.services.get(transport := f"{config.values[key].partition(':')[0]}/unix"):
            pinned[transport] = services.transport(row[7])
    if settings.relay and isinstance(address := next_hop(settings)[1], Address):
        pinned[f"{address.text}/inet"] = services.reinjection(address)
    for service in sorted(pinned.keys() & config.services.keys()):
        unpinned = [name for name in pinned[service] if f"{service}/{name}" not in config.written]
        harmful = [name for name in unpinned if name in config.written and config.value(name) != pinned[service][name]]
        if harmful:
            text = f"{service} in master.cf inherits {', '.join(harmful)} from main.cf, which can stall or alter mail."
            yield Finding("fail", "postfix", text, _SET_UP)
        elif unpinned:
            text = f"{service} in master.cf would inherit settings for other sites, such as {unpinned[0]}."
            yield Finding("warn", "postfix", text, _SET_UP)


def _results(config: PostfixConfig, settings: Settings) -> Iterator[Finding]:
    believed, checkers = {name.lower() for name in settings.policy.authserv_ids}, authentication.checkers(config)
    for name in sorted(set(checkers.values())):
        if name in believed and not authentication.removes(config, f"{name}; dkim=pass"):
            text = f"A sender can forge the results of {name}, since header_checks does not remove them."
            yield Finding("fail", "dkim", text, _SET_UP)
        elif believed and name not in believed:
            yield Finding("warn", "dkim", f"Your milters write results as {name}, which spamd ignores.", _SET_UP)
    if (spf := authentication.spf_server(config)) and authentication.removes(config, f"{spf}; spf=pass"):
        text = "header_checks removes policyd-spf's result, so OpenDMARC may refuse good mail."
        yield Finding("fail", "dkim", text, _SET_UP)
    milters = entries(config.value("smtpd_milters", next(iter(config.inbound_services), "")))
    ours = next((place for place, milter in enumerate(milters) if leads_to_spamd(milter, settings)), len(milters))
    if late := [milter for milter in milters[ours:] if milter in checkers]:
        yield Finding("warn", "dkim", f"spamd runs before {late[0]}, so it misses those results.", _SET_UP)


def _blocking_milters(config: PostfixConfig, settings: Settings) -> Iterator[Finding]:
    for entry in neighbours.absent_milters(config, settings):
        own = re.search(r"default_action\s*=\s*(\w+)", entry)
        if (own[1] if own else config.value("milter_default_action")) != "accept":
            text = f"Nothing listens for the milter {entry}, so Postfix does not deliver the mail that should pass it."
            remedy = "Start that milter. If the address was once spamd's, take it out of smtpd_milters."
            yield Finding("fail", "postfix", text, remedy)


def _size(settings: Settings, limit: int) -> Finding:
    ours, needed = settings.max_message_bytes, limit + _POSTFIX_ADDS_BYTES
    text = f"Postfix's message_size_limit is {f'{limit:,}' if limit else 'off'}, and max_message_bytes is {ours:,}."
    if limit and needed <= ours:
        return Finding("ok", "size", text)
    remedy = f"Set max_message_bytes to {needed} or more." if limit else f"Set message_size_limit well below {ours}."
    if settings.listen.smtp or settings.listen.lmtp:
        return Finding("fail", "size", f"{text} Mail past the SIZE that spamd advertises is bounced.", remedy)
    return Finding("warn", "size", f"{text} The largest mail passes unscanned.", remedy)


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
    for step in exim.frozen_mail_steps(host.settings, config):
        yield Finding("fail", "exim", "Exim bounces quarantined mail after a while.", step.note)


def trial(host: Installation, servers: Servers) -> Iterator[Finding]:
    going_live = f"{host.command('setup live')} | sh -e"
    marker = trial_marker(host.settings)
    if host.settings.policy.shadow:
        remedy = f"When `spamd compare` and `spamd status` satisfy you, run `{going_live}`."
        live = listed([name for name, section in host.settings.policy.recipients.items() if section.shadow is False])
        text = f"This is a trial, so spamd marks and files nothing{live and f', except for {live}'}."
        yield Finding("warn", "trial", text, remedy)
        if not marker.exists() and (servers.exim.is_connected or servers.dovecot.is_connected):
            text = "While spamd is down, Exim and Dovecot do not know of the trial."
            yield Finding("warn", "trial", text, f"install -D -m 644 /dev/null {marker}")
        return
    if marker.exists():
        yield Finding(
            "warn", "trial", "The trial has ended, but Exim and Dovecot were not told.", f"Run `{going_live}`."
        )
    names = [other.name for other in servers.other_filters(host.settings) if other.name]
    if names and servers.has_hook(host.settings) and not host.settings.policy.other_filter:
        text = f"Mail passes through {names[0]}, but spamd does not count its verdict."
        yield Finding("warn", "trial", text, f"Set policy.other_filter to {names[0].lower()}.")


def dkim_results(host: Installation, config: PostfixConfig) -> Iterator[Finding]:
    if host.settings.feedback.server:  # No mail is scanned here.
        return
    if names := host.settings.policy.authserv_ids:
        yield Finding("ok", "dkim", f"spamd reads the DKIM, SPF and DMARC results of {', '.join(names)}.")
    else:
        text = "policy.authserv_ids is empty, so spamd cannot tell a forged sender from a real one."
        remedy = "Install OpenDKIM or OpenDMARC and apply `spamd setup postfix` again, or apply `spamd setup exim`."
        if authentication.checkers(config):
            remedy = "Apply `spamd setup postfix` again, and do what it leaves to be done by hand."
        yield Finding("warn", "dkim", text, remedy)
