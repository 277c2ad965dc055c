"""Change keys in the settings file, and keep its comments, its order and its owner."""

import io
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from spamd.atomic_files import replacing
from spamd.errors import ConfigError
from spamd.settings.building import is_section, keys_of, mapping_of
from spamd.settings.loading import blaming, load, parse, read
from spamd.settings.problems import BadSetting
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
    with blaming(path):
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
    """Whatever else stands in a section's place is refused, and not written over."""
    name = _spelling(mapping_of(mapping, where), names[0])
    if len(names) == 1:
        mapping[name] = value
        return
    if mapping.get(name) is None:
        mapping[name] = {}
    _put(mapping[name], names[1:], value, f"{where}.{names[0]}".removeprefix("."))


def _parsed(change: str) -> tuple[tuple[str, ...], Any]:
    key, equals, value = change.partition("=")
    names, kind = _located(Settings, key.strip())
    if equals and kind is str and not value.startswith(("'", '"')):  # Such as [SPAM], which YAML takes for a list.
        return names, value
    with suppress(BadSetting):
        if equals and key.strip():
            return names, parse(os.fsencode(value))
    raise ConfigError(f"{change!r} is not KEY=VALUE. Write policy.shadow=true, or 'policy.deny=[a.example]'.")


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
