"""Results as data, for the Automation helpers. A failed step has no outputs to carry them."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from steady_ecs.providers.host import warn

DIRECTORY_VARIABLE = "STEADY_ECS_REPORTS"

Reports = dict[tuple[str, str], dict[str, Any]]
"""By the URN of the Service, and kind."""


def write(urn: str, kind: str, **fields: Any) -> None:
    """One JSON file for each service and kind, in the directory that the variable names, if it is set."""
    directory = os.environ.get(DIRECTORY_VARIABLE)
    if not directory:
        return
    draft = Path(directory, f"{hashlib.sha256(urn.encode()).hexdigest()[:32]}-{kind}.draft")
    try:
        draft.write_text(json.dumps({"urn": urn, "kind": kind, **fields}), encoding="utf-8")
        draft.replace(draft.with_suffix(".json"))  # A killed provider leaves no half of a report.
    except OSError as error:  # The rollout has happened, and must be recorded in state all the same.
        warn(urn, f"steady-ecs could not write a report into {DIRECTORY_VARIABLE}: {error}")


def read(directory: Path) -> Reports:
    found = [json.loads(path.read_bytes()) for path in directory.glob("*.json")]
    return {(report["urn"], report["kind"]): report for report in found}
