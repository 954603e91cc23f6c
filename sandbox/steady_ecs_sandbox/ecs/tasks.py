"""The operations on tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs import placement, runtime, scheduler, tags, validation
from steady_ecs_sandbox.ecs.clusters import find_cluster
from steady_ecs_sandbox.ecs.definitions import runnable_definition
from steady_ecs_sandbox.ecs.services import find_service
from steady_ecs_sandbox.ecs.state import Task
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page, pick, present

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def _view(task: Task) -> Json:
    return {
        "attachments": [],
        **task.fields,
        "containers": [container.fields for container in task.containers],
    }


def run_task(region: Region, params: Json) -> Json:
    cluster, definition = find_cluster(region, params), runnable_definition(region, params["taskDefinition"])
    token = params.get("clientToken")
    if token in cluster.runs:
        return {"tasks": [_view(task) for task in cluster.runs[token]], "failures": []}
    spec = {"group": f"family:{definition['family']}", **params}
    if not params.get("launchType") and not params.get("capacityProviderStrategy"):
        spec["capacityProviderStrategy"] = cluster.fields["defaultCapacityProviderStrategy"]
    validation.check_launch(cluster, spec, definition)
    _check_run(region, params, definition)
    checked_tags, started, failures = tags.checked(params.get("tags")), [], []
    for _ in range(params.get("count", 1)):
        try:
            started.append(runtime.launch(cluster, definition, spec, scheduler.observe))
        except placement.PlacementError as error:
            if error.host is None and error.reason != placement.NO_FARGATE_CAPACITY:
                raise invalid(error.reason) from None
            failures.append(present(arn=error.host and error.host.arn, reason=error.reason))
            continue
        region.tags[started[-1].fields["taskArn"]] = dict(checked_tags)
    if token and started:
        cluster.runs[token] = started
    return {"tasks": [_view(task) for task in started], "failures": failures}


def _check_run(region: Region, params: Json, definition: Json) -> None:
    if not 1 <= params.get("count", 1) <= 10:
        raise invalid("count must be between 1 and 10.")
    names = {container["name"] for container in definition["containerDefinitions"]}
    for override in params.get("overrides", {}).get("containerOverrides", []):
        if override.get("name") not in names:
            raise invalid(
                f"Override for container named {override.get('name')} is not in the TaskDefinition."
            )
    if role := moto_backends.missing_role(region, definition):
        raise AwsError(
            "ClientException", f"ECS was unable to assume the role '{role}' that was provided for this task."
        )


def interrupt(task: Task, code: str, reason: str) -> None:
    runtime.stop(task, code, reason, scheduler.observe)
    if task.service:
        scheduler.wake(task.service)


def stop_task(region: Region, params: Json) -> Json:
    task = find_cluster(region, params).tasks.get(params["task"].rpartition("/")[2])
    if task is None:
        raise invalid("The referenced task was not found.")
    interrupt(task, "UserInitiated", params.get("reason", "Task stopped by user"))
    return {"task": _view(task)}


def list_tasks(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    if "startedBy" in params and {"serviceName", "family", "containerInstance", "launchType"} & set(params):
        raise invalid("startedBy cannot be combined with other filters.")
    wanted = {"desiredStatus": "RUNNING", **pick(params, "desiredStatus", "startedBy", "launchType")}
    if "serviceName" in params:
        wanted["group"] = f"service:{find_service(region, params, 'serviceName').name}"
    arns = [
        task.fields["taskArn"]
        for task in cluster.tasks.values()
        if wanted.items() <= task.fields.items()
        and params.get("family") in (None, task.definition["family"])
        and task.fields.get("containerInstanceArn", "").endswith(params.get("containerInstance", ""))
    ]
    # By id, as arbitrary as ECS's own order: nobody may take the last for the newest.
    return page("taskArns", sorted(arns), params, 100)


def describe_tasks(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    found = {name: cluster.tasks.get(name.rpartition("/")[2]) for name in batch(params, "tasks", 100)}
    return {
        "tasks": [
            {**_view(t), **tags.included(region, t.fields["taskArn"], params)} for t in found.values() if t
        ],
        "failures": [{"arn": name, "reason": "MISSING"} for name, task in found.items() if not task],
    }


OPERATIONS = (run_task, stop_task, list_tasks, describe_tasks)
