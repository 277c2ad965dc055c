"""Debian 12's Python 3.11.2 loses its place when `(?:...)*+` fails halfway through a turn. `(?>...)*+` is safe."""

import importlib
import pkgutil
import re
from re import _parser

import spamd

SAFE_TO_REPEAT = {"LITERAL", "NOT_LITERAL", "IN", "ANY", "ATOMIC_GROUP"}


def is_unsafe(node):
    if not isinstance(node, tuple | list | _parser.SubPattern):
        return False
    if len(node) == 2 and str(node[0]) == "POSSESSIVE_REPEAT":
        repeated = node[1][2]
        if len(repeated) != 1 or str(repeated[0][0]) not in SAFE_TO_REPEAT:
            return True
    return any(map(is_unsafe, node))


def test_no_pattern_repeats_a_plain_group_possessively():
    assert is_unsafe(_parser.parse("x(a(?:bc)*+)"))
    names = [found.name for found in pkgutil.walk_packages(spamd.__path__, "spamd.") if found.name != "spamd.__main__"]
    patterns = {
        f"{name}.{key}": value
        for name in names
        for key, value in vars(importlib.import_module(name)).items()
        if isinstance(value, re.Pattern)
    }
    assert len(patterns) > 50
    assert [name for name, each in patterns.items() if is_unsafe(_parser.parse(each.pattern, each.flags))] == []
