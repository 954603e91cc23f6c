"""Which containers wait for which."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.resources.parts.common import check_among


def check(containers: Mapping[str, Any]) -> None:
    waits = {name: container.get("depends_on", {}) for name, container in containers.items()}
    for name, conditions in waits.items():
        path = f"containers.{name}.depends_on"
        for other, condition in conditions.items():
            check_among("container", other, containers, path)
            if condition == "HEALTHY" and "health_check" not in containers[other]:
                raise InputError(f"{other!r} can never be HEALTHY. Give it a health_check.", path=path)
            if condition in ("COMPLETE", "SUCCESS") and containers[other].get("essential", True) is True:
                raise InputError(
                    f"the task would stop when {other!r} ends. Set its essential to False.", path=path
                )
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise InputError(f"wait for each other: {circle}. Remove a depends_on.", path="containers") from None
