"""Reads the CloudWatch alarms that ECS watches during a deployment."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from steady_ecs.aws.ecs import batches
from steady_ecs.aws.paging import pages
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.alarm import Alarm
from steady_ecs.model.strategy import Strategy, alarm_names, switched_off_alarms

_NAMES_PER_CALL = 100
_RETRY_FOR = 5


def read_alarms(aws: Aws, names: Sequence[str]) -> list[Alarm]:
    """A name that has no alarm is left out."""
    call = partial(aws.retrying_at_most(_RETRY_FOR).call, "read the alarms", "cloudwatch", "describe_alarms")
    return [
        Alarm.of(described)
        for batch in batches(names, _NAMES_PER_CALL)
        for page in pages(
            partial(call, AlarmNames=batch, AlarmTypes=["MetricAlarm", "CompositeAlarm"]), "NextToken"
        )
        for described in (*page.get("MetricAlarms", []), *page.get("CompositeAlarms", []))
    ]


def unguarded_notes(aws: Aws, strategy: Strategy) -> list[str]:
    """Warns of alarms that are off, missing or already firing. The deployment still starts: it may be the fix."""
    if off := ", ".join(switched_off_alarms(strategy)):
        return [
            f"alarm {off} is switched off, so it cannot take this deployment back. "
            "`pulumi up` switches on those that the code declares"
        ]
    names = alarm_names(strategy)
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
