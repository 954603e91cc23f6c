"""An unchanged preview, beside the same AWS resources in bare pulumi-aws."""

import time
from collections.abc import Iterator

from benchmarks.fleet import Fleet, deployed
from benchmarks.measuring import Row, latency, peak_megabytes
from steady_ecs.text import plural
from steady_ecs_sandbox import Sandbox

COUNTS = (1, 10, 100)


def run(runs: int) -> Iterator[Row]:
    for count in COUNTS:
        with (
            Sandbox() as box,
            deployed(box, "steady", count) as ours,
            deployed(box, "bare", count) as bare,
            latency(box),
        ):
            timings = [(*_measure(ours), _measure(bare)[0]) for _ in range(runs)]
            megabytes, bare_megabytes = _megabytes(ours), _megabytes(bare)
        work = f"Preview of {plural(count, 'service')}"
        seconds, reads, bare_seconds = zip(*timings, strict=True)
        yield Row(f"{work}: time", seconds, "s", 1.5, bare_seconds, "bare pulumi-aws")
        yield Row(f"{work}: memory", [megabytes], "MB", 1.5, [bare_megabytes], "bare pulumi-aws")
        if count == max(COUNTS):
            yield Row(f"{work}: revision reads", reads, "calls", 0)


def _measure(fleet: Fleet) -> tuple[float, int]:
    """Its seconds, and how many revisions it read."""
    fleet.box.calls.clear()
    began = time.monotonic()
    fleet.stack.preview(expect_no_changes=True)
    return time.monotonic() - began, len(fleet.box.calls.of("DescribeTaskDefinition"))


def _megabytes(fleet: Fleet) -> float:
    """In a run of its own, because sampling takes time."""
    preview = fleet.stack.start("preview", expect_no_changes=True)
    peak = peak_megabytes(preview.process.pid)
    preview.wait()
    return peak
