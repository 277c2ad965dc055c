"""The dashboard, against the types that Grafana generates from its own schemas."""

import copy
import enum
import json
import typing

import pytest
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.peers.prometheus import CONFIG

DASHBOARD = json.loads((CONFIG / "grafana" / "spamd.json").read_text())


def faults(dashboard):
    register_default_plugins()
    return list(_faults(dashboard, Dashboard.from_json(copy.deepcopy(dashboard)), "dashboard"))


def _faults(written, read, place):
    """The package reads leniently: it drops the keys that it does not know, and checks no value."""
    if hasattr(read, "to_json"):
        kept = read.to_json()
        kinds = {name.replace("_", ""): kind for name, kind in typing.get_type_hints(type(read)).items()}
        for key, value in written.items():
            kind = kinds.get(key.lower(), kinds.get(f"{key.lower()}val"))
            if value is not None and not (key in kept and _fits(kept[key], kind)):
                yield f"{place}.{key}"
            elif value is not None:
                yield from _faults(value, kept[key], f"{place}.{key}")
    elif isinstance(written, list):
        for number, (item, read_item) in enumerate(zip(written, read, strict=True)):
            yield from _faults(item, read_item, f"{place}[{number}]")


def _fits(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        return any(_fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if isinstance(kind, enum.EnumType):
        return value in [member.value for member in kind]
    return isinstance(value, int | float if kind is float else origin or kind)


def test_the_dashboard_fits_grafanas_schema():
    assert faults(DASHBOARD) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"gridPos"', '"gridPosition"'),
        ('"expr"', '"exp"'),
        ('"graphTooltip": 1', '"graphTooltip": 7'),
        ('"mode": "', '"mode": "x'),
    ],
)
def test_a_misspelt_key_or_value_would_be_found(right, wrong):
    assert faults(json.loads(json.dumps(DASHBOARD).replace(right, wrong, 1)))
