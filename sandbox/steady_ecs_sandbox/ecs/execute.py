"""ECS Exec: its agent, and what ExecuteCommand and SSM's StartSession refuse. No session can be joined."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs.clusters import find_cluster
from steady_ecs_sandbox.ecs.tasks import find_task
from steady_ecs_sandbox.protocol import AwsError, Json, invalid

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def execute_command(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    task, name = find_task(cluster, params["task"]), params.get("container")
    if not params["interactive"]:
        raise invalid("Interactive is the only mode supported currently.")
    if name is None and len(task.containers) > 1:
        raise invalid("For tasks containing multiple containers, you must specify a container name.")
    container = next((one for one in task.containers if name in (None, one.name)), None)
    if container is None:
        raise invalid("The container does not exist in the task.")
    if all(agent["lastStatus"] != "RUNNING" for agent in container.fields.get("managedAgents", [])):
        raise invalid(
            "The execute command failed because execute command was not enabled when the task was run or "
            "the execute command agent isn't running. Wait and try again or run a new task with execute "
            "command enabled and try again."
        )
    if region.world.faults.ecs.exec_not_connected:
        message = "The execute command failed due to an internal error. Try again later."
        raise AwsError("TargetNotConnectedException", message)
    return {
        "clusterArn": cluster.arn,
        "taskArn": task.fields["taskArn"],
        "containerArn": container.fields["containerArn"],
        "containerName": container.name,
        "interactive": True,
        "session": _session(region, "ecs-execute-command"),
    }


def start_session(region: Region, params: Json) -> Json:
    """Only with a container as its target, named as the AWS CLI names it."""
    targets = {
        f"ecs:{cluster.name}_{task.id}_{container.fields.get('runtimeId')}"
        for cluster in region.clusters.values()
        for task in cluster.tasks.values()
        for container in task.containers
        if any(agent["lastStatus"] == "RUNNING" for agent in container.fields.get("managedAgents", []))
    }
    if params["Target"] not in targets or region.world.faults.ecs.exec_not_connected:
        raise AwsError("TargetNotConnected", f"{params['Target']} is not connected.")
    return {key[0].upper() + key[1:]: value for key, value in _session(region, "sandbox").items()}


def _session(region: Region, owner: str) -> Json:
    session = f"{owner}-{region.world.new_id(17)}"
    return {
        "sessionId": session,
        "streamUrl": f"{region.world.endpoint.replace('http', 'ws')}/v1/data-channel/{session}",
        "tokenValue": f"sandbox-token-{region.world.new_id()}",
    }


OPERATIONS = (execute_command,)
