"""Collects what explains a failure. Whatever cannot be read is named and left out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from steady_ecs.aws import lookups
from steady_ecs.aws.logs import ContainerLog
from steady_ecs.errors import RemoteError
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import Evidence, leading_failure, log_excerpt
from steady_ecs.rollout.failures import Cause, TaskFailure
from steady_ecs.rollout.watch import Watcher

_LOG_LINES = 15


def gather(context: Context, watcher: Watcher, *, timed_out: bool) -> Evidence:
    service, failures = watcher.service, watcher.failures
    ours = service.deployment(watcher.watch.deployment.id)
    ended = ours if ours and ours.state == "FAILED" else service.primary
    details: list[str] = []
    if timed_out or any(failure.cause is Cause.UNHEALTHY_TARGET for failure in failures):
        details += [event for event in service.events_since(watcher.since) if "is unhealthy in" in event][-1:]
        details += _target_health(context, service)
    return Evidence(
        failures=failures,
        obstacles=watcher.obstacles,
        ecs_reason=ended.reason if ended and (ended.state == "FAILED" or ended is not ours) else "",
        timed_out=f"at the deadline: {watcher.progress()}" if timed_out else "",
        details=details,
        instances=instances_of(context, service, failures),
    )


def instances_of(context: Context, service: ServiceView, failures: Sequence[TaskFailure]) -> dict[str, str]:
    if hosts := sorted({failure.host for failure in failures if failure.host}):
        with suppress(RemoteError):
            return context.ecs.instance_ids(service.id.cluster, hosts)
    return {}


def log_tail(context: Context, watcher: Watcher, secrets: frozenset[str]) -> tuple[str, ...]:
    failure = leading_failure(watcher.failures)
    container = watcher.revision.containers.get(failure.container or "") if failure else None
    if failure is None or container is None:
        return ()
    log = ContainerLog(context.aws, container, failure.task)
    try:
        return log_excerpt(log.tail(_LOG_LINES), secrets) if log.readable else ()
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
