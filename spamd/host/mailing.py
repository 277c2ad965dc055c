"""Send a note from this host, through its own sendmail."""

import os
import shutil
import subprocess
from email.message import EmailMessage
from email.policy import default
from email.utils import formatdate, make_msgid

from spamd.errors import ConfigError, TryLater

_TIMEOUT_SECONDS = 60


def composed(recipient: str, subject: str, text: str) -> bytes:
    """The mail server adds its own domain to an address that has none."""
    message = EmailMessage(default.clone(cte_type="7bit"))
    message["From"], message["To"], message["Subject"] = "Spam filter <postmaster>", recipient, subject
    message["Date"], message["Message-ID"] = formatdate(localtime=True), make_msgid("spamd", os.uname().nodename)
    message["Auto-Submitted"] = "auto-generated"  # So that no holiday reply answers it (RFC 3834).
    message.set_content(text)
    return bytes(message)


def send_mail(recipient: str, subject: str, text: str) -> None:
    """Return once the mail server has queued it."""
    if not (sendmail := shutil.which("sendmail") or shutil.which("sendmail", path="/usr/sbin:/usr/lib")):
        raise ConfigError("This host has no sendmail program, so it cannot send mail.")
    command, message = [sendmail, "-i", "-f", "postmaster", "--", recipient], composed(recipient, subject, text)
    try:
        subprocess.run(command, input=message, capture_output=True, check=True, timeout=_TIMEOUT_SECONDS)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = (error.stderr or b"").decode(errors="replace").strip() or "it gave no cause"
        raise TryLater(f"sendmail did not take the mail to {recipient}: {cause}") from None
