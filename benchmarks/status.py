"""`steady-ecs status` of a cluster of 100 services, under AWS's documented request rates."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.audit import populate
from benchmarks.measuring import Row, latency
from steady_ecs_sandbox import Sandbox

SERVICES = 100


def run() -> Iterator[Row]:
    command = [sys.executable, "-m", "steady_ecs.cli", "status", "--cluster", "cluster-0", "--json"]
    with Sandbox(speed=0) as box:
        populate(box, SERVICES, clusters=1)
        with latency(box):
            throttling, began = box.faults.rate_limits(real_time=True), time.monotonic()
            done = subprocess.run(command, env=box.aws_env, capture_output=True, text=True)
            seconds = time.monotonic() - began
        assert (len(json.loads(done.stdout)["services"]), throttling.hits) == (SERVICES, 0)
    yield Row(f"`status` of a cluster of {SERVICES} services", seconds, 5, "s", "the limit", 1)
