"""The task sizes that Fargate offers."""

from __future__ import annotations

from collections.abc import Sequence

from steady_ecs.errors import InputError

PROVIDERS = ("FARGATE", "FARGATE_SPOT")

_MEMORY_BY_CPU: dict[int, Sequence[int]] = {
    256: (512, 1024, 2048),
    512: range(1024, 4097, 1024),
    1024: range(2048, 8193, 1024),
    2048: range(4096, 16385, 1024),
    4096: range(8192, 30721, 1024),
    8192: range(16384, 61441, 4096),
    16384: range(32768, 122881, 8192),
}


def smallest_memory(cpu: int) -> int:
    return _MEMORY_BY_CPU.get(cpu, (cpu * 2,))[0]


def check_size(cpu: int, memory: int) -> None:
    """AWS keeps adding sizes at the top, so those are left for ECS to judge."""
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
