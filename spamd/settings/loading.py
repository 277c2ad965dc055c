"""Find, read and check the configuration file."""

import os

from spamd.errors import ConfigError
from spamd.settings.addresses import settle_addresses
from spamd.settings.building import build
from spamd.settings.document import parse
from spamd.settings.problems import BadSetting
from spamd.settings.schema import Settings
from spamd.settings.values import check_values

SYSTEM_FILE = "/etc/spamd/spamd.yaml"


def find_file(given: str | None) -> str | None:
    return given or os.environ.get("SPAMD_CONFIG") or (SYSTEM_FILE if os.path.lexists(SYSTEM_FILE) else None)


def load(given: str | None) -> Settings:
    """Return checked settings with absolute paths, from the file that `find_file` picks or the defaults."""
    path = find_file(given)
    try:
        settings = _read(os.path.expanduser(path)) if path else Settings()
        settle_addresses(settings, os.path.dirname(os.path.expanduser(path or "")))
        check_values(settings)
    except BadSetting as error:
        raise ConfigError(f"{path or 'The default settings'}: {error}") from None
    return settings


def _read(path: str) -> Settings:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise BadSetting("", f"{error.strerror}. Name a readable file in --config or $SPAMD_CONFIG.") from None
    return build(Settings, parse(data))
