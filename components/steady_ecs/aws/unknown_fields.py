"""Fields of ECS that are newer than the installed boto3.

botocore drops them from a reply without a word, so a revision or a setting that we sent back would lose them.
We put them back into the reply, and refuse to send them. Reading keeps working.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import botocore

from steady_ecs.errors import RefusedError
from steady_ecs.text import shown

DROP_VARIABLE = "STEADY_ECS_DROP_FIELDS"
UPGRADE_BOTO3 = f"If ECS added it after botocore {botocore.__version__}, upgrade boto3."


def guard(ecs: Any) -> None:
    """Make an ECS client keep unknown fields in its replies, and refuse them in its requests."""
    events = ecs.meta.events
    events.register("after-call.ecs.DescribeTaskDefinition", _restore_revision)
    for operation in ("DescribeServices", "DescribeServiceRevisions", "UpdateService"):
        events.register(f"after-call.ecs.{operation}", _restore_settings)
    events.register("before-parameter-build.ecs", _refuse_request)


def registrable(ecs: Any, described: Mapping[str, Any]) -> dict[str, Any]:
    """A described revision, without the fields that boto3 knows to be read-only. Our own list would go stale."""
    model = ecs.meta.service_model
    accepted = model.operation_model("RegisterTaskDefinition").input_shape.members
    known = model.shape_for("TaskDefinition").members
    return {key: value for key, value in described.items() if key in accepted or key not in known}


def check_request(ecs: Any, operation: str, arguments: Mapping[str, Any]) -> None:
    """Refuse now what a later call would refuse."""
    _refuse_request(arguments, ecs.meta.service_model.operation_model(operation))


def _restore_revision(http_response: Any, parsed: dict[str, Any], **_: Any) -> None:
    if "taskDefinition" in parsed:
        _restore(json.loads(http_response.content)["taskDefinition"], parsed["taskDefinition"])


def _restore_settings(http_response: Any, parsed: dict[str, Any], model: Any, **_: Any) -> None:
    """Only inside the fields that UpdateService takes: it leaves alone those that it is not sent."""
    if "Error" in parsed:
        return
    settings = model.service_model.operation_model("UpdateService").input_shape.members
    for raw, holder in zip(_holders(json.loads(http_response.content)), _holders(parsed), strict=True):
        for key in settings.keys() & holder.keys():
            _restore(raw[key], holder[key])


def _holders(reply: Mapping[str, Any]) -> Iterator[Any]:
    """The services, deployments and service revisions in a reply."""
    for found in reply.get("services") or reply.get("serviceRevisions") or [reply.get("service") or {}]:
        yield found
        yield from found.get("deployments") or []


def _restore(raw: Any, parsed: Any) -> None:
    if isinstance(parsed, list):
        for pair in zip(raw, parsed, strict=True):
            _restore(*pair)
    elif isinstance(parsed, dict):
        for key, value in raw.items():
            if key in parsed:
                _restore(value, parsed[key])
            elif _is_worth_keeping(key, value):
                parsed[key] = value


def _is_worth_keeping(key: str, value: Any) -> bool:
    """ECS fills in empty defaults, and names its own records like `registeredAt` and `registeredBy`."""
    dropped = os.environ.get(DROP_VARIABLE, "").replace(",", " ").split()
    return bool(value) and not key.endswith(("At", "By")) and key not in dropped


def _refuse_request(params: Mapping[str, Any], model: Any, **_: Any) -> None:
    if unknown := list(_unknown(params, model.input_shape, "")):
        listed = ", ".join(shown(path) for path, _ in unknown[:5])
        names = ",".join(sorted({key for _, key in unknown}))
        raise RefusedError(
            f"{model.name} would lose {listed}, which botocore {botocore.__version__} does not know. "
            "Run: pip install --upgrade boto3. "
            f"If the newest does not know it either, {DROP_VARIABLE}={names} goes on without it."
        )


def _unknown(value: Any, shape: Any, path: str) -> Iterator[tuple[str, str]]:
    """The path and name of each field that the shape lacks."""
    if shape.type_name == "list" and isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _unknown(item, shape.member, f"{path}[{index}]")
    elif shape.type_name == "structure" and not shape.is_document_type and isinstance(value, Mapping):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            if key in shape.members:
                yield from _unknown(item, shape.members[key], inner)
            else:
                yield inner, key
