"""Check what a value's type alone cannot, such as addresses, list entries and scores. Paths are made absolute."""

import os
import re
import socket
from contextlib import suppress

from msgspec import UNSET
from msgspec.structs import asdict

from spamd.settings.building import BadSetting, hide_passwords, quoted
from spamd.settings.schema import Address, Feedback, Policy, RecipientPolicy, Settings, parse_address

_LONGEST_SOCKET_PATH = 107
_RELAY_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT or lmtp:///SOCKET/PATH"
_LISTENER_FORMS = "HOST:PORT, such as 127.0.0.1:7830, a socket path with a / in it, or null for off"
_EVERY_ADDRESS = ("0.0.0.0", "::")
_LONGEST_TAG = 100
_DOMAIN = r"(?![\d.]+\Z)[\w-]+(?:\.[\w-]+)*"
RECIPIENT = rf"[^\s,*@]+(?:@[^\s,*@]+)?|\*?[@.]{_DOMAIN}"
_SENDER = rf'(?:\*?[@.]|[^\s@*<>,;"]+@)?{_DOMAIN}'
# Stricter than libpq, which takes the rest of a password with a bare @ or / for a host, and quotes it in errors.
_HOST = r"(?:\[[^\]@/]+\]|[^\s:@/?,\[]*)(?::\d+)?"
_STORE = rf"postgres(?:ql)?://(?:[^\s@/?]*@)?{_HOST}(?:,{_HOST})*(?:/[^\s@?]*)?(?:\?(?:[\w%]+=[^\s@&=]*(?:&|\Z))*)?"


def resolve_addresses(settings: Settings, base: str) -> None:
    """Relative paths start at `base`."""
    settings.state_dir = _absolute("state_dir", settings.state_dir, base)
    if settings.socket is not None:
        settings.socket = _absolute("socket", settings.socket, base)
    taken: dict[str, Address | str] = {"socket": _socket_path("socket", settings.socket_path)}
    for name, text in asdict(settings.listen).items():
        if text is None:
            continue
        key = f"listen.{name}"
        address: Address | str
        if "/" in text and not re.match(r"[^/]*:", text):
            address = _socket_path(key, _absolute(key, text, base))
            setattr(settings.listen, name, address)
        else:
            address = _host_and_port(key, text, _LISTENER_FORMS)
        for other, its in taken.items():
            if _covers(its, address) or _covers(address, its):
                raise BadSetting(key, f"{quoted(text)} is also the address of {other}. Give each its own.")
        taken[key] = address
    _resolve_relay(settings, taken)
    resolve_server(settings.feedback, base)


def resolve_server(feedback: Feedback, base: str) -> None:
    if feedback.secret_file is not None:
        feedback.secret_file = _absolute("feedback.secret_file", feedback.secret_file, base)
    if feedback.server is None:
        return
    found = re.fullmatch(r"https?://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(/[\w./-]*)?", feedback.server, re.I | re.A)
    if not found or int((found[2] or ":0")[1:]) > 65535:
        advice = f"{quoted(feedback.server)} is not a URL. Write http://HOST:PORT or https://HOST:PORT."
        raise BadSetting("feedback.server", advice)
    if feedback.secret_file is None:
        raise BadSetting("feedback.server", "this needs feedback.secret_file, with the same secret as the daemon's.")


def _resolve_relay(settings: Settings, listeners: dict[str, Address | str]) -> None:
    if settings.relay is None:
        if needing := next((key for key in ("listen.smtp", "listen.lmtp") if key in listeners), None):
            raise BadSetting("relay", f"{needing} needs a next hop for its mail. Set relay to {_RELAY_FORMS}.")
        return
    scheme, _, rest = settings.relay.partition("://")
    scheme, rest = scheme.lower(), rest.removesuffix("/")
    hop: Address | str
    if scheme == "lmtp" and rest.startswith("/"):
        hop = _socket_path("relay", _absolute("relay", rest, "/"))
    elif scheme in ("smtp", "lmtp") and "@" not in rest:
        hop = _host_and_port("relay", rest, _RELAY_FORMS)
    else:
        raise BadSetting("relay", f"{quoted(settings.relay)} is not a next hop. Write {_RELAY_FORMS}.")
    settings.relay = f"{scheme}://{rest}"
    is_local = isinstance(hop, str) or hop.host.startswith("127.") or hop.host in ("::1", *_EVERY_ADDRESS)
    for key, address in listeners.items():
        if address == hop or (is_local and (_covers(address, hop) or _covers(hop, address))):
            raise BadSetting("relay", f"this is spamd's own {key}, so mail would loop. Name the next mail server.")


def _absolute(key: str, path: str, base: str) -> str:
    if not (path.strip() and path.isprintable()):
        raise BadSetting(key, f"{quoted(path)} is not a path. Write one, or leave the key out.")
    expanded = os.path.expanduser(path)
    if expanded.startswith(("~", "$")) or "://" in path or hide_passwords(path) != path:
        raise BadSetting(key, f"{quoted(path)} does not lead to a file. Write the path in full, without variables.")
    return os.path.abspath(os.path.join(base, expanded))


def _socket_path(key: str, path: str) -> str:
    if (size := len(os.fsencode(path))) > _LONGEST_SOCKET_PATH:
        raise BadSetting(
            key,
            f"{path} is {size} bytes long, and a socket allows {_LONGEST_SOCKET_PATH}. Set {key} to a shorter path.",
        )
    return path


def _host_and_port(key: str, text: str, forms: str) -> Address:
    """The host comes back in one spelling, for comparing."""
    with suppress(ValueError, OSError):
        if isinstance(address := parse_address(text), Address):
            host = address.host.lower()
            if ":" in host or host.replace(".", "").isdecimal():
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                packed = socket.inet_pton(family, host.partition("%")[0])
                return Address(socket.inet_ntop(family, packed), address.port)
            if re.fullmatch(r"(?:[\w-]{1,63}(?:\.|\Z))+", host):
                return Address("127.0.0.1" if host == "localhost" else host, address.port)
    raise BadSetting(key, f"{quoted(text)} is not an address. Write {forms}.")


def _covers(listener: Address | str, address: Address | str) -> bool:
    if isinstance(listener, str) or isinstance(address, str):
        return listener == address
    hosts = (address.host, "::") if ":" in address.host else (address.host, *_EVERY_ADDRESS)
    return listener.port == address.port and listener.host in hosts


def check_values(settings: Settings) -> None:
    store = settings.store
    if store is not None and (not re.fullmatch(_STORE, store) or re.search(r"%(?![0-9a-fA-F]{2})", store)):
        raise BadSetting(
            "store",
            "not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST/DATABASE, with any @ / ? & = % or space "
            "in the password percent-encoded, or null for SQLite.",
        )
    if settings.admin_address is not None:
        _check_each("admin_address", [settings.admin_address], r"[^\s,]+", "one login or address")
    _check_policy(settings.policy)
    _check_networks("feedback.networks", settings.feedback.networks)
    _check_each("feedback.trusted_accounts", settings.feedback.trusted_accounts, r"[^\s,]+", "one login or uid")
    _check_teaching_addresses(settings.feedback)
    _check_networks("mail_servers.networks", settings.mail_servers.networks)
    _check_each("mail_servers.accounts", settings.mail_servers.accounts, r"[^\s,]+", "one login or uid")
    _check_each("users.domains", settings.users.domains, rf"[@.]?{_DOMAIN}\.?", "a domain, such as example.org")
    aliases = settings.users.aliases
    _check_each("users.aliases", [*aliases, *aliases.values()], r"[^,]+", "one login or address")
    if re.search(r"[@\s]|[^\W_]", settings.users.tag_delimiters):
        raise BadSetting(
            "users.tag_delimiters", 'this would cut ordinary names short. Write punctuation, such as "+-".'
        )


def _check_policy(policy: Policy) -> None:
    _check_each("policy.recipients", list(policy.recipients), RECIPIENT, "one login, address or domain")
    sections: dict[str, Policy | RecipientPolicy] = {"policy": policy}
    sections |= {f"policy.recipients.{name}": section for name, section in policy.recipients.items()}
    lowest = min(section.required_score for section in sections.values() if section.required_score is not UNSET)
    for scope, section in sections.items():
        for name, entries in (("allow", section.allow), ("deny", section.deny)):
            _check_each(f"{scope}.{name}", entries, _SENDER, "an address or a domain, such as example.org")
        _check_scores(scope, section, section.required_score or lowest)
    _check_each("policy.authserv_ids", policy.authserv_ids, r"[^\s;,]+", "one name, such as mx.example.org")
    _check_networks("policy.allow_networks", policy.allow_networks)
    _check_networks("policy.own_networks", policy.own_networks)
    tag = policy.subject_tag
    if not (tag.isascii() and tag.isprintable() and len(tag) <= _LONGEST_TAG):
        raise BadSetting("policy.subject_tag", f'write one line of up to {_LONGEST_TAG} ASCII characters, as "[SPAM]".')


def _check_scores(scope: str, section: Policy | RecipientPolicy, required: float) -> None:
    quarantine, reject = section.quarantine_score, section.reject_score
    for name, score in (("quarantine_score", quarantine), ("reject_score", reject)):
        if isinstance(score, float) and score < required:
            raise BadSetting(
                f"{scope}.{name}", f"{score:g} would stop mail that is not spam. Write at least {required:g}, or null."
            )
    if quarantine and reject and quarantine > reject:
        raise BadSetting(
            f"{scope}.quarantine_score",
            f"mail is refused at {reject:g}, so none would be held. Set it below reject_score.",
        )


def _check_teaching_addresses(feedback: Feedback) -> None:
    reports, keys = feedback.report_addresses, dict[str, str]()
    lists = {"report_addresses.spam": reports.spam, "report_addresses.ham": reports.ham, "traps": feedback.traps}
    for name, addresses in lists.items():
        _check_each(key := f"feedback.{name}", addresses, rf'[^\s@*<>,;"]+@{_DOMAIN}', "one whole address")
        for address in addresses:
            if (other := keys.setdefault(address.strip().lower(), key)) != key:
                raise BadSetting(key, f"{quoted(address)} is also in {other}. Give each its own address.")


def _check_each(key: str, entries: list[str], pattern: str, form: str) -> None:
    for entry in entries:
        if not (entry.isprintable() and re.fullmatch(pattern, entry.strip())):
            raise BadSetting(key, f"bad entry {quoted(entry)}. Write each as {form}.")


def _check_networks(key: str, networks: list[str]) -> None:
    for network in networks:
        import ipaddress  # Most files name no network, and every command loads them.

        try:
            ipaddress.ip_network(network, strict=False)
        except ValueError:
            raise BadSetting(key, f"{quoted(network)} is not a network. Write one such as 192.0.2.0/24.") from None
