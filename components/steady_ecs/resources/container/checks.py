"""What RegisterTaskDefinition refuses in containers, whether an argument or a pass-through sets the field."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.fields import CONTAINER
from steady_ecs.model.revision import Container
from steady_ecs.resources.base.field_rules import NOT_ON_FARGATE, Launch, check_field
from steady_ecs.resources.base.rules import check_among, check_range
from steady_ecs.text import shown

_ARGUMENTS = {field.name: field.arguments for field in CONTAINER}
_FARGATE_LOG_DRIVERS = ("awslogs", "awsfirelens", "splunk")


@dataclass(frozen=True)
class TaskFacts(Launch):
    """What the checks need to know about the rest of the task."""

    volumes: Collection[str] | None
    """Their names, or None if an Output decides them."""


@dataclass(frozen=True)
class CheckedContainer:
    """A container's definition, as far as the checks need it."""

    definition: Container
    arguments: Collection[str]
    """The keys that the user wrote, so that an error can name one."""

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    def path(self, field: str) -> str:
        written = (argument for argument in _ARGUMENTS.get(field, ()) if argument in self.arguments)
        return f"containers.{self.name}.{next(written, f'container_args.{field}')}"

    def entries(self, field: str) -> list[Any]:
        return list(self.definition.get(field, []))


def check_one(task: TaskFacts, container: CheckedContainer) -> None:
    for field in CONTAINER:
        if field.name in container.definition:
            value, by_argument = container.definition[field.name], field.argument in container.arguments
            check_field(task, field, container.path(field.name), value, by_argument=by_argument)
    _check_memory(container)
    _check_health_command(container)
    _check_ports(task, container)
    _check_logging(task, container)
    if task.volumes is not None:
        for mount in container.entries("mountPoints"):
            check_among("volume", mount.get("sourceVolume", ""), task.volumes, container.path("mountPoints"))
    if task.on_fargate:
        _check_fargate(container)


def check_together(task: TaskFacts, containers: list[CheckedContainer]) -> None:
    if not any(container.definition["essential"] for container in containers):
        raise InputError("none is essential, and ECS needs one that is.", path="containers")
    by_name = {container.name: container for container in containers}
    _check_start_order(by_name)
    _check_ports_differ(task, containers)
    _check_log_router(containers)
    for container in containers:
        for source in container.entries("volumesFrom"):
            check_among(
                "container", source.get("sourceContainer", ""), by_name, container.path("volumesFrom")
            )
        for link in container.entries("links"):
            check_among("container", link.partition(":")[0], by_name, container.path("links"))


def _check_memory(container: CheckedContainer) -> None:
    definition = container.definition
    if 0 < definition.get("memory", 0) < definition.get("memoryReservation", 0):
        raise InputError(
            f"{definition['memoryReservation']} is above the container's memory, {definition['memory']}. "
            "Lower it, or raise that.",
            path=container.path("memoryReservation"),
        )


def _check_health_command(container: CheckedContainer) -> None:
    check = container.definition.get("healthCheck")
    # A shell succeeds on a blank command, so the container would always count as healthy.
    if check and "".join(check["command"]).strip() in ("", "CMD", "CMD-SHELL"):
        raise InputError("is empty. Give a command.", path=f"{container.path('healthCheck')}.command")


def _check_ports(task: TaskFacts, container: CheckedContainer) -> None:
    path, ranges = container.path("portMappings"), set[tuple[str, int]]()
    for mapping in container.entries("portMappings"):
        port, host_port = mapping.get("containerPort"), mapping.get("hostPort")
        if "containerPortRange" in mapping:
            if port or host_port:
                raise InputError("a containerPortRange takes no containerPort or hostPort.", path=path)
            covered = {(_protocol(mapping), number) for number in _range(mapping["containerPortRange"], path)}
            if covered & ranges:
                raise InputError("two port ranges overlap. Give each port once.", path=path)
            ranges |= covered
        elif port is not None:
            check_range(1, 65535, path, port)
        check_range(0, 65535, path, host_port or 0)
        if host_port and host_port != port and task.network_mode in ("awsvpc", "host"):
            raise InputError(
                f"with network_mode {task.network_mode!r}, port {port} cannot have the host port {host_port}. "
                "Leave the host port out.",
                path=path,
            )


def _range(text: str, path: str) -> range:
    first, _, last = text.partition("-")
    if not (first.isdecimal() and last.isdecimal() and len(text) < 12 and 0 < int(first) < int(last) < 65536):
        raise InputError(f"{shown(text)} is not a range of ports. Write it as '8000-8010'.", path=path)
    return range(int(first), int(last) + 1)


def _protocol(mapping: Mapping[str, Any]) -> str:
    return str(mapping.get("protocol") or "tcp").lower()


def _check_ports_differ(task: TaskFacts, containers: list[CheckedContainer]) -> None:
    named: set[str] = set()
    owners: dict[str, str] = {}
    for container in containers:
        path = container.path("portMappings")
        for name in filter(None, (mapping.get("name") for mapping in container.entries("portMappings"))):
            if name in named:
                raise InputError(f"two ports are named {shown(name)}. Give each its own name.", path=path)
            named.add(name)
        for port in _host_ports(task, container):
            if owners.setdefault(port, container.name) != container.name:
                raise InputError(
                    f"container {owners[port]!r} also has port {port}, and the two share an address. "
                    "Give each its own.",
                    path=path,
                )


def _host_ports(task: TaskFacts, container: CheckedContainer) -> Iterator[str]:
    key = "containerPort" if task.network_mode in ("awsvpc", "host") else "hostPort"
    for mapping in container.entries("portMappings"):
        if mapping.get(key):
            yield f"{mapping[key]}/{_protocol(mapping)}"


def _log_driver(container: CheckedContainer) -> str | None:
    driver: str | None = container.definition.get("logConfiguration", {}).get("logDriver")
    return driver


def _check_logging(task: TaskFacts, container: CheckedContainer) -> None:
    if _log_driver(container) != "awslogs":
        return
    needed = ["awslogs-group", "awslogs-region", *(["awslogs-stream-prefix"] if task.on_fargate else [])]
    options = container.definition["logConfiguration"].get("options", {})
    if missing := [option for option in needed if option not in options]:
        raise InputError(
            f"the awslogs driver needs {' and '.join(missing)} in its options.",
            path=container.path("logConfiguration"),
        )


def _check_log_router(containers: list[CheckedContainer]) -> None:
    routers = [container for container in containers if "firelensConfiguration" in container.definition]
    if len(routers) > 1:
        raise InputError("a task can have one log router.", path=routers[1].path("firelensConfiguration"))
    for container in containers:
        if _log_driver(container) == "awsfirelens" and routers in ([], [container]):
            raise InputError(
                "needs another container to route its logs. Give that one log_router.",
                path=container.path("logConfiguration"),
            )


def _check_start_order(containers: Mapping[str, CheckedContainer]) -> None:
    waits: dict[str, list[str]] = {name: [] for name in containers}
    for container in containers.values():
        path = container.path("dependsOn")
        for dependency in container.entries("dependsOn"):
            name, condition = dependency["containerName"], dependency["condition"]
            check_among("container", name, containers, path)
            other = containers[name].definition
            if condition == "HEALTHY" and "healthCheck" not in other:
                raise InputError(f"{name!r} can never be HEALTHY. Give it a health_check.", path=path)
            if condition in ("COMPLETE", "SUCCESS") and other["essential"]:
                raise InputError(
                    f"the task would stop when {name!r} ends. Set its essential to False.", path=path
                )
            waits[container.name].append(name)
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise InputError(f"wait for each other: {circle}. Remove a depends_on.", path="containers") from None


def _check_fargate(container: CheckedContainer) -> None:
    definition, path = container.definition, container.path
    linux = definition.get("linuxParameters", {})
    if any(wanted["type"] == "GPU" for wanted in container.entries("resourceRequirements")):
        raise InputError(NOT_ON_FARGATE, path=path("resourceRequirements"))
    for capability in linux.get("capabilities", {}).get("add", []):
        if capability != "SYS_PTRACE":
            raise InputError(
                f"Fargate can add only SYS_PTRACE, not {shown(capability)}.",
                path=f"{path('linuxParameters')}.capabilities.add",
            )
    if (driver := _log_driver(container)) and driver not in _FARGATE_LOG_DRIVERS:
        raise InputError(
            f"Fargate has no log driver {shown(driver)}. Use one of {', '.join(_FARGATE_LOG_DRIVERS)}.",
            path=path("logConfiguration"),
        )
