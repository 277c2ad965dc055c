"""Have Dovecot read spamd's settings last.

They add to `mail_plugins` inside `protocol` sections. In 2.3 a section misses what is set after it, so IMAP and
delivery would lose the plugins that a later file such as local.conf loads: compression, encryption or quota.
"""

import glob
import os
from fnmatch import fnmatch

from spamd.host.installation import read_text

_USUAL, _LAST = "conf.d/99-spamd.conf", "spamd/99-spamd.conf"
_INCLUDE = f"!include_try {_LAST}"


def settings_file(directory: str) -> str:
    """In conf.d, unless Dovecot reads something after that, or does not read it at all."""
    lines, usual = _lines(f"{directory}/dovecot.conf"), f"{directory}/{_USUAL}"
    for number, line in enumerate(lines):
        if fnmatch(usual, pattern := _included(directory, line)):
            later_files = [path for path in glob.glob(pattern) if path > usual]
            if not any(map(_lines, later_files)) and not any(_sets(directory, each) for each in lines[number + 1 :]):
                return usual
    return f"{directory}/{_LAST}" if lines else usual


def is_read_last(directory: str) -> bool:
    if settings_file(directory) == f"{directory}/{_USUAL}":
        return True
    return _lines(f"{directory}/dovecot.conf")[-1] == _INCLUDE and not os.path.exists(f"{directory}/{_USUAL}")


def including(directory: str) -> list[str]:
    """The commands that make Dovecot read `settings_file`, and only that one."""
    if settings_file(directory) == f"{directory}/{_USUAL}":
        return []
    return [f"rm -f {directory}/{_USUAL}", _taking_out(directory, f"-e '$a {_INCLUDE}' ")]


def removal(directory: str) -> list[str]:
    is_included = _INCLUDE in _lines(f"{directory}/dovecot.conf")
    return [f"rm -f {directory}/{_USUAL} {directory}/{_LAST}", *([_taking_out(directory)] if is_included else [])]


def _taking_out(directory: str, first: str = "") -> str:
    return f"sed -i --follow-symlinks {first}-e '\\,^{_INCLUDE}$,d' {directory}/dovecot.conf"


def _lines(path: str) -> list[str]:
    return [text for line in read_text(path).splitlines() if (text := line.partition("#")[0].strip())]


def _included(directory: str, line: str) -> str:
    """The pattern of the files that a line includes, if any."""
    verb, *pattern = line.split(None, 1)
    return os.path.join(directory, pattern[0].strip('"')) if verb.startswith("!include") and pattern else ""


def _sets(directory: str, line: str) -> bool:
    pattern = _included(directory, line)
    return not pattern or line == _INCLUDE or any(map(_lines, glob.glob(pattern)))
