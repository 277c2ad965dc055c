"""Tell a user of the few messages in their Junk folder that are worth a look.

The summary is put straight into the inbox, where no filter can junk it.
"""

import re
import socket
import time

from spamd.host.mailing import composed
from spamd.mail.recognising import SUMMARY_MARK
from spamd.mailboxes.dovecot import DovecotMailbox
from spamd.protocols.client import Client
from spamd.wording import count_of, printable

_LISTED = "$SpamdListed"  # An IMAP keyword, which keeps a message out of the next summary.
_OLDEST_SECONDS = 7 * 86400
_MOST_LISTED = 10
_LONGEST_LINE = 100
_ADVICE = (
    "If you want any of them, move it from Junk to your inbox. That also teaches the spam filter.\n"
    "Otherwise there is nothing to do. Senders can be forged, so take care."
)


def summarise(client: Client, mailbox: DovecotMailbox, *, dry_run: bool) -> str:
    """Return the summary's text, which is empty if there is nothing to say."""
    with mailbox.open() as session:
        unread = session.junk(time.time() - _OLDEST_SECONDS, client.settings.max_message_bytes, unless=_LISTED)
        reviewed = ((client.call("review", raw, user=mailbox.user), filed) for filed, raw in unread)
        doubtful = sorted((each for each in reviewed if each[0]["is_doubtful"]), key=lambda each: each[0]["score"])
        if not (chosen := doubtful[:_MOST_LISTED]):
            return ""
        subject = f"{count_of(len(chosen), 'message')} in your Junk folder may be good mail"
        entries = [f"  From:    {_inert(row['sender'])}\n  Subject: {_inert(row['subject'])}" for row, _ in chosen]
        text = "\n\n".join([f"{subject}.", *entries, _ADVICE])
        if not dry_run:
            sender = f"postmaster@{mailbox.user.partition('@')[2] or socket.gethostname()}"
            session.add_to_inbox(SUMMARY_MARK + b" yes\n" + composed(mailbox.user, subject, text, sender))
            for _, filed in chosen:
                session.mark(filed, _LISTED)
        return text


def _inert(text: str) -> str:
    """One line, in which a mail program finds no link or address."""
    return re.sub(r"[.:@\u3002\uff0e\uff61](?=\S)", r"[\g<0>]", printable(text[:_LONGEST_LINE])) or "(none)"
