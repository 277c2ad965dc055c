"""The schema, key by key."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from msgspec.structs import fields

from spamd.settings.schema import Section


class Key(NamedTuple):
    annotation: Any  # With its bounds.
    kind: Any  # Without.
    meaning: str


def keys_of(section: type[Section]) -> dict[str, Key]:
    keys = {}
    for field in fields(section):
        kind, meta = get_args(field.type)
        keys[field.name] = Key(field.type, kind, meta.description)
    return keys


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def full_names(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, key in keys_of(section).items():
        yield prefix + name
        if is_section(key.kind):
            yield from full_names(key.kind, f"{prefix}{name}.")
