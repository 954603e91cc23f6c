"""The alarms of `max_error_percent`: one for each target group, on the share of its requests that get a 5xx.

A canary's tasks are in a target group of their own, so the old revision's requests cannot hide its errors. Answers
that the load balancer makes itself, and 4xx answers, say little about a release and are not counted.
"""

from __future__ import annotations

from typing import Any

import pulumi_aws as aws
from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model.strategy import ERROR_PERCENT
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mocks import or_stand_in
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.traffic.route import Route

PATH = "strategy.max_error_percent"
NO_METRIC = (
    "only an application load balancer counts 5xx answers, and {} is behind none. "
    "Give `alarms` of your own instead."
)
_METRICS = {"requests": "RequestCount", "errors": "HTTPCode_Target_5XX_Count"}


def error_alarms(
    checker: Checker, scope: Scope, route: Route, percent: Input[float], least: Input[int]
) -> dict[str, aws.cloudwatch.MetricAlarm]:
    """By the route's name, with "/alternate" after it for the second group."""
    alarms, balancer = {}, or_stand_in(route.balancer_arn(), "mock")
    for key, group in zip((route.name, f"{route.name}/alternate"), route.group_arns, strict=False):
        alarms[key] = aws.cloudwatch.MetricAlarm(
            scope.child(key, "errors"),
            **arguments(route.name, percent),
            metric_queries=checker.when_known(
                queries, route.name, balancer, or_stand_in(group, "mock"), least
            ),
            tags=scope.tags,
            opts=scope.options(),
        )
    return alarms


def arguments(route: str, percent: Input[float]) -> dict[str, Any]:
    return {
        "alarm_description": f"The percentage of 5xx answers on route {route}. It rolls a deployment back.",
        "comparison_operator": "GreaterThanThreshold",
        "threshold": percent,
        "evaluation_periods": 1,
        "treat_missing_data": "notBreaching",
    }


def queries(route: str, balancer: str, group: str, least: int) -> list[Any]:
    """`balancer` and `group` are ARNs. A minute with fewer than `least` requests, or only one error, counts as good."""
    if ":loadbalancer/net/" in balancer or ":loadbalancer/gwy/" in balancer:
        raise InputError(NO_METRIC.format(f"route {route!r}"), path=PATH)
    dimensions = {
        "LoadBalancer": balancer.partition(":loadbalancer/")[2],
        "TargetGroup": group.rpartition(":")[2],
    }
    share = f"IF(requests >= {int(least)} AND FILL(errors, 0) > 1, 100 * FILL(errors, 0) / requests, 0)"
    common = {"namespace": "AWS/ApplicationELB", "dimensions": dimensions, "period": 60, "stat": "Sum"}
    return [
        {"id": ERROR_PERCENT, "expression": share, "label": "5xx answers (%)", "return_data": True},
        *({"id": name, "metric": {"metric_name": metric, **common}} for name, metric in _METRICS.items()),
    ]
