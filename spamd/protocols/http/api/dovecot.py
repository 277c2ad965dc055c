"""All that the secret of a Dovecot on another host allows: users' reports, and the sweep."""

from functools import partial
from typing import Any

from spamd.protocols.http.api import sweep
from spamd.protocols.http.api.call import Call, Operation
from spamd.store.lesson import Label


async def _report(label: Label, call: Call) -> Any:
    """Always a user's, and answered with no score, which would show what others have taught."""
    user = call.teacher_for(call.parameters.get("user", ""))
    return {"outcome": (await call.service.learn(call.body, label, user, call.source)).outcome}


OPERATIONS = sweep.OPERATIONS | {
    "report/ham": Operation("POST", partial(_report, "ham")),
    "report/spam": Operation("POST", partial(_report, "spam")),
}
