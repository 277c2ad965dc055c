"""From plain values to Settings. An error names the key, and gives away no password, wherever in the file it is."""

import math
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import fields

from spamd.settings.schema import Listen, Section, Settings

S = TypeVar("S", bound=Section)
# Other filters' names for required_score. By spelling alone we might suggest reject_score, which refuses mail.
_THRESHOLD_NAMES = {"required_hits", "required", "score", "spam_score", "tag_score", "threshold", "add_header"}


class BadSetting(Exception):
    """`advice` names the cause and the remedy. The loader adds the file."""

    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"{hide_passwords(key)}: {advice}" if key else advice)


def quoted(value: object) -> str:
    return repr(hide_passwords(str(value))[:200])


def hide_passwords(text: str) -> str:
    """An unescaped password has no clear end, so this hides too much rather than too little."""
    in_authority = re.search(r"//[^:]*:(.*)@", text, re.S)
    # A parameter's name may be percent-encoded.
    in_query = re.search(r"(?:password|[?&][^=&]*%[^=&]*)\s*=(.*)", text, re.I | re.S)
    if in_query and in_authority and in_query.start(1) <= in_authority.end(1):
        return text[: min(in_query.start(1), in_authority.start(1))] + "***"
    for found in filter(None, (in_query, in_authority)):
        text = f"{text[: found.start(1)]}***{text[found.end(1) :]}"
    return text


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


def build(section: type[S], given: Any, where: str = "") -> S:
    keys, values = keys_of(section), {}
    for written, value in mapping_of(given, where).items():
        name = str(written).lower()
        path = f"{where}.{written}".removeprefix(".")
        if name not in keys:
            raise BadSetting(path, f"unknown key. {_suggestion(name, where, keys)}")
        # A key with nothing after it keeps its default, unless null has a meaning of its own.
        if value is not None or type(None) in get_args(keys[name].kind):
            values[name] = _value(keys[name], _listener(value, path) if section is Listen else value, path)
    return section(**values)


def mapping_of(given: Any, where: str) -> dict[Any, Any]:
    if given is not None and not isinstance(given, dict):
        raise BadSetting(where, "expected lines of `key: value`, with a space after each colon.")
    return given or {}


def _listener(value: Any, path: str) -> Any:
    if value is True:
        raise BadSetting(path, "needs an address. Write HOST:PORT, such as 127.0.0.1:7830, or a socket path.")
    if str(value).lower() in ("off", "false"):
        return None
    return f"127.0.0.1:{value}" if str(value).isdecimal() else value


def _value(key: Key, value: Any, path: str) -> Any:
    if is_section(key.kind):
        return build(key.kind, value, path)
    if get_origin(key.kind) is dict and is_section(section := get_args(key.kind)[1]):
        return {str(name): build(section, entry, f"{path}.{name}") for name, entry in mapping_of(value, path).items()}
    if isinstance(value, list):
        value = [str(entry) if type(entry) is int else entry for entry in value]  # Such as an account's uid.
    if isinstance(value, str) and any(get_origin(kind) is Literal for kind in get_args(key.kind)):
        value = value.lower()
    try:
        result = msgspec.convert(value, key.annotation, strict=False)
    except msgspec.ValidationError:
        raise BadSetting(path, f"bad value. Write {_expected(msgspec.inspect.type_info(key.annotation))}.") from None
    if isinstance(result, float) and not math.isfinite(result):
        raise BadSetting(path, f"{quoted(result)} is not a finite number. Write one, or leave the key out.")
    return result


def _expected(kind: msgspec.inspect.Type) -> str:
    match kind:
        case msgspec.inspect.Metadata():
            return _expected(kind.type)
        case msgspec.inspect.UnionType():
            return ", or ".join(map(_expected, kind.types))
        case msgspec.inspect.IntType() | msgspec.inspect.FloatType():
            bounds = {"above": kind.gt, "at least": kind.ge, "at most": kind.le}
            limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
            noun = "a whole number" if isinstance(kind, msgspec.inspect.IntType) else "a number"
            return f"{noun} in digits" + (f", {limits}" if limits else "")
        case msgspec.inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case msgspec.inspect.BoolType():
            return "true or false"
        case msgspec.inspect.NoneType():
            return "null"
        case msgspec.inspect.ListType():
            return 'a list of text, such as ["first", "second"]'
        case msgspec.inspect.DictType():
            return "indented lines of `name: text`"
    return "text in quotes"


def _suggestion(name: str, where: str, keys: dict[str, Key]) -> str:
    from difflib import get_close_matches

    name = "required_score" if name in _THRESHOLD_NAMES else name
    elsewhere = {full.rpartition(".")[2]: full for full in full_names(Settings)}
    nearest = get_close_matches(name, keys, 1)
    if name in elsewhere.values() and "." in name:
        return "Write `{}:`, and `{}:` indented on the next line.".format(*name.split(".", 1))
    if nearest and (name in keys or name not in elsewhere):
        return f"Did you mean `{nearest[0]}`?"
    if misplaced := get_close_matches(name, elsewhere, 1):
        return f"Did you mean `{elsewhere[misplaced[0]]}`? Check the indentation."
    return f"Remove it. The keys {f'of {where}' if where else 'at the top'} are {', '.join(keys)}."
