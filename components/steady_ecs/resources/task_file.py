"""Arguments from the task definition file that a team already has."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast, get_args

from pulumi import Input, Output

from steady_ecs.adopt import placeholders, to_arguments
from steady_ecs.adopt.task_file import as_request, read_document
from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.resources.arguments import TaskDefinitionArgs
from steady_ecs.resources.inputs import Checker
from steady_ecs.text import shown, suggest

Part = Literal["task_role", "execution_role", "log_group"]

# Stands for an Output while the file is converted. No file can hold a lone surrogate.
_MARK = "\ud800"
_DEFERRED = re.compile(rf"{_MARK}(\d+){_MARK}")


def load_task_definition(
    path: str | os.PathLike[str],
    *,
    pipeline: Sequence[str] = (),
    pipeline_env: Sequence[str] = (),
    values: Mapping[str, Input[str] | int] | None = None,
    create: Sequence[Part] = (),
) -> TaskDefinitionArgs:
    """Arguments for `Service` or `TaskDefinition` that give the task definition in a JSON file.

    `pipeline` names the containers whose image a pipeline owns, and `pipeline_env` the variables that it owns
    in them. `values` fills in placeholders. `create` names the parts to make with least privilege, in place
    of the file's. To override anything else, edit the result.
    """
    with Checker("Task definition file", os.fspath(path)).reporting():
        _check_options(pipeline=pipeline, pipeline_env=pipeline_env, create=create)
        texts, deferred = _split(values or {})
        document = _without(read_document(Path(path)), create)
        definition = as_request(placeholders.fill(document, texts))
        if definition.get("networkMode") == "default":  # AWS's own name for leaving it out.
            del definition["networkMode"]
        definition |= _role_arns(definition, texts)
        tags = to_arguments.own_tags(to_arguments.by_name(definition.pop("tags", []), "tags", "key", "value"))
        arguments = to_arguments.task_arguments(definition, pipeline=pipeline, pipeline_env=pipeline_env)
        for index, container in enumerate(definition["containerDefinitions"]):
            if _MARK not in container["image"]:
                parse_reference(container["image"], path=f"containerDefinitions[{index}].image")
        kept = {key: value for key, value in arguments.items() if key not in create}
        return cast("TaskDefinitionArgs", _with_outputs(kept | ({"tags": tags} if tags else {}), deferred))


def _check_options(**options: Sequence[str]) -> None:
    for name, given in options.items():
        if isinstance(given, str):
            raise InputError("write it as a list, even if it has one item.", path=name)
    for part in options["create"]:
        if part not in get_args(Part):
            raise InputError(f"unknown part {shown(part)}. {suggest(part, get_args(Part))}", path="create")


def _split(values: Mapping[str, Any]) -> tuple[dict[str, str], list[Any]]:
    texts, deferred = {}, list[Any]()
    for name, value in values.items():
        if value is None:
            raise InputError("is None. Give it a value.", path=f"values.{name}")
        if isinstance(value, str | int):
            texts[name] = str(value)
        else:
            texts[name] = f"{_MARK}{len(deferred)}{_MARK}"
            deferred.append(value)
    return texts, deferred


def _role_arns(definition: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, str]:
    """Which account a role's name is in depends on the component's provider, so it is not guessed."""
    roles = {field: definition[field] for field in to_arguments.ROLES.values() if definition.get(field)}
    arns = {field: values.get(role, role) for field, role in roles.items()}
    for field, arn in arns.items():
        if _MARK not in arn and not Arn.parse(arn):
            raise InputError(
                f"is a role's name, and pulumi-aws takes only ARNs. Give values={{{shown(arn)}: its ARN}}.",
                path=field,
            )
    return arns


def _without(value: Any, parts: Collection[str]) -> Any:
    """It runs first, so that a placeholder in a part that is replaced needs no value."""
    if isinstance(value, list):
        return [_without(item, parts) for item in value]
    if not isinstance(value, dict):
        return value
    roles = {field.lower() for part, field in to_arguments.ROLES.items() if part in parts}
    return {
        key: _without(item, parts) if key.lower() == "containerdefinitions" else item
        for key, item in value.items()
        if key.lower() not in roles and not ("log_group" in parts and _is_awslogs(key, item))
    }


def _is_awslogs(key: str, item: Any) -> bool:
    return key.lower() == "logconfiguration" and isinstance(item, dict) and "awslogs" in item.values()


def _with_outputs(value: Any, deferred: Sequence[Any]) -> Any:
    if isinstance(value, list):
        return [_with_outputs(item, deferred) for item in value]
    if isinstance(value, dict):
        if any(_MARK in key for key in value):
            raise InputError("an Output cannot fill in a name. Give a plain string.", path="values")
        return {key: _with_outputs(item, deferred) for key, item in value.items()}
    if not isinstance(value, str) or _MARK not in value:
        return value
    parts = [deferred[int(part)] if index % 2 else part for index, part in enumerate(_DEFERRED.split(value))]
    return Output.all(*parts).apply(lambda known: "".join(map(str, known)))
