"""Commands that run on a schedule, on whatever the service has released by then."""

from __future__ import annotations

import json
from dataclasses import dataclass
from operator import or_
from typing import Any

import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.aws.shapes import in_api_shape
from steady_ecs.errors import InputError
from steady_ecs.model.one_off import RESTART_SECONDS
from steady_ecs.model.task_tags import tagging
from steady_ecs.resources.arguments import ScheduledTaskArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_keys, field_of, others_of, refuse, within
from steady_ecs.resources.base.schedules import checked_schedule, checked_timezone
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.iam import grants
from steady_ecs.resources.iam.service_role import ServiceRole, role_others
from steady_ecs.resources.jobs import state_machine
from steady_ecs.resources.jobs.one_off import Command
from steady_ecs.resources.task.size import TaskSize

_PREFIX_LIMIT = 38
_YEAR_SECONDS = 365 * 86400


@dataclass(frozen=True)
class ReleasedService:
    """The service whose release the command runs on. Its values resolve once the rollout has succeeded."""

    cluster: Output[str]
    name: Output[str]
    family: Output[str]
    roles: list[Input[str]]
    uses_task_sets: bool
    launch: Input[dict[str, Any]]
    """How its tasks are launched, in the shape that RunTask takes."""
    resource: aws.ecs.Service
    scheduled_containers: list[str]
    """Those in which any of its schedules runs a command."""


def scheduled_tasks(checker: Checker, service: ServiceArgs, size: TaskSize) -> dict[str, ScheduledTask]:
    given = service.get("scheduled_tasks", {})
    check_keys(given, "scheduled_tasks")
    return {name: ScheduledTask(checker, name, args, service, size) for name, args in given.items()}


class ScheduledTask:
    """A schedule, and the state machine that it starts.

    A schedule can only name a fixed revision or a family's newest, so the state machine picks the revision.
    """

    state_machine: aws.sfn.StateMachine
    state_machine_role: ServiceRole
    schedule: aws.scheduler.Schedule
    schedule_role: ServiceRole

    def __init__(
        self, checker: Checker, name: str, args: ScheduledTaskArgs, service: ServiceArgs, size: TaskSize
    ) -> None:
        self._name, path = name, f"scheduled_tasks.{name}"
        self._container_count = len(service["containers"])
        self._when = checker.when_known(checked_schedule, f"{path}.schedule", args["schedule"])
        self._timezone = checker.when_known(checked_timezone, f"{path}.timezone", args.get("timezone", "UTC"))
        checker.when_known(_check_not_empty, f"{path}.command", args["command"])
        self._command = Command(checker, path, args, service, size)
        self._timeout = within(checker, args.get("timeout", 3600), 1, _YEAR_SECONDS, f"{path}.timeout")
        container = service["containers"][self._command.container]
        checker.when_known(_check_ends_task, f"{path}.container", container.get("essential", True))
        passed = container.get("container_args", {})
        self._needs_copy = checker.when_known(
            _could_be_repeated, field_of(passed, "restart_policy"), self._timeout
        )
        self._role_others = role_others(args, path)
        why = "two roles are made, and they cannot share a name."
        refuse(self._role_others, ["name"], why, f"{path}.role_args")
        shape, ours = aws.sfn.StateMachineArgs, ("definition", "role_arn", "type")
        self._machine_others = others_of(args, "state_machine_args", shape, path, *ours)
        own = ("schedule_expression", "schedule_expression_timezone", "target")
        self._schedule_others = others_of(args, "schedule_args", aws.scheduler.ScheduleArgs, path, *own)

    @property
    def container(self) -> str:
        return self._command.container

    def create(self, scope: Scope, released: ReleasedService) -> None:
        name = scope.child(self._name)
        followed = applied(
            state_machine.Followed,
            scope.account.here,
            released.cluster,
            released.name,
            released.family,
            self._container_count,
            released.uses_task_sets,
            released.scheduled_containers,
        )
        launch = applied(_on_own_capacity, released.launch, self._command.strategy)
        launch = applied(or_, launch, _tagging(released.resource))
        statements = applied(state_machine.grants_for, followed, self._needs_copy, released.roles, launch)
        self.state_machine_role = self._role(scope, "run", "states.amazonaws.com", statements)
        command = self._command
        job = applied(
            state_machine.Job, command.container, command.overrides, self._timeout, self._needs_copy
        )
        self.state_machine = aws.sfn.StateMachine(
            name,
            role_arn=self.state_machine_role.arn,
            definition=applied(state_machine.definition, followed, job, launch).apply(json.dumps),
            **scope.named(self._machine_others, _PREFIX_LIMIT, self._name),
            opts=scope.named_options(self._machine_others),
        )
        starts = self.state_machine.arn.apply(lambda arn: grants.allow(["states:StartExecution"], [arn]))
        self.schedule_role = self._role(scope, "start", "scheduler.amazonaws.com", starts)
        others = scope.named(self._schedule_others, _PREFIX_LIMIT, self._name)
        del others["tags"]  # Schedules have none.
        others.setdefault("flexible_time_window", {"mode": "OFF"})
        self.schedule = aws.scheduler.Schedule(
            name,
            schedule_expression=self._when,
            schedule_expression_timezone=self._timezone,
            target={"arn": self.state_machine.arn, "role_arn": self.schedule_role.arn},
            **others,
            opts=scope.named_options(self._schedule_others),
        )

    def _role(
        self, scope: Scope, key: str, principal: str, statements: Output[list[grants.Statement]]
    ) -> ServiceRole:
        trust = scope.account.id.apply(lambda account: grants.trust(principal, account))
        return ServiceRole(scope, [self._name, key], trust, statements, self._role_others)


def _on_own_capacity(launch: dict[str, Any], strategy: list[dict[str, Any]] | None) -> dict[str, Any]:
    if strategy is None:
        return launch
    others = {key: value for key, value in launch.items() if key != "launchType"}
    return others | in_api_shape({"capacity_provider_strategy": strategy}, "RunTaskRequest", path="")


def _tagging(service: aws.ecs.Service) -> Output[dict[str, Any]]:
    def arguments(source: str | None, is_managed: bool | None, tags: dict[str, str] | None) -> dict[str, Any]:
        return tagging(source, is_managed=bool(is_managed), of_service=tags or {}, of_revision=None, own={})

    # Only a service that propagates its tags makes the state machine depend on them.
    tags: Output[Any] = service.propagate_tags.apply(
        lambda source: service.tags_all if source == "SERVICE" else {}
    )
    return applied(arguments, service.propagate_tags, service.enable_ecs_managed_tags, tags)


def _could_be_repeated(restart_policy: Any, timeout: int) -> bool:
    """Whether the command may last long enough for ECS to restart it. No override can turn that off."""
    period = field_of(restart_policy, "restart_attempt_period") or RESTART_SECONDS
    return bool(field_of(restart_policy, "enabled")) and timeout > period


def _check_ends_task(path: str, is_essential: bool) -> None:
    if not is_essential:
        raise InputError(
            "is not essential, so the task would go on after the command has ended, until its timeout. Run the "
            "command in an essential container.",
            path=path,
        )


def _check_not_empty(path: str, command: list[str]) -> None:
    if not command:
        raise InputError("is empty, which would start the service's own program. Give one.", path=path)
