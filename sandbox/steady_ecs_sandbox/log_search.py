"""FilterLogEvents. Moto's ignores the stream prefix, and does not merge streams by time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.protocol import AwsError, Json, invalid, present

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_MOST_EVENTS = 10_000
_AFTER_EMPTY_PAGE = "+"


def filter_log_events(region: Region, params: Json) -> Json:
    names, prefix = params.get("logStreamNames"), params.get("logStreamNamePrefix")
    if names and prefix:
        raise invalid("logStreamNames and logStreamNamePrefix cannot both be given.")
    size, token = params.get("limit", _MOST_EVENTS), params.get("nextToken", "0")
    if len(names or ()) > 100 or size > _MOST_EVENTS:
        raise invalid(f"At most 100 logStreamNames and a limit of {_MOST_EVENTS} are allowed.")
    if not (position := token.removesuffix(_AFTER_EMPTY_PAGE)).isdigit():
        raise invalid("The specified nextToken is invalid.")
    name = params.get("logGroupName") or params.get("logGroupIdentifier", "").rpartition(":log-group:")[2]
    group = moto_backends.log_group(region.account, region.name, name)
    if group is None:
        raise AwsError("ResourceNotFoundException", "The specified log group does not exist.")
    if region.world.faults.ecs.empty_log_pages and token == position:
        return {"events": [], "nextToken": position + _AFTER_EMPTY_PAGE}
    events = [
        {**event, "eventId": f"{int(event['eventId']):056d}"}
        for stream_name, stream in group.streams.items()
        if stream_name in (names or [stream_name]) and stream_name.startswith(prefix or "")
        for event in stream.filter_log_events(
            params.get("startTime"), params.get("endTime"), params.get("filterPattern")
        )
    ]
    events.sort(key=lambda event: (event["timestamp"], event["eventId"]))
    end = int(position) + size
    return {
        "events": events[int(position) : end],
        **present(nextToken=str(end) if end < len(events) else None),
    }


def empty_first_page(region: Region, params: Json) -> Json | None:
    """GetLogEvents may answer with no events and a token that leads on, by its description in botocore's model."""
    group = moto_backends.log_group(region.account, region.name, params.get("logGroupName", ""))
    stream = group and group.streams.get(params["logStreamName"])
    if not (region.world.faults.ecs.empty_log_pages and stream) or "nextToken" in params:
        return None
    # Moto's tokens hold the index of the event next to the page.
    after = 0 if params.get("startFromHead") else len(stream.events)
    return {"events": [], "nextForwardToken": f"f/{after - 1:056d}", "nextBackwardToken": f"b/{after:056d}"}
