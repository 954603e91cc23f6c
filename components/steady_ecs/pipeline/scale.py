"""Changes how many tasks a service runs, and nothing else."""

from __future__ import annotations

from steady_ecs.aws import lookups
from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import TEMPLATE_TAG
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.base import base_revision
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Plan
from steady_ecs.text import plural

MOST_TASKS = 5000
"""ECS's quota for one service."""
_SUSPENSIONS = {
    "DynamicScalingOutSuspended": "scaling out",
    "DynamicScalingInSuspended": "scaling in",
    "ScheduledScalingSuspended": "its schedules",
}


@frozen
class Autoscaler:
    minimum: int
    maximum: int
    suspended: tuple[str, ...] = ()
    """What it may not do just now."""

    def __str__(self) -> str:
        return f"{self.minimum} to {plural(self.maximum, 'task')}"

    @property
    def is_off(self) -> bool:
        return len(self.suspended) == len(_SUSPENSIONS)

    def describe(self) -> str:
        if self.is_off:
            return f"its autoscaler ({self}) is suspended, and changes nothing"
        if self.suspended:
            return f"its autoscaler allows {self}, but has suspended {' and '.join(self.suspended)}"
        return f"an autoscaler keeps {self}"


def autoscaler_of(context: Context, service: ServiceView) -> Autoscaler | None:
    found = lookups.scalable_target(context.aws.retrying_at_most(5), service.id.cluster, service.id.name)
    if found is None:
        return None
    suspended = (words for key, words in _SUSPENSIONS.items() if found.get("SuspendedState", {}).get(key))
    return Autoscaler(found["MinCapacity"], found["MaxCapacity"], tuple(suspended))


def plan_scale(context: Context, count: int, live: Live) -> Plan:
    service = live.service
    if service.is_daemon:
        raise RefusedError(f"{service.id} is a daemon: it runs one task on each host, and has no count.")
    base = base_revision(context, live)
    if live.is_stranded and not live.coming:
        raise RefusedError(
            f"{service.id} is still on {short_name(service.revision or '')}, whose deployment failed. "
            "Run `steady-ecs rollback` or deploy a correction, then scale it."
        )
    if count and not base.is_release:
        raise RefusedError(f"{service.id} has no release to run yet. `steady-ecs deploy` starts its tasks.")
    wanted = None if count == service.desired_count else count
    return Plan(base.definition, (), count=wanted, counts_tasks=True, secrets=live.secrets(base))


def what_follows(service: ServiceView, count: int, autoscaler: Autoscaler | None) -> list[str]:
    """What the autoscaler and the next `pulumi up` will do about the count."""
    is_managed = TEMPLATE_TAG in service.tags
    if autoscaler is None:
        if is_managed:
            return [
                "the next `pulumi up` returns to desired_count if the code gives one, and else keeps this count"
            ]
        return ["it has no autoscaler, so the count stays until whatever manages the service sets another"]
    leaves_it = ["`pulumi up` leaves the count alone"] if is_managed else []
    if autoscaler.suspended:
        return [autoscaler.describe(), *leaves_it]
    if count < autoscaler.minimum:
        then = f"goes up to {autoscaler.minimum} when it next scales out"
    elif count > autoscaler.maximum:
        then = f"goes down to {autoscaler.maximum} when it next scales in"
    else:
        then = "may move the count at any time"
    return [
        f"its autoscaler allows {autoscaler}, and {then}. To keep the count, change that range",
        *leaves_it,
    ]
