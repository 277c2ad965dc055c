"""Hook spamd into Exim's ACLs. Exim asks only for a report, so the ACL acts on it and writes the headers."""

import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from spamd.errors import ConfigError
from spamd.host.installation import Installation, output_of, plain, read_text, trial_marker
from spamd.host.setup.other_filters import OtherFilter, name_in
from spamd.host.setup.steps import File, Step, template
from spamd.settings.schema import Address, Settings

DIRECTORY = "/etc/exim4"
_OUR_FILES = ("spamd.main", "spamd.acl", "spamd.mail", "spamd.dkim", "conf.d/main/00_spamd")
_REPORT = r"\N^(?:shadow )?(\w+): (\S+) points, (\S+) required \((\w+)\)(?:, (\w+))?\N"
_LAST_SIGNER = "spamd.invalid"
_SET_ASIDE = "#before-spamd "
_DEBIANS_MAIL_ACL = {"acl_smtp_mail": "MAIN_ACL_CHECK_MAIL", "MAIN_ACL_CHECK_MAIL": "acl_check_mail"}
_TIMEOUT = "MAIN_TIMEOUT_FROZEN_AFTER"
_DEFERRAL = "Filter unavailable, try later"
_RELOAD = "systemctl reload exim4"


class _Line(NamedTuple):
    path: str
    value: str


class EximConfig:
    """The site's own files, read as text. Exim's tools show neither macros nor where an option is set."""

    def __init__(self, directory: str) -> None:
        self.directory, self._texts = directory, {}
        patterns = ("*.conf", "exim4.conf.*", "configure", "conf.d/*/*")
        for path in sorted({path for pattern in patterns for path in Path(directory).glob(pattern)}):
            if not re.search(r"before-spamd|dpkg-|~$|00_spamd$", path.name):
                self._texts[str(path)] = read_text(path)
        for line in self.lines("CHECK_DATA_LOCAL_ACL_FILE"):
            self._texts[self.data_acl(line)] = read_text(self.data_acl(line))

    @property
    def is_connected(self) -> bool:
        return os.path.exists(f"{self.directory}/spamd.acl")

    @property
    def when_down(self) -> str:
        return "defer" if _DEFERRAL in read_text(f"{self.directory}/spamd.acl") else "accept"

    @property
    def includes_spamd(self) -> bool:
        """Debian reads one of two files, as update-exim4.conf.conf chooses."""
        folder = self.directory
        if os.path.exists(choice := f"{folder}/update-exim4.conf.conf"):
            is_split = re.search(r"^dc_use_split_config=.?true", read_text(choice), re.M)
            text = read_text(f"{folder}/{_OUR_FILES[-1] if is_split else 'exim4.conf.localmacros'}")
        else:
            text = "\n".join(content for path, content in self._texts.items() if not path.endswith("localmacros"))
        return bool(re.search(r"^\s*\.include.*(spamd\.main|00_spamd)", text, re.M))

    def lines(self, name: str) -> list[_Line]:
        """Where an option, a macro or an ACL's condition is given a value."""
        verb = "(?:(?:warn|deny|accept|defer|drop|require)[ \t]+)?"
        setting = re.compile(rf"^(?:{_SET_ASIDE})?[ \t]*{verb}!?{name}[ \t]*==?[ \t]*(.*)", re.M)
        return [_Line(path, value.strip()) for path, text in self._texts.items() for value in setting.findall(text)]

    def data_acl(self, line: _Line) -> str:
        return line.value.replace("CONFDIR", self.directory)

    def paths_with(self, text: str) -> list[str]:
        return [path for path, content in self._texts.items() if text in content]

    def other_filters(self) -> list[OtherFilter]:
        addresses = " ".join(line.value for line in self.lines("spamd_address"))
        found = [
            OtherFilter(name_in(addresses) or "SpamAssassin", f"`spam =` in {line.path}") for line in self.lines("spam")
        ]
        for line in self.lines("(?:transport_filter|local_scan_path|command)"):
            if name := name_in(line.value):
                found.append(OtherFilter(name, line.path))
        return list(dict.fromkeys(found))

    @property
    def has_debians_frozen_timeout(self) -> bool:
        """Whether timeout_frozen_after comes from Debian's macro, and the site has left that alone."""
        defined, defaults = {line.path for line in self.lines(_TIMEOUT)}, self.paths_with(f".ifndef {_TIMEOUT}")
        return bool(defaults) and defined <= set(defaults)

    def server_name(self) -> str:
        """What $primary_hostname is."""
        for line in self.lines("primary_hostname"):
            if re.fullmatch(r"[a-z0-9.-]+", line.value):
                return line.value
        name = output_of("exim4", "-n", "-bP", "primary_hostname") or output_of("exim", "-n", "-bP", "primary_hostname")
        return (name or socket.getfqdn()).lower()


def steps(host: Installation, config: EximConfig, when_down: str) -> list[Step]:
    if "Support for" in (built := output_of("exim4", "-bV")) and "Content_Scanning" not in built:
        raise ConfigError("This Exim has no `spam` condition. On Debian, install exim4-daemon-heavy first.")
    directory, address = config.directory, host.spamc_address
    main, acl, mail, dkim, split = (f"{directory}/{name}" for name in _OUR_FILES)
    if isinstance(address, Address):
        # A colon in an IPv6 address would end the list's item.
        server, access = f"{address.host.replace(':', '::')} {address.port}", []
    else:
        joining = Step(f"Let Exim open {address}.", [f"usermod -aG {host.group} Debian-exim"])
        server, access = address, host.socket_steps(address) or [joining]
    theirs = config.lines("spamd_address")
    if config.lines("spam"):  # Exim has one address for every `spam` condition.
        server = f"${{if def:acl_m_spamd_asking {{{server}}}{{{theirs[0].value if theirs else '127.0.0.1 783'}}}}}"
    options, edits, commands = [f"spamd_address = {server}"], [line.path for line in theirs], []
    commands += [f"sed -i 's/^[ \\t]*spamd_address[ \\t]*=/{_SET_ASIDE}&/' {plain(path)}" for path in edits]

    if not (own_acls := {config.data_acl(line) for line in config.lines("CHECK_DATA_LOCAL_ACL_FILE")}):
        options.append(f"CHECK_DATA_LOCAL_ACL_FILE = {acl}")
    if config.has_debians_frozen_timeout:
        options.append(f"# Quarantined mail is frozen, and must not be bounced.\n{_TIMEOUT} = 0s")
    includes = {f"{directory}/exim4.conf.localmacros": main} | dict.fromkeys(own_acls - {acl}, acl)
    for path, ours in includes.items():
        commands.append(f"grep -qsF {ours} {plain(path)} || printf '\\n.include %s\\n' {ours} >> {path}")

    checking, by_hand = _checking(config, mail, dkim)
    outcome = {
        "accept": "mail is delivered unscanned (defer_ok). With --when-down defer, senders would retry instead",
        "defer": "senders are told to try again later, except during a trial",
    }[when_down]
    return [
        *access,
        Step(
            f"Scan mail as it arrives. While spamd is down, {outcome}. "
            "Run this again after changing policy.subject_tag, scan_authenticated or other_filter.",
            files=[
                File(main, template("exim.main", options="\n".join([*options, *checking]))),
                File(acl, _acl(host.settings, config, when_down) + template("exim.sent", socket=_socket(address))),
                File(mail, template("exim.mail")),
                File(dkim, template("exim.dkim", last_signer=_LAST_SIGNER)),
            ],
        ),
        *by_hand,
        *frozen_mail_steps(host.settings, config),
        Step(
            "Include them in Debian's configuration, whether split or not. On other systems, include "
            f"{main} in the main section, and {acl} just before the DATA ACL's last `accept`.",
            [*commands, _RELOAD],
            [File(split, f".include {main}\n")],
            [*edits, *includes],
        ),
        *([] if by_hand else host.trust_steps([config.server_name()])),
    ]


def frozen_mail_steps(settings: Settings, config: EximConfig) -> list[Step]:
    """For a site that quarantines mail, and has set a timeout of its own."""
    sections = [settings.policy, *settings.policy.recipients.values()]
    lines = [] if config.has_debians_frozen_timeout else config.lines(f"(?:timeout_frozen_after|{_TIMEOUT})")
    own = [line.path for line in lines if re.search("[1-9]", line.value)]
    own = [path for path in own if path not in config.paths_with(f".ifndef {_TIMEOUT}")]
    if not (own and any(getattr(section, "quarantine_score", None) for section in sections)):
        return []
    return [Step(f"Set the timeout for frozen mail in {own[0]} to 0s, so that quarantined mail stays.", by_hand=True)]


def _checking(config: EximConfig, mail: str, dkim: str) -> tuple[list[str], list[Step]]:
    """The options that put Exim's own results in place of a sender's, and what the site's own ACLs leave to do."""
    options, missing = [], []
    set_here = {name: {line.value for line in config.lines(name)} for name in _DEBIANS_MAIL_ACL}
    # Each file is run for its effect, and the ACL that then decides is the usual one.
    if not any(set_here.values()):
        options.append(f"acl_smtp_mail = ${{acl{{{mail}}}}}accept")
    elif all(set_here[name] == {value} for name, value in _DEBIANS_MAIL_ACL.items()):
        options.append(f"MAIN_ACL_CHECK_MAIL = ${{acl{{{mail}}}}}acl_check_mail")
    elif not config.paths_with(mail):
        missing.append(f"Put `.include {mail}` first in your MAIL ACL.")
    if not config.lines("(?:acl_smtp_dkim|dkim_verify_signers)"):
        options += [
            f"acl_smtp_dkim = ${{acl{{{dkim}}}{{SPAMD_SPF}}}}accept",
            f"dkim_verify_signers = $dkim_signers : {_LAST_SIGNER}",
        ]
    elif not config.paths_with(dkim):
        missing.append(f"Put `.include {dkim}` first in your DKIM ACL, and {_LAST_SIGNER} last in dkim_verify_signers.")
    note = "Your own ACLs are in the way of giving spamd Exim's DKIM results, and of removing forged ones."
    return options, [Step(" ".join([note, *missing, "Then run this again."]), by_hand=True)] if missing else []


def _socket(address: Address | str) -> str:
    """As ${readsocket} takes it."""
    return f"inet:{address.text}" if isinstance(address, Address) else address


def _acl(settings: Settings, config: EximConfig, when_down: str) -> str:
    senders = "" if settings.policy.scan_authenticated else "  !authenticated = *\n"
    if config.lines("hostlist relay_from_hosts") and config.lines("domainlist local_domains"):
        senders += template("exim.own")
    tagging = ""
    if tag := settings.policy.subject_tag.strip():
        # As escapes, so that no character of the tag is taken for an expansion or a macro.
        text = "".join(f"\\x{byte:02x}" for byte in tag.encode())
        tagging = (
            f"  condition = ${{if !eq{{${{length_{len(tag)}:$h_subject:}}}}{{{text}}}}}\n"
            f"  remove_header = Subject\n  add_header = Subject: {text}$rh_subject:\n"
        )
    trial = plain(str(trial_marker(settings)))
    # Both mean no user. Exim would reuse the answer that another filter gave under the same name.
    user = "spamd" if config.lines("spam") else "nobody"
    acl = template("exim.acl", user=user, senders=senders, report=_REPORT, trial=trial, tagging=tagging)
    if config.lines("spam") and settings.policy.other_filter:
        acl += template("exim.other", name=settings.policy.other_filter)
    if when_down == "defer":
        conditions = "  condition = ${if !def:acl_m_spamd}\n  condition = ${if eq{$acl_m_spamd_mode}{live}}\n"
        acl += f"\ndefer\n{senders}{conditions}  message = {_DEFERRAL}\n"
    return acl


def removal(host: Installation, config: EximConfig) -> list[Step]:
    ours = f"{config.directory}/spamd[.]"
    edited = sorted({*config.paths_with(f".include {config.directory}/spamd."), *config.paths_with(_SET_ASIDE)})
    commands = [f"sed -i -e '\\,^[ \\t]*[.]include {ours},d' -e 's/^{_SET_ASIDE}//' {plain(path)}" for path in edited]
    files = " ".join(f"{config.directory}/{name}" for name in _OUR_FILES)
    note = "Stop asking spamd. Mail that it quarantined stays frozen in the queue."
    return [Step(note, [*commands, f"rm -f {files}", _RELOAD]), *host.trust_steps([config.server_name()], False)]
