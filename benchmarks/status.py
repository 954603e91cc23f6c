"""`steady-ecs status` of a cluster of 100 services, under AWS's documented request rates."""

import json
from collections.abc import Iterator

from benchmarks.audit import populate
from benchmarks.measuring import Row, latency, timed
from steady_ecs_sandbox import Sandbox

SERVICES = 100


def run(runs: int) -> Iterator[Row]:
    with Sandbox(speed=0) as box:
        populate(box, SERVICES, clusters=1)
        seconds = [_status(box) for _ in range(runs)]
    yield Row(f"`status` of a cluster of {SERVICES} services", seconds, "s", 5)


def _status(box: Sandbox) -> float:
    with latency(box):
        throttling = box.faults.rate_limits(real_time=True)
        seconds, output = timed(box, "steady-ecs status --cluster cluster-0 --json")
    assert (len(json.loads(output)["services"]), throttling.hits) == (SERVICES, 0)
    return seconds
