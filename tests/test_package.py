"""What the Debian package repeats from the project. `make live` tries the package itself."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from spamd import __version__

ROOT = Path(__file__).parents[1]


def test_it_has_this_version():
    assert (ROOT / "debian/changelog").read_text().startswith(f"spamd-bayes ({__version__}) ")


def test_it_carries_each_library_in_a_release_that_will_do():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [line.split("==") for line in (ROOT / "debian/libraries.txt").read_text().splitlines() if line[0] != "#"]
    carried = {canonicalize_name(name): version for name, version in pins}
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["postgres"]):
        assert carried[canonicalize_name(needed.name)] in needed.specifier
