"""Find, parse and check the configuration file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from spamd.errors import ConfigError
from spamd.settings.building import BadSetting, build
from spamd.settings.checking import check_values, resolve_addresses
from spamd.settings.schema import Settings

SYSTEM_FILE = "/etc/spamd/spamd.yaml"

_SYNTAX = "Indent with spaces, put a space after each colon, and quote any value that starts with [ { * & ! % or @."
_SHORTEST_SECRET = 20


def find_file(given: str | None) -> str | None:
    return given or os.environ.get("SPAMD_CONFIG") or (SYSTEM_FILE if os.path.lexists(SYSTEM_FILE) else None)


def load(given: str | None) -> Settings:
    """Return checked settings with absolute paths, from the file that `find_file` picks or the defaults."""
    path = find_file(given)
    with errors_in(path or "The default settings"):
        settings = build(Settings, read(path)) if path else Settings()
        resolve_addresses(settings, os.path.dirname(os.path.expanduser(path or "")))
        check_values(settings)
    return settings


@contextmanager
def errors_in(file: str) -> Iterator[None]:
    try:
        yield
    except BadSetting as error:
        raise ConfigError(f"{file}: {error}") from None


def read(path: str) -> Any:
    """What the file says, before its keys and values are checked."""
    with errors_in(path):
        try:
            with open(os.path.expanduser(path), "rb") as file:
                return parse(file.read())
        except OSError as error:
            raise BadSetting("", f"{error.strerror}. Name a readable file in --config or $SPAMD_CONFIG.") from None


def parse(data: bytes) -> Any:
    try:
        document = yaml.compose(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        _check_keys(document, "", set())
        return document and SafeConstructor().construct_document(document)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own text quotes the file, which may hold a password.
        problem = re.sub(r""" ['"].*['"]""", "", error.problem or "")
        lines = sorted({mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark})
        advice = _pasted_space_advice(data) or _SYNTAX
        raise BadSetting(f"line {' or '.join(map(str, lines))}", f"not valid YAML ({problem}). {advice}") from None
    except yaml.YAMLError:
        raise BadSetting("", "this is not text in UTF-8. Save the file as UTF-8.") from None
    except (ValueError, LookupError, AttributeError):
        raise BadSetting("", "a value looks like a date or a number, but is none. Put it in quotes.") from None


def _pasted_space_advice(data: bytes) -> str:
    """Text copied from a web page may hold no-break spaces, which look like the spaces that YAML needs."""
    for number, line in enumerate(data.splitlines(), 1):
        if "\N{NO-BREAK SPACE}".encode() in line.partition(b"#")[0]:
            return f"Line {number} has a no-break space, as pasted text may. Type its spaces again."
    return ""


def _check_keys(node: yaml.Node | None, prefix: str, visited: set[int]) -> None:
    """PyYAML would keep the last of two equal keys in silence, and take the logins `no` and `0123` for False and 83."""
    if not isinstance(node, yaml.MappingNode) or id(node) in visited:
        return
    visited.add(id(node))
    lines: dict[str, int] = {}
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode):
            name, line = key.value.lower(), key.start_mark.line + 1
            if name in lines:
                raise BadSetting(prefix + key.value, f"set twice, on lines {lines[name]} and {line}. Keep one.")
            lines[name] = line
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
            _check_keys(value, f"{prefix}{key.value}.", visited)


def read_secret(settings: Settings) -> str:
    """The secret that the daemon shares with a Dovecot on another host."""
    if not (name := settings.feedback.secret_file):
        raise ConfigError("feedback.secret_file is not set.")
    try:
        if Path(name).stat().st_mode & 0o007:
            raise ConfigError(f"Every account may use {name}. Run: chmod o= {name}")
        secret = Path(name).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(f"feedback.secret_file: {name}: {error.strerror}.") from None
    if not re.fullmatch(f"[!-~]{{{_SHORTEST_SECRET},200}}", secret):
        raise ConfigError(f"{name} must hold one word of {_SHORTEST_SECRET} to 200 ASCII characters, the secret.")
    return secret
