"""Look-ups of a load balancer that someone else made. Each is made once, however many services share it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.model.identity import Arn
from steady_ecs.resources.base.account import Account
from steady_ecs.resources.base.mocks import MOCK_HOST, with_stand_ins
from steady_ecs.text import shown

_found: weakref.WeakKeyDictionary[Account, dict[tuple[str, str], Output[Any]]] = weakref.WeakKeyDictionary()


def listener(account: Account, arn: Input[str]) -> Output[aws.lb.GetListenerResult]:
    found = _look_up(account, aws.lb.get_listener, arn)
    return with_stand_ins(found, load_balancer_arn="mock", protocol="HTTPS", port=443)


def load_balancer(account: Account, arn: Input[str]) -> Output[aws.lb.GetLoadBalancerResult]:
    found = _look_up(account, aws.lb.get_load_balancer, arn)
    return with_stand_ins(found, dns_name=MOCK_HOST, security_groups=["sg-mock"], vpc_id="vpc-mock")


def target_group(account: Account, arn: Input[str]) -> Output[aws.lb.GetTargetGroupResult]:
    return with_stand_ins(_look_up(account, aws.lb.get_target_group, arn), load_balancer_arns=["mock"])


def _look_up(account: Account, function: Callable[..., Any], arn: Input[str]) -> Output[Any]:
    def once(known: str) -> Output[Any]:
        found = _found.setdefault(account, {})
        key = (function.__name__, known)  # Under mocks, a listener and a load balancer can have the same ARN.
        if key not in found:
            found[key] = account.here.apply(partial(look_up, known))
        return found[key]

    def look_up(known: str, here: Arn) -> Any:
        problem = f"routes: {shown(known)} could not be found in account {here.account} and {here.region}."
        return account.look_up(function, f"{problem} Check the ARN.", arn=known)

    return Output.from_input(arn).apply(once)
