"""A task that runs once, with a service's network and capacity."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from steady_ecs.aws.ecs import Ecs, Task
from steady_ecs.aws.logs import ContainerLog
from steady_ecs.aws.session import SECONDS_TO_SPREAD
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model import fargate
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import family_of, short_name
from steady_ecs.model.names import ONE_OFF_SUFFIX, SERVICE_TAG
from steady_ecs.model.one_off import OneOff, without_restarts
from steady_ecs.model.overrides import task_overrides
from steady_ecs.model.revision import Definition, Revision, containers_of
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import settings_of
from steady_ecs.model.task_tags import tagging
from steady_ecs.model.volumes import for_one_task
from steady_ecs.report.outcome import Cause
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.failures import TaskFailure, task_failure
from steady_ecs.rollout.plan import Plan

T = TypeVar("T")

_POLL_SECONDS = 2.0
_RETRY_SECONDS = 15.0
_TAIL_LINES = 20
# CloudWatch shows a container's last lines a few seconds after it has exited.
_LOG_DELAY_SECONDS = 6.0


class UnplacedError(RefusedError):
    """RunTask found no room, and started nothing."""


@frozen
class OneOffResult:
    task: str
    container: str
    exit_code: int | None
    """None if the command never ran or never ended."""
    reason: str
    log_tail: tuple[str, ...]
    timed_out: bool = False
    start_failure: TaskFailure | None = None
    """What kept ECS from starting the command."""

    @property
    def ending(self) -> str:
        return "did not run to its end" if self.exit_code is None else f"exited with code {self.exit_code}"


class OneOffTask:
    """`plan` gives the secrets to mask, and the settings of a rollout that is about to change them.

    It runs on `revision` if that can run `definition` once. Otherwise the constructor registers one that can.
    """

    def __init__(
        self,
        context: Context,
        service: ServiceView,
        revision: Revision | None,
        definition: Definition,
        command: OneOff,
        plan: Plan,
    ) -> None:
        self.service = service
        self.command = command
        self.container = command.container_in(definition, plan.pipeline_containers)
        self.arn: str | None = None
        """Set once it has been started."""
        self.may_have_started = False
        """`start` has failed, but a try whose answer was lost may have started a task."""
        self.had_ended = False
        """Whether RunTask answered with a task that had ended already, as it does for a token that is repeated."""
        self.last_seen: Task = {}
        """The task as another run left it. ECS forgets a task an hour after its end, which may be any moment now."""
        self._context = context
        self._plan = plan
        self._changes = overrides_for(command, definition, plan.pipeline_containers)
        self._revision_tags = {**(revision.tags if revision else {}), **plan.tags}
        self.revision = runnable(context, revision, without_restarts(definition, self.container), plan.tags)
        self._was_unplaced = False

    def until_begun(self, run: Callable[[], T]) -> T:
        """Calls `run` again while there is no room for the task, or it fails to start for a reason that may pass.

        `run` starts the task and returns its OneOffResult, or anything else to end the tries. A command that has
        begun is never repeated.
        """
        clock, container, give_up_at = self._context.clock, self.container, None
        while True:
            try:
                result = run()
            except UnplacedError as error:
                give_up_at = give_up_at or clock.monotonic() + SECONDS_TO_SPREAD
                if clock.monotonic() >= give_up_at:
                    raise
                why = str(error)
            else:
                failure = result.start_failure if isinstance(result, OneOffResult) else None
                give_up_at = give_up_at or clock.monotonic() + SECONDS_TO_SPREAD
                if failure is None or failure.permanent or clock.monotonic() >= give_up_at:
                    return result
                why = f"{self.service.id}: task {failure.task} did not start: {failure.reason}"
            self.arn, self.container = None, container
            self._context.say(f"{why.rstrip('.')}. Trying again in {_RETRY_SECONDS:g} s", Stage.WAITING)
            clock.sleep(_RETRY_SECONDS)

    def start(self, token: str | None = None) -> str:
        """Returns the task's ARN. ECS starts one task for a token, so that a retry starts no second."""
        service = self.service.id
        # The same request may only get the same failures. One that differs is tried, or told that the token is spent.
        distinct = {"group": f"retry:{uuid.uuid4().hex}"} if self._was_unplaced and token else {}
        retries: list[None] = []
        try:
            reply = self._context.ecs.call(
                "start the task",
                "run_task",
                before_retry=lambda: retries.append(None),
                cluster=service.cluster,
                taskDefinition=self.revision.arn,
                overrides=self._changes,
                startedBy="steady-ecs",
                clientToken=token or uuid.uuid4().hex,
                **self._launch(),
                **self._tagging(),
                **distinct,
            )
        except RemoteError as error:
            if error.transient or (retries and error.code != "ConflictException"):
                self.may_have_started = True
                error.args = (f"{error}\nA try that got no answer may have started the task.",)
            raise
        if not reply.get("tasks"):
            reasons = ", ".join(failure.get("reason", "") for failure in reply.get("failures", []))
            self._was_unplaced = True
            raise UnplacedError(f"ECS could not place the task for {service}: {reasons}")
        self.arn, self.last_seen = str(reply["tasks"][0]["taskArn"]), {}
        self.had_ended = ending_of(reply["tasks"][0], self.container)[0]
        return self.arn

    def follow(self, arn: str, output: Callable[[str], None]) -> OneOffResult:
        """Relays its log until the command ends, and stops it when its time is up."""
        context, cluster, name, command = self._context, self.service.id.cluster, self.container, self.command
        context.say(
            f"{self.service.id}: task {short_name(arn)} runs the command in {name}, on {self.revision.name}",
            Stage.MIGRATING,
        )
        context.hide(self._plan.secrets | command.secrets)
        # A task that another run has started may name its container otherwise. Its log is then not relayed.
        container = self.revision.containers.get(name, {"name": name})
        log = _Output(context, ContainerLog(context.aws, container, short_name(arn), cluster), output)
        deadline = context.clock.monotonic() + command.timeout
        while True:
            context.clock.sleep(_POLL_SECONDS)
            task: Task = next(iter(context.ecs.tasks(cluster, [arn])), self.last_seen)
            ended, exit_code = ending_of(task, name)
            if ended or context.clock.monotonic() >= deadline:
                break
            log.relay()
        if task.get("desiredStatus") != "STOPPED":  # Out of time, or only sidecars are left.
            self.stop()
        context.clock.sleep(_LOG_DELAY_SECONDS)
        log.relay()
        reasons = (task.get("stoppedReason"), _container(task, name).get("reason"))
        reason = ": ".join(filter(None, reasons)) if ended else f"stopped after {command.timeout:g} s"
        failure = self._start_failure(task) if ended and exit_code is None else None
        return OneOffResult(short_name(arn), name, exit_code, reason, tuple(log.tail), not ended, failure)

    def stop(self) -> None:
        cluster = self.service.id.cluster
        self._context.ecs.call(
            "stop the task", "stop_task", cluster=cluster, task=self.arn, reason="steady-ecs"
        )

    def _start_failure(self, task: Task) -> TaskFailure | None:
        """An init container that fails also keeps the task from starting, but it has run."""
        never_ran = task.get("stopCode") == "TaskFailedToStart"
        failure = task_failure(task, self.revision.containers) if never_ran else None
        return failure if failure and failure.cause not in (Cause.EXITED, Cause.OUT_OF_MEMORY) else None

    def _tagging(self) -> dict[str, Any]:
        service = self.service
        return tagging(
            service.described.get("propagateTags"),
            is_managed=service.described.get("enableECSManagedTags", False),
            of_service=service.tags,
            of_revision=self._revision_tags,
            # The tag lets an IAM policy limit a role to its own service's tasks.
            own={SERVICE_TAG: str(service.id)},
        )

    def _launch(self) -> dict[str, Any]:
        settings = {**self.service.described, **settings_of(self.service), **self._plan.settings}
        if self.command.capacity_providers:
            settings["capacityProviderStrategy"] = [
                {
                    "capacityProvider": given["name"],
                    "weight": given.get("weight", 1),
                    "base": given.get("base", 0),
                }
                for given in self.command.capacity_providers
            ]
        shared = (
            "capacityProviderStrategy",
            "networkConfiguration",
            "placementConstraints",
            "platformVersion",
        )
        arguments: dict[str, Any] = {key: settings[key] for key in shared if settings.get(key)}
        declared = {volume["name"] for volume in self.revision.definition.get("volumes", [])}
        if volumes := [
            found for found in settings.get("volumeConfigurations", []) if found["name"] in declared
        ]:
            arguments["volumeConfigurations"] = for_one_task(volumes)
        if "capacityProviderStrategy" not in arguments and settings.get("launchType"):
            arguments["launchType"] = settings["launchType"]
        return arguments


def overrides_for(
    command: OneOff, definition: Definition, pipeline_containers: Sequence[str]
) -> dict[str, Any]:
    """RunTask's `overrides`. Raises InputError if the command cannot run in this task, so the checks call it too."""
    container = containers_of(definition)[command.container_in(definition, pipeline_containers)]
    cpu, memory = command.cpu, command.memory
    if (cpu or memory) and "FARGATE" in definition.get("requiresCompatibilities", []):
        cpu, memory = fargate.resize(int(definition["cpu"]), int(definition["memory"]), cpu, memory)
    return task_overrides(container, command.command, command.environment, cpu, memory, "the command")


def ending_of(task: Task, container: str) -> tuple[bool, int | None]:
    """Whether the command has ended, and its exit code if it ran."""
    exit_code = _container(task, container).get("exitCode")
    return task.get("lastStatus") == "STOPPED" or exit_code is not None, exit_code


def runnable(
    context: Context, live: Revision | None, definition: Definition, tags: Mapping[str, str]
) -> Revision:
    """A revision that runs `definition`: the live one, or else a new one in a family that no deploy tool reads."""
    if live and live.active and not differences(live.definition, definition):
        return live
    definition = definition | {"family": definition["family"] + ONE_OFF_SUFFIX}
    newest = context.ecs.newest_revision(definition["family"])
    if newest and not differences(newest.definition, definition):
        return newest
    return context.ecs.register(definition, tags)


def running_one_offs(ecs: Ecs, cluster: str) -> list[Task]:
    """The tasks that steady-ecs has started in the cluster, for a command or before a rollout."""
    arns = ecs.pages("list one-off tasks", "list_tasks", "taskArns", cluster=cluster, startedBy="steady-ecs")
    return ecs.tasks(cluster, list(arns))


def is_one_off_of(task: Task, service: ServiceView) -> bool:
    return family_of(task["taskDefinitionArn"]) in (service.family, service.family + ONE_OFF_SUFFIX)


def _container(task: Task, name: str) -> Task:
    return next((found for found in task.get("containers", []) if found["name"] == name), {})


class _Output:
    def __init__(self, context: Context, log: ContainerLog, write: Callable[[str], None]) -> None:
        self.tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._context = context
        self._log = None if log.elsewhere else log
        self._write = write
        if log.elsewhere:
            context.say(f"its output cannot be shown: {log.elsewhere}")
            self.tail.append(f"({log.elsewhere})")

    def relay(self) -> None:
        try:
            lines = self._log.new_lines() if self._log else []
        except RemoteError as error:
            if not error.transient:
                self._context.say(f"its output cannot be shown. {error}")
                self._log = None
            return
        for line in lines:
            self.tail.append(self._context.masker.log(line))
            self._write(self.tail[-1])
