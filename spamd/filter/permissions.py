"""Who may teach, and as whom."""

import hmac

from spamd.errors import NotAllowed
from spamd.filter.callers import is_administrator, login_of
from spamd.filter.lists import Networks
from spamd.filter.service import Filter


def teacher_for(service: Filter, caller: int | str, named: str | None) -> str:
    """`caller` is a uid on the socket, or an address over TCP."""
    names, feedback = service.judge.names, service.settings.feedback
    if isinstance(caller, str):
        if caller not in Networks(feedback.networks):
            raise NotAllowed(f"{caller} may scan but not teach. Use the socket, or list it in feedback.networks.")
        return names.teacher(caller if named is None else named)
    login = login_of(caller)
    if is_administrator(caller):
        return names.administrators_teacher(named)
    teacher = names.teacher(login if named is None else named)
    if teacher != names.teacher(login) and not {login, str(caller)} & set(feedback.trusted_accounts):
        raise NotAllowed(f"The account {login} may teach only as itself, unless it is in feedback.trusted_accounts.")
    return teacher


def spamc_teacher_for(service: Filter, caller: int | str, named: str | None) -> str:
    """spamc sends its own login unless it is given a name, and from the administrator that names nobody."""
    if named and isinstance(caller, int) and is_administrator(caller):
        is_default = named.lower() == login_of(caller).lower() or service.judge.names.means_no_user(named)
        named = None if is_default else named
    return teacher_for(service, caller, named)


def has_token(service: Filter, given: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), service.token.encode())
