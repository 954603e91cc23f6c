"""One `up` that rolls 20 services, when each rollout takes a minute and when it takes no time."""

import time
from collections.abc import Iterator

from benchmarks.fleet import INSTANT, Fleet, deployed
from benchmarks.measuring import Row, latency, speed_for_rollouts
from steady_ecs_sandbox import Sandbox

SERVICES = 20
ROLLOUT_SECONDS = 60
PARALLEL = 2 * SERVICES


def run(runs: int) -> Iterator[Row]:
    with Sandbox() as box, deployed(box, "steady", SERVICES) as fleet:
        speed = speed_for_rollouts(box, fleet.names[0], ROLLOUT_SECONDS)
        with latency(box):
            pairs = [(_roll(fleet, INSTANT), _roll(fleet, speed)) for _ in range(runs)]
    instant, slow = zip(*pairs, strict=True)
    work = f"`up --parallel {PARALLEL}` that rolls {SERVICES} services, {ROLLOUT_SECONDS} s each"
    yield Row(work, slow, "s", 90, instant, "instant rollouts", by_difference=True)


def _roll(fleet: Fleet, speed: float) -> float:
    fleet.box.clock.speed = speed
    sidecar, began = fleet.move_sidecar(), time.monotonic()
    fleet.stack.up(parallel=PARALLEL)
    seconds = time.monotonic() - began
    fleet.check_that_all_run(sidecar)
    return seconds
