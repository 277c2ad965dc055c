"""Hook spamd into Postfix, keeping the milters that Postfix already has."""

import re
import shlex
from pathlib import Path

from spamd.errors import ConfigError
from spamd.filter.marking import QUARANTINE_HEADER
from spamd.host.installation import Installation, ask, destination, plain
from spamd.host.setup.steps import File, Step
from spamd.settings.schema import Address, Settings, parse_address

DIRECTORY = "/etc/postfix"
HOOKS = ("milter", "content-filter", "proxy")
# The first smtpd has already judged the client.
_REINJECTION = (
    "content_filter=",
    "smtpd_proxy_filter=",
    "smtpd_milters=",
    "receive_override_options=no_unknown_recipient_checks,no_milters",
    "cleanup_service_name=spamd-cleanup",
    "smtpd_tls_security_level=none",
    "smtpd_client_restrictions=",
    "smtpd_helo_restrictions=",
    "smtpd_sender_restrictions=",
    "smtpd_data_restrictions=",
    "smtpd_end_of_data_restrictions=",
    "smtpd_relay_restrictions=",
    "smtpd_recipient_restrictions=permit_mynetworks,reject",
)


def parameter(directory: str, name: str) -> str:
    return ask("postconf", "-c", directory, "-xh", name)


def local_domains(directory: str = DIRECTORY) -> list[str]:
    """The domains in which Postfix delivers NAME@DOMAIN to the login NAME."""
    entries = _words(parameter(directory, "mydestination"))
    return sorted({entry.lower() for entry in entries if re.fullmatch(r"(?!localhost)[\w-]+(\.[\w-]+)+", entry)})


def next_hop(settings: Settings) -> tuple[str, Address | str]:
    """The protocol and address of `relay`."""
    scheme, _, address = (settings.relay or "").partition("://")
    return scheme.lower(), destination(address)


def hooks_in_use(settings: Settings, directory: str) -> list[str]:
    """The parameters, in main.cf or master.cf, that send mail to one of spamd's listeners."""
    ends = set()
    for text in filter(None, (settings.listen.milter, settings.listen.smtp, settings.listen.lmtp)):
        address = parse_address(text)
        ends.add(f":{address.port}" if isinstance(address, Address) else Path(address).name)
    lines = ask("postconf", "-c", directory, "-nx") + "\n" + ask("postconf", "-c", directory, "-Px")
    found = re.findall(r"(?:^|/)(smtpd_milters|content_filter|smtpd_proxy_filter|\w+_transport) = (.*)", lines, re.M)
    return sorted({name for name, value in found if any(word.endswith(tuple(ends)) for word in _words(value))})


def _words(value: str) -> list[str]:
    return re.split(r"[\s,{}]+", value)


def steps(host: Installation, directory: str, hook: str | None, when_down: str) -> list[Step]:
    listen, postfix = host.settings.listen, _Postfix(host, directory)
    hook = hook or ("content-filter" if listen.smtp or listen.lmtp else "milter")
    if hook == "milter":
        hooking = postfix.milter(when_down)
    else:
        hooking = postfix.proxy() if hook == "proxy" else postfix.content_filter()
    others = " or ".join(f"--hook {other}" for other in HOOKS if other != hook)
    return [*hooking, Step(f"Use only one hook. {others} prints another.", [f"postfix -c {directory} reload"])]


def _endpoint(address: Address | str) -> str:
    if isinstance(address, str):
        return f"unix:{address}"
    return f"inet:{f'[{address.host}]' if ':' in address.host else address.host}:{address.port}"


class _Postfix:
    def __init__(self, host: Installation, directory: str) -> None:
        self._host, self._directory = host, directory

    def milter(self, when_down: str) -> list[Step]:
        access, address = self._from_smtpd("milter")
        present = re.findall(r"\{[^}]*\}|[^\s,]+", ask("postconf", "-c", self._directory, "-h", "smtpd_milters"))
        milters = [milter for milter in present if _endpoint(address) not in _words(milter)]
        action, outcome = {
            "accept": ("accept", "mail is delivered unscanned (default_action); --when-down defer changes that"),
            "defer": ("tempfail", "senders are told to try again later (default_action)"),
        }[when_down]
        milters.append(f"{{ {_endpoint(address)}, default_action={action} }}")
        note = f"Scan mail as it arrives, after any other milters. While spamd is down, {outcome}."
        return [*access, Step(note, [self._postconf("-e", f"smtpd_milters = {', '.join(milters)}")])]

    def content_filter(self) -> list[Step]:
        settings = self._host.settings
        # Only LMTP can pass on an LMTP server's reply for each recipient.
        is_last_hop = (settings.relay or "").startswith("lmtp:")
        protocol = "lmtp" if is_last_hop or (settings.listen.lmtp and not settings.listen.smtp) else "smtp"
        address, access = self._host.listener(protocol), []
        if isinstance(address, Address):
            target = f"spamd:{'inet:' if protocol == 'lmtp' else ''}[{address.host}]:{address.port}"
        elif protocol == "lmtp":
            target, access = f"spamd:{_endpoint(address)}", self._join_group(address)
        else:
            raise ConfigError("Postfix's SMTP client cannot use a Unix socket. Set listen.smtp to HOST:PORT.")
        options = ["send_xforward_command=yes", "line_length_limit=0", "generic_maps=", "tls_security_level=none"]
        transport = Step(
            "A transport that hands mail to spamd unaltered. While spamd is down, mail waits in the queue.",
            self._service(
                "spamd/unix",
                f"spamd unix - - n - - {protocol}",
                ["disable_mime_output_conversion=yes", *(f"{protocol}_{option}" for option in options)],
            ),
        )
        if is_last_hop:
            note = "spamd passes mail on over LMTP, so it takes over the final delivery to local and virtual mailboxes."
            lines = [f"{name}_transport = {target}" for name in ("mailbox", "virtual")]
            return [*access, transport, Step(note, [self._postconf("-e", *lines)])]
        note = "Filter mail once it is queued. Leave policy.reject_score unset, or spam bounces to forged senders."
        # Aliases are expanded when mail comes back, so that it happens only once.
        filtering = self._filtering("content_filter", target, note, "receive_override_options = no_address_mappings")
        return [*access, transport, *filtering]

    def proxy(self) -> list[Step]:
        access, address = self._from_smtpd("smtp")
        if next_hop(self._host.settings)[0] != "smtp":
            raise ConfigError("A proxy filter must give mail back to Postfix. Set relay to smtp://127.0.0.1:10026.")
        note = (
            "Filter mail before it is queued. While spamd is down, senders are told to try again later. "
            "Postfix hides the content of such mail from milters, so DKIM milters stop working."
        )
        return [*access, *self._filtering("smtpd_proxy_filter", _endpoint(address), note)]

    def _filtering(self, name: str, target: str, note: str, *lines: str) -> list[Step]:
        address = next_hop(self._host.settings)[1]
        if isinstance(address, str) or address.port == 25:
            raise ConfigError("relay must be a spare port for Postfix to listen on, such as smtp://127.0.0.1:10026.")
        if (present := parameter(self._directory, name)) not in ("", target):
            note += f" This replaces {present}."
        service = plain(_endpoint(address).removeprefix("inet:"))
        trusted = f"127.0.0.0/8,[::1]/128,{service.rpartition(':')[0]}"
        options = [*_REINJECTION, f"mynetworks={trusted}", f"smtpd_authorized_xforward_hosts={trusted}"]
        holding = File(f"{self._directory}/spamd-quarantine", f"/^{QUARANTINE_HEADER[0]}:/ HOLD\n")
        checks = [
            f"header_checks=regexp:{holding.path}",
            "mime_header_checks=",
            "nested_header_checks=",
            "body_checks=",
        ]
        return [
            Step(
                "Take scanned mail back without filtering it again, and hold what reaches policy.quarantine_score.",
                [
                    *self._service("spamd-cleanup/unix", "spamd-cleanup unix n - n - 0 cleanup", checks),
                    *self._service(f"{service}/inet", f"{service} inet n - n - - smtpd", options),
                ],
                [holding],
            ),
            Step(note, [self._postconf("-e", f"{name} = {target}", *lines)]),
        ]

    def _from_smtpd(self, listener: str) -> tuple[list[Step], Address | str]:
        """The steps that let smtpd reach a listener, and the address that it then uses."""
        address = self._host.listener(listener)
        if isinstance(address, Address):
            return [], address
        access, queue = self._join_group(address), parameter(self._directory, "queue_directory") or "/var/spool/postfix"
        if Path(address).is_relative_to(queue):  # A relative path works inside the chroot and outside it.
            return access, str(Path(address).relative_to(queue))
        services = [line.split() for line in ask("postconf", "-c", self._directory, "-M").splitlines()]
        if jailed := [f"{row[0]}/{row[1]}/chroot = n" for row in services if row[4] == "y" and row[7] == "smtpd"]:
            note = f"smtpd cannot see {address} from its chroot. To keep the chroot, use TCP or a path under {queue}."
            access.append(Step(note, [self._postconf("-F", *jailed)]))
        return access, address

    def _join_group(self, path: str) -> list[Step]:
        joining = f"usermod -aG {self._host.group} {parameter(self._directory, 'mail_owner') or 'postfix'}"
        return self._host.socket_steps(path) or [Step(f"Let Postfix open {path}.", [joining])]

    def _service(self, key: str, line: str, options: list[str]) -> list[str]:
        return [self._postconf("-M", f"{key} = {line}"), self._postconf("-P", *(f"{key}/{each}" for each in options))]

    def _postconf(self, flag: str, *lines: str) -> str:
        between = " \\\n  " if len(lines) > 1 else " "
        return between.join([f"postconf -c {self._directory} {flag}", *map(shlex.quote, lines)])
