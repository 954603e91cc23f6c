"""A task's CPU and memory: their defaults on Fargate, and whether the containers fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model import fargate
from steady_ecs.resources.base.rules import check_range

SIZE_ARGUMENTS = ("cpu", "memory", "memory_reservation")
Sizes = Mapping[str, Mapping[str, int]]
"""Each container's `SIZE_ARGUMENTS`, by its name."""

_CPU_OFF_FARGATE = (128, 196_608)


@dataclass(frozen=True)
class TaskSize:
    """A task's size, with all that is needed to check a one-off task's other size for the same containers."""

    launch_type: str
    on_windows: Input[bool]
    chosen: Input[dict[str, str | None]]
    containers: Mapping[str, Mapping[str, object]]
    """`Sizes`, whose numbers may be Outputs."""


def task_size(
    launch_type: str, on_windows: bool, cpu: int | None, memory: int | None, containers: Sizes
) -> dict[str, str | None]:
    """The arguments `cpu` and `memory` of `aws.ecs.TaskDefinition`."""
    if launch_type == "FARGATE":
        cpu, memory = fargate.choose_size(cpu, memory, _needs(containers), on_windows=on_windows)
    elif cpu is not None:
        check_range(*_CPU_OFF_FARGATE, "cpu", cpu)
    if launch_type == "FARGATE" or not on_windows:  # Outside Fargate, Windows ignores the task's size.
        _check_fit(cpu, memory, containers)
    for name, sizes in containers.items():
        if memory is None and not (sizes.get("memory") or sizes.get("memory_reservation")):
            raise InputError(
                "needs memory or memory_reservation, as the task has no memory.", path=f"containers.{name}"
            )
    return {"cpu": None if cpu is None else str(cpu), "memory": None if memory is None else str(memory)}


def _total(containers: Sizes, key: str) -> int:
    return sum(sizes.get(key, 0) for sizes in containers.values())


def _needs(containers: Sizes) -> fargate.Needs:
    limits = [sizes.get("memory", 0) for sizes in containers.values()]
    at_once = sum(sizes.get("memory_reservation") or sizes.get("memory", 0) for sizes in containers.values())
    least = max(*limits, _total(containers, "memory_reservation"))
    return fargate.Needs(_total(containers, "cpu"), least, max(least, at_once))


def _check_fit(cpu: int | None, memory: int | None, containers: Sizes) -> None:
    """Limits may add up to more than the task has. Reservations may not."""
    for key, task_key, most in (("cpu", "cpu", cpu), ("memory_reservation", "memory", memory)):
        if most is not None and _total(containers, key) > most:
            raise InputError(
                f"their {key} adds up to {_total(containers, key)}, and the task's {task_key} is {most}. "
                "Raise the task's, or lower theirs.",
                path="containers",
            )
    for name, sizes in containers.items():
        if memory is not None and sizes.get("memory", 0) > memory:
            raise InputError(
                f"{sizes['memory']} is more than the task's memory, {memory}. Raise the task's, or lower it.",
                path=f"containers.{name}.memory",
            )
