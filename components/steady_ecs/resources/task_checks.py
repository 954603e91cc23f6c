"""What a task's arguments must agree on."""

from __future__ import annotations

from steady_ecs.errors import InputError
from steady_ecs.model import fargate
from steady_ecs.resources.arguments import TaskDefinitionArgs

_DEFAULT_CPU = 256


def check_combinations(args: TaskDefinitionArgs, launch_type: str, network_mode: str) -> None:
    if launch_type == "FARGATE" and network_mode != "awsvpc":
        raise InputError(
            f"Fargate has no {network_mode!r} mode. Use 'awsvpc', or launch_type 'EC2'.",
            path="network_mode",
        )
    for given, extra in (
        ("task_role", "task_role_statements"),
        ("execution_role", "execution_role_statements"),
        ("log_group", "log_retention_days"),
    ):
        if given in args and extra in args:
            raise InputError(f"a given {given} is never modified. Leave out one of the two.", path=extra)
    if all(container.get("essential") is False for container in args["containers"].values()):
        raise InputError("none is essential, and ECS needs one that is.", path="containers")
    if launch_type != "FARGATE" and "memory" not in args:
        for name, container in args["containers"].items():
            if not container.keys() & {"memory", "memory_reservation"}:
                raise InputError(
                    "needs memory or memory_reservation, as the task has no memory.",
                    path=f"containers.{name}",
                )


def checked_size(launch_type: str, cpu: int | None, memory: int | None) -> dict[str, str | None]:
    if launch_type == "FARGATE":
        cpu = _DEFAULT_CPU if cpu is None else cpu
        memory = fargate.smallest_memory(cpu) if memory is None else memory
        fargate.check_size(cpu, memory)
    return {"cpu": None if cpu is None else str(cpu), "memory": None if memory is None else str(memory)}
