import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def least_versions(lines):
    return {
        canonicalize_name(requirement.name): [
            bound.version for bound in requirement.specifier if bound.operator in (">=", "==")
        ]
        for requirement in map(Requirement, lines)
    }


def test_each_lower_bound_is_the_version_that_the_floor_tests_run_on():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    declared = least_versions([*project["dependencies"], *extras])
    locked = least_versions((ROOT / "requirements-floors.txt").read_text().splitlines())
    assert declared == {name: locked.get(name) for name in declared}
