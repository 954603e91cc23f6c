"""Chooses the task for a session of ECS Exec, and starts the session."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from steady_ecs.aws.ecs import Task
from steady_ecs.errors import NotFoundError, RefusedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.one_off import choose_container
from steady_ecs.model.ownership import pipeline_containers
from steady_ecs.model.revision import Container
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.text import shown

_MOST_LISTED = 8
_NEEDS = (
    "The task role must allow ssmmessages:CreateControlChannel, CreateDataChannel,\n"
    "OpenControlChannel and OpenDataChannel.\nThe subnets must reach ssmmessages (NAT, a VPC endpoint or a public IP)."
)


@frozen
class Target:
    service: ServiceId
    task: str
    container: str
    runtime_id: str

    @property
    def in_ssm(self) -> str:
        return f"ecs:{self.service.cluster}_{self.task}_{self.runtime_id}"


@frozen
class Forward:
    local_port: int
    port: int
    host: str | None = None
    """A host that the task can reach. None is the task itself."""


@frozen
class Session:
    """What session-manager-plugin needs to join it."""

    request: Mapping[str, Any]
    reply: Mapping[str, Any] = field(repr=False)
    """It holds the token."""


def choose_target(context: Context, live: Live, task: str | None, container: str | None) -> Target:
    """A running task that can take a session. Otherwise it refuses, with the piece that is missing."""
    service, template = live.service, live.template_if_any  # `exec` must work even if the template is gone.
    tasks = [found for found in context.ecs.running_tasks(service.id) if found.get("lastStatus") == "RUNNING"]
    if not tasks:
        raise RefusedError(f"{service.id} has no running task. `steady-ecs status` says why.")
    if task is not None:
        tasks = [_named(service, tasks, task)]
    enabled = [found for found in tasks if found.get("enableExecuteCommand")]
    if not enabled:
        raise RefusedError(_not_enabled(service))
    serving = service.last_completed
    enabled.sort(
        key=lambda found: (
            not (serving and serving.started(found)),
            found.get("healthStatus") == "UNHEALTHY",
            found["taskArn"],
        )
    )
    revision = context.ecs.revision(enabled[0]["taskDefinitionArn"])
    name = choose_container(
        revision.containers, container, pipeline_containers(template.owners if template else {})
    )
    states = [(found, _container_in(found, name)) for found in enabled]
    for found, state in states:
        if _agent_of(state).get("lastStatus") == "RUNNING" and state.get("lastStatus") == "RUNNING":
            return Target(service.id, short_name(found["taskArn"]), name, state["runtimeId"])
    raise RefusedError(_no_agent(service, revision.containers[name], states[0][1]))


def start_command(context: Context, target: Target, words: Sequence[str]) -> Session:
    reply = _start(
        context,
        target,
        "ecs",
        "execute_command",
        cluster=target.service.cluster,
        task=target.task,
        container=target.container,
        command=shlex.join(words),
        interactive=True,
    )
    return Session({"Target": target.in_ssm}, reply["session"])


def start_forwarding(context: Context, target: Target, forward: Forward) -> Session:
    parameters = {"portNumber": [str(forward.port)], "localPortNumber": [str(forward.local_port)]}
    request = {
        "Target": target.in_ssm,
        "DocumentName": "AWS-StartPortForwardingSession" + ("ToRemoteHost" if forward.host else ""),
        "Parameters": parameters | ({"host": [forward.host]} if forward.host else {}),
    }
    reply = _start(context, target, "ssm", "start_session", **request)
    return Session(request, {key: reply[key] for key in ("SessionId", "StreamUrl", "TokenValue")})


def _start(context: Context, target: Target, api: str, operation: str, /, **arguments: Any) -> dict[str, Any]:
    # These calls have no idempotency token, so a retry could run the command twice.
    aws = context.aws.limited(retry_for=0)
    try:
        return aws.call(f"start a session in task {target.task}", api, operation, **arguments)
    except RemoteError as error:
        if error.code in ("TargetNotConnectedException", "TargetNotConnected"):
            raise RefusedError(
                f"{target.service}: the agent in task {target.task} is not connected to Systems Manager.\n{_NEEDS}"
            ) from None
        raise


def _named(service: ServiceView, tasks: Sequence[Task], wanted: str) -> Task:
    start = short_name(wanted)
    found = [task for task in tasks if start and short_name(task["taskArn"]).startswith(start)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(short_name(task["taskArn"]) for task in (found or tasks)[:_MOST_LISTED])
    count = "several running tasks" if found else "no running task"
    raise NotFoundError(f"{shown(start)} names {count} of {service.id}. Choose from {names}.", path="--task")


def _not_enabled(service: ServiceView) -> str:
    restart = f"steady-ecs restart --cluster {service.id.cluster} --service {service.id.name}"
    if service.described.get("enableExecuteCommand"):
        return f"{service.id}: the task started before ECS Exec was turned on. Replace it:\n  {restart}"
    return (
        f"{service.id} has ECS Exec turned off.\nGive the Service ecs_exec=True, and run `pulumi up`.\n"
        f"Without Pulumi, set the service's enableExecuteCommand, then replace its tasks:\n  {restart}"
    )


def _container_in(task: Task, name: str) -> Mapping[str, Any]:
    return next((found for found in task.get("containers", []) if found["name"] == name), {})


def _agent_of(container: Mapping[str, Any]) -> Mapping[str, Any]:
    agents = container.get("managedAgents", [])
    return next((agent for agent in agents if agent.get("name") == "ExecuteCommandAgent"), {})


def _no_agent(service: ServiceView, defined: Container, state: Mapping[str, Any]) -> str:
    where, agent = f"{service.id}: container {defined['name']}", _agent_of(state)
    if state.get("lastStatus") != "RUNNING":
        return f"{where} is not running. Choose another with --container."
    if defined.get("readonlyRootFilesystem"):
        return f"{where} has a read-only root file system, and the agent of ECS Exec must write there."
    if agent.get("lastStatus") == "PENDING":
        return f"{where} is still starting the agent of ECS Exec. Try again in a moment."
    reason = f" ECS says: {agent['reason']}" if agent.get("reason") else ""
    return f"{where} does not run the agent of ECS Exec. `steady-ecs restart` starts new tasks.{reason}"
