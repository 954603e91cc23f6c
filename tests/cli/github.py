"""The GitHub Action's files, for the tests beside this one."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
WORKFLOWS = ROOT / "examples/github-release/.github/workflows"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
# What a runner passes for the inputs that a workflow leaves out.
DEFAULTS = {name: found.get("default", "") for name, found in ACTION["inputs"].items()}
