"""The fields of a container, a task and a service: ECS's name for each, ours, and what ECS allows in it.

Building a definition, checking it, hints for misplaced keys, marking secrets and `adopt` all read these tables. To
give a field an argument, add a row here and a key to the argument's type in `resources/arguments`. A field needs a
row only if it has an argument or a rule: any other can still be given in a pass-through, such as `container_args`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from steady_ecs.frozen import frozen


@frozen
class Field:
    name: str
    """In ECS's API."""
    argument: str = ""
    """Ours. Empty if the field can only be passed through."""
    _: KW_ONLY
    also_set_by: str = ""
    """A second argument, which sets the field for one special use."""
    in_provider: str = ""
    """pulumi-aws's name, if that is not `name` in snake case."""
    converted: bool = False
    """The argument has a form of its own, which other code converts. Otherwise its value is copied as it is."""
    argument_only: bool = False
    """The pass-through refuses the field. Leave this off for a new argument: programs may pass the field already."""
    free_text: bool = False
    """It holds the user's own text, where a password may be."""
    least: int | None = None
    most: int | None = None
    most_on_fargate: int | None = None
    most_items: tuple[int, str] | None = None
    """For a list: the limit, and what the items are called."""
    on_fargate: bool = True
    with_awsvpc: bool = True
    parts: Sequence[Field] = ()
    """The fields inside it."""

    @property
    def arguments(self) -> list[str]:
        return [name for name in (self.argument, self.also_set_by) if name]

    @property
    def provider_name(self) -> str:
        return self.in_provider or snake_case(self.name)


PORT = (
    Field("containerPort", "port"),
    Field("hostPort", "host_port"),
    Field("protocol", "protocol"),
    Field("name", "name"),
    Field("appProtocol", "app_protocol"),
)

HEALTH_CHECK = (
    Field("command", "command", converted=True, free_text=True),
    Field("interval", "interval", least=5, most=300),
    Field("timeout", "timeout", least=2, most=60),
    Field("retries", "retries", least=1, most=10),
    Field("startPeriod", "start_period", least=0, most=300),
)

_LOG_OPTIONS = (Field("options", "options", free_text=True),)
_LINUX_PARAMETERS = (
    Field("devices", on_fargate=False),
    Field("maxSwap", on_fargate=False),
    Field("sharedMemorySize", on_fargate=False),
    Field("swappiness", on_fargate=False),
)

CONTAINER = (
    Field("name", "containers (its keys are the names)", converted=True, argument_only=True),
    Field("image", "image", converted=True, argument_only=True),
    Field("versionConsistency", "image_mode", converted=True),
    Field("repositoryCredentials", "repository_credentials", converted=True, argument_only=True),
    Field("essential", "essential", argument_only=True),
    Field("command", "command", argument_only=True, free_text=True),
    Field("entryPoint", "entry_point", argument_only=True, free_text=True),
    Field("environment", "environment", converted=True, argument_only=True, free_text=True),
    Field("secrets", "secrets", converted=True, argument_only=True),
    Field("dockerLabels", "docker_labels", argument_only=True, free_text=True),
    Field("cpu", "cpu", argument_only=True, least=0),
    Field("memory", "memory", argument_only=True, least=0),
    Field("memoryReservation", "memory_reservation", argument_only=True, least=0),
    Field("stopTimeout", "stop_timeout", least=2, most_on_fargate=120),
    Field("portMappings", "ports", also_set_by="port", converted=True),
    Field("healthCheck", "health_check", converted=True, parts=HEALTH_CHECK),
    Field("dependsOn", "depends_on", converted=True),
    Field("mountPoints", "mounts", converted=True),
    Field("firelensConfiguration", "log_router", converted=True, parts=_LOG_OPTIONS),
    Field("logConfiguration", also_set_by="firelens", parts=_LOG_OPTIONS),
    Field("startTimeout", least=2),
    Field("restartPolicy", parts=[Field("restartAttemptPeriod", least=60, most=1800)]),
    Field("environmentFiles", most_items=(10, "files")),
    Field("linuxParameters", parts=_LINUX_PARAMETERS),
    Field("disableNetworking", on_fargate=False),
    Field("dockerSecurityOptions", on_fargate=False),
    Field("privileged", on_fargate=False),
    Field("dnsSearchDomains", with_awsvpc=False),
    Field("dnsServers", with_awsvpc=False),
    Field("extraHosts", with_awsvpc=False),
    Field("hostname", with_awsvpc=False),
    Field("links", with_awsvpc=False),
)

TASK = (
    Field("containerDefinitions", "containers", converted=True, argument_only=True),
    Field("family", "family", converted=True, argument_only=True),
    Field("cpu", "cpu", converted=True, argument_only=True),
    Field("memory", "memory", converted=True, argument_only=True),
    Field("networkMode", "network_mode", converted=True, argument_only=True),
    Field("executionRoleArn", "execution_role", converted=True, argument_only=True),
    Field("taskRoleArn", "task_role", converted=True, argument_only=True),
    Field("tags", "tags", converted=True, argument_only=True),
    Field("requiresCompatibilities", "launch_type", converted=True),
    Field("ephemeralStorage", "ephemeral_storage", converted=True, least=21, most=200),
    Field("volumes", "volumes", converted=True),
    Field("ipcMode", on_fargate=False),
    Field("placementConstraints", on_fargate=False, most_items=(10, "constraints")),
)

SERVICE = (
    Field("cluster", "cluster", converted=True, argument_only=True),
    Field("serviceName", "service_name", in_provider="name", converted=True, argument_only=True),
    Field("taskDefinition", "containers", converted=True, argument_only=True),
    Field("desiredCount", "desired_count", converted=True, argument_only=True),
    Field("launchType", "launch_type", converted=True, argument_only=True),
    Field("networkConfiguration", "subnets", converted=True, argument_only=True),
    Field("tags", "tags", converted=True, argument_only=True),
    Field(
        "minimumHealthyPercent",
        "minimum_healthy_percent",
        in_provider="deployment_minimum_healthy_percent",
        converted=True,
        argument_only=True,
    ),
    Field(
        "maximumPercent",
        "maximum_percent",
        in_provider="deployment_maximum_percent",
        converted=True,
        argument_only=True,
    ),
    Field("healthCheckGracePeriodSeconds", "health_check_grace", least=0, most=2**31 - 1),
    Field("enableExecuteCommand", "ecs_exec", converted=True),
    Field(
        "capacityProviderStrategy",
        "capacity_providers",
        in_provider="capacity_provider_strategies",
        converted=True,
    ),
    Field("placementConstraints", "placement", converted=True),
    Field("placementStrategy", "placement", in_provider="ordered_placement_strategies", converted=True),
)

OVERRIDES = (
    Field("command", "command", free_text=True),
    Field("environment", "environment", converted=True, free_text=True),
)
"""What a migration or a scheduled task overrides in its container."""


def copied(table: Sequence[Field]) -> list[Field]:
    """The fields whose value is simply their argument's."""
    return [field for field in table if field.argument and not field.converted]


def in_api_names(arguments: Mapping[str, Any], table: Sequence[Field]) -> dict[str, Any]:
    """Those of the arguments that are copied, under ECS's names."""
    return {field.name: arguments[field.argument] for field in copied(table) if field.argument in arguments}


def free_text_arguments(table: Sequence[Field]) -> Iterator[tuple[str, ...]]:
    """The path of each argument that holds free text, such as ("health_check", "command")."""
    for field in table:
        inner = [()] if field.free_text else list(free_text_arguments(field.parts))
        yield from ((argument, *rest) for argument in field.arguments for rest in inner)


def is_free_text(path: Sequence[str | int], table: Sequence[Field]) -> bool:
    """Whether this path of ECS's names and list positions leads into free text."""
    return any(
        field.free_text or is_free_text(path[1:], field.parts)
        for field in table
        if path and field.name == path[0]
    )


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
