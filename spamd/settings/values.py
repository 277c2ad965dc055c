"""Check what a value's type alone cannot: the store's URL, networks, list entries, the tag and the scores."""

import re

from msgspec import UNSET

from spamd.settings.problems import BadSetting, quoted
from spamd.settings.schema import Feedback, Policy, RecipientPolicy, Settings

_LONGEST_TAG = 100
_DOMAIN = r"(?![\d.]+\Z)[\w-]+(?:\.[\w-]+)*"
_SENDER = rf'(?:\*?[@.]|[^\s@*<>,;"]+@)?{_DOMAIN}'
# Stricter than libpq, which takes the rest of a password with a bare @ or / for a host, and quotes it in errors.
_HOST = r"(?:\[[^\]@/]+\]|[^\s:@/?,\[]*)(?::\d+)?"
_STORE = rf"postgres(?:ql)?://(?:[^\s@/?]*@)?{_HOST}(?:,{_HOST})*(?:/[^\s@?]*)?(?:\?(?:[\w%]+=[^\s@&=]*(?:&|\Z))*)?"


def check_values(settings: Settings) -> None:
    store = settings.store
    if store is not None and (not re.fullmatch(_STORE, store) or re.search(r"%(?![0-9a-fA-F]{2})", store)):
        raise BadSetting(
            "store",
            "not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST/DATABASE, with any @ / ? & = % or space "
            "in the password percent-encoded, or null for SQLite.",
        )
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
    recipient = rf"[^\s,*@]+(?:@[^\s,*@]+)?|\*?[@.]{_DOMAIN}"
    _check_each("policy.recipients", list(policy.recipients), recipient, "one login, address or domain")
    sections: dict[str, Policy | RecipientPolicy] = {"policy": policy}
    sections |= {f"policy.recipients.{name}": section for name, section in policy.recipients.items()}
    lowest = min(section.required_score for section in sections.values() if section.required_score is not UNSET)
    for scope, section in sections.items():
        for name, entries in (("allow", section.allow), ("deny", section.deny)):
            _check_each(f"{scope}.{name}", entries, _SENDER, "an address or a domain, such as example.org")
        _check_scores(scope, section, section.required_score or lowest)
    _check_each("policy.authserv_ids", policy.authserv_ids, r"[^\s;,]+", "one name, such as mx.example.org")
    _check_networks("policy.allow_networks", policy.allow_networks)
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
