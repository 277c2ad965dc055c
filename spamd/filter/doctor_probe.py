"""The test spam that `spamd doctor` sends, which is judged like any other but is neither counted nor recorded."""

import hashlib

from spamd.mail.body.parts import GTUBE


def probe_text(token: str) -> str:
    """Made from the administrator's token, so that nobody else's mail can go unrecorded."""
    return f"{GTUBE}-{hashlib.sha256(f'probe {token}'.encode()).hexdigest()[:24]}"
