"""File spam into Junk and teach on moves, beside whatever Sieve settings Dovecot already has."""

import pwd
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from spamd.host import spool as spooling
from spamd.host.installation import SERVICE, Installation, ask, plain, spool_folder
from spamd.host.setup.steps import File, Step, template
from spamd.mailboxes import folder_names

DIRECTORY = "/etc/dovecot"
VERSIONS = ("2.3", "2.4")


def installed_version() -> str:
    return "2.3" if ask("dovecot", "--version").startswith(("2.2", "2.3")) else "2.4"


def present_settings(directory: str) -> str:
    return ask("doveconf", "-c", f"{directory}/dovecot.conf", "-n")


def mail_accounts(present: str) -> list[str]:
    """The accounts that virtual users' mail belongs to."""
    if named := re.findall(r"(?:^\s*(?:mail_)?uid = |^\s*(?:args|\w+_fields) = .*\buid=)([\w.-]+)", present, re.M):
        return sorted(set(named))
    # A database or a file may name the account, and by custom it is this one.
    return [account.pw_name for account in pwd.getpwall() if account.pw_name == "vmail"]


def steps(host: Installation, directory: str, version: str, present: str) -> list[Step]:
    socket, spool, scripts = (
        plain(host.settings.socket_path),
        plain(str(spool_folder(host.settings))),
        f"{directory}/spamd",
    )
    values = dict(re.findall(r"^\s*(\w+) = (.*)$", present, re.M))
    programs = plain(values.get("sieve_pipe_bin_dir", scripts))
    hook = template(
        "spamd-report",
        socket=socket,
        spool=spool,
        largest=host.spamc_limit,
        most_reports=spooling.MOST_REPORTS,
        most_kib=spooling.MOST_KIB,
    )
    configuration = template(
        f"dovecot-{version}.conf",
        scripts=scripts,
        programs=programs,
        group=host.group,
        plugins=_with(values.get("sieve_plugins", ""), "sieve_imapsieve sieve_extprograms"),
        extensions=_with(values.get("sieve_global_extensions", ""), "+vnd.dovecot.pipe +special-use"),
        before=_free_key(values, "sieve_before{}", "", scripts),
        rule=_free_key(values, "imapsieve_mailbox{}_name", "1", scripts).removesuffix("_name"),
    )
    sieves = [File(f"{scripts}/{name}", template(name, **_folders())) for name in ("file-spam.sieve", "teach.sieve")]
    return [
        *host.socket_steps(socket),
        Step(
            f"While spamd is down, reports wait here. {SERVICE}-spool.timer teaches them later; without systemd, "
            f"have root's cron run this every minute:\n  {host.command('spool')}",
            [f"install -d -m 1730 -g {host.group} {spool}"],
        ),
        Step(
            f"For Dovecot {version}, with its Sieve plugin and spamc installed. Postfix or Exim must deliver "
            "through Dovecot's LMTP or dovecot-lda, or nothing files spam into Junk.",
            [
                *(f"sievec -c {directory}/dovecot.conf {sieve.path}" for sieve in sieves),
                f"chmod 644 {scripts}/*.svbin",
                "systemctl restart dovecot",
            ],
            [
                *sieves,
                File(f"{programs}/spamd-report", hook, "755"),
                File(f"{directory}/conf.d/99-spamd.conf", configuration),
            ],
        ),
    ]


def user_steps(host: Installation, accounts: Sequence[str], domains: Sequence[str]) -> list[Step]:
    """Make the user who moves a message the same user that the next one is scanned for."""
    trusted, known = host.settings.feedback.trusted_accounts, host.settings.users.domains
    wanted: dict[str, Any] = {}
    if set(accounts) - set(trusted):
        wanted["feedback"] = {"trusted_accounts": sorted({*accounts, *trusted})}
    if set(domains) - set(known):
        wanted["users"] = {"domains": sorted({*domains, *known})}
    note = (
        "The account that owns virtual users' mail (--account) must be in feedback.trusted_accounts to teach as them. "
        "If users log in as NAME but get mail as NAME@DOMAIN, that domain (--domain) must be in users.domains, "
        "or their own lessons miss their mail."
    )
    if not wanted:
        return [Step(note)]
    return [host.settings_step(note, wanted), Step("Apply those settings.", [f"systemctl reload {SERVICE}"])]


def _folders() -> dict[str, str]:
    """What the Sieve scripts are told of folders' names."""
    others = [prefix + name for prefix in ("", "INBOX.") for name in folder_names.names("junk")][1:]
    return {
        "junk": folder_names.sieve_pattern("junk"),
        "trash": folder_names.sieve_pattern("trash"),
        "other_junk_folders": "\n".join(f'  elsif mailboxexists "{name}" {{ fileinto "{name}"; }}' for name in others),
    }


def _with(present: str, needed: str) -> str:
    return " ".join(dict.fromkeys([*present.split(), *needed.split()]))


def _free_key(values: dict[str, str], pattern: str, first: str, scripts: str) -> str:
    """Dovecot 2.3 reads numbered settings up to the first gap. Take that, or the place that we took before."""
    keys = (pattern.format(number if number > 1 else first) for number in count(1))
    return next(key for key in keys if key not in values or scripts in values.get(key.replace("_name", "_before"), ""))
