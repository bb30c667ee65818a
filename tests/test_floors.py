"""CI runs the core tests at exactly the lowest versions that the package allows."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def test_the_lowest_lock_holds_every_library_at_its_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = project["dependencies"] + extras["sim"] + extras["cluster"] + extras["zarr"]
    floors = {
        canonicalize_name(x.name): Version(bound.version)
        for x in map(Requirement, lines)
        for bound in x.specifier
        if bound.operator == ">="
    }
    lock = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "requirements-lowest.lock").read_text()))
    assert len(floors) == len(lines)
    assert {name: Version(lock[name]) for name in floors} == floors
