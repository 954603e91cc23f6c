"""A service's volume configurations, as RunTask takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def for_one_task(configurations: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The task gets a new volume like those of the service's tasks, which ECS deletes when it stops."""
    return [
        {**each, "managedEBSVolume": _volume(each["managedEBSVolume"])}
        if "managedEBSVolume" in each
        else {**each}
        for each in configurations
    ]


def _volume(volume: Mapping[str, Any]) -> dict[str, Any]:
    # A task outside the service cannot take the service's tags.
    tags = [
        {**each, "propagateTags": "NONE"} if each.get("propagateTags") == "SERVICE" else each
        for each in volume.get("tagSpecifications", ())
    ]
    return {**volume, **({"tagSpecifications": tags} if tags else {})}
