"""Put back what set-up changed in Postfix, and keep whatever the administrator has changed since."""

from spamd.host.installation import RELOAD_IF_RUNNING, Installation, deferral_marker, milter_record, plain
from spamd.host.setup.postfix import authentication, neighbours, services
from spamd.host.setup.postfix.config import (
    FILTERS,
    PostfixConfig,
    endpoint,
    entries,
    expanding_aliases,
    leads_to_spamd,
    name_of,
    next_hop,
    words,
)
from spamd.host.setup.steps import COPY, Step
from spamd.settings.schema import Settings


def steps(host: Installation, config: PostfixConfig) -> list[Step]:
    if not config.written:
        return [Step(f"There is no Postfix in {config.directory}.")]
    ours = [key for key in (services.TRANSPORT, services.CLEANUP, services.ARRIVAL) if key in config.services]
    ours += [
        key.rpartition("/")[0] for key in config.keys("cleanup_service_name") if config.values[key] == "spamd-cleanup"
    ]
    with config.before_spamd() as before:
        changes = _milters(config, before, host.settings) | _filters(config, before, host.settings)
        changes |= _header_checks(config, before)
        others = {other.name for other in neighbours.other_filters(before, host.settings) if other.name}
        has_socket = any("unix:" in config.values[key] for key in config.hooks(host.settings))
        jailed = before.chrooted_servers if has_socket else []
    commands = config.setting({key: value for key, value in changes.items() if value != config.written.get(key)})
    if jailed := [f"{key}/chroot = y" for key in jailed if key in config.services]:
        commands.append(config.postconf("-F", *jailed))
    if ours:
        commands.append(config.postconf("-MX", *ours))
    found = [Step("Stop sending mail to spamd, and put back what it replaced.", [*commands, config.reload])]
    if services.TRANSPORT in ours:
        requeue = f"postsuper -c {config.directory} -r ALL incoming active deferred"
        found.append(Step("Send on the mail that was waiting for spamd.", [requeue]))
    tidying = [
        f"rm -f {config.directory}/{services.QUARANTINE_FILE} {config.directory}/{authentication.FILE}",
        f"rm -f {plain(str(deferral_marker(host.settings)))} {plain(str(milter_record(host.settings)))}",
        *(f"[ ! -e {path}{COPY} ] || mv {path}{COPY} {path}{COPY}.old" for path in config.files),
    ]
    if others:
        note = (
            f"Before spamd, mail passed through {' and '.join(sorted(others))}. Leave it in charge. If you retired it, "
            f"put it back from {config.files[0]}{COPY}.old. If you switched off its Bayes or filing, switch them on."
        )
        found.append(
            host.settings_step("Act on nothing from now on.", {"policy.shadow": True}, reload=RELOAD_IF_RUNNING)
        )
        found.append(Step(note, by_hand=True))
    return [
        *found,
        Step("Remove spamd's files. Mail that it quarantined stays in the hold queue.", tidying),
        *host.trust_steps(authentication.guarded_names(config), False),
    ]


def _milters(config: PostfixConfig, before: PostfixConfig, settings: Settings) -> dict[str, str | None]:
    changes: dict[str, str | None] = {}
    for key in config.keys(*neighbours.MILTERS):
        left = [entry for entry in entries(config.written[key]) if not leads_to_spamd(entry, settings)]
        earlier = [entry for entry in entries(before.values.get(key, "")) if not leads_to_spamd(entry, settings)]
        is_administrators = key != "smtpd_milters" and key not in before.written  # Set-up adds no other.
        if left == earlier and not is_administrators and key not in before.hooks(settings):
            changes[key] = before.written.get(key)
        elif left != entries(config.written[key]):
            changes[key] = ", ".join(left)
    return changes


def _filters(config: PostfixConfig, before: PostfixConfig, settings: Settings) -> dict[str, str | None]:
    changes: dict[str, str | None] = {}
    for key in config.hooks(settings):
        if name_of(key) in neighbours.MILTERS:
            continue
        if key not in before.hooks(settings):
            changes[key] = before.written.get(key)
        else:  # There is no copy from before. A transport can deliver where spamd did.
            changes[key] = None if name_of(key) in FILTERS else f"lmtp:{endpoint(next_hop(settings)[1])}"
    if any(name_of(key) == "content_filter" for key in changes):
        pinned = expanding_aliases(config.written.get("receive_override_options", ""))
        for key in config.keys("receive_override_options"):
            if "/" not in key:
                changes[key] = None if "content_filter" in before.hooks(settings) else before.written.get(key)
            elif (its_filter := key.replace("receive_override_options", "content_filter")) in changes:
                changes[key] = before.written.get(key)
            elif (
                key not in before.written
                and config.written.get(its_filter) == ""
                and words(config.written[key]) == pinned
            ):
                changes[key] = None
    return changes


def _header_checks(config: PostfixConfig, before: PostfixConfig) -> dict[str, str | None]:
    if (others := authentication.sites_tables(config)) == entries(config.written.get("header_checks", "")):
        return {}
    theirs = ", ".join(others)
    pinned = [
        key for key in authentication.FOLLOWERS if config.written.get(key) == theirs and key not in before.written
    ]
    arriving = [key for key in config.keys("cleanup_service_name") if config.written[key] == services.ARRIVAL_NAME]
    return {"header_checks": theirs or None} | dict.fromkeys([*pinned, *arriving, authentication.ON_ARRIVAL])
