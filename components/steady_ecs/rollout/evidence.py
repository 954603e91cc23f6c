"""Collects what explains a failure. Whatever cannot be read is named and left out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Task
from steady_ecs.aws.logs import ContainerLog
from steady_ecs.errors import RemoteError
from steady_ecs.model.alarm import Alarm
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import STARTED_TASKS, ServiceView
from steady_ecs.model.strategy import is_plain, strategy_of
from steady_ecs.report.outcome import Cause
from steady_ecs.rollout.alarms import read_alarms
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import Evidence, leading_failure, log_excerpt
from steady_ecs.rollout.failures import TaskFailure, obstacle, task_failure
from steady_ecs.rollout.records import read_record, record_arn
from steady_ecs.rollout.watch import Watcher

_LOG_LINES = 15
_AFTER_STARTING = (Cause.EXITED, Cause.OUT_OF_MEMORY, Cause.UNHEALTHY_TARGET, Cause.UNHEALTHY_CONTAINER)
_MOST_STOPPED_TASKS = 500
_TASKS_REMEMBERED_FOR = timedelta(hours=2)
"""At least an hour, and room for a local clock that is off."""


def gather(context: Context, watcher: Watcher, *, timed_out: bool) -> Evidence:
    service, failures = watcher.service, watcher.failures
    ours = service.deployment(watcher.watch.deployment.id)
    ended = ours if ours and ours.state == "FAILED" else service.primary
    events = service.events_since(watcher.since)
    found = Evidence(
        failures=failures,
        obstacles=watcher.obstacles,
        ecs_reason=ended.reason if ended and (ended.state == "FAILED" or ended is not ours) else "",
        timed_out=f"at the deadline: {watcher.progress()}" if timed_out else "",
        details=_health_details(context, service, events) if timed_out or _is_unhealthy(failures) else (),
        instances=instances_of(context, service, failures),
        was_paused=watcher.was_rejected,
    )
    return with_guards(context, service, watcher.watch.deployment.id, found)


def with_guards(
    context: Context, service: ServiceView, deployment_id: str | None, found: Evidence
) -> Evidence:
    """Adds the alarms or the hook that ended the deployment, if any did. Without an id, it is the newest."""
    if is_plain(strategy_of(service)):
        return found
    try:
        return guards_of(context, service, record_arn(context.ecs, service, deployment_id), found)
    except RemoteError as error:
        return replace(found, details=[*found.details, f"its alarms and hooks could not be read. {error}"])


def guards_of(context: Context, service: ServiceView, arn: str | None, found: Evidence) -> Evidence:
    """Adds the alarms or the hook that ended the service deployment `arn`."""
    record = {} if is_plain(strategy_of(service)) else read_record(context.ecs, arn) or {}
    alarms = {name: Alarm(name) for name in record.get("alarms", {}).get("triggeredAlarmNames", [])}
    with suppress(RemoteError):
        alarms |= {alarm.name: alarm for alarm in read_alarms(context.aws, list(alarms))}
    hook = next(filter(_is_in_the_way, record.get("lifecycleHookDetails", [])), None)
    return replace(found, alarms=list(alarms.values()), hook=hook)


def _is_in_the_way(hook: Mapping[str, Any]) -> bool:
    has_expired = hook.get("status") == "TIMED_OUT" and hook.get("timeoutAction") != "CONTINUE"
    return has_expired or hook.get("status") in ("FAILED", "IN_PROGRESS")


def present_trouble(context: Context, service: ServiceView, revision: Revision) -> Evidence:
    """What has gone wrong with the primary deployment, of `revision`, since ECS last called the service steady."""
    primary = service.primary
    assert primary is not None
    since = max(primary.created_at, service.last_steady or primary.created_at)
    events = service.events_since(since)
    # An obstacle from before ECS last started a task no longer counts.
    recent = list(itertools.takewhile(lambda event: STARTED_TASKS not in event, reversed(events)))[::-1]
    tasks = [task for task in stopped_tasks(context, service) if primary.started(task)]
    failures = failures_of([task for task in tasks if _stopped_at(task) >= since], revision)
    return Evidence(
        failures=failures,
        obstacles=[
            found for event in recent if (found := obstacle(event, can_add_hosts=service.can_add_hosts))
        ],
        ecs_reason=primary.reason if primary.state == "FAILED" else "",
        details=_health_details(context, service, events) if _is_unhealthy(failures) else (),
        instances=instances_of(context, service, failures),
    )


def recent_failures(context: Context, service: ServiceView, revision: Revision) -> list[TaskFailure]:
    """The revision's tasks that have started and then failed, within the hour that ECS remembers them.

    ECS replaces such a task and calls the service steady again. It makes no call if no task has been replaced.
    """
    lately = datetime.now(UTC) - _TASKS_REMEMBERED_FOR
    starts = [
        one["createdAt"] for one in service.described.get("events", []) if STARTED_TASKS in one["message"]
    ]
    is_first = len(starts) == 1  # That is the deployment's own.
    if is_first or not any(moment > lately for moment in starts):
        return []
    tasks = (task for task in stopped_tasks(context, service) if task["taskDefinitionArn"] == revision.arn)
    return failures_of([task for task in tasks if "startedAt" in task], revision)


def stopped_tasks(context: Context, service: ServiceView) -> list[Task]:
    """Up to a few pages of the service's stopped tasks, in the order in which they stopped."""
    arns = context.ecs.task_arns(service.id, "STOPPED")[:_MOST_STOPPED_TASKS]
    return sorted(context.ecs.tasks(service.id.cluster, arns), key=_stopped_at)


def failures_of(tasks: Sequence[Task], revision: Revision) -> list[TaskFailure]:
    return [failure for task in tasks if (failure := task_failure(task, revision.containers))]


def _stopped_at(task: Task) -> datetime:
    moment: datetime = task.get("stoppingAt") or task.get("stoppedAt") or task["createdAt"]
    return moment


def _is_unhealthy(failures: Sequence[TaskFailure]) -> bool:
    return any(failure.cause is Cause.UNHEALTHY_TARGET for failure in failures)


def _health_details(context: Context, service: ServiceView, events: Sequence[str]) -> list[str]:
    return [
        *[event for event in events if "is unhealthy in" in event][-1:],
        *_target_health(context, service),
    ]


def instances_of(context: Context, service: ServiceView, failures: Sequence[TaskFailure]) -> dict[str, str]:
    if hosts := sorted({failure.host for failure in failures if failure.host}):
        with suppress(RemoteError):
            return context.ecs.instance_ids(service.id.cluster, hosts)
    return {}


def last_lines(
    context: Context,
    service: ServiceView,
    revision: Revision,
    failures: Sequence[TaskFailure],
) -> tuple[str, ...]:
    """The end of the log of the container that failed, or else where that log went."""
    failure = leading_failure(failures)
    container = revision.containers.get(failure.container or "") if failure else None
    if failure is None or container is None:
        return ()
    log = ContainerLog(context.aws, container, failure.task, service.id.cluster)
    if log.elsewhere:
        return log_excerpt([f"({log.elsewhere})"], context.masker) if failure.cause in _AFTER_STARTING else ()
    try:
        return log_excerpt(log.tail(_LOG_LINES), context.masker)
    except RemoteError as error:
        return (f"({error})",)


def _target_health(context: Context, service: ServiceView) -> Iterator[str]:
    grace = service.described.get("healthCheckGracePeriodSeconds", 0)
    for arn, container_port in {arn: port for arns, port in service.target_groups for arn in arns}.items():
        try:
            group = lookups.target_group(context.aws, arn, deadline=0) or {}
            port = group.get("HealthCheckPort", "traffic-port")
            port = container_port if port == "traffic-port" else port
            path = f" {group['HealthCheckPath']}" if group.get("HealthCheckPath") else ""
            yield (
                f"target group {group.get('TargetGroupName', arn)} checks {group.get('HealthCheckProtocol', '')}"
                f"{path} on port {port}, after a grace period of {grace} s"
            )
            for entry in lookups.target_health(context.aws, arn):
                health = entry["TargetHealth"]
                if health["State"].startswith("unhealthy"):
                    yield f"target {health['State']}: {health.get('Reason', '')}: {health.get('Description', '')}"
        except RemoteError as error:
            yield f"the grace period is {grace} s. {error}"
