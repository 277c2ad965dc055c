"""Find OpenDKIM and OpenDMARC, and keep senders from writing results in their name.

The milters themselves remove only the forgeries that they can parse.
"""

import re
import socket
from itertools import pairwise

from spamd.host.installation import output_of, read_text
from spamd.host.setup.postfix import services
from spamd.host.setup.postfix.config import PostfixConfig, entries, words
from spamd.host.setup.postfix.neighbours import Neighbour, neighbours
from spamd.host.setup.steps import File, Step

FILE = "spamd-forged-results"
FOLLOWERS = ("mime_header_checks", "nested_header_checks")  # Unless they are set, these follow header_checks.
ON_ARRIVAL = "spamd_arrival_checks"  # A part of header_checks that is empty, except in services.ARRIVAL.
_SPF_SETTINGS = "/etc/postfix-policyd-spf-python/policyd-spf.conf"
_ONLY_SPF = r"spf=[a-z]+([[:space:]]+([a-z0-9=._-]+|[(][^()\\]*[)]))*$"


def checkers(config: PostfixConfig) -> dict[str, str]:
    """The milters that check incoming mail, each with the name that begins its headers."""
    keys = {
        key if (key := f"{each}/smtpd_milters") in config.written else "smtpd_milters"
        for each in config.inbound_services
    }
    found = {each.entry: _server_name(each, config) for each in neighbours(config) if each.key in keys}
    return {entry: name for entry, name in found.items() if re.fullmatch(r"[\w.-]+", name)}


def _server_name(milter: Neighbour, config: PostfixConfig) -> str:
    for program in "opendkim", "opendmarc":
        is_named = program in f"{milter.command[:1]} {milter.entry}"
        given = (path for option, path in pairwise(milter.command) if is_named and option in ("-x", "-c"))
        text = read_text(next(given, f"/etc/{program}.conf"))
        options = {name.lower(): value for name, value in re.findall(r"^[ \t]*(\w+)[ \t]+([^\s#]+)", text, re.M)}
        port = re.match(r"inet6?(:\d+)", options.get("socket", ""))
        if is_named or (port and not milter.command and words(milter.entry)[0].endswith(port[1])):
            break
    else:
        return ""
    if "v" not in options.get("mode", "sv").lower():  # It only signs.
        return ""
    name = options.get("authservid") or config.value("myhostname")
    return (socket.gethostname() if name == "HOSTNAME" else name).lower()


def spf_server(config: PostfixConfig) -> str:
    """The name in which policyd-spf writes Authentication-Results, if it does. Those pass header_checks too."""
    for service, row in config.services.items():
        command = re.search(r"/policyd-spf(?: (\S+))?$", " ".join(row[8:]))
        if command and any(f"/{service.partition('/')[0]}" in value for value in config.values.values()):
            options = dict(
                re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*([\w.-]+)", read_text(command[1] or _SPF_SETTINGS), re.M)
            )
            if options.get("Header_Type") == "AR":
                name = options.get("Authserv_Id", "HOSTNAME")
                return str(socket.gethostname() if name == "HOSTNAME" else name).lower()
    return ""


def _runs_header_checks(config: PostfixConfig) -> bool:
    return not any(
        "no_header_body_checks" in config.value("receive_override_options", service)
        or f"{config.value('cleanup_service_name', service)}/unix/header_checks" in config.written
        for service in config.inbound_services
    )


def _checks_headers_again(config: PostfixConfig) -> bool:
    """Whether another filter hands mail back through header_checks, which would then remove the true results."""
    filters = {config.value("content_filter", service).partition(":")[0] for service in config.inbound_services}
    filters -= {"", "spamd"}
    is_piped = any("pipe" in config.services.get(f"{transport}/unix", []) for transport in filters)
    skipping = any("no_header_body_checks" in config.values[key] for key in config.keys("receive_override_options"))
    return is_piped or (bool(filters) and not skipping)


def _cleanups(config: PostfixConfig) -> set[str]:
    return {config.value("cleanup_service_name", service) for service in config.inbound_services}


def removes(config: PostfixConfig, result: str) -> bool:
    """Asks Postfix's own tables what becomes of this Authentication-Results in incoming mail."""
    on_arrival = config.value(ON_ARRIVAL, services.ARRIVAL) if _cleanups(config) == {services.ARRIVAL_NAME} else ""
    for table in entries(f"{on_arrival} {config.value('header_checks')}"):
        if action := output_of("postmap", "-c", config.directory, "-q", f"Authentication-Results: {result}", table):
            return action.upper().startswith(("IGNORE", "STRIP", "REPLACE")) and _runs_header_checks(config)
    return False


def _table(config: PostfixConfig) -> str:
    return f"regexp:{config.directory}/{FILE}"


def sites_tables(config: PostfixConfig) -> list[str]:
    ours = _table(config), f"${ON_ARRIVAL}"
    return [entry for entry in entries(config.written.get("header_checks", "")) if entry not in ours]


def steps(config: PostfixConfig) -> tuple[list[Step], list[str]]:
    """The steps, and the names that can be believed after them."""
    if not (names := sorted(set(checkers(config).values()))):
        return [], []
    is_checked_again = _checks_headers_again(config)
    if not _runs_header_checks(config) or (is_checked_again and _cleanups(config) - {"cleanup", services.ARRIVAL_NAME}):
        note = (
            f"A sender can forge the DKIM and DMARC results of {', '.join(names)}, so those are not added to "
            "policy.authserv_ids. To remove forgeries, header_checks must run as mail comes in, and not again when a "
            "content filter hands it back. Once that is so, run this again."
        )
        return [Step(note, by_hand=True)], []
    others, ours, commands = sites_tables(config), _table(config), []
    # Attached messages must stay as they are, or the signature over them breaks.
    changes = {name: ", ".join(others) for name in FOLLOWERS if name not in config.written}
    if is_checked_again:
        commands = config.service(f"{services.ARRIVAL_NAME} unix n - n - 0 cleanup", {})
        changes |= {ON_ARRIVAL: "", f"{services.ARRIVAL}/{ON_ARRIVAL}": ours}
        changes |= {f"{service}/cleanup_service_name": services.ARRIVAL_NAME for service in config.inbound_services}
        ours = f"${ON_ARRIVAL}"
    rules = "".join(f"/^Authentication-Results:.*{name.replace('.', '[.]')}/ IGNORE\n" for name in names)
    if spf := spf_server(config):  # Without its result, OpenDMARC would refuse mail that passes by SPF alone.
        rules = f"if !/^Authentication-Results: {spf.replace('.', '[.]')}; {_ONLY_SPF}/\n{rules}endif\n"
    step = Step(
        f"Your milters check DKIM or DMARC. Before they run, remove results that a sender wrote as {', '.join(names)}.",
        [*commands, *config.setting({"header_checks": ", ".join([ours, *others])} | changes)],
        [File(f"{config.directory}/{FILE}", rules)],
        config.files,
    )
    return [step], names


def guarded_names(config: PostfixConfig) -> list[str]:
    return [name.replace("[.]", ".") for name in re.findall(r":\.\*(\S+)/", read_text(f"{config.directory}/{FILE}"))]
