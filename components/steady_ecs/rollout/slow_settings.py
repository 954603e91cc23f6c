"""Names each setting that has cost a deployment more than a minute, and what to write instead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Task
from steady_ecs.errors import RemoteError
from steady_ecs.model.diff import HEALTH_CHECK_DEFAULTS
from steady_ecs.model.revision import Revision, short_image
from steady_ecs.model.service import ServiceView
from steady_ecs.report.timings import Phase
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.timings import Timeline, length
from steady_ecs.text import duration

_WORTH_A_NOTE = 60
_KILLED = 137
_DEFAULT_STOP_TIMEOUT = 30
_QUICK_INTERVAL = 10


def slow_settings(
    context: Context,
    service: ServiceView,
    old: Revision | None,
    new: Revision,
    timeline: Timeline,
    seconds: Mapping[Phase, float],
) -> Iterator[str]:
    """It calls AWS only if a phase has been slow."""
    if seconds[Phase.PULL] > _WORTH_A_NOTE:
        images = " and ".join(dict.fromkeys(map(short_image, new.containers.values())))
        yield (
            f"pulling {images} took {duration(seconds[Phase.PULL])}. Make the image smaller, compress it with "
            "zstd, or push a SOCI index so that Fargate starts it while it loads"
        )
    if seconds[Phase.HEALTHY] > _WORTH_A_NOTE:
        yield from _health_checks(context, service, new, timeline, seconds[Phase.HEALTHY])
    if seconds[Phase.DRAIN] > _WORTH_A_NOTE:
        yield from _draining(context, service, old, timeline)


def _health_checks(
    context: Context, service: ServiceView, new: Revision, timeline: Timeline, waited: float
) -> Iterator[str]:
    """A health check costs at most its intervals for each batch of tasks. Any longer wait is the container's own."""
    batches = len(timeline.spans(timeline.new, "createdAt", "startedAt"))

    def has_cost(interval: int, checks: int) -> bool:
        return interval > _QUICK_INTERVAL and min(waited, batches * interval * checks) >= _WORTH_A_NOTE

    for name, container in new.containers.items():
        interval = (HEALTH_CHECK_DEFAULTS | container.get("healthCheck", {}))["interval"]
        if "healthCheck" in container and container.get("essential", True) and has_cost(interval, 1):
            yield (
                f"container {name!r} is checked only every {interval} s, and tasks took {duration(waited)} to become "
                f'healthy. In its health_check, write "interval": {_QUICK_INTERVAL}'
            )
    for (arn, *_), _ in service.target_groups:
        with suppress(RemoteError):
            group = lookups.target_group(context.aws, arn, deadline=0) or {}
            interval, checks = (
                group.get("HealthCheckIntervalSeconds", 0),
                group.get("HealthyThresholdCount", 1),
            )
            if has_cost(interval, checks):
                yield (
                    f"target group {group['TargetGroupName']} is checked only every {interval} s, and tasks took "
                    f"{duration(waited)} to become healthy. In its health_check (a route's target_group_args), "
                    f'write "interval": {_QUICK_INTERVAL} and "healthy_threshold": 2'
                )


def _draining(
    context: Context, service: ServiceView, old: Revision | None, timeline: Timeline
) -> Iterator[str]:
    stopping = timeline.spans(timeline.old, "stoppingAt", "executionStoppedAt")
    for name, container in old.containers.items() if old else ():
        killed = [task for task in timeline.old if _was_killed(task, name)]
        spans, timeout = (
            timeline.spans(killed, "stoppingAt", "executionStoppedAt"),
            container.get("stopTimeout", _DEFAULT_STOP_TIMEOUT),
        )
        if (cost := min(length(spans), len(spans) * timeout)) > _WORTH_A_NOTE:
            yield (
                f"container {name!r} did not exit on SIGTERM, so ECS waited {duration(cost)} to kill it. Make it exit "
                'on that signal (a shell must `exec` the command), or write "stop_timeout": 10'
            )
    for (arn, *_), _ in service.target_groups:
        with suppress(RemoteError):
            delay = lookups.deregistration_delay(context.aws, arn)
            if (cost := min(length(stopping), len(stopping) * delay)) > _WORTH_A_NOTE:
                yield (
                    f"the deregistration delay of target group {arn.split('/')[1]} is {delay} s, and cost "
                    f'{duration(cost)}. Unless requests take that long, write "draining_seconds": 30 on the route, or '
                    "deregistration_delay=30 on a target group of your own"
                )


def _was_killed(task: Task, container: str) -> bool:
    """A container that ran out of memory has the same exit code, but also a reason."""
    return any(
        one["name"] == container and one.get("exitCode") == _KILLED and not one.get("reason")
        for one in task.get("containers", [])
    )
