"""File spam into Junk and teach on moves, beside whatever Sieve settings Dovecot already has."""

import glob
import os
import pwd
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from functools import partial
from itertools import count, islice

from msgspec.structs import replace

from spamd.host import spool as spooling
from spamd.host.installation import SERVICE, Installation, output_of, plain, read_text, spool_folder, trial_marker
from spamd.host.setup.steps import File, Step, template
from spamd.mailboxes import folder_names
from spamd.settings.editing import written_value
from spamd.settings.schema import Address

DIRECTORY = "/etc/dovecot"
VERSIONS = ("2.3", "2.4")
_SIEVES = ("mark-spam.sieve", "file-spam.sieve", "teach.sieve")
_SHELL = "/bin/sh"
_PROGRAMS = {"spamd-teach": "execute", "spamd-report": "pipe", "spamd-verdict": "execute"}
# The Sieve extensions that the scripts require.
_USUALLY_OFF = ("vnd.dovecot.pipe", "vnd.dovecot.execute", "editheader", "special-use")
_USUALLY_ON = ("copy", "environment", "fileinto", "mailbox", "regex", "variables", "imapsieve", "vnd.dovecot.imapsieve")
_UNREAD_AFTER_POP3 = "# Otherwise the sweep would take mail that POP3 fetched for read.\npop3_no_flag_updates = yes\n"
_RESTART = "systemctl restart dovecot"
_FIRST, _USUAL, _LAST = "conf.d/00-spamd.conf", "conf.d/99-spamd.conf", "spamd/99-spamd.conf"
_NUMBERED = {"before": "sieve_before{}", "after": "sieve_after{}", "rule": "imapsieve_mailbox{}_name"}
_INCLUDE = f"!include_try {_LAST}"


def installed_version() -> str:
    return "2.3" if output_of("dovecot", "--version").startswith(("2.2", "2.3")) else "2.4"


class DovecotConfig:
    """Dovecot's settings as doveconf shows them. Empty where there is no Dovecot."""

    def __init__(self, directory: str, text: str | None = None) -> None:
        self.directory, self.scripts, self.main = directory, f"{directory}/spamd", f"{directory}/dovecot.conf"
        self.text = output_of("doveconf", "-c", self.main, "-n") if text is None else text
        self.values: dict[str, str] = dict(re.findall(r"^\s*(\w+) = (.*)$", self.text, re.M))
        # Dovecot 2.3 cannot add to a plugin's setting, so ours hide the site's from doveconf.
        lines = _sites_lines(self.main, set()) if self.text else ()
        self.sites_values = {key.strip(): value.strip(' \t"') for key, _, value in (x.partition("=") for x in lines)}

    @property
    def has_pop3(self) -> bool:
        return bool(self.text) and "pop3" in output_of("doveconf", "-c", self.main, "protocols")

    @property
    def is_connected(self) -> bool:
        return f"{self.scripts}/" in self.text

    def mail_accounts(self) -> list[str]:
        """The accounts that virtual users' mail belongs to."""
        if named := re.findall(
            r"(?:^\s*(?:mail_)?uid = |^\s*(?:args|\w+_fields) = .*\buid=)([\w.-]+)", self.text, re.M
        ):
            return sorted(set(named))
        # A database or a file may name the account, and by custom it is this one.
        return [account.pw_name for account in pwd.getpwall() if account.pw_name == "vmail"]

    @property
    def folder_prefix(self) -> str:
        """Such as "INBOX.", on a site that came from Courier."""
        found = re.search(
            r"^namespace .*{\n(?:  .*\n)*?  inbox = yes\n(?:  .*\n)*?  prefix = ([\w./]+)$", self.text, re.M
        )
        return found[1] if found else ""

    def users_extensions(self) -> set[str]:
        """The Sieve extensions that users' own scripts may require."""
        if block := re.search(r"^sieve_extensions {\n((?:  .*\n)*)", self.text, re.M):
            words = [f"{'+' if on == 'yes' else '-'}{name}" for name, on in re.findall(r"(\S+) = (\w+)", block[1])]
        else:
            words = self.values.get("sieve_extensions", "").split()
        usual = _USUALLY_ON if all(word[0] in "+-" for word in words) else ()
        return {name for name in (*usual, *(word.lstrip("+") for word in words)) if f"-{name}" not in words}

    def programs(self, kind: str) -> str:
        return plain(self.values.get(f"sieve_{kind}_bin_dir", self.scripts))

    def starts_as_root(self, service: str) -> bool:
        return self.of_service(service, "user") in ("", "root")

    def of_service(self, service: str, name: str) -> str:
        found = re.search(rf"^service {service} {{\n(?:  .*\n)*?  {name} = (.*)", self.text, re.M)
        return found[1] if found else ""


def _access(host: Installation, config: DovecotConfig, version: str, service: str) -> str:
    if config.starts_as_root(service):
        # By number, so that logins still work if the group is deleted.
        return _adding(f"protocol {service}", "mail_access_groups", host.gid or host.group, version)
    # A service that never is root cannot change its own groups.
    if version == "2.3":
        usual = config.values.get("default_internal_group", "dovecot")
        present = (config.of_service(service, "extra_groups") or usual).replace("$default_internal_group", usual)
        return f"service {service} {{\n  extra_groups = {_with(present, host.group, ',')}\n}}"
    return _adding(f"service {service}", "extra_groups", host.group, version)


def _adding(section: str, name: str, value: object, version: str) -> str:
    line = f"{name} = ${name} {value}" if version == "2.3" else f"{name} {{\n    {value} = yes\n  }}"
    return f"{section} {{\n  {line}\n}}"


def _global_extensions(config: DovecotConfig, version: str) -> str:
    """Users' scripts cannot require a global extension, and Dovecot crashes on one that does. So list only ours."""
    theirs = config.users_extensions()
    needed = [name for name in (*_USUALLY_OFF, *_USUALLY_ON) if name not in theirs]
    if version != "2.3":
        return "\n".join(f"  {name} = yes" for name in needed)
    return _with(config.sites_values.get("sieve_global_extensions", ""), " ".join(f"+{name}" for name in needed))


def files(host: Installation, config: DovecotConfig, version: str) -> list[File]:
    """The Sieve scripts, the programs that they run, and last the settings."""
    address, scripts, values = host.spamc_address, config.scripts, config.sites_values
    policy = host.settings.policy
    files_all = policy.file_into_junk and all(each.file_into_junk is not False for each in policy.recipients.values())
    leaves_room = version == "2.3" and _reads_conf_d(config.directory)
    # Deliveries need the group only where there is no port to ask on.
    services = ["imap"] if isinstance(address, Address) else ["imap", "lmtp"]
    fill = partial(
        template,
        **_free_keys(values, leaves_room),
        junk=folder_names.sieve_pattern("junk"),
        when_down="" if files_all else ', "", "unanswered"',
        fetching=_UNREAD_AFTER_POP3 if config.has_pop3 else "",
        socket=plain(host.settings.socket_path),
        elsewhere=f"-U {address}" if isinstance(address, str) else f"-d {address.host} -p {address.port}",
        spool=plain(str(spool_folder(host.settings))),
        trial=plain(str(trial_marker(host.settings))),
        largest=host.spamc_limit,
        shell=_SHELL if "busybox" in os.path.realpath(_SHELL) else f"{_SHELL} -p",
        most_reports=spooling.MOST_REPORTS,
        most_kib=spooling.MOST_KIB,
        prefix=config.folder_prefix,
        scripts=scripts,
        pipe=config.programs("pipe"),
        execute=config.programs("execute"),
        access="\n".join(_access(host, config, version, service) for service in services),
        plugins=_with(values.get("sieve_plugins", ""), "sieve_imapsieve sieve_extprograms"),
        extensions=_global_extensions(config, version),
    )
    first = fill("dovecot-2.3-first.conf", **_free_keys(values, 0))
    return [
        *(File(f"{scripts}/{name}", fill(name)) for name in _SIEVES),
        *(File(f"{config.programs(kind)}/{name}", fill(name), "755") for name, kind in _PROGRAMS.items()),
        *([File(f"{config.directory}/{_FIRST}", first)] if leaves_room else []),
        File(_settings_file(config.directory), fill(f"dovecot-{version}.conf")),
    ]


def steps(host: Installation, config: DovecotConfig, version: str) -> list[Step]:
    including, filing = _including(config.directory), []
    if config.has_pop3 and written_value(host.config, "policy.file_into_junk") is None:
        policy = replace(host.settings.policy, file_into_junk=False)
        host = host._replace(settings=replace(host.settings, policy=policy))
        note = (
            "Dovecot serves POP3, whose users cannot see Junk. So spam is marked, but stays in the inbox. "
            "Set file_into_junk to true under policy.recipients for IMAP's users, or under policy for everyone."
        )
        filing = [Step(note, by_hand=True), host.settings_step("Hide no mail.", {"policy.file_into_junk": False})]
    return [
        *filing,
        *host.socket_steps(plain(host.settings.socket_path)),
        Step(
            "Go no further without the programs that the hooks need.",
            ["hash sievec spamc || { echo 'Install the packages dovecot-sieve and spamc first.' >&2; false; }"],
        ),
        Step(
            f"While spamd is down, reports wait here. {SERVICE}-spool.timer teaches them later; without systemd, "
            f"have root's cron run this every minute:\n  {host.command('spool')}",
            [f"install -d -m 1730 -g {host.group} {spool_folder(host.settings)}"],
        ),
        Step(
            f"For Dovecot {version}. Postfix or Exim must deliver "
            "through Dovecot's LMTP or dovecot-lda, or nothing files spam into Junk.",
            [
                *including,
                *(f"sievec -c {config.main} {config.scripts}/{name}" for name in _SIEVES),
                f"chmod 644 {config.scripts}/*.svbin",
                _RESTART,
            ],
            files(host, config, version),
            [config.main] if including else [],
        ),
    ]


def removal(config: DovecotConfig) -> list[Step]:
    programs = " ".join(f"{config.programs(kind)}/{name}" for name, kind in _PROGRAMS.items())
    scripts = " ".join(f"{config.scripts}/{name.removesuffix('.sieve')}.*" for name in _SIEVES)
    tidying = [f"rm -f {programs} {scripts}", f"rmdir {config.scripts} 2>/dev/null || true"]
    found = [
        Step(
            "Stop filing spam and reporting moves. Mail stays in the folders that it is in.",
            [*_excluding(config.directory), _RESTART, *tidying],
        )
    ]
    for pattern in _NUMBERED.values():
        keys = _keys(pattern)
        gap = next(key for key in keys if key not in config.sites_values)
        if later := next((key for key in islice(keys, 9) if key in config.sites_values), None):
            note = f"Dovecot stops reading at a gap, so renumber {later} and those after it, starting from {gap}."
            found.append(Step(note, by_hand=True))
    return found


def user_steps(host: Installation, accounts: Sequence[str], domains: Sequence[str]) -> list[Step]:
    """Make the user who moves a message the same user that the next one is scanned for."""
    trusted, known = host.settings.feedback.trusted_accounts, host.settings.users.domains
    wanted = {}
    if set(accounts) - set(trusted):
        wanted["feedback.trusted_accounts"] = sorted({*accounts, *trusted})
    if set(domains) - set(known):
        wanted["users.domains"] = sorted({*domains, *known})
    note = (
        "The account that owns virtual users' mail (--account) must be in feedback.trusted_accounts to teach as them. "
        "If users log in as NAME but get mail as NAME@DOMAIN, that domain (--domain) must be in users.domains, "
        "or their own lessons miss their mail."
    )
    return [host.settings_step(note, wanted) if wanted else Step(note)]


def _with(present: str, needed: str, between: str = " ") -> str:
    return between.join(dict.fromkeys(re.findall(r"[^\s,]+", f"{present} {needed}")))


def _keys(pattern: str) -> Iterator[str]:
    return (pattern.format("" if number == 1 and pattern.endswith("}") else number) for number in count(1))


def _free_keys(values: dict[str, str], skipped: int) -> dict[str, str]:
    """Dovecot 2.3 reads numbered settings up to the first gap. Take the next of each kind, past `skipped` free ones."""
    return {
        kind: next(islice((key for key in _keys(pattern) if key not in values), skipped, None)).removesuffix("_name")
        for kind, pattern in _NUMBERED.items()
    }


def _sites_lines(path: str, seen: set[str]) -> Iterator[str]:
    """The lines of a file and of those that it includes, without spamd's."""
    seen.add(path)
    for line in _lines(path):
        if not (pattern := _included(os.path.dirname(path), line)):
            yield line
        for included in sorted(set(map(os.path.realpath, glob.glob(pattern))) - seen):
            if not included.endswith(("/00-spamd.conf", "/99-spamd.conf")):
                yield from _sites_lines(included, seen)


def _reads_conf_d(directory: str) -> bool:
    lines = _lines(f"{directory}/dovecot.conf")
    return not lines or any(fnmatch(f"{directory}/{_FIRST}", _included(directory, line)) for line in lines)


def _settings_file(directory: str) -> str:
    """In conf.d, unless Dovecot reads something after that, or does not read it at all.

    It must be read last. In 2.3 its `protocol` sections would miss any mail_plugins that a later file sets, such as
    compression, encryption or quota.
    """
    lines, usual = _lines(f"{directory}/dovecot.conf"), f"{directory}/{_USUAL}"
    for number, line in enumerate(lines):
        if fnmatch(usual, pattern := _included(directory, line)):
            later_files = [path for path in glob.glob(pattern) if path > usual]
            if not any(map(_lines, later_files)) and not any(_sets(directory, each) for each in lines[number + 1 :]):
                return usual
    return f"{directory}/{_LAST}" if lines else usual


def is_read_last(directory: str) -> bool:
    if _settings_file(directory) == f"{directory}/{_USUAL}":
        return True
    return _lines(f"{directory}/dovecot.conf")[-1] == _INCLUDE and not os.path.exists(f"{directory}/{_USUAL}")


def _including(directory: str) -> list[str]:
    """The commands that make Dovecot read `_settings_file`, and only that one."""
    if _settings_file(directory) == f"{directory}/{_USUAL}":
        return []
    return [f"rm -f {directory}/{_USUAL}", _taking_out(directory, f"-e '$a {_INCLUDE}' ")]


def _excluding(directory: str) -> list[str]:
    paths = " ".join(f"{directory}/{name}" for name in (_FIRST, _USUAL, _LAST))
    is_included = _INCLUDE in _lines(f"{directory}/dovecot.conf")
    return [f"rm -f {paths}", *([_taking_out(directory)] if is_included else [])]


def _taking_out(directory: str, first: str = "") -> str:
    return f"sed -i {first}-e '\\,^{_INCLUDE}$,d' {plain(os.path.realpath(f'{directory}/dovecot.conf'))}"


def _lines(path: str) -> list[str]:
    lines = read_text(path).replace("\\\n", " ").splitlines()
    return [text for line in lines if (text := line.partition("#")[0].strip())]


def _included(directory: str, line: str) -> str:
    """The pattern of the files that a line includes, if any."""
    verb, *pattern = line.split(None, 1)
    return os.path.join(directory, pattern[0].strip('"')) if verb.startswith("!include") and pattern else ""


def _sets(directory: str, line: str) -> bool:
    pattern = _included(directory, line)
    return not pattern or line == _INCLUDE or any(map(_lines, glob.glob(pattern)))
