"""Send a note from this host, through its own sendmail."""

import os
from email.message import EmailMessage
from email.policy import default
from email.utils import formatdate, make_msgid

from spamd.host.programs import run_program


def composed(recipient: str, subject: str, text: str, sender: str = "postmaster") -> bytes:
    """The mail server adds its own domain to an address that has none."""
    message = EmailMessage(default.clone(cte_type="7bit"))
    message["From"], message["To"], message["Subject"] = f"Spam filter <{sender}>", recipient, subject
    message["Date"], message["Message-ID"] = formatdate(localtime=True), make_msgid("spamd", os.uname().nodename)
    message["Auto-Submitted"] = "auto-generated"  # So that no holiday reply answers it (RFC 3834).
    message.set_content(text)
    return bytes(message)


def send_mail(recipient: str, subject: str, text: str) -> None:
    """Return once the mail server has queued it."""
    run_program("sendmail", "-i", "-f", "postmaster", "--", recipient, given=composed(recipient, subject, text))
