"""A CloudWatch alarm's state, with the numbers that made it fire."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.model.strategy import ERROR_PERCENT


@frozen
class Alarm:
    name: str
    is_firing: bool = True
    value: float | None = None
    """The data point that made the alarm fire."""
    threshold: float | None = None
    is_on_errors: bool = False
    """Whether the alarm was made for the argument `max_error_percent`."""
    reason: str = ""
    """In CloudWatch's words."""
    since: datetime | None = None
    """When it came into its state."""
    target_group: str | None = None
    """The end of the ARN of the target group whose requests it counts."""

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Alarm:
        value, is_firing = None, described.get("StateValue") == "ALARM"
        with suppress(ValueError, LookupError, TypeError):  # Whoever sets a state may put any text there.
            worst = min if described.get("ComparisonOperator", "").startswith("Less") else max
            recent = json.loads(described["StateReasonData"])["recentDatapoints"]
            value = worst(float(one) for one in recent if one is not None) if is_firing else None
        metrics = (
            query["MetricStat"]["Metric"] for query in described.get("Metrics", []) if "MetricStat" in query
        )
        dimensions = {one["Name"]: one["Value"] for metric in metrics for one in metric.get("Dimensions", [])}
        return cls(
            described["AlarmName"],
            is_firing,
            value,
            described.get("Threshold"),
            any(query["Id"] == ERROR_PERCENT for query in described.get("Metrics", [])),
            described.get("StateReason", "") if is_firing else "",
            described.get("StateUpdatedTimestamp"),
            dimensions.get("TargetGroup"),
        )

    def __str__(self) -> str:
        if self.value is None or self.threshold is None:
            return self.name
        if self.is_on_errors:
            return (
                f"{self.name} ({self.value:.3g}% of a minute's requests were answered with 5xx, "
                f"and {self.threshold:g}% is allowed)"
            )
        return f"{self.name} (at {self.value:g}, with a threshold of {self.threshold:g})"
