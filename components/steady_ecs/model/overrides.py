"""RunTask's overrides for a command with a size and variables of its own."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.revision import Container

_LONGEST = 8192


def task_overrides(
    container: Container,
    command: Sequence[str],
    environment: Mapping[str, str],
    cpu: int | None,
    memory: int | None,
    path: str = "",
) -> dict[str, Any]:
    """`container` runs the command, and needs only its name and its memory limit. Refuses what is too long."""
    own: dict[str, Any] = {"name": container["name"], "command": list(command)}
    if environment:
        own["environment"] = [{"name": name, "value": value} for name, value in sorted(environment.items())]
    if memory is not None and container.get("memory"):  # Its own limit would still end the command.
        own["memory"] = memory
    size = {key: str(value) for key, value in (("cpu", cpu), ("memory", memory)) if value is not None}
    overrides = {"containerOverrides": [own], **size}
    if (length := len(json.dumps(overrides, separators=(",", ":"), ensure_ascii=False))) > _LONGEST:
        raise InputError(
            f"the command and its variables take {length} characters as JSON, and ECS allows {_LONGEST}. "
            "Move long values to the container's environment, or to a file in the image.",
            path=path,
        )
    return overrides
