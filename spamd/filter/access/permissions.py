"""Who may teach, and as whom."""

import hmac

from spamd.errors import ConfigError, NotAllowed
from spamd.filter.access.callers import Networks, accounts_teacher, is_administrator, login_of
from spamd.filter.service import Filter
from spamd.settings.loading import read_secret
from spamd.telemetry.log import log


def teacher_for(service: Filter, caller: int | str, named: str | None) -> str:
    """`caller` is a uid on the socket, or an address over TCP."""
    names, feedback = service.judge.names, service.settings.feedback
    if isinstance(caller, str):
        if caller not in Networks(feedback.networks):
            raise NotAllowed(f"{caller} may scan but not teach. Use the socket, or list it in feedback.networks.")
        return names.teacher(caller if named is None else named)
    if is_administrator(caller):
        return names.administrators_teacher(named)
    return accounts_teacher(feedback, names, caller, named)


def spamc_teacher_for(service: Filter, caller: int | str, named: str | None) -> str:
    """spamc sends its own login unless it is given a name, and from the administrator that names nobody."""
    if named and isinstance(caller, int) and is_administrator(caller):
        is_default = named.lower() == login_of(caller).lower() or service.judge.names.means_no_user(named)
        named = None if is_default else named
    return teacher_for(service, caller, named)


def has_token(service: Filter, given: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), service.token.encode())


def has_secret(service: Filter, given: str) -> bool:
    """The file is read each time, so a new secret needs no restart."""
    if not service.settings.feedback.secret_file:
        return False
    try:
        return hmac.compare_digest(given.strip().encode(errors="replace"), read_secret(service.settings).encode())
    except ConfigError as error:
        log("secret_unusable", cause=error)
        return False
