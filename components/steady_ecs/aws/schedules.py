"""Finds the task definitions that are started later, by EventBridge rules, schedules and state machines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from steady_ecs.aws.paging import listed
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError

_DELETED_MEANWHILE = ("ResourceNotFoundException", "StateMachineDoesNotExist")
_NAME = re.compile(r"[\w-]{1,255}(?::\d+)?", re.ASCII)
_ARN = re.compile(rf"arn:[\w-]+:ecs:[\w-]+:\d+:task-definition/{_NAME.pattern}", re.ASCII)


def scheduled_task_definitions(aws: Aws) -> set[str]:
    """Each as it was written: an ARN, `family:number` or a family. A disabled rule or schedule counts too."""
    documents = (*_rule_targets(aws), *_schedule_targets(aws), *_state_machines(aws))
    return {name for document in documents for name in _task_definitions_in(document)}


def _rule_targets(aws: Aws) -> Iterator[Any]:
    call = partial(_call, aws, "list the EventBridge rules", "events")
    for bus in listed(partial(call, "list_event_buses"), "EventBuses", "NextToken"):
        on_bus = partial(call, EventBusName=bus["Name"])
        for rule in listed(partial(on_bus, "list_rules"), "Rules", "NextToken"):
            yield from listed(
                partial(on_bus, "list_targets_by_rule", Rule=rule["Name"]), "Targets", "NextToken"
            )


def _schedule_targets(aws: Aws) -> Iterator[Any]:
    call = partial(_call, aws, "read the EventBridge schedules", "scheduler")
    for schedule in listed(partial(call, "list_schedules", MaxResults=100), "Schedules", "NextToken"):
        # An account can have millions of schedules, so only those that can start a task are read.
        if any(f":{service}:" in schedule["Target"]["Arn"] for service in ("ecs", "states", "sfn")):
            yield call("get_schedule", Name=schedule["Name"], GroupName=schedule["GroupName"]).get("Target")


def _state_machines(aws: Aws) -> Iterator[Any]:
    call = partial(_call, aws, "read the state machines", "stepfunctions")
    for machine in listed(partial(call, "list_state_machines"), "stateMachines"):
        arn = machine["stateMachineArn"]
        versions = listed(
            partial(call, "list_state_machine_versions", stateMachineArn=arn), "stateMachineVersions"
        )
        for one in (arn, *(version["stateMachineVersionArn"] for version in versions)):
            yield call("describe_state_machine", stateMachineArn=one).get("definition")


def _task_definitions_in(document: Any) -> Iterator[str]:
    """Each ARN, wherever it stands, and each name that is given as RunTask's argument."""
    if isinstance(document, str):
        yield from _ARN.findall(document.replace("\\/", "/"))
        with suppress(ValueError, RecursionError):  # A definition is JSON, and an input often is.
            if document.lstrip().startswith(("{", "[")):
                yield from _task_definitions_in(json.loads(document))
    elif isinstance(document, list):
        for item in document:
            yield from _task_definitions_in(item)
    elif isinstance(document, dict):
        for key, value in document.items():
            if key.lower() in ("taskdefinition", "taskdefinitionarn") and _NAME.fullmatch(str(value)):
                yield str(value)
            yield from _task_definitions_in(value)


def _call(aws: Aws, purpose: str, service: str, operation: str, **arguments: Any) -> dict[str, Any]:
    try:
        return aws.call(purpose, service, operation, **arguments)
    except RemoteError as error:
        if error.code in _DELETED_MEANWHILE:
            return {}
        raise
