"""The three ways in which Postfix can hand mail to spamd."""

import re
import shlex
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

from spamd.errors import ConfigError
from spamd.filter.marking import QUARANTINE_HEADER
from spamd.host.installation import Installation, deferral_marker, milter_record, plain
from spamd.host.setup.postfix import authentication, services
from spamd.host.setup.postfix.config import (
    PostfixConfig,
    endpoint,
    entries,
    expanding_aliases,
    leads_to_spamd,
    name_of,
    next_hop,
    words,
)
from spamd.host.setup.steps import File, Step
from spamd.settings.editing import written_value
from spamd.settings.schema import Address

HOOKS = ("milter", "content-filter", "proxy")
_FOLLOWING = re.compile(r"\$[{(]?smtpd_milters\b[})]?")


def steps(host: Installation, config: PostfixConfig, hook: str | None, when_down: str | None) -> list[Step]:
    """A choice that is not given stays as it was."""
    listen, hooks = host.settings.listen, _HookSteps(host, config)
    hook = hook or hooks.in_use() or ("content-filter" if listen.smtp or listen.lmtp else "milter")
    if hook == "milter":
        hooking = hooks.milter(when_down or hooks.when_down())
    else:
        hooking = hooks.proxy() if hook == "proxy" else hooks.content_filter()
    others = " or ".join(f"--hook {other}" for other in HOOKS if other != hook)
    # Behind a proxy filter, milters see no content.
    guarding, servers = ([], []) if hook == "proxy" else authentication.steps(config)
    reloading = Step(f"Use only one hook. {others} prints another.", [config.reload])
    return [*hooking, *guarding, reloading, *host.trust_steps(servers), *_own_network_steps(host, config)]


def _own_network_steps(host: Installation, config: PostfixConfig) -> list[Step]:
    """Only plain networks are taken, and none if the list has exceptions."""
    listed, networks = config.value("mynetworks"), []
    for word in words(re.sub(r"[][]", "", listed)):
        with suppress(ValueError):
            networks += [word] if ip_network(word, strict=False).prefixlen else []
    if not networks or "!" in listed or written_value(host.config, "policy.own_networks") is not None:
        return []
    note = "Spare the mail that your own applications send from mynetworks. Mail that a gateway relays is still judged."
    return [host.settings_step(note, {"policy.own_networks": networks})]


class _HookSteps:
    def __init__(self, host: Installation, config: PostfixConfig) -> None:
        self._host, self._config = host, config

    def in_use(self) -> str | None:
        names = {"smtpd_milters": "milter", "smtpd_proxy_filter": "proxy"}
        found = {names.get(name_of(key), "content-filter") for key in self._config.hooks(self._host.settings)}
        return found.pop() if len(found) == 1 else None

    def when_down(self) -> str:
        settings = self._host.settings
        milters = [each for key in self._config.hooks(settings) for each in entries(self._config.values[key])]
        is_deferring = any("tempfail" in milter and leads_to_spamd(milter, settings) for milter in milters)
        return "defer" if is_deferring or deferral_marker(settings).exists() else "accept"

    def milter(self, when_down: str) -> list[Step]:
        (access, address), config = self._from_smtpd("milter"), self._config
        marker, record = plain(str(deferral_marker(self._host.settings))), milter_record(self._host.settings)
        marking = f"rm -f {marker}"
        if when_down == "defer" and self._host.settings.policy.shadow:
            when_down, marking = "defer once live", f"install -D -m 644 /dev/null {marker}"
        action, outcome = {
            "accept": ("accept", "mail is delivered unscanned (default_action); --when-down defer changes that"),
            "defer": ("tempfail", "senders are told to try again later (default_action)"),
            "defer once live": ("accept", "mail is delivered unscanned during the trial, and deferred after it"),
        }[when_down]
        lists, hooked = {}, [key for key in config.hooks(self._host.settings) if name_of(key) == "smtpd_milters"]
        for key in [*self._keys("smtpd_milters"), *(key for key in hooked if "$" not in config.written[key])]:
            present = entries(config.written.get(key, ""))
            others = [milter for milter in present if not leads_to_spamd(milter, self._host.settings)]
            lists[key] = ", ".join([*others, f"{{ {endpoint(address)}, default_action={action} }}"])
        note = f"Scan mail as it arrives, after any other milters. While spamd is down, {outcome}."
        # OpenDKIM's guides set this. It would have spamd judge what cron and webmail send, and mark it after signing.
        if _FOLLOWING.search(local := config.written.get("non_smtpd_milters", "")):
            theirs = ", ".join(entries(lists["smtpd_milters"])[:-1])
            lists["non_smtpd_milters"] = _FOLLOWING.sub(lambda _: theirs, local)
            note += " Mail from the sendmail command keeps the milters that it has, and no longer follows that list."
        recording = f"echo {shlex.quote(endpoint(address))} | install -D -m 644 /dev/stdin {plain(str(record))}"
        return [*access, config.step(note, [*config.setting(lists), marking, recording])]

    def content_filter(self) -> list[Step]:
        settings, config = self._host.settings, self._config
        # Only LMTP can pass on an LMTP server's reply for each recipient.
        is_last_hop = (settings.relay or "").startswith("lmtp:")
        protocol = "lmtp" if is_last_hop or (settings.listen.lmtp and not settings.listen.smtp) else "smtp"
        address, access = self._host.listener(protocol), []
        if isinstance(address, Address):
            target = f"spamd:{'inet:' if protocol == 'lmtp' else ''}[{address.host}]:{address.port}"
        elif protocol == "lmtp":
            target, access = f"spamd:{endpoint(address)}", self._join_group(address)
        else:
            raise ConfigError("Postfix's SMTP client cannot use a Unix socket. Set listen.smtp to HOST:PORT.")
        transport = config.step(
            "A transport that hands mail to spamd unaltered, whatever main.cf says of mail to other sites. "
            "While spamd is down, mail waits in the queue.",
            config.service(f"spamd unix - - n - - {protocol}", services.transport(protocol)),
        )
        if is_last_hop:
            note = "spamd passes mail on over LMTP, so it takes over the final delivery to local and virtual mailboxes."
            lines = config.setting({f"{name}_transport": target for name in ("mailbox", "virtual")})
            return [*access, transport, config.step(note, lines)]
        note = "Filter mail once it is queued. Leave policy.reject_score unset, or spam bounces to forged senders."
        return [*access, transport, *self._filtering("content_filter", target, note, **self._expanding_once())]

    def _expanding_once(self) -> dict[str, str]:
        """Aliases are expanded when mail comes back. Mail that skips the filter never does, and would bounce."""
        name, written = "receive_override_options", self._config.written
        theirs = expanding_aliases(written.get(name, ""))
        options = {name: ", ".join([*theirs, "no_address_mappings"])}
        for key in self._config.keys("content_filter"):
            own = key.removesuffix("content_filter") + name
            if not written[key] and key not in self._keys("content_filter") and own not in written:
                options[own] = ", ".join(theirs)
        return options

    def proxy(self) -> list[Step]:
        access, address = self._from_smtpd("smtp")
        if next_hop(self._host.settings)[0] != "smtp":
            raise ConfigError("A proxy filter must give mail back to Postfix. Set relay to smtp://127.0.0.1:10026.")
        note = (
            "Filter mail before it is queued. While spamd is down, senders are told to try again later. "
            "Postfix hides the content of such mail from milters, so DKIM milters stop working."
        )
        return [*access, *self._filtering("smtpd_proxy_filter", endpoint(address), note)]

    def _keys(self, name: str) -> list[str]:
        """An option in master.cf hides main.cf's, so on the way in it must be set there too."""
        overrides = (f"{service}/{name}" for service in self._config.inbound_services)
        return [name, *(key for key in overrides if key in self._config.written)]

    def _filtering(self, name: str, target: str, note: str, **more: str) -> list[Step]:
        address, config = next_hop(self._host.settings)[1], self._config
        if isinstance(address, str) or address.port == 25:
            raise ConfigError("relay must be a spare port for Postfix to listen on, such as smtp://127.0.0.1:10026.")
        for present in {config.values.get(key, "") for key in self._keys(name)} - {"", target}:
            if self._host.settings.policy.shadow and not leads_to_spamd(present, self._host.settings):
                raise ConfigError(f"This hook would replace {present}, which a trial must leave be. Use --hook milter.")
            note += f" This replaces {present}."
        listener = f"{plain(address.text)} inet n - n - - smtpd"
        return [
            Step(
                "Take scanned mail back without filtering it again, and hold what reaches policy.quarantine_score.",
                [
                    *config.service("spamd-cleanup unix n - n - 0 cleanup", services.cleanup(config.directory)),
                    *config.service(listener, services.reinjection(address)),
                ],
                [File(f"{config.directory}/{services.QUARANTINE_FILE}", f"/^{QUARANTINE_HEADER[0]}:/ HOLD\n")],
                config.files,
            ),
            config.step(note, config.setting(dict.fromkeys(self._keys(name), target) | more)),
        ]

    def _from_smtpd(self, listener: str) -> tuple[list[Step], Address | str]:
        """The steps that let smtpd reach a listener, and the address that it then uses."""
        address, config = self._host.listener(listener), self._config
        if isinstance(address, Address):
            return [], address
        access, queue = self._join_group(address), config.value("queue_directory") or "/var/spool/postfix"
        if Path(address).is_relative_to(queue):  # A relative path works inside the chroot and outside it.
            return access, str(Path(address).relative_to(queue))
        if jailed := [f"{key}/chroot = n" for key in config.chrooted_servers]:
            note = f"smtpd cannot see {address} from its chroot. To keep the chroot, use TCP or a path under {queue}."
            access.append(config.step(note, [config.postconf("-F", *jailed)]))
        return access, address

    def _join_group(self, path: str) -> list[Step]:
        joining = f"usermod -aG {self._host.group} {self._config.value('mail_owner') or 'postfix'}"
        return self._host.socket_steps(path) or [Step(f"Let Postfix open {path}.", [joining])]
