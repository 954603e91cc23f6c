"""Task definitions."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs import registration, tags
from steady_ecs_sandbox.ecs.state import Definition
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_SIZE_CAP = 65536
_ALWAYS_LISTED = ("portMappings", "environment", "mountPoints", "volumesFrom", "systemControls")


def _refuse(message: str) -> AwsError:
    return AwsError("ClientException", message)


def find_definition(region: Region, name: str) -> Definition:
    family, _, revision = name.rpartition("/")[2].partition(":")
    ours = not name.startswith("arn:") or name.startswith(region.arn("ecs", "task-definition/"))
    for definition in reversed(region.families.get(family, []) if ours else []):
        if str(definition["revision"]) == revision or (not revision and definition["status"] == "ACTIVE"):
            return definition
    raise _refuse("Unable to describe task definition.")


def runnable_definition(region: Region, name: str, inactive_code: str = "ClientException") -> Definition:
    try:
        definition = find_definition(region, name)
    except AwsError:
        raise _refuse("TaskDefinition not found.") from None
    if definition["status"] != "ACTIVE":
        state = "inactive" if definition["status"] == "INACTIVE" else "being deleted"
        raise AwsError(inactive_code, f"TaskDefinition is {state}")
    return definition


def units(name: str, text: str) -> str:
    match = re.fullmatch(r"(\d*\.?\d+)\s*(vcpu|gb)?", text.strip(), re.IGNORECASE)
    if not match:
        raise _refuse(f"Invalid '{name}' setting for task.")
    return str(int(float(match[1]) * (1024 if match[2] else 1)))


def _normal_container(container: Json, network_mode: str) -> Json:
    normal: Json = {"cpu": 0, "essential": True, **{name: [] for name in _ALWAYS_LISTED}, **container}
    if "firelensConfiguration" in normal:
        normal.setdefault("user", "0")
    normal["portMappings"] = [{"protocol": "tcp", **mapping} for mapping in normal["portMappings"]]
    for mapping in normal["portMappings"]:
        if "containerPort" not in mapping:
            continue
        shared = network_mode in ("awsvpc", "host")
        mapping["hostPort"] = mapping.get("hostPort") or (mapping["containerPort"] if shared else 0)
        if shared and mapping["hostPort"] != mapping["containerPort"]:
            raise _refuse(f"When networkMode={network_mode}, the host ports and container ports must match.")
    if "healthCheck" in normal:
        normal["healthCheck"] = {"interval": 30, "timeout": 5, "retries": 3, **normal["healthCheck"]}
    if "links" in normal:
        normal["links"] = sorted(normal["links"], reverse=True)
    # ECS keeps variables in a map: they come back once each, and not in the order sent.
    by_name = {variable.get("name", ""): variable for variable in normal["environment"]}
    normal["environment"] = [by_name[name] for name in sorted(by_name, reverse=True)]
    return normal


def _normal(params: Json) -> Definition:
    definition = {"placementConstraints": [], **{key: value for key, value in params.items() if value != ""}}
    definition.pop("tags", None)
    definition.update(
        {name: units(name, definition[name]) for name in ("cpu", "memory") if name in definition}
    )
    mode = definition.get("networkMode", "bridge")
    definition["containerDefinitions"] = [_normal_container(c, mode) for c in params["containerDefinitions"]]
    definition["volumes"] = [
        {**v, "host": {}} if set(v) == {"name"} else v for v in params.get("volumes", [])
    ]
    for volume in definition["volumes"]:
        if "efsVolumeConfiguration" in volume:
            volume["efsVolumeConfiguration"].setdefault("rootDirectory", "/")
    return definition


def register_task_definition(region: Region, params: Json) -> Json:
    if not registration.NAME.fullmatch(params["family"]):
        raise _refuse("Family contains invalid characters or is longer than 255.")
    if params.get("tags") == []:
        raise _refuse("Tags can not be empty.")
    checked_tags, definition = tags.checked(params.get("tags")), _normal(params)
    for problem in registration.problems(definition):
        raise _refuse(problem)
    if region.world.faults.ecs.require_execution_role:
        for problem in registration.execution_role_problems(definition):
            raise _refuse(problem)
    size = len(json.dumps(definition, separators=(",", ":"), ensure_ascii=False).encode())
    if size > _SIZE_CAP:
        raise _refuse(f"Actual length: '{size}'. Max allowed length is '{_SIZE_CAP}' bytes.")
    revisions = region.families.setdefault(params["family"], [])
    arn = region.arn("ecs", f"task-definition/{params['family']}:{len(revisions) + 1}")
    definition.update(
        taskDefinitionArn=arn,
        revision=len(revisions) + 1,
        status="ACTIVE",
        compatibilities=registration.compatibilities(definition),
        requiresAttributes=[{"name": "com.amazonaws.ecs.capability.docker-remote-api.1.18"}],
        registeredAt=region.timeline.stamp(),
        registeredBy=f"arn:aws:iam::{region.account}:user/sandbox",
    )
    revisions.append(definition)
    region.tags[arn] = checked_tags
    return {"taskDefinition": definition, "tags": tags.listed(region, arn)}


def describe_task_definition(region: Region, params: Json) -> Json:
    definition = find_definition(region, params["taskDefinition"])
    tagged = definition["status"] == "ACTIVE" or region.world.unknowns.inactive_revisions_keep_tags
    included = tags.included(region, definition["taskDefinitionArn"], params) if tagged else {}
    return {"taskDefinition": definition, "tags": [], **included}


def deregister_task_definition(region: Region, params: Json) -> Json:
    if ":" not in params["taskDefinition"].rpartition("/")[2]:
        raise invalid("Revision is missing")
    definition = find_definition(region, params["taskDefinition"])
    if definition["status"] == "ACTIVE":
        definition.update(status="INACTIVE", deregisteredAt=region.timeline.stamp())
    return {"taskDefinition": definition}


def delete_task_definitions(region: Region, params: Json) -> Json:
    answer: Json = {"taskDefinitions": [], "failures": []}
    for name in batch(params, "taskDefinitions", 10):
        try:
            definition = find_definition(region, name)
            if definition["status"] == "ACTIVE":
                raise _refuse("The specified task definition is still in ACTIVE status. Deregister it first.")
        except AwsError as error:
            answer["failures"].append({"arn": name, "reason": error.message})
        else:
            definition.update(status="DELETE_IN_PROGRESS", deleteRequestedAt=region.timeline.stamp())
            answer["taskDefinitions"].append(definition)
    return answer


def list_task_definitions(region: Region, params: Json) -> Json:
    families = [params["familyPrefix"]] if params.get("familyPrefix") else sorted(region.families)
    arns = [
        definition["taskDefinitionArn"]
        for family in families
        for definition in region.families.get(family, [])
        if definition["status"] == params.get("status", "ACTIVE")
    ]
    return page("taskDefinitionArns", arns[::-1] if params.get("sort") == "DESC" else arns, params, 100)


def list_task_definition_families(region: Region, params: Json) -> Json:
    names = [
        name
        for name, revisions in sorted(region.families.items())
        if name.startswith(params.get("familyPrefix", ""))
        and params.get("status", "ALL")
        in ("ALL", "ACTIVE" if any(d["status"] == "ACTIVE" for d in revisions) else "INACTIVE")
    ]
    return page("families", names, params, 100)


OPERATIONS = (
    register_task_definition,
    describe_task_definition,
    deregister_task_definition,
    delete_task_definitions,
    list_task_definitions,
    list_task_definition_families,
)
