"""Mail that spamd itself sent to Junk is no one's word, and learning it would let one mistake breed more."""

import re

from spamd.bayes import tuning
from spamd.bayes.classifier import Assessment
from spamd.mail.headers.other_filters import is_our_status
from spamd.settings.schema import SPAM_SCORE

_CAUGHT_BY_THE_MODEL = re.compile(rb"Yes, score=(\d+\.\d) .*\stests=LOOKS_SPAM\s")


def is_doubtful_catch(status: bytes, today: Assessment) -> bool:
    """Whether its X-Spam-Status says that spamd caught it, unless the site's model was sure then and still is."""
    if not (status.startswith(b"Yes") and is_our_status(status)):
        return False
    caught = _CAUGHT_BY_THE_MODEL.match(status)
    sure_points = SPAM_SCORE * (1 + tuning.SURE_MARGIN / tuning.THRESHOLD)
    # The site's own score leaves out the user's personal layer, which the header's includes.
    return not (caught and float(caught[1]) >= sure_points and today.is_sure_spam)
