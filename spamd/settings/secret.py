"""The secret that the daemon shares with a Dovecot on another host."""

import re
from pathlib import Path

from spamd.errors import ConfigError
from spamd.settings.schema import Settings

_SHORTEST = 20


def read_secret(settings: Settings) -> str:
    if not (name := settings.feedback.secret_file):
        raise ConfigError("feedback.secret_file is not set.")
    try:
        if Path(name).stat().st_mode & 0o007:
            raise ConfigError(f"Every account may use {name}. Run: chmod o= {name}")
        secret = Path(name).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(f"feedback.secret_file: {name}: {error.strerror}.") from None
    if not re.fullmatch(f"[!-~]{{{_SHORTEST},200}}", secret):
        raise ConfigError(f"{name} must hold one word of {_SHORTEST} to 200 ASCII characters, the secret.")
    return secret
