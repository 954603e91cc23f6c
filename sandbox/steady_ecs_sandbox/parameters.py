"""SSM's DescribeParameters, which can lag behind a write."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.protocol import Response, json_response

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def answer(region: Region, call: Call, request: Any) -> Response:
    response, now = moto_backends.dispatch(request), region.timeline.now
    if response.status != 200:
        return response
    body = json.loads(response.body or "{}")
    if call.operation == "PutParameter" and body.get("Version") == 1:
        region.parameters_listed_at[call.params["Name"]] = now + region.world.faults.ecs.parameter_lag
    if call.operation != "DescribeParameters":
        return response
    listed = [one for one in body["Parameters"] if region.parameters_listed_at.get(one["Name"], 0) <= now]
    return json_response({**body, "Parameters": listed})
