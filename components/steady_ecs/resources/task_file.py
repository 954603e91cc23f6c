"""Arguments from the task definition file that a team already has."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, cast, get_args

from pulumi import Input, Output

from steady_ecs.adopt import placeholders, to_arguments
from steady_ecs.adopt.bounds import bounded
from steady_ecs.adopt.task_file import OUTPUT_MARK, as_request, read_document, read_value
from steady_ecs.errors import InputError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.revision import users_own
from steady_ecs.resources.arguments import TaskDefinitionArgs
from steady_ecs.resources.base.checker import Checker, check_holds_no_output
from steady_ecs.text import shown, suggest

Part = Literal["task_role", "execution_role", "log_group"]

_DEFERRED = re.compile(rf"{OUTPUT_MARK}(\d+){OUTPUT_MARK}")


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
    with Checker("Task definition file", os.fspath(path)).reporting(), _bounded_errors():
        _check_options(pipeline=pipeline, pipeline_env=pipeline_env, create=create)
        texts, deferred = _split({} if values is None else values)
        document = _without(read_document(Path(path)), create)
        definition = as_request(placeholders.fill(document, texts, read_value))
        if definition.get("networkMode") == "default":  # AWS's own name for leaving it out.
            del definition["networkMode"]
        definition |= _renamed_roles(definition, texts)
        _fill_images(definition, texts)
        _check_plain(definition)
        tags = users_own(to_arguments.by_name(definition.pop("tags", []), "tags", "key", "value"))
        arguments = to_arguments.task_arguments(definition, pipeline=pipeline, pipeline_env=pipeline_env)
        kept = {key: value for key, value in arguments.items() if key not in create}
        return cast("TaskDefinitionArgs", _with_outputs(kept | ({"tags": tags} if tags else {}), deferred))


@contextmanager
def _bounded_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(bounded(str(error))) from None


def _check_options(**options: Sequence[str]) -> None:
    for name, given in options.items():
        if isinstance(given, str):
            raise InputError("write it as a list, even if it has one item.", path=name)
        if not isinstance(given, Collection):
            raise InputError(f"expected a list, not {shown(given)}.", path=name)
    for part in options["create"]:
        if part not in get_args(Part):
            raise InputError(f"unknown part {shown(part)}. {suggest(part, get_args(Part))}", path="create")


def _split(values: Mapping[str, Any]) -> tuple[dict[str, str], list[Any]]:
    """The values as text, with a mark in place of each Output, and those Outputs."""
    if not isinstance(values, Mapping):
        raise InputError("expected a dictionary, from each placeholder's name to its value.", path="values")
    texts, deferred = {}, list[Any]()
    for name, value in values.items():
        if value is None:
            raise InputError("is None. Give it a value.", path=f"values.{name}")
        if isinstance(value, list | tuple | set | Mapping):
            raise InputError(
                "must be text or a number. For a list or an object, give its JSON.", path=f"values.{name}"
            )
        if isinstance(value, str | int | float):
            texts[name] = str(value)
        else:
            texts[name] = f"{OUTPUT_MARK}{len(deferred)}{OUTPUT_MARK}"
            deferred.append(value)
    return texts, deferred


def _renamed_roles(definition: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, str]:
    """`values` may map a role's name to an ARN. The component looks up any name that is left."""
    roles = {field: definition[field] for field in to_arguments.ROLES.values() if definition.get(field)}
    return {field: values.get(role, role) for field, role in roles.items()}


def _fill_images(definition: Mapping[str, Any], values: Mapping[str, str]) -> None:
    """Takes each missing or invalid image from `values`.

    A file that is written for a tool that sets the image, such as AWS's GitHub action, may lack a real one.
    """
    for index, container in enumerate(definition.get("containerDefinitions", [])):
        key, path = f"{container.get('name')}.image", f"containerDefinitions[{index}].image"
        if not container.get("name") or _image_problem(container.get("image")) is None:
            continue
        container["image"] = values.get(key, container.get("image"))
        if problem := _image_problem(container["image"]):
            raise InputError(f"{problem} To set it here, give values={{{shown(key, 300)}: ...}}.", path=path)


def _image_problem(image: str | None) -> str | None:
    if not image:
        return "is missing."
    try:
        check_holds_no_output(image, "")
        if OUTPUT_MARK not in image:
            parse_reference(image)
    except InputError as error:
        return error.problem
    return None


def _check_plain(definition: Mapping[str, Any]) -> None:
    """These fields are text in ECS's API, but the loader must read them."""
    for field in ("cpu", "memory", "networkMode"):
        if OUTPUT_MARK in definition.get(field, ""):
            raise InputError("cannot come from an Output. Give a plain value.", path=field)


def _without(value: Any, parts: Collection[str]) -> Any:
    """The document without the parts to create. It runs first, so their placeholders need no values."""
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
        if any(OUTPUT_MARK in key for key in value):
            raise InputError("an Output cannot fill in a name. Give a plain string.", path="values")
        return {key: _with_outputs(item, deferred) for key, item in value.items()}
    if not isinstance(value, str) or OUTPUT_MARK not in value:
        return value
    parts = [deferred[int(part)] if index % 2 else part for index, part in enumerate(_DEFERRED.split(value))]
    return Output.all(*parts).apply(lambda known: "".join(map(str, known)))
