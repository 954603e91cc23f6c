"""Whether a deployment's tasks take traffic, before ECS calls the deployment complete."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from ipaddress import IPv6Address
from typing import Any

from steady_ecs.model.revision import Revision

# With no health check at all, ECS takes a task for healthy after this long.
SECONDS_TO_TRUST = 40

Address = tuple[str | None, int | None]
"""A task's own IP address, or a port on its host."""


def have_lasted(tasks: Sequence[Mapping[str, Any]], now: datetime) -> bool:
    """Whether all the running tasks have run long enough not to be the latest of a crash loop."""
    started = [
        task["startedAt"] for task in tasks if task.get("lastStatus") == "RUNNING" and "startedAt" in task
    ]
    return all((now - moment).total_seconds() >= SECONDS_TO_TRUST for moment in started)


def serving_addresses(
    tasks: Sequence[Mapping[str, Any]], revision: Revision, desired: int
) -> frozenset[Address] | None:
    """Where the tasks listen, or None until enough of them run and pass their own health checks."""
    checked = any(
        found.get("healthCheck") and found.get("essential", True) for found in revision.containers.values()
    )
    ready = [
        task
        for task in tasks
        if task.get("lastStatus") == "RUNNING" and (not checked or task.get("healthStatus") == "HEALTHY")
    ]
    if len(ready) < desired:
        return None
    containers = [container for task in ready for container in task.get("containers", [])]
    return frozenset(
        [
            (_canonical(address), None)
            for found in containers
            for nic in found.get("networkInterfaces", [])
            for address in filter(None, (nic.get("privateIpv4Address"), nic.get("ipv6Address")))
        ]
        + [
            (None, binding.get("hostPort"))
            for found in containers
            for binding in found.get("networkBindings", [])
        ]
    )


def targets_are_healthy(
    health: Sequence[Mapping[str, Any]], addresses: frozenset[Address], desired: int
) -> bool:
    """Hosts reuse ports, so an old task can match one of `addresses`. Every match must therefore be healthy."""
    by_ip = any(ip for ip, _ in addresses)
    states = [
        entry["TargetHealth"]["State"]
        for entry in health
        if ((_canonical(entry["Target"]["Id"]), None) if by_ip else (None, entry["Target"].get("Port")))
        in addresses
    ]
    return states.count("healthy") >= desired and not {"initial", "unhealthy"} & set(states)


def _canonical(target: str) -> str:
    """An IPv6 address has several spellings."""
    return IPv6Address(target).compressed if ":" in target else target
