"""The whole process of a release that does not wait, beside ecs-deploy's."""

import itertools
from collections.abc import Iterator
from statistics import median

from benchmarks.fleet import deployed
from benchmarks.measuring import Row, latency, timed
from steady_ecs_sandbox import Sandbox
from tests.support.ecs import Seen

TURNS = 5
COMMANDS = (
    "steady-ecs deploy --cluster sandbox --service {service} --image app={image} --no-wait",
    "ecs deploy sandbox {service} --image app {image} --timeout -1",
)
_versions = itertools.count(2)


def run(runs: int) -> Iterator[Row]:
    with Sandbox() as box, deployed(box, "steady", 1) as fleet:
        box.clock.speed = 0
        yield _row("`deploy --no-wait`, no latency", 1.1, box, fleet.names[0], runs)
        with latency(box):
            yield _row("`deploy --no-wait`", 1.25, box, fleet.names[0], runs)


def _row(work: str, most: float, box: Sandbox, service: str, runs: int) -> Row:
    def medians() -> list[float]:
        turns = [[_release(box, service, command) for command in COMMANDS] for _ in range(TURNS)]
        return [median(times) for times in zip(*turns, strict=True)]

    ours, theirs = zip(*(medians() for _ in range(runs)), strict=True)
    return Row(work, ours, "s", most, theirs, "`ecs deploy --timeout -1`")


def _release(box: Sandbox, service: str, command: str) -> float:
    image = box.push(f"{service}:v{next(_versions)}")
    seconds, _ = timed(box, command.format(service=service, image=image.reference))
    box.settle()
    assert Seen(box, service).digests() == [image.digest], f"`{command}` did not release"
    return seconds
