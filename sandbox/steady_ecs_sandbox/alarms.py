"""CloudWatch's alarms. One on a load balancer's requests is evaluated from them. Others keep the state that is set."""

from __future__ import annotations

import json
import operator
import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from steady_ecs_sandbox import metric_math, moto_backends
from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.ecs import requests
from steady_ecs_sandbox.protocol import AwsError

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

DELAY_SECONDS = 60
"""How long after a minute has ended its metrics can be read."""
_NAMESPACE, _REQUESTS, _ERRORS = "AWS/ApplicationELB", "RequestCount", "HTTPCode_Target_5XX_Count"
_MOST_QUERIES_OF_A_KIND, _MOST_NAMES = 10, 100
_COMPARISONS = {
    "GreaterThanThreshold": operator.gt,
    "GreaterThanOrEqualToThreshold": operator.ge,
    "LessThanThreshold": operator.lt,
    "LessThanOrEqualToThreshold": operator.le,
}


def firing(region: Region, names: list[str]) -> list[str]:
    evaluate(region)
    return [
        name for name in names if name in _alarms(region) and _alarms(region)[name].state_value == "ALARM"
    ]


def follows_requests(region: Region, names: list[str]) -> bool:
    return any(_is_modelled(_alarms(region)[name]) for name in names if name in _alarms(region))


def check(region: Region, call: Call) -> None:
    """Call it after moto has answered, because only moto can read every protocol of CloudWatch."""
    if call.operation == "DescribeAlarms" and len(call.params.get("AlarmNames", ())) > _MOST_NAMES:
        raise AwsError("ValidationError", f"AlarmNames must have at most {_MOST_NAMES} members.")
    for name, alarm in list(_alarms(region).items()) if call.operation == "PutMetricAlarm" else ():
        if problem := _problem(alarm.metric_data_queries):
            del _alarms(region)[name]
            raise AwsError("ValidationError", f"Invalid metrics list: {problem}")


def _problem(queries: list[Any]) -> str | None:
    expressions = sum(bool(query.expression) for query in queries)
    if max(expressions, len(queries) - expressions) > _MOST_QUERIES_OF_A_KIND:
        return f"at most {_MOST_QUERIES_OF_A_KIND} metrics and {_MOST_QUERIES_OF_A_KIND} expressions are allowed."
    if not all(re.fullmatch(r"[a-z]\w*", query.id, re.ASCII) for query in queries):
        return "an id must start with a lower-case letter."
    return "exactly one element should return data." if queries and len(_returned(queries)) != 1 else None


def evaluate(region: Region) -> None:
    """Once a minute, so a state that somebody has set lasts until the next."""
    end = (region.timeline.now - DELAY_SECONDS) // 60 * 60
    for alarm in filter(_is_modelled, _alarms(region).values()):
        if vars(alarm).get("evaluated_at") != end:
            alarm.evaluated_at = end
            _evaluate(region, alarm, end)


def _evaluate(region: Region, alarm: Any, end: float) -> None:
    region.metered.update(moto_backends.forwarded_groups(region))
    periods, period = int(alarm.evaluation_periods), int(_statistics(alarm)[0][2])
    values = [
        _watched(region, alarm, end - period * (ago + 1), end - period * ago) for ago in range(periods)
    ][::-1]
    present, threshold = [value for value in values if value is not None], float(alarm.threshold)
    breaching = sum(_COMPARISONS[alarm.comparison_operator](value, threshold) for value in present)
    missing = alarm.treat_missing_data or "missing"
    breaching += (periods - len(present)) * (missing == "breaching")
    state = "ALARM" if breaching >= int(alarm.datapoints_to_alarm or periods) else "OK"
    if not present and missing in ("missing", "ignore"):
        state = alarm.state_value if missing == "ignore" else "INSUFFICIENT_DATA"
    if state != alarm.state_value:
        reason = f"Threshold Crossed: {breaching} out of the last {periods} datapoints {present} breached {threshold}."
        data = {"version": "1.0", "period": period, "recentDatapoints": present, "threshold": threshold}
        alarm.update_state(reason, json.dumps(data), state)
        alarm.state_updated_timestamp = datetime.fromtimestamp(region.timeline.stamp(), UTC)


def _watched(region: Region, alarm: Any, start: float, end: float) -> float | None:
    queries = {query.id: query for query in alarm.metric_data_queries}

    def value_of(name: str) -> float | None:
        if name not in queries:
            raise AwsError("ValidationError", f"Error in expression: unrecognized metric id {name!r}")
        if expression := queries[name].expression:
            return metric_math.evaluate(expression, value_of)
        return _sum(region, queries[name].metric_stat.metric, start, end)

    return value_of(_returned(list(queries.values()))[0].id) if queries else _sum(region, alarm, start, end)


def _sum(region: Region, metric: Any, start: float, end: float) -> float | None:
    """A metric exists only under its exact dimensions, and a count of 0 is not reported."""
    pairs = (
        (one["Name"], one["Value"]) if isinstance(one, dict) else (one.name, one.value)
        for one in metric.dimensions
    )
    dimensions, total = dict(pairs), 0.0
    for balancer, group in region.metered:
        of_balancer = {"LoadBalancer": balancer.partition(":loadbalancer/")[2]}
        if dimensions in (of_balancer, of_balancer | {"TargetGroup": group.rpartition(":")[2]}):
            counted = requests.counted(region, group, start, end)
            total += counted.errors if metric.metric_name == _ERRORS else counted.requests
    return total or None


def _statistics(alarm: Any) -> list[tuple[Any, str, Any]]:
    """Each metric that the alarm reads, with its statistic and period."""
    stats = [query.metric_stat for query in alarm.metric_data_queries if not query.expression]
    return [(one.metric, one.stat, one.period) for one in stats if one] or [
        (alarm, alarm.statistic, alarm.period)
    ]


def _is_modelled(alarm: Any) -> bool:
    return alarm.comparison_operator in _COMPARISONS and all(
        (metric.namespace, statistic) == (_NAMESPACE, "Sum") and metric.metric_name in (_REQUESTS, _ERRORS)
        for metric, statistic, _ in _statistics(alarm)
    )


def _returned(queries: list[Any]) -> list[Any]:
    return [query for query in queries if str(query.return_data).lower() != "false"]


def _alarms(region: Region) -> dict[str, Any]:
    alarms: dict[str, Any] = moto_backends.backend("cloudwatch", region.account, region.name).alarms
    return alarms
