"""From the evidence of a failed rollout to its cause and what to try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.masking import Masker
from steady_ecs.model.alarm import Alarm
from steady_ecs.model.identity import short_name
from steady_ecs.report.outcome import Cause, Diagnosis
from steady_ecs.rollout.failures import Obstacle, TaskFailure
from steady_ecs.text import clipped, plural

_NO_SECRETS = Masker()
_MOST_LINES = 3
_LONGEST_LOG_LINE = 300
_LONGEST_EVIDENCE_LINE = 800

_SUMMARY = {
    Cause.EXITED: "{container} exited{code}",
    Cause.OUT_OF_MEMORY: "{container} ran out of memory",
    Cause.UNHEALTHY_TARGET: "the new tasks failed the load balancer's health checks",
    Cause.UNHEALTHY_CONTAINER: "{container} failed its health check",
    Cause.IMAGE_PULL: "an image could not be pulled",
    Cause.SECRET: "a secret could not be read",
    Cause.LOGGING: "logging could not be set up",
    Cause.CANNOT_START: "ECS could not start the tasks",
    Cause.PLACEMENT: "no host satisfies the placement constraints",
    Cause.NO_CAPACITY: "there is no capacity for the new tasks",
    Cause.DEADLOCK: "the deployment percentages let ECS neither stop an old task nor start a new one",
    Cause.PROTECTED: "old tasks are under scale-in protection, so ECS cannot stop them yet",
}
ADVICE = {
    Cause.EXITED: "Read the log, then run the image locally with the same command and variables.",
    Cause.OUT_OF_MEMORY: "Raise the memory of the task or the container, or lower what the process takes.",
    Cause.UNHEALTHY_TARGET: (
        "Check that the container answers on that port and path, that its security group admits the load "
        "balancer, and that the grace period covers its start-up."
    ),
    Cause.UNHEALTHY_CONTAINER: "Run the health check's command inside the image, or lengthen its start period.",
    Cause.IMAGE_PULL: (
        "Check that the image exists for this architecture, that the execution role may pull it, and that "
        "the subnets reach the registry (NAT, VPC endpoints or a public IP)."
    ),
    Cause.SECRET: "Check that the secret exists, that the execution role may read it, and that the subnets reach it.",
    Cause.LOGGING: "Check that the log group exists and that the execution role may write to it.",
    Cause.CANNOT_START: "Check the command, the entry point, the volumes and the roles against ECS's reason.",
    Cause.PLACEMENT: "Loosen the constraints, or add hosts that satisfy them.",
    Cause.NO_CAPACITY: "Add hosts, raise the vCPU quota, use more subnets, or ask for less CPU and memory.",
    Cause.DEADLOCK: "Raise the maximum percent or lower the minimum healthy percent.",
    Cause.WRONG_IMAGE: (
        "Stop those tasks and deploy by digest. On EC2, ECS_IMAGE_PULL_BEHAVIOR=always keeps a host from "
        "starting a cached image."
    ),
    Cause.STOPPED_BY_ECS: "Look at the service's alarms and events, and at who may have stopped the deployment.",
    Cause.SUPERSEDED: "Let the other deployment finish, then run this again.",
    Cause.DEADLINE: "If the tasks are only slow to start or drain, allow a longer timeout.",
    Cause.ONE_OFF_TASK: "Fix the command or the image, then run this again.",
    Cause.SERVICE_DELETED: "Find out who deleted it, then run `pulumi up --refresh`.",
    Cause.PROTECTED: (
        "Wait until those tasks give up their protection or it expires, or end it with "
        "`aws ecs update-task-protection --no-protection-enabled`."
    ),
    Cause.UNVERIFIED: "Renew the credentials or allow the call, then follow the rollout:",
    Cause.REFUSED: "Clear what stands in the way, then run this again.",
    Cause.VERIFY_COMMAND: (
        "Read its output. Run it by hand against the old release to see whether the test or the release is wrong."
    ),
    Cause.ALARM: "Read the new tasks' logs with `steady-ecs logs`, and look at the alarm's graph.",
    Cause.HOOK: "Read the log of the hook's Lambda function, or ask whoever rejected the pause.",
    Cause.PAUSE_EXPIRED: "Deploy it again, and run `steady-ecs continue` before the pause expires.",
    Cause.EMPTY_TARGET_GROUP: (
        "Give all of the rule's weight to the target group that has the tasks. Pulumi leaves these weights to ECS."
    ),
    Cause.ANOTHER_SERVICE: "See its report.",
}


@frozen
class Evidence:
    """What was seen of a rollout that failed."""

    failures: Sequence[TaskFailure] = ()
    obstacles: Sequence[Obstacle] = ()
    ecs_reason: str = ""
    """The deployment's `rolloutStateReason`."""
    timed_out: str = ""
    """How far the deployment had come, if the deadline ended it."""
    details: Sequence[str] = ()
    """Target health, events, and whatever could not be read."""
    instances: Mapping[str, str] = field(default_factory=dict)
    """EC2 instance ids by container instance ARN."""
    alarms: Sequence[Alarm] = ()
    """Those for which ECS ended the deployment."""
    hook: Mapping[str, Any] | None = None
    """The lifecycle hook that ended it or still holds it up, as ECS describes it."""
    was_paused: bool = False
    """It was at a pause when ECS began to roll it back."""


def leading_failure(failures: Sequence[TaskFailure]) -> TaskFailure | None:
    """The failure to report: a permanent one, or else the latest of the commonest kind. Lack of capacity is last."""
    counts = Counter(failure.cause for failure in failures)
    counts[Cause.NO_CAPACITY] = 0
    return max(reversed(failures), key=lambda found: (found.permanent, counts[found.cause]), default=None)


def describe_failure(failure: TaskFailure) -> str:
    code = "" if failure.exit_code is None else f" with code {failure.exit_code}"
    container = f"container {failure.container}" if failure.container else "a container"
    return _SUMMARY[failure.cause].format(container=container, code=code)


def describe_obstacle(obstacle: Obstacle) -> str:
    return _SUMMARY[obstacle.cause].format(container="a container", code="")


def only_host(evidence: Evidence) -> str | None:
    """The instance, if every failure happened on the same one."""
    hosts = {failure.host for failure in evidence.failures}
    host = hosts.pop() if len(hosts) == 1 else None
    return host and evidence.instances.get(host, short_name(host))


def diagnose(evidence: Evidence, masker: Masker = _NO_SECRETS) -> Diagnosis:
    """Name the cause of a failed rollout, with the lines that show it and what to try."""
    failure = leading_failure(evidence.failures)
    obstacle = max(reversed(evidence.obstacles), key=lambda found: found.permanent, default=None)
    if evidence.alarms:
        cause, summary = Cause.ALARM, f"alarm {', '.join(map(str, evidence.alarms))} fired"
    elif evidence.hook:
        cause, summary = _of_hook(evidence.hook)
    elif obstacle and (obstacle.permanent or not failure):
        cause, summary = obstacle.cause, describe_obstacle(obstacle)
    elif failure:
        cause = failure.cause
        summary = f"{describe_failure(failure)} ({plural(len(evidence.failures), 'task')} failed)"
    elif evidence.was_paused:
        return Diagnosis(Cause.HOOK, "somebody had it rolled back at its pause", "Ask whoever rejected it.")
    elif evidence.timed_out:
        cause, summary = Cause.DEADLINE, "the deadline passed, and no task had failed"
    else:
        cause, summary = Cause.STOPPED_BY_ECS, "the deployment was ended, and no task had failed"
    advice = ADVICE[cause]
    if host := only_host(evidence):
        summary += f"; every failure was on instance {host}"
        advice += f" If only {host} is at fault, drain it."
    lines = [
        *(f"task {found.task}: {found.reason}" for found in evidence.failures[-_MOST_LINES:]),
        *(found.message for found in evidence.obstacles[-_MOST_LINES:]),
        *evidence.details,
        *(alarm.reason and f"CloudWatch says: {alarm.reason}" for alarm in evidence.alarms),
        evidence.ecs_reason and f"ECS says: {evidence.ecs_reason}",
        evidence.timed_out,
    ]
    shown = (clipped(masker.message(line), _LONGEST_EVIDENCE_LINE) for line in lines if line)
    return Diagnosis(cause, summary, advice, tuple(dict.fromkeys(shown)))


def _of_hook(hook: Mapping[str, Any]) -> tuple[Cause, str]:
    if hook.get("targetType") != "PAUSE":
        ending = {"FAILED": "failed", "TIMED_OUT": "timed out"}.get(hook["status"], "had not answered")
        return Cause.HOOK, f"the lifecycle hook {hook.get('targetArn', '')} {ending}"
    if hook["status"] == "TIMED_OUT":
        return Cause.PAUSE_EXPIRED, "its pause expired, because nobody continued it"
    return Cause.HOOK, "somebody rejected it at its pause"


def log_excerpt(lines: Iterable[str], masker: Masker) -> tuple[str, ...]:
    """Log lines fit for a report. They are masked before they are cut, as half a secret would not be found."""
    return tuple(clipped(masker.log(line).rstrip(), _LONGEST_LOG_LINE) for line in lines)
