"""The task sizes that Fargate offers."""

from __future__ import annotations

from collections.abc import Sequence

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen

PROVIDERS = ("FARGATE", "FARGATE_SPOT")

_MEMORY_BY_CPU: dict[int, Sequence[int]] = {
    256: (512, 1024, 2048),
    512: range(1024, 4097, 1024),
    1024: range(2048, 8193, 1024),
    2048: range(4096, 16385, 1024),
    4096: range(8192, 30721, 1024),
    8192: range(16384, 61441, 4096),
    16384: range(32768, 122881, 8192),
    32768: (61440, 122880, 249856),
}
_LEAST_WINDOWS_CPU = 1024


@frozen
class Needs:
    """What a task's containers ask for together."""

    cpu: int
    least_memory: int
    """With less, ECS refuses the task."""
    full_memory: int
    """With this, every container can have its reservation, or else its limit, at the same time."""


def choose_size(cpu: int | None, memory: int | None, needs: Needs, *, on_windows: bool) -> tuple[int, int]:
    """Fills in whichever of `cpu` and `memory` is None, and refuses a size that Fargate lacks.

    The smallest size is kept whenever ECS accepts it, since another default would redeploy the services that
    run on it. Otherwise the containers get all that they ask for, if Fargate has that much.
    """
    least_cpu = _LEAST_WINDOWS_CPU if on_windows else min(_MEMORY_BY_CPU)
    if cpu is not None and cpu < least_cpu and on_windows:
        raise InputError(f"{cpu} is too small for Windows. Use {least_cpu} or more.", path="cpu")
    if cpu is not None and cpu > max(_MEMORY_BY_CPU) and memory is None:
        raise InputError(f"is required with cpu {cpu}, a size that we do not know.", path="memory")
    offered = [
        (units, size)
        for units, sizes in _MEMORY_BY_CPU.items()
        for size in sizes
        if cpu in (None, units) and memory in (None, size) and units >= least_cpu
    ]
    if not offered:
        cpu = least_cpu if cpu is None else cpu
        _check_size(cpu, memory or 0)
        return cpu, memory or 0
    accepted = [size for size in offered if size[0] >= needs.cpu and size[1] >= needs.least_memory]
    if not accepted:
        return offered[-1]  # The caller says which container does not fit.
    if accepted[0] == offered[0]:
        return offered[0]
    return next((size for size in accepted if size[1] >= needs.full_memory), accepted[0])


def resize(usual_cpu: int, usual_memory: int, cpu: int | None, memory: int | None) -> tuple[int, int]:
    """The size for one task. What is None stays as usual, or is chosen anew if Fargate lacks that pair."""
    if (memory or usual_memory) in _MEMORY_BY_CPU.get(cpu or usual_cpu, ()):
        return cpu or usual_cpu, memory or usual_memory
    return choose_size(cpu, memory, Needs(0, 0, 0), on_windows=False)


def _check_size(cpu: int, memory: int) -> None:
    """Refuses a size that Fargate lacks. AWS keeps adding sizes at the top, so ECS judges those."""
    if cpu > max(_MEMORY_BY_CPU):
        return
    if cpu not in _MEMORY_BY_CPU:
        raise InputError(
            f"{cpu} is not a Fargate size. Use one of {_listed(list(_MEMORY_BY_CPU))}.", path="cpu"
        )
    if memory not in _MEMORY_BY_CPU[cpu]:
        fitting = [size for size, memories in _MEMORY_BY_CPU.items() if memory in memories]
        other_way = f", or set cpu to {fitting[0]}" if fitting else ""
        raise InputError(
            f"Fargate has no task with {memory} MiB and cpu {cpu}. Use {_listed(_MEMORY_BY_CPU[cpu])}{other_way}.",
            path="memory",
        )


def _listed(sizes: Sequence[int]) -> str:
    if isinstance(sizes, range):
        return f"{sizes[0]} to {sizes[-1]} in steps of {sizes.step}"
    return f"{', '.join(map(str, sizes[:-1]))} or {sizes[-1]}"
