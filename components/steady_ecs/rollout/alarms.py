"""The CloudWatch alarms that ECS watches during a deployment."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from steady_ecs.aws.ecs import batches
from steady_ecs.aws.paging import pages
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.strategy import ERROR_PERCENT

_NAMES_PER_CALL = 100
_RETRY_FOR = 5


@dataclass(frozen=True)
class Alarm:
    name: str
    is_firing: bool = True
    value: float | None = None
    """The one that made it fire."""
    threshold: float | None = None
    is_on_errors: bool = False
    """It is one of `max_error_percent`."""
    reason: str = ""
    """In CloudWatch's words."""

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Alarm:
        value, is_firing = None, described.get("StateValue") == "ALARM"
        with suppress(ValueError, LookupError, TypeError):  # Whoever sets a state may put any text there.
            value = (
                float(json.loads(described["StateReasonData"])["recentDatapoints"][-1]) if is_firing else None
            )
        return cls(
            described["AlarmName"],
            is_firing,
            value,
            described.get("Threshold"),
            any(query["Id"] == ERROR_PERCENT for query in described.get("Metrics", [])),
            described.get("StateReason", "") if is_firing else "",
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


def read_alarms(aws: Aws, names: Sequence[str]) -> list[Alarm]:
    """Those that exist."""
    call = partial(aws.retrying_at_most(_RETRY_FOR).call, "read the alarms", "cloudwatch", "describe_alarms")
    return [
        Alarm.of(described)
        for batch in batches(names, _NAMES_PER_CALL)
        for page in pages(
            partial(call, AlarmNames=batch, AlarmTypes=["MetricAlarm", "CompositeAlarm"]), "NextToken"
        )
        for described in (*page.get("MetricAlarms", []), *page.get("CompositeAlarms", []))
    ]


def unguarded_notes(aws: Aws, names: Sequence[str]) -> list[str]:
    """For a deployment that is about to start. It is not refused, because it may be the fix."""
    try:
        alarms = read_alarms(aws, names)
    except RemoteError as error:
        return [f"whether an alarm is already firing could not be checked. {error}"]
    missing = sorted({*names} - {alarm.name for alarm in alarms})
    notes = [f"alarm {name} was not found, so it cannot take this deployment back" for name in missing]
    if firing := [str(alarm) for alarm in alarms if alarm.is_firing]:
        notes.append(
            f"alarm {', '.join(firing)} is already firing, so ECS ignores all alarms in this deployment"
        )
    return notes
