"""The spam filters that a site may have had before spamd."""

import re
from typing import NamedTuple

from spamd.host.setup.steps import Step

_SIGNS = {
    "Rspamd": r"rspam[cd]|:1133[23]\b",
    "amavis": r"amavis|:10024\b",
    "SpamAssassin": r"spamass|\bspamc\b|spampd|sa-exim",
    "Bogofilter": r"bogofilter|bogom",
}
_ADVICE = {
    "Rspamd": "It may also sign your mail or scan for viruses. If not, remove it. If so, set each of its actions to "
    "null in /etc/rspamd/local.d/actions.conf, so that it no longer marks or refuses spam.",
    "amavis": "It may also scan for viruses. Set @bypass_spam_checks_maps = (1); in its settings, so that it no "
    "longer marks or refuses spam.",
}


class OtherFilter(NamedTuple):
    name: str | None  # None for a program that is not known, and may do something else.
    place: str

    def __str__(self) -> str:
        return f"{self.name or 'what may be another spam filter'} ({self.place})"

    @property
    def only_judges_spam(self) -> bool:
        return self.name is not None and self.name not in _ADVICE

    def by_hand(self) -> Step:
        advice = _ADVICE.get(self.name or "", "Stop it from marking or refusing spam, or it can overrule spamd.")
        return Step(f"Mail still passes through {self}. {advice}", by_hand=True)


def name_in(text: str) -> str | None:
    return next((name for name, sign in _SIGNS.items() if re.search(sign, text, re.I)), None)
