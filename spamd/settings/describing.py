"""Write settings as annotated YAML: the example file, and what `spamd config` prints."""

import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from spamd.settings.building import hide_passwords, is_section, keys_of
from spamd.settings.schema import Section, Settings

_EXAMPLE_HEAD = """\
# spamd's settings, at their defaults. Every key is optional, so keep only those that you change.
# Save this as /etc/spamd/spamd.yaml, and check it with `spamd config`.
# Made by `spamd config --example`.

"""


def shown_values(settings: Settings) -> dict[str, Any]:
    values: dict[str, Any] = msgspec.to_builtins(settings)
    return values | {"store": settings.store and hide_passwords(settings.store)}


def describe(settings: Settings) -> str:
    return "\n".join(_lines(Settings, shown_values(settings), ""))


def example() -> str:
    # Left as a comment, since writing the default out would override $XDG_STATE_HOME.
    body = describe(Settings(state_dir="~/.local/state/spamd")).replace("\nstate_dir:", "\n# state_dir:")
    # And this, since it would tell `spamd setup` that no trial is wanted.
    return _EXAMPLE_HEAD + body.replace("\n  shadow:", "\n  # shadow:")


def _lines(section: type[Section], values: dict[str, Any], indent: str) -> Iterator[str]:
    for name, key in keys_of(section).items():
        yield from textwrap.wrap(key.meaning, 100, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        if is_section(key.kind):
            yield f"{indent}{name}:"
            yield from _lines(key.kind, values[name], indent + "  ")
        else:
            style = None if isinstance(values[name], list | dict) else False
            text = yaml.safe_dump({name: values[name]}, default_flow_style=style, sort_keys=False, width=100)
            yield textwrap.indent(text.rstrip(), indent)
        if not indent:
            yield ""
