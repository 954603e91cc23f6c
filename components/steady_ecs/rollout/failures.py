"""Why a task stopped, or why ECS starts none, read from ECS's stop reasons and service events.

Those texts quote names that users chose, such as a log group, an image or a role, and no name may change a
diagnosis. A name has no spaces and never comes first. So the table below matches only how a text opens, and phrases
of several whole words. ECS's wording is not an API: a text that matches no row is a failure that may heal.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.report.outcome import Cause


@frozen
class TaskFailure:
    """A task that stopped although the service wanted it."""

    task: str
    cause: Cause
    reason: str
    container: str | None = None
    exit_code: int | None = None
    host: str | None = None
    """The container instance's ARN."""
    permanent: bool = False
    """Every further task of this revision would fail in the same way."""


@frozen
class Obstacle:
    """A service event that says why the deployment makes no progress."""

    cause: Cause
    message: str
    permanent: bool
    """ECS has no way around it. A placement event describes only the closest host, so one alone proves nothing."""


class _Row(NamedTuple):
    """Matches a text that opens with one of `opens` and holds one of `says`. An empty list asks nothing."""

    cause: Cause | None
    opens: Sequence[str] = ()
    says: Sequence[str] = ()
    permanent: bool = False

    def matches(self, text: str) -> bool:
        opens = not self.opens or any(re.match(rf"{re.escape(word)}(?!\w)", text) for word in self.opens)
        return opens and (not self.says or any(_has_phrase(text, phrase) for phrase in self.says))


_PULL = (
    "cannotpullcontainererror",
    "cannotpullcontainerautherror",
    "cannotpullecrcontainererror",
    "cannotpullimagemanifesterror",
)
_UNABLE_TO_PLACE = ("was unable to place a task",)
_CONSTRAINT = ("memberof placement constraint unsatisfied", "is missing an attribute required by your task")
_DENIED = ("is not authorized to perform", "403 forbidden", "401 unauthorized", "pull access denied")

# The first row that matches decides. A row without a cause marks a text that tells of no failure.
_TABLE = (
    # Routine stops.
    _Row(None, ("scaling activity initiated by", "availability-zone rebalancing", "host ec2")),
    _Row(None, ("your spot task was interrupted", "ecs is performing maintenance")),
    # Tasks that ran.
    _Row(Cause.OUT_OF_MEMORY, ("outofmemoryerror",)),
    _Row(Cause.UNHEALTHY_TARGET, ("task failed elb health checks",)),
    _Row(Cause.UNHEALTHY_CONTAINER, ("task failed container health checks",)),
    # Images. On EC2 a denial also says that the repository does not exist, and it heals as a new grant spreads.
    _Row(Cause.IMAGE_PULL, _PULL, _DENIED),
    _Row(Cause.IMAGE_PULL, _PULL, ("not found", "manifest unknown", "name unknown"), permanent=True),
    _Row(Cause.IMAGE_PULL, _PULL, ("no matching manifest", "descriptor matching platform"), permanent=True),
    _Row(Cause.IMAGE_PULL, _PULL),
    _Row(Cause.IMAGE_PULL, says=("retrieve ecr registry auth", "pull registry auth from amazon ecr")),
    # Secrets, a private registry's credentials included.
    _Row(Cause.SECRET, says=("invalid ssm parameters", "did not contain json key"), permanent=True),
    _Row(Cause.SECRET, says=("invalid parameters", "can't find the specified secret"), permanent=True),
    _Row(Cause.SECRET, says=("check whether the secret exists", "marked for deletion"), permanent=True),
    _Row(Cause.SECRET, says=("unable to pull secrets", "fetching secret data", "from secrets manager")),
    _Row(Cause.SECRET, says=("secret from asm", "secrets from ssm", "registry auth from asm")),
    # Logs.
    _Row(Cause.LOGGING, says=("log group does not exist",), permanent=True),
    _Row(Cause.LOGGING, says=("failed to validate logger args", "failed to initialize logging driver")),
    # The container's process.
    _Row(Cause.OUT_OF_MEMORY, says=("container init was oom-killed",)),
    _Row(Cause.CANNOT_START, says=("executable file not found", "exec format error"), permanent=True),
    # Under a capacity provider, a task that found no host is stopped with one of these.
    _Row(Cause.NO_CAPACITY, ("resource", "agent", "no active instances", "empty capacity provider")),
    _Row(
        Cause.NO_CAPACITY, says=("capacity is unavailable at this time", "no container instances were found")
    ),
    _Row(Cause.PLACEMENT, ("attribute", "location", "memberof placement constraint unsatisfied")),
    # Service events. A host is freed for a distinct instance when an old task stops.
    _Row(None, ("was unable to az rebalance",)),
    _Row(Cause.PROTECTED, says=("tasks under protection", "task under protection")),
    _Row(Cause.DEADLOCK, ("was unable to stop or start tasks",), permanent=True),
    _Row(Cause.PLACEMENT, _UNABLE_TO_PLACE, _CONSTRAINT, permanent=True),
    _Row(Cause.PLACEMENT, says=("distinctinstance placement constraint unsatisfied",)),
    _Row(Cause.NO_CAPACITY, _UNABLE_TO_PLACE),
    _Row(Cause.CANNOT_START, ("failed to launch a task", "operations are being throttled")),
    # Errors of the agent that no row above explains.
    _Row(Cause.CANNOT_START, ("resourceinitializationerror", "cannotstartcontainererror")),
    _Row(Cause.CANNOT_START, ("cannotcreatecontainererror", "cannotcreatevolumeerror")),
    _Row(Cause.EXITED, ("essential container in task exited",)),
)

_ROUTINE_STOP_CODES = frozenset(
    {"InfrastructureHealth", "SpotInterruption", "TerminationNotice", "UserInitiated"}
)
# What the agent says of a container that was only waiting for the one that failed.
_BYSTANDER = ("TaskStoppedBeforePullBeginError", "dependency graph:")
# What comes before the telling part of a text: an event's subjects in brackets, or a stop code.
_PREAMBLE = re.compile(r"^(?:\([^()]*\) |service \S+ |taskfailedtostart: )+")
# A command is the one thing quoted that can hold spaces.
_QUOTED_COMMAND = re.compile(r'exec: \\*".*?": ')


def failure_limit(desired_count: int, configured: int | None) -> int:
    """How many failed tasks end a rollout: two, or a quarter of a large service, which outlasts one bad host."""
    return configured or max(2, math.ceil(desired_count / 4))


def task_failure(task: Mapping[str, Any], containers: Mapping[str, Mapping[str, Any]]) -> TaskFailure | None:
    """Explain a stopped task. None if it was replaced, scaled in, interrupted or stopped by hand.

    `containers` are the revision's, by name. Those that AWS adds, such as GuardDuty's agent, are not judged.
    """
    stop_reason, stop_code = task.get("stoppedReason", ""), task.get("stopCode")
    of_task = _row_for(stop_reason)
    if not stop_reason or stop_code in _ROUTINE_STOP_CODES or (of_task and of_task.cause is None):
        return None
    culprit = _culprit(task, containers)
    container_reason, exit_code = _own_reason(culprit), culprit.get("exitCode")
    # EC2's agent gives the detail on the container, and Fargate on the task.
    row = min(filter(None, (of_task, _row_for(container_reason))), key=_TABLE.index, default=None)
    if row is None and stop_code == "ServiceSchedulerInitiated":
        return None
    # An init container that fails leaves only "Task failed to start" and its exit code.
    exited = stop_code == "EssentialContainerExited" or (_failed_by_itself(culprit) and not container_reason)
    cause = (row and row.cause) or (Cause.EXITED if exited else Cause.CANNOT_START)
    return TaskFailure(
        task=short_name(task["taskArn"]),
        cause=cause,
        reason=stop_reason if container_reason in stop_reason else f"{stop_reason}: {container_reason}",
        container=culprit.get("name"),
        exit_code=exit_code if cause in (Cause.EXITED, Cause.OUT_OF_MEMORY) else None,
        host=task.get("containerInstanceArn"),
        permanent=bool(row and row.permanent),
    )


def obstacle(event: str, *, can_add_hosts: bool) -> Obstacle | None:
    """Explain a service event. None if it tells of nothing in the deployment's way."""
    row = _row_for(event)
    if row is None or row.cause is None:
        return None
    # "Unable to place a task" may quote the stop reason of one task, which is judged as a task.
    quoted = _row_for(event.partition(". Reason: ")[2])
    if quoted and quoted.cause:
        return Obstacle(quoted.cause, event, permanent=False)
    permanent = row.cause is Cause.DEADLOCK or (row.cause is Cause.PLACEMENT and not can_add_hosts)
    return Obstacle(row.cause, event, permanent=row.permanent and permanent)


def _row_for(text: str) -> _Row | None:
    plain = " ".join(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    telling = _QUOTED_COMMAND.sub("", _PREAMBLE.sub("", plain))
    return next((row for row in _TABLE if row.matches(telling)), None)


def _has_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` is there in whole words, so that neither end of it is a piece of a name."""
    return re.search(rf"""(?<![^\s"(]){re.escape(phrase)}(?=[.:,;")]*(?:\s|$))""", text) is not None


def _own_reason(container: Mapping[str, Any]) -> str:
    reason: str = container.get("reason", "")
    return "" if reason.startswith(_BYSTANDER) else reason


def _failed_by_itself(container: Mapping[str, Any]) -> bool:
    # Once one container ends, ECS stops the others with SIGTERM (143) or SIGKILL (137).
    return container.get("exitCode") not in (None, 0, 137, 143)


def _culprit(task: Mapping[str, Any], defined: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
    """The container that most likely ended the task."""
    started = task.get("stopCode") != "TaskFailedToStart"

    def suspicion(container: Mapping[str, Any]) -> tuple[bool, ...]:
        essential = defined[container["name"]].get("essential", True)
        return (
            # Any container can keep a task from starting, but only an essential one can end it.
            started and essential,
            bool(_own_reason(container)),
            container.get("healthStatus") == "UNHEALTHY",
            _failed_by_itself(container),
            essential,
            container.get("exitCode") == 0,
        )

    ours = [container for container in task.get("containers", []) if container.get("name") in defined]
    return max(ours, key=suspicion, default={})
