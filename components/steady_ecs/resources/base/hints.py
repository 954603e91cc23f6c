"""Says what to write in place of an argument that does not exist: a field of ECS, a key of Compose, or a typo."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pulumi_aws as aws

from steady_ecs.aws.shapes import shape_named, squashed
from steady_ecs.model.fields import CONTAINER, PORT, SERVICE, TASK, Field
from steady_ecs.resources.arguments import (
    ContainerArgs,
    PortArgs,
    ServiceArgs,
    TaskDefinitionArgs,
    VolumeArgs,
)
from steady_ecs.resources.base import compose_keys
from steady_ecs.text import suggest


def _arguments(*table: Field) -> dict[str, str]:
    return {
        name: field.argument
        for field in table
        if field.argument
        for name in (field.name, field.provider_name)
    }


# By argument type: fields of ECS or pulumi-aws, and the argument that sets each.
_RENAMED: dict[type, Mapping[str, str]] = {
    ContainerArgs: _arguments(*CONTAINER),
    PortArgs: _arguments(*PORT),
    ServiceArgs: _arguments(*TASK, *SERVICE) | {"waitForSteadyState": "wait"},
    TaskDefinitionArgs: _arguments(*TASK),
    VolumeArgs: {"efsVolumeConfiguration": "efs", "host": "host_path"},
}
# Fields that pulumi-aws spells differently from ECS by more than case and underscores.
_IN_PULUMI = {
    "configuredAtLaunch": "configure_at_launch",
    "role": "iam_role",
    "volumeConfigurations": "volume_configuration",
}
_NEVER_PASSED = ("force_new_deployment", "name", "region", "sigint_rollback", "track_latest", "triggers")
_LIKENESS_OF_A_TYPO = 0.75


@dataclass(frozen=True)
class Hint:
    advice: str
    meant: str | None = None
    """The argument that takes the value instead."""


def for_key(schema: type, key: str, value: object, task: Mapping[str, Any]) -> Hint:
    """For a key that the TypedDict `schema` lacks. `task` is all of the arguments, and `value` None if it is secret."""
    if known := _for_known_key(schema, key, value, task):
        return known
    if schema in (ServiceArgs, TaskDefinitionArgs):
        if _find(key, ContainerArgs.__annotations__):
            return Hint("It belongs to a container: give it in one of containers.")
        if known := _for_known_key(ContainerArgs, key, value, task):
            return Hint(f"It belongs to a container. {known.advice}")
    names = schema.__annotations__
    close = difflib.get_close_matches(key[:256].lower(), names, n=1, cutoff=_LIKENESS_OF_A_TYPO)
    return Hint(suggest(close[0], close), close[0]) if close else Hint(suggest("", names))


def _for_known_key(schema: type, key: str, value: object, task: Mapping[str, Any]) -> Hint | None:
    own = {name: name for name in schema.__annotations__}
    own |= {**compose_keys.RENAMED.get(schema, {}), **_RENAMED.get(schema, {})}
    if name := _find(key, own):
        return Hint(
            f"Use the argument {own[name]}.", own[name] if own[name] in schema.__annotations__ else None
        )
    if advice := compose_keys.advice(schema, key, value):
        return Hint(advice)
    if schema is ContainerArgs:
        if part := compose_keys.LINUX_PARAMETERS.get(key):
            return Hint(
                f"Leave it out on Fargate. On EC2, it is {part!r} in container_args' 'linuxParameters'."
            )
        key = compose_keys.ECS_FIELDS.get(key, key)
    if name := _find(key, _IN_PULUMI):
        key = _IN_PULUMI[name]
    for pass_through, fields in _pass_throughs(schema).items():
        if name := _find(key, (field for field in fields if field not in _NEVER_PASSED)):
            return Hint(
                _unusable(name, task) or f"It is a field of ECS: give it in {pass_through}, as {name!r}."
            )
    return None


def _unusable(name: str, task: Mapping[str, Any]) -> str | None:
    """Why passing the field through would not help this task."""
    for field in (one for one in (*CONTAINER, *TASK) if name in (one.name, one.provider_name)):
        if not field.on_fargate and task.get("launch_type") in (None, "FARGATE"):
            return "Fargate does not support it. Leave it out."
        if not field.with_awsvpc and task.get("network_mode") in (None, "awsvpc"):
            return "ECS refuses it with network_mode 'awsvpc', where a task's containers share localhost. Leave it out."
    return None


def _find(key: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if squashed(name) == squashed(key)), None)


def _pass_throughs(schema: type) -> dict[str, Iterable[str]]:
    if schema is ContainerArgs:
        return {"container_args": shape_named("ContainerDefinition").members}
    task = {"task_definition_args": aws.ecs.TaskDefinitionArgs}
    targets: dict[type, Mapping[str, type]] = {
        ServiceArgs: {"service_args": aws.ecs.ServiceArgs, **task},
        TaskDefinitionArgs: task,
        VolumeArgs: {"volume_args": aws.ecs.TaskDefinitionVolumeArgs},
    }
    return {name: inspect.signature(target).parameters for name, target in targets.get(schema, {}).items()}
