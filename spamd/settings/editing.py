"""Change keys in the settings file, and keep its comments, its order and its owner."""

import io
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, get_args, get_origin

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedBase, CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from spamd.errors import ConfigError
from spamd.private_files import replacing
from spamd.settings.building import BadSetting, is_section, keys_of, mapping_of, quoted
from spamd.settings.loading import errors_in, load, parse, read
from spamd.settings.schema import Settings


def written_value(path: str | None, key: str) -> Any:
    """What the file itself says for a key such as policy.shadow. None if it leaves that to the default."""
    value = read(path) if path else None
    for name in key.split("."):
        value = value.get(_spelling(value, name)) if isinstance(value, dict) else None
    return value


def change(path: str, changes: Sequence[str]) -> None:
    """Each change is KEY=VALUE, in YAML unless the key takes text. Nothing is written unless the result is valid."""
    values = dict(map(_parsed, changes))
    file = Path(path).expanduser().resolve()
    for missing, make, mode in (file.parent, Path.mkdir, 0o755), (file, Path.touch, 0o644):
        if not missing.exists():
            make(missing)
            missing.chmod(mode)  # Whatever the umask, the daemon's account must read it.
    read(path)  # Only its syntax is checked for now, since the change may mend a bad value.
    try:
        editor, text, edited = YAML(), file.read_text("utf-8-sig"), io.StringIO()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} can be changed only if it is UTF-8. Save it as UTF-8.") from None
    editor.preserve_quotes, editor.width = True, 4096
    try:
        document = editor.load(text)
    except YAMLError:  # Its text quotes the file, which may hold a password.
        raise ConfigError(f"{path}: not valid YAML. Run `spamd config` to see where.") from None
    if document is None:  # Only comments, which the library would drop.
        document = {}
        edited.writelines(f"{line}\n" for line in text.splitlines() if line.lstrip().startswith("#"))
    with errors_in(path):
        for names, value in values.items():
            _put(document, names, value)
    editor.dump(document, edited)
    with replacing(file, for_folders_owner=False) as draft:
        draft.write_text(edited.getvalue(), "utf-8")
        try:
            load(str(draft))
        except ConfigError as error:
            raise ConfigError(f"{str(error).replace(str(draft), path)} Nothing was changed.") from None
        shutil.copystat(file, draft)
        os.utime(draft)
        os.chown(draft, file.stat().st_uid, file.stat().st_gid)


def _put(mapping: Any, names: Sequence[str], value: Any, where: str = "") -> None:
    """A value that stands where a section should is an error, and is not overwritten."""
    name = _spelling(mapping_of(mapping, where), names[0])
    if len(names) == 1:
        _replace(mapping, name, value)
        return
    if (section := mapping.get(name)) is None:
        mapping[name] = {}
    elif isinstance(section, dict) and sum(each is section for each in mapping.values()) > 1:
        mapping[name] = dict(section)  # A YAML alias shares it with another recipient, who must not change.
    _put(mapping[name], names[1:], value, f"{where}.{names[0]}".removeprefix("."))


def _replace(mapping: Any, name: Any, value: Any) -> None:
    """The library keeps the comments that follow a block with its last entry, so they would go with it."""
    following = None
    if isinstance(mapping, CommentedMap) and not mapping.fa.flow_style() and _is_block(mapping.get(name)):
        comments, place = _last_comments(mapping, name)
        following = copy(comments[place])
    mapping[name] = value
    if following:
        following.value = "\n" + following.value.partition("\n")[2]  # Its first line was about that entry.
        comments, place = _last_comments(mapping, name)
        comments[place] = following


def _last_comments(block: Any, key: Any) -> tuple[list[Any], int]:
    """The library's slots for the entry that ends this key's value, and which of them holds what comes after."""
    while _is_block(inner := block[key]):
        if not isinstance(inner, CommentedBase):
            inner = block[key] = CommentedMap(inner) if isinstance(inner, dict) else CommentedSeq(inner)
        block, key = inner, list(inner)[-1] if isinstance(inner, dict) else len(inner) - 1
    return block.ca.items.setdefault(key, [None] * 4), 2 if isinstance(block, dict) else 0


def _is_block(value: Any) -> bool:
    is_on_one_line = isinstance(value, CommentedBase) and value.fa.flow_style()
    return isinstance(value, dict | list) and bool(value) and not is_on_one_line


def _parsed(change: str) -> tuple[tuple[str, ...], Any]:
    key, equals, value = change.partition("=")
    names, kind = _located(Settings, key.strip())
    if equals and kind is str and not value.startswith(("'", '"')):  # Such as [SPAM], which YAML takes for a list.
        return names, value
    with suppress(BadSetting):
        if equals and key.strip():
            return names, parse(os.fsencode(value))
    raise ConfigError(f"{quoted(change)} is not KEY=VALUE. Write policy.shadow=true, or 'policy.deny=[a.example]'.")


def _located(kind: Any, key: str) -> tuple[tuple[str, ...], Any]:
    """The names that lead to a key, and its type if it has one. A user's or a domain's name may hold dots itself."""
    name, _, rest = key.partition(".")
    if get_origin(kind) is dict:
        inner = get_args(kind)[1]
        name, _, rest = key.rpartition(".")
        if not (name and is_section(inner) and rest.lower() in keys_of(inner)):
            name, rest = key, ""
    else:
        known = keys_of(kind).get(name.lower()) if is_section(kind) else None
        inner = known and known.kind
    names, inner = _located(inner, rest) if rest else ((), inner)
    return (name, *names), inner


def _spelling(mapping: Mapping[Any, Any], name: str) -> Any:
    return next((key for key in mapping if str(key).lower() == name.lower()), name)
