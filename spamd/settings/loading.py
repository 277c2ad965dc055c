"""Find, read and check the configuration file."""

import os

import msgspec

from spamd.errors import ConfigError
from spamd.settings.schema import Settings

SYSTEM_FILE = "/etc/spamd/spamd.yaml"


def find_file(given: str | None) -> str | None:
    return given or os.environ.get("SPAMD_CONFIG") or (SYSTEM_FILE if os.path.exists(SYSTEM_FILE) else None)


def load(given: str | None) -> Settings:
    """Return checked settings with absolute paths, from the file that `find_file` picks or the defaults."""
    settings = Settings()
    if path := find_file(given):
        try:
            with open(path, "rb") as file:
                settings = msgspec.convert(msgspec.yaml.decode(file.read()) or {}, Settings)
        except (OSError, msgspec.MsgspecError) as error:
            raise ConfigError(f"{path}: {error}") from None
    settings.state_dir = os.path.abspath(os.path.expanduser(settings.state_dir))
    return settings
