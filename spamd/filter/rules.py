"""The rules. The first that applies decides the verdict, and docs/reference/verdicts.md lists them in this order."""

from collections.abc import Callable
from math import inf

from msgspec import Struct

from spamd.bayes.classifier import HAM, SPAM
from spamd.filter.message import Message
from spamd.filter.users.recipients import Treatment
from spamd.settings.schema import SPAM_SCORE, Policy
from spamd.verdict import UNSURE_SCORE, Envelope


class Facts(Struct, gc=False):
    """What is known of a message, for one of its recipients."""

    message: Message
    envelope: Envelope
    policy: Policy
    treatment: Treatment
    points: float = 0.0  # The model's, with this user's personal layer.
    is_ready: bool = False
    users_report: int | None = None  # The label that this user last gave to a copy of it,
    sites_report: int | None = None  # and the one that the administrator did.
    listed: str = ""  # ALLOWED or DENIED.
    correspondent: str = ""  # REPLY or CORRESPONDENT.
    is_own: bool = False  # From one of the site's own applications.
    flagged_by: str = ""  # policy.other_filter, if that called it spam.


class Rule(Struct, frozen=True):
    name: str
    applies: Callable[[Facts], bool]
    reason: str = ""  # The sentence that explains it to a person.
    least: float = -inf  # The model's points are brought within these two.
    most: float = inf
    is_spam: bool = False  # It gives at least the required score, however high that is.


def _is_sites_ham(facts: Facts) -> bool:
    """The rule would confirm a guess at someone's good mail, so a guest sees it only where it saves that mail."""
    is_hidden = facts.envelope.is_guest and facts.points < facts.treatment.required_score
    return facts.sites_report == HAM and not is_hidden


def _is_left_to_other_filter(facts: Facts) -> bool:
    return bool(facts.flagged_by) and _SURE_HAM_SCORE < facts.points < facts.treatment.required_score


_SURE_HAM_SCORE = -2.5
_OUTWEIGHS = ", and that outweighs what it says."
_TAUGHT_SPAM = f"A copy of it was taught as spam{_OUTWEIGHS}"
_TAUGHT_HAM = f"A copy of it was taught as good mail{_OUTWEIGHS}"

RULES = (
    Rule(
        "SWITCHED_OFF",
        lambda facts: not facts.treatment.enabled,
        "The filter is switched off for its recipients.",
    ),
    Rule(
        "GTUBE",
        lambda facts: facts.message.reading.gtube,
        "It holds the GTUBE test string, which is always spam.",
        least=1000.0,
        most=1000.0,
        is_spam=True,
    ),
    Rule("REPORTED_SPAM", lambda facts: facts.users_report == SPAM, _TAUGHT_SPAM, is_spam=True),
    Rule("REPORTED_HAM", lambda facts: facts.users_report == HAM, _TAUGHT_HAM, most=-SPAM_SCORE),
    Rule(
        "DENIED",
        lambda facts: facts.listed == "DENIED",
        f"Its sender is on a deny list{_OUTWEIGHS}",
        least=100.0,
        most=100.0,
        is_spam=True,
    ),
    Rule(
        "ALLOWED",
        lambda facts: facts.listed == "ALLOWED",
        f"Its sender is on an allow list{_OUTWEIGHS}",
        least=-100.0,
        most=-100.0,
    ),
    Rule("REPORTED_SPAM", lambda facts: facts.sites_report == SPAM, _TAUGHT_SPAM, is_spam=True),
    Rule("REPORTED_HAM", _is_sites_ham, _TAUGHT_HAM, most=-SPAM_SCORE),
    Rule(
        "REPLY",
        lambda facts: facts.correspondent == "REPLY",
        f"It answers a message that this user sent{_OUTWEIGHS}",
        most=-SPAM_SCORE,
    ),
    Rule(
        "CORRESPONDENT",
        lambda facts: facts.correspondent == "CORRESPONDENT",
        f"This user has written to its sender{_OUTWEIGHS}",
        most=-SPAM_SCORE,
    ),
    Rule(
        "OWN_MAIL",
        lambda facts: (
            facts.is_own and (facts.points >= facts.treatment.required_score or _is_left_to_other_filter(facts))
        ),
        f"It started on the site's own network{_OUTWEIGHS}",
        most=-SPAM_SCORE,
    ),
    Rule(
        "OTHER_FILTER",
        _is_left_to_other_filter,
        "The site's other filter called it spam. That decided, since spamd was not sure that it is good.",
        is_spam=True,
    ),
    Rule(
        "NOT_READY",
        lambda facts: not facts.is_ready,
        "spamd had too few lessons, or only one other user's, to judge it. `spamd status` says what it needs.",
    ),
    Rule("LOOKS_HAM", lambda facts: facts.points < UNSURE_SCORE),
    Rule("LOOKS_UNSURE", lambda facts: facts.points < facts.treatment.required_score),
    Rule("LOOKS_SPAM", lambda facts: True),
)


def first_rule(facts: Facts) -> Rule:
    return next(rule for rule in RULES if rule.applies(facts))
