"""The checks on a revision that need no look-up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steady_ecs.model.capacity import first_deadlock
from steady_ecs.model.revision import Definition, containers_of
from steady_ecs.text import suggest

_ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}


def platform_of(definition: Definition) -> str | None:
    """Such as "linux/arm64". None when it depends on the host that the task lands on."""
    given = definition.get("runtimePlatform") or {}
    on_fargate_only = definition.get("requiresCompatibilities") == ["FARGATE"]
    architecture = given.get("cpuArchitecture") or ("X86_64" if on_fargate_only else None)
    if architecture not in _ARCHITECTURES:
        return None
    system = "windows" if (given.get("operatingSystemFamily") or "").startswith("WINDOWS") else "linux"
    return f"{system}/{_ARCHITECTURES[architecture]}"


def platform_problem(image: str, offered: frozenset[str], needed: str) -> str | None:
    if any(platform.split("/")[:2] == needed.split("/") for platform in offered):
        return None
    return (
        f"image '{image}' is built for {', '.join(sorted(offered))}, and the task runs on {needed}. "
        f"Build it for {needed}, or change the task's architecture."
    )


def port_problems(definition: Definition, load_balancers: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    containers = containers_of(definition)
    for balancer in load_balancers:
        name, port = balancer.get("containerName", ""), balancer.get("containerPort")
        if name not in containers:
            yield f"the load balancer targets container {name!r}, which the task lacks. {suggest(name, containers)}"
            continue
        ports = [mapping.get("containerPort") for mapping in containers[name].get("portMappings") or []]
        if port not in ports:
            yield (
                f"the load balancer targets port {port} of container {name!r}, which has "
                f"{', '.join(map(str, ports)) or 'no port'}. Make the two agree."
            )


def target_type_problem(definition: Definition, group: Mapping[str, Any]) -> str | None:
    mode = definition.get("networkMode") or "bridge"
    needed = "ip" if mode == "awsvpc" else "instance"
    if group.get("TargetType", needed) == needed:
        return None
    return (
        f"target group {group['TargetGroupName']} has target type {group['TargetType']!r}, and network mode "
        f"{mode} needs {needed!r}. Use a target group of that type."
    )


def deadlock_problem(counts: range, minimum_percent: int, maximum_percent: int) -> str | None:
    count = first_deadlock(counts, minimum_percent, maximum_percent)
    if count is None:
        return None
    return (
        f"with a count of {count}, {minimum_percent}/{maximum_percent} percent lets ECS neither stop an old task "
        f"nor start a new one, so a deployment would never move. Raise the maximum to "
        f"{math.ceil(100 * (count + 1) / count)}, or lower the minimum to {100 * (count - 1) // count}."
    )
