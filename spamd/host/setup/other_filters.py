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
    "Rspamd": "Switch off its Bayes with `symbols { BAYES_SPAM { weight = 0; } BAYES_HAM { weight = 0; } }` in "
    "/etc/rspamd/local.d/statistics_group.conf, and its refusals with `reject = null;` in actions.conf beside it.",
    "amavis": "Switch off its Bayes with `use_bayes 0` in /etc/spamassassin/local.cf, and its refusals with "
    "`$final_spam_destiny = D_PASS;` in its own settings.",
    "SpamAssassin": "Switch off its Bayes with `use_bayes 0` in /etc/spamassassin/local.cf. Put `report_safe 0` there "
    "too, and take out `rewrite_header`, so that it only adds headers.",
    "Bogofilter": "It is a Bayes filter and nothing more, so retire it when you no longer want a second opinion.",
}


class OtherFilter(NamedTuple):
    name: str | None  # None for a program that is not known, and may do something else.
    place: str

    def __str__(self) -> str:
        return f"{self.name or 'what may be another spam filter'} ({self.place})"

    def advice(self) -> Step:
        """What is left to do once spamd is live."""
        if not self.name:
            return Step(f"Mail still passes through {self}. If that marks spam, it can overrule spamd.", by_hand=True)
        note = (
            f"{self} keeps running, and its spam verdict junks what spamd is unsure of. {_ADVICE[self.name]} "
            "Remove any Sieve, procmail or ACL rule that files or refuses mail on its word. To retire it instead, take "
            "it out of that setting, reload the mail server, and set policy.other_filter to null."
        )
        return Step(note, by_hand=True)


def name_in(text: str) -> str | None:
    return next((name for name, sign in _SIGNS.items() if re.search(sign, text, re.I)), None)
