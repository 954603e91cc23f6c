"""Finds all the mistakes in a component's arguments, though each check stops at its first.

After a mistake, the argument that holds it is set aside and the checks run again. The arguments that cannot be
judged without it are set aside too, so that no error is only the result of another.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pulumi

from steady_ecs.errors import InputError
from steady_ecs.text import harmless

_MOST_SHOWN = 50
_ON_PORTS = ("routes", "cloud_map", "service_connect", "service_args", "before_rollout", "scheduled_tasks")
_ON_TRAFFIC = ("routes", "load_balancer", "strategy", "scaling")
_PERCENTAGES = ("minimum_healthy_percent", "maximum_percent")
# By argument of a component or of a container: the arguments whose checks could fail only because it is missing.
_NEEDED_BY: dict[str, Sequence[str]] = {
    "assign_public_ip": ("subnets",),
    "cluster": ("import_existing",),
    "container_args": ("port", "health_check", "log_router"),
    "daemon": _PERCENTAGES,
    "desired_count": _PERCENTAGES,
    "essential": ("depends_on",),
    "health_check": ("depends_on",),
    "image_mode": ("container_args", "before_rollout", "scheduled_tasks"),
    "load_balancer": _ON_TRAFFIC,
    "log_group": ("execution_role",),
    "log_router": ("firelens",),
    "maximum_percent": _PERCENTAGES,
    "mem_limit": ("containers",),
    "memory": ("containers",),
    "memory_reservation": ("containers",),
    "minimum_healthy_percent": _PERCENTAGES,
    "port": (*_ON_PORTS, *_ON_TRAFFIC),
    "ports": (*_ON_PORTS, *_ON_TRAFFIC),
    "routes": _ON_TRAFFIC,
    "scaling": _PERCENTAGES,
    "service_connect": ("strategy",),
    "service_name": ("import_existing",),
    "singleton": _PERCENTAGES,
    "strategy": ("routes", "load_balancer"),
    "subnets": ("load_balancer",),
    "task_definition_args": ("volumes",),
    "volumes": ("mounts", "service_args"),
}
# Nearly every check reads these, so none can run without them.
_FOUNDATIONS = ("containers", "launch_type", "network_mode")
_STAND_INS = {"cluster": "cluster", "image": "image", "subnets": ["subnet-a", "subnet-b"]}


def run_error(message: str) -> pulumi.RunError:
    """An error that ends the program. Pulumi prints a RunError without a traceback."""
    return pulumi.RunError(harmless(message))


class Mistakes(pulumi.RunError):
    """A line for each mistake."""

    def __init__(self, subject: str, errors: Sequence[InputError]) -> None:
        self.errors = errors
        lines = [str(error) for error in errors[:_MOST_SHOWN]]
        lines += [f"and {len(errors) - _MOST_SHOWN} more."] if len(errors) > _MOST_SHOWN else []
        super().__init__(harmless("\n".join(f"{subject}: {line}" for line in lines)))


def further_mistakes(
    arguments: Mapping[str, Any], faulty: Sequence[str], check: Callable[[Any], object]
) -> Iterator[InputError]:
    """What `check` refuses in the rest of `arguments`. `faulty` are the paths of the mistakes found so far."""
    rest = _Rest(arguments)
    can_go_on = all(rest.set_aside(path) for path in faulty)
    while can_go_on:
        try:
            check(rest.copy())
        except InputError as found:
            error = found
        except Mistakes as found:  # From `Checker.when_known`.
            error = found.errors[0]
        else:
            return
        if not rest.is_in_doubt(error.path):
            yield error
        can_go_on = rest.set_aside(error.path) and rest.has_changed


class _Rest:
    """The arguments that can still be judged."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._containers = {
            name: dict(one or {}) for name, one in (arguments.get("containers") or {}).items()
        }
        self._own = {key: value for key, value in arguments.items() if key != "containers"}
        self._in_doubt: set[str] = set()
        self.has_changed = False
        """Whether an argument has been set aside since the last `copy`."""

    def copy(self) -> dict[str, Any]:
        self.has_changed = False
        return self._own | {"containers": {name: dict(one) for name, one in self._containers.items()}}

    def is_in_doubt(self, path: str) -> bool:
        return self._locate(path)[1] in self._in_doubt

    def set_aside(self, path: str) -> bool:
        """False if no check can run without the argument at `path`."""
        holder, key = self._locate(path)
        if holder is self._own and key in _FOUNDATIONS:
            return False
        self._remove(holder, key)
        self._doubt_readers(key)
        return True

    def _doubt_readers(self, key: str) -> None:
        for reader in set(_NEEDED_BY.get(key, ())) - self._in_doubt:
            if reader == "scaling" and "requests" not in (self._own.get(reader) or {}):
                continue  # Only counting requests needs a route.
            self._in_doubt.add(reader)
            holders = [one for one in (self._own, *self._containers.values()) if reader in one]
            for holder in holders:
                self._remove(holder, reader)
            if holders or key in ("container_args", "task_definition_args"):  # These can set any field.
                self._doubt_readers(reader)

    def _remove(self, holder: dict[str, Any], key: str) -> None:
        before, needs_stand_in = holder.pop(key, None), key in _STAND_INS
        if key == "subnets":
            needs_stand_in = self._own.get("network_mode", "awsvpc") == "awsvpc"
        if needs_stand_in:
            holder[key] = _STAND_INS[key]
        self.has_changed |= holder.get(key) is not before

    def _locate(self, path: str) -> tuple[dict[str, Any], str]:
        first, *rest = re.split(r"[.\[]", path)
        if first == "containers" and len(rest) > 1 and rest[0] in self._containers:
            return self._containers[rest[0]], rest[1]
        return self._own, first
