"""Hook spamd into Exim's DATA ACL. Exim asks only for a score, so the ACL applies the policy and writes the headers."""

import math

from spamd.host.installation import Installation, plain
from spamd.host.setup.steps import File, Step, template
from spamd.settings.schema import SPAM_SCORE, Address, Policy

DIRECTORY = "/etc/exim4"


def steps(host: Installation, directory: str, when_down: str) -> list[Step]:
    address = host.listener("spamc") if host.settings.listen.spamc else plain(host.settings.socket_path)
    if isinstance(address, Address):
        # A colon in an IPv6 address would end the list's item.
        server, access = f"{address.host.replace(':', '::')} {address.port}", []
    else:
        joining = Step(f"Let Exim open {address}.", [f"usermod -aG {host.group} Debian-exim"])
        server, access = address, host.socket_steps(address) or [joining]
    main, acl, macros = (f"{directory}/{name}" for name in ("spamd.main", "spamd.acl", "exim4.conf.localmacros"))
    outcome = {
        "accept": "mail is delivered unscanned (defer_ok). With --when-down defer, senders would retry instead",
        "defer": "senders are told to try again later",
    }[when_down]
    return [
        *access,
        Step(
            f"Scan mail as it arrives; on Debian this needs exim4-daemon-heavy. While spamd is down, {outcome}. "
            "Run this again after changing `policy`.",
            files=[
                File(main, f"spamd_address = {server}\nCHECK_DATA_LOCAL_ACL_FILE = {acl}\n"),
                File(acl, _acl(host.settings.policy, when_down)),
            ],
        ),
        Step(
            "Include both in Debian's configuration, whether split or not. On other systems, include "
            f"{main} in the main section, and {acl} just before the DATA ACL's last `accept`.",
            [
                f"grep -qsF {main} {macros} || printf '\\n.include %s\\n' {main} >> {macros}",
                "systemctl reload exim4",
            ],
            [File(f"{directory}/conf.d/main/00_spamd", f".include {main}\n")],
        ),
    ]


def _acl(policy: Policy, when_down: str) -> str:
    senders = "" if policy.scan_authenticated else "  !authenticated = *\n"
    statements = [template("exim.acl", senders=senders, required=SPAM_SCORE, is_spam=_at_least(SPAM_SCORE))]
    if when_down == "defer":
        statements.append(
            f"defer\n{senders}  condition = ${{if !def:acl_m_spamd}}\n  message = Filter unavailable, try later\n"
        )
    if policy.reject_score is not None:
        statements.append(f"deny\n{_at_least(policy.reject_score)}\n  message = Refused as spam\n")
    if policy.quarantine_score is not None:
        statements.append(f"warn\n{_at_least(policy.quarantine_score)}\n  control = freeze/no_tell\n")
    if tag := policy.subject_tag.strip():
        # As escapes, so that no character of the tag is taken for an expansion or a macro.
        text = "".join(f"\\x{byte:02x}" for byte in tag.encode())
        statements.append(
            f"# Tag the subject.\nwarn\n{_at_least(SPAM_SCORE)}\n"
            f"  condition = ${{if !eq{{${{length_{len(tag)}:$h_subject:}}}}{{{text}}}}}\n"
            f"  remove_header = Subject\n  add_header = Subject: {text}$rh_subject:\n"
        )
    return "\n".join(statements)


def _at_least(score: float) -> str:
    return f"  condition = ${{if >={{$acl_m_spamd}}{{{math.ceil(round(score * 10, 6))}}}}}"
