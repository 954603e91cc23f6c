"""A target group can be behind only one load balancer, which moto does not enforce."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.protocol import AwsError

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_FORWARDING = ("CreateListener", "ModifyListener", "CreateRule", "ModifyRule")


def check(region: Region, call: Call) -> None:
    if call.operation not in _FORWARDING:
        return
    groups = [value for key, value in call.params.items() if key.endswith(".TargetGroupArn")]
    named = {call.params.get(key) for key in ("LoadBalancerArn", "ListenerArn", "RuleArn")}
    for balancer in moto_backends.backend("elbv2", region.account, region.name).load_balancers.values():
        rules = [rule for listener in balancer.listeners.values() for rule in listener.rules.values()]
        if named & {balancer.arn, *balancer.listeners, *(rule.arn for rule in rules)}:
            continue
        forwarded = json.dumps([action.data for rule in rules for action in rule.actions])
        if taken := [group for group in groups if group in forwarded]:
            raise AwsError(
                "TargetGroupAssociationLimit",
                "The following target groups cannot be associated with more than one load balancer: "
                + ", ".join(taken),
            )
