"""A task that runs once, with a service's network and capacity."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from steady_ecs.aws.ecs import Task
from steady_ecs.aws.logs import ContainerLog
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import SERVICE_TAG
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import Settings, settings_of
from steady_ecs.model.volumes import for_one_task
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import masked
from steady_ecs.rollout.options import OneOff

_POLL_SECONDS = 2.0
_TAIL_LINES = 20
# CloudWatch shows a container's last lines a few seconds after it has exited.
_LOG_DELAY_SECONDS = 3.0


@dataclass(frozen=True)
class OneOffResult:
    task: str
    container: str
    exit_code: int | None
    """None if the command never ran or never ended."""
    reason: str
    log_tail: tuple[str, ...]
    timed_out: bool = False

    @property
    def ending(self) -> str:
        return "did not run to its end" if self.exit_code is None else f"exited with code {self.exit_code}"


def run_one_off(
    context: Context,
    service: ServiceView,
    revision: Revision,
    one_off: OneOff,
    *,
    output: Callable[[str], None],
    settings: Settings | None = None,
    secrets: frozenset[str] = frozenset(),
    on_start: Callable[[str], None] = lambda _task: None,
) -> OneOffResult:
    """`settings` replace the service's, for a rollout that is about to change them."""
    name = one_off.container_in(revision.definition)
    arn = _start(context, service, revision, name, one_off.command, settings or {})
    on_start(short_name(arn))
    context.say(f"{service.id}: task {short_name(arn)} runs the command in {name}, on {revision.name}")
    log = _Output(
        context, ContainerLog(context.aws, revision.containers[name], short_name(arn)), output, secrets
    )
    deadline = context.clock.monotonic() + one_off.timeout
    while True:
        context.clock.sleep(_POLL_SECONDS)
        task: Task = next(iter(context.ecs.tasks(service.id.cluster, [arn])), {})
        container: Task = next((found for found in task.get("containers", []) if found["name"] == name), {})
        ended = task.get("lastStatus") == "STOPPED" or "exitCode" in container
        if ended or context.clock.monotonic() >= deadline:
            break
        log.relay()
    if task.get("desiredStatus") != "STOPPED":  # Out of time, or only sidecars are left.
        context.ecs.call(
            "stop the task", "stop_task", cluster=service.id.cluster, task=arn, reason="steady-ecs"
        )
    context.clock.sleep(_LOG_DELAY_SECONDS)
    log.relay()
    reasons = (task.get("stoppedReason"), container.get("reason"))
    reason = ": ".join(filter(None, reasons)) if ended else f"stopped after {one_off.timeout:g} s"
    return OneOffResult(short_name(arn), name, container.get("exitCode"), reason, tuple(log.tail), not ended)


def _start(
    context: Context,
    service: ServiceView,
    revision: Revision,
    name: str,
    command: Sequence[str],
    changes: Settings,
) -> str:
    settings = {**service.described, **settings_of(service), **changes}
    shared = ("capacityProviderStrategy", "networkConfiguration", "placementConstraints", "platformVersion")
    arguments: dict[str, Any] = {key: settings[key] for key in shared if settings.get(key)}
    declared = {volume["name"] for volume in revision.definition.get("volumes", [])}
    if volumes := [found for found in settings.get("volumeConfigurations", []) if found["name"] in declared]:
        arguments["volumeConfigurations"] = for_one_task(volumes)
    if "capacityProviderStrategy" not in arguments and settings.get("launchType"):
        arguments["launchType"] = settings["launchType"]
    reply = context.ecs.call(
        "start the task",
        "run_task",
        cluster=service.id.cluster,
        taskDefinition=revision.arn,
        overrides={"containerOverrides": [{"name": name, "command": list(command)}]},
        startedBy="steady-ecs",
        tags=[{"key": SERVICE_TAG, "value": str(service.id)}],  # IAM can then tell whose task it is.
        clientToken=uuid.uuid4().hex,  # Our retries must not start it twice.
        **arguments,
    )
    if not reply.get("tasks"):
        reasons = ", ".join(failure.get("reason", "") for failure in reply.get("failures", []))
        raise RefusedError(f"ECS could not place the task for {service.id}: {reasons}")
    return str(reply["tasks"][0]["taskArn"])


class _Output:
    def __init__(
        self, context: Context, log: ContainerLog, write: Callable[[str], None], secrets: frozenset[str]
    ) -> None:
        self.tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._context = context
        self._log = log if log.readable else None
        self._write = write
        self._secrets = secrets
        if not log.readable:
            context.say("its output cannot be shown: the container does not log to CloudWatch under a prefix")

    def relay(self) -> None:
        try:
            lines = self._log.new_lines() if self._log else []
        except RemoteError as error:
            if not error.transient:
                self._context.say(f"its output cannot be shown. {error}")
                self._log = None
            return
        for line in lines:
            self.tail.append(masked(line, self._secrets))
            self._write(self.tail[-1])
