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
    """During a deployment, ECS is moving the traffic itself. It makes no call for a service with one group a route."""
    for route in service.described.get("loadBalancers", []) if is_settled(service) else ():
        rule = route.get("advancedConfiguration", {}).get("productionListenerRule")
        with suppress(AccessDeniedError):  # A role from before this check may not read rules.
            chosen = lookups.forwarded_to(context.aws, rule) if rule else []
            for group in (one for one in chosen if one in (route["targetGroupArn"], alternate_group(route))):
                states = {one["TargetHealth"]["State"] for one in lookups.target_health(context.aws, group)}
                if not states - {"draining"}:
                    share = "all" if len(chosen) == 1 else "some"
                    summary = (
                        f"{share} traffic goes to target group {group.split('/')[1]}, which has no tasks"
                    )
                    return Diagnosis(
                        Cause.EMPTY_TARGET_GROUP, summary, ADVICE[Cause.EMPTY_TARGET_GROUP], (rule,)
                    )
    return None
