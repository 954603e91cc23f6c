"""An unchanged preview, beside the same AWS resources in bare pulumi-aws."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.fleet import Fleet, deployed
from benchmarks.measuring import Row, latency, peak_megabytes
from steady_ecs.text import plural
from steady_ecs_sandbox import Sandbox

COUNTS = (1, 10, 100)
ROUNDS = 5


def run() -> Iterator[Row]:
    for count in COUNTS:
        with (
            Sandbox() as box,
            deployed(box, "steady", count) as ours,
            deployed(box, "bare", count) as bare,
            latency(box),
        ):
            rounds = [(_seconds(ours), _seconds(bare)) for _ in range(ROUNDS)]
            megabytes = _megabytes(ours), _megabytes(bare)
        work = f"Preview of {plural(count, 'service')}"
        seconds = [median(times) for times in zip(*rounds, strict=True)]
        yield Row(f"{work}: time", seconds[0], seconds[1], "s", "bare pulumi-aws", 1.5)
        yield Row(f"{work}: memory", *megabytes, "MB", "bare pulumi-aws", 1.5)


def _seconds(fleet: Fleet) -> float:
    began = time.monotonic()
    fleet.stack.preview(expect_no_changes=True)
    return time.monotonic() - began


def _megabytes(fleet: Fleet) -> float:
    """In a run of its own, because sampling takes time."""
    preview = fleet.stack.start("preview", expect_no_changes=True)
    peak = peak_megabytes(preview.process.pid)
    preview.wait()
    return peak
