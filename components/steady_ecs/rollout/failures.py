"""Why a task stopped, or why ECS starts none. ECS's wording is not an API, so phrases match loosely."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from steady_ecs.model.identity import short_name


class Cause(StrEnum):
    EXITED = "exited"
    OUT_OF_MEMORY = "out-of-memory"
    UNHEALTHY_TARGET = "unhealthy-target"
    UNHEALTHY_CONTAINER = "unhealthy-container"
    IMAGE_PULL = "image-pull"
    SECRET = "secret"
    LOGGING = "logging"
    CANNOT_START = "cannot-start"
    PLACEMENT = "placement"
    NO_CAPACITY = "no-capacity"
    DEADLOCK = "deadlock"
    WRONG_IMAGE = "wrong-image"
    STOPPED_BY_ECS = "stopped-by-ecs"
    SUPERSEDED = "superseded"
    DEADLINE = "deadline"
    ONE_OFF_TASK = "one-off-task"
    SERVICE_DELETED = "service-deleted"


_NOT_THE_RELEASES_FAULT = frozenset(
    {"InfrastructureHealth", "SpotInterruption", "TerminationNotice", "UserInitiated"}
)
_ROUTINE_PHRASES = ("scaling activity", "host ec2")
_CANNOT_HEAL_PHRASES = (
    "does not contain descriptor matching platform",
    "does not exist",
    "exec format error",
    "executable file not found",
    "invalid ssm parameters",
    "invalid parameters",
    "manifest unknown",
    "no matching manifest",
    "not found",
    "resourcenotfoundexception",
)
_CONSTRAINT_PHRASES = ("missing an attribute", "memberof", "distinctinstance", "distinct instance")


@dataclass(frozen=True)
class TaskFailure:
    task: str
    cause: Cause
    reason: str
    container: str | None = None
    exit_code: int | None = None
    host: str | None = None
    """The container instance's ARN."""
    permanent: bool = False


@dataclass(frozen=True)
class Obstacle:
    """A service event that says why no task starts."""

    cause: Cause
    message: str
    permanent: bool


def failure_limit(desired_count: int, configured: int | None) -> int:
    """Two tasks, or a quarter of a large service, so that one bad host does not undo a release."""
    return configured or max(2, math.ceil(desired_count / 4))


def task_failure(task: Mapping[str, Any], essential: frozenset[str]) -> TaskFailure | None:
    """None for a task that was replaced, scaled in, interrupted or stopped by hand."""
    stop_reason = task.get("stoppedReason", "")
    if not stop_reason or task.get("stopCode") in _NOT_THE_RELEASES_FAULT:
        return None
    if any(phrase in stop_reason.lower() for phrase in _ROUTINE_PHRASES):
        return None
    culprit = _culprit(task.get("containers", []), essential)
    container_reason = culprit.get("reason", "")
    reason = stop_reason if container_reason in stop_reason else f"{stop_reason}: {container_reason}"
    cause = _cause(reason.lower(), task.get("stopCode", ""))
    if cause is None:
        return None
    could_not_start = cause in (Cause.IMAGE_PULL, Cause.SECRET, Cause.LOGGING, Cause.CANNOT_START)
    return TaskFailure(
        task=short_name(task["taskArn"]),
        cause=cause,
        reason=reason,
        container=culprit.get("name"),
        exit_code=culprit.get("exitCode") if cause in (Cause.EXITED, Cause.OUT_OF_MEMORY) else None,
        host=task.get("containerInstanceArn"),
        permanent=could_not_start and any(phrase in reason.lower() for phrase in _CANNOT_HEAL_PHRASES),
    )


def obstacle(event: str, *, can_add_hosts: bool) -> Obstacle | None:
    text = event.lower()
    if "unable to stop or start tasks" in text:
        return Obstacle(Cause.DEADLOCK, event, permanent=True)
    if "unable to place a task" in text and any(phrase in text for phrase in _CONSTRAINT_PHRASES):
        return Obstacle(Cause.PLACEMENT, event, permanent=not can_add_hosts)
    if "unable to place a task" in text:
        quotes_a_task = "resourceinitializationerror" in text or "cannotpull" in text
        return Obstacle(Cause.CANNOT_START if quotes_a_task else Cause.NO_CAPACITY, event, permanent=False)
    if any(phrase in text for phrase in ("failed to launch a task", "being throttled", "unable to scale in")):
        return Obstacle(Cause.CANNOT_START, event, permanent=False)
    return None


def _culprit(containers: list[Mapping[str, Any]], essential: frozenset[str]) -> Mapping[str, Any]:
    def suspicion(container: Mapping[str, Any]) -> tuple[bool, ...]:
        # Once one container ends, ECS stops the others with SIGTERM (143) or SIGKILL (137).
        code = container.get("exitCode")
        return (
            bool(container.get("reason")),
            container.get("healthStatus") == "UNHEALTHY",
            container.get("name") in essential,
            code not in (None, 0, 137, 143),
            code == 0,
        )

    return max(containers, key=suspicion, default={})


def _cause(reason: str, stop_code: str) -> Cause | None:
    if "outofmemory" in reason:
        return Cause.OUT_OF_MEMORY
    if "elb health check" in reason:
        return Cause.UNHEALTHY_TARGET
    if "health check" in reason:
        return Cause.UNHEALTHY_CONTAINER
    # "unable to pull secrets or registry auth" begins the message for both.
    if any(phrase in reason for phrase in ("cannotpull", "registry auth from", "ecr registry auth")):
        return Cause.IMAGE_PULL
    if stop_code == "EssentialContainerExited" or "essential container" in reason:
        return Cause.EXITED
    if "secret" in reason or "ssm" in reason:
        return Cause.SECRET
    if any(phrase in reason for phrase in ("log group", "log stream", "logger", "logging driver")):
        return Cause.LOGGING
    return None if stop_code == "ServiceSchedulerInitiated" else Cause.CANNOT_START
