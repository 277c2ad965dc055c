"""Find OpenDKIM and OpenDMARC, and keep senders from writing results in their name."""

import re
import socket
from itertools import pairwise

from spamd.host.installation import output_of, read_text
from spamd.host.setup.postfix.config import PostfixConfig, entries, words
from spamd.host.setup.postfix.neighbours import Neighbour, neighbours
from spamd.host.setup.steps import File, Step

FILE = "spamd-forged-results"
FOLLOWERS = ("mime_header_checks", "nested_header_checks")  # Unless they are set, these follow header_checks.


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


def _runs_header_checks(config: PostfixConfig) -> bool:
    return not any(
        "no_header_body_checks" in config.value("receive_override_options", service)
        or f"{config.value('cleanup_service_name', service)}/unix/header_checks" in config.written
        for service in config.inbound_services
    )


def _checks_headers_again(config: PostfixConfig) -> bool:
    """Whether another filter hands mail back through header_checks, which would then remove the true results."""
    filters = {config.value("content_filter", service).partition(":")[0] for service in config.inbound_services} - {
        "",
        "spamd",
    }
    is_piped = any("pipe" in config.services.get(f"{transport}/unix", []) for transport in filters)
    skipping = any("no_header_body_checks" in config.values[key] for key in config.keys("receive_override_options"))
    return is_piped or (bool(filters) and not skipping)


def removes_forgeries(config: PostfixConfig, name: str) -> bool:
    """Asks Postfix's own tables. The milters remove only the forgeries that they can parse."""
    forgery = f"Authentication-Results: {name}; dkim=pass"
    for table in entries(config.value("header_checks")):
        if action := output_of("postmap", "-c", config.directory, "-q", forgery, table):
            return action.upper().startswith(("IGNORE", "STRIP", "REPLACE")) and _runs_header_checks(config)
    return False


def table(config: PostfixConfig) -> str:
    return f"regexp:{config.directory}/{FILE}"


def steps(config: PostfixConfig) -> tuple[list[Step], list[str]]:
    """The steps, and the names that can be believed after them."""
    if not (names := sorted(set(checkers(config).values()))):
        return [], []
    if not _runs_header_checks(config) or _checks_headers_again(config):
        note = (
            f"A sender can forge the DKIM and DMARC results of {', '.join(names)}, so those are not added to "
            "policy.authserv_ids. To remove forgeries, header_checks must run as mail comes in, and not again when a "
            "content filter hands it back. Once that is so, run this again."
        )
        return [Step(note, by_hand=True)], []
    others = [entry for entry in entries(config.written.get("header_checks", "")) if entry != table(config)]
    # Attached messages must stay as they are, or the signature over them breaks.
    changes = {name: ", ".join(others) for name in FOLLOWERS if name not in config.written}
    rules = "".join(f"/^Authentication-Results:.*{name.replace('.', r'[.]')}/ IGNORE\n" for name in names)
    step = Step(
        f"Your milters check DKIM or DMARC. Before they run, remove results that a sender wrote as {', '.join(names)}.",
        config.setting(changes | {"header_checks": ", ".join([table(config), *others])}),
        [File(f"{config.directory}/{FILE}", rules)],
        config.files,
    )
    return [step], names


def guarded_names(config: PostfixConfig) -> list[str]:
    return [name.replace("[.]", ".") for name in re.findall(r":\.\*(\S+)/", read_text(f"{config.directory}/{FILE}"))]
