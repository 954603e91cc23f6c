"""Whether a listener rule sends a service's traffic to the one of its two target groups that has no tasks."""

from __future__ import annotations

from contextlib import suppress

from steady_ecs.aws import lookups
from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.service import ServiceView, alternate_group
from steady_ecs.report.outcome import Cause, Diagnosis
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE
from steady_ecs.rollout.state import is_settled


def misrouted(context: Context, service: ServiceView) -> Diagnosis | None:
    """None during a deployment, when ECS moves the traffic itself. A route with one target group costs no call."""
    if not is_settled(service):
        return None
    for route in service.described.get("loadBalancers", []):
        rule = route.get("advancedConfiguration", {}).get("productionListenerRule")
        with suppress(AccessDeniedError):  # A role from before this check may not read rules.
            chosen = lookups.forwarded_to(context.aws, rule) if rule else []
            for group in chosen:
                if group in (route["targetGroupArn"], alternate_group(route)) and _is_empty(context, group):
                    share = "all" if len(chosen) == 1 else "some"
                    summary = (
                        f"{share} traffic goes to target group {group.split('/')[1]}, which has no tasks"
                    )
                    return Diagnosis(
                        Cause.EMPTY_TARGET_GROUP, summary, ADVICE[Cause.EMPTY_TARGET_GROUP], (rule,)
                    )
    return None


def _is_empty(context: Context, group: str) -> bool:
    return all(
        one["TargetHealth"]["State"] == "draining" for one in lookups.target_health(context.aws, group)
    )
