"""`steady-ecs audit` of 100 and 1,000 services, under AWS's documented request rates. Linux only."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.measuring import Row, latency
from steady_ecs_sandbox import Sandbox

CLUSTERS, SERVICES_PER_REPOSITORY = 10, 4
# The peak that a parent is told for its child includes the parent's own memory at the fork.
COMMAND = """
import sys
from steady_ecs.cli import main
main(["audit", "--json"])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line), end="", file=sys.stderr)
"""


def populate(box: Sandbox, count: int, clusters: int = CLUSTERS) -> None:
    ecs, sidecar = box.client("ecs"), box.push("otel:stable")
    network = {"awsvpcConfiguration": {"subnets": box.subnets}}
    for number in range(clusters):
        ecs.create_cluster(clusterName=f"cluster-{number}")
    for number in range(count):
        app = box.push(f"app-{number // SERVICES_PER_REPOSITORY}:v{number}")
        ecs.register_task_definition(
            family=f"service-{number}",
            networkMode="awsvpc",
            cpu="256",
            memory="512",
            containerDefinitions=[
                {"name": "app", "image": app.reference},
                {"name": "otel", "image": sidecar.reference},
            ],
        )
        ecs.create_service(
            cluster=f"cluster-{number % clusters}",
            serviceName=f"service-{number}",
            taskDefinition=f"service-{number}",
            desiredCount=2,
            launchType="FARGATE",
            networkConfiguration=network,
        )
    box.settle()
    box.push("otel:stable")


def run(runs: int) -> Iterator[Row]:
    (few_seconds, few_calls, _), (seconds, calls, megabytes) = _audits(100, runs), _audits(1000, runs)
    work = "`audit` of 1,000 services"
    yield Row(f"{work}: time", seconds, "s", 11, few_seconds, "100 services")
    yield Row(f"{work}: calls", calls, "calls", 11, few_calls, "100 services")
    yield Row(f"{work}: memory", megabytes, "MB", 300)


def _audits(count: int, runs: int) -> list[tuple[float, ...]]:
    with Sandbox(speed=0) as box:
        populate(box, count)
        return list(zip(*(_audit(box, count) for _ in range(runs)), strict=True))


def _audit(box: Sandbox, count: int) -> tuple[float, float, float]:
    box.calls.clear()
    with latency(box):
        throttling, began = box.faults.rate_limits(real_time=True), time.monotonic()
        done = subprocess.run(
            [sys.executable, "-c", COMMAND], env=box.aws_env, capture_output=True, text=True
        )
        seconds = time.monotonic() - began
    report = json.loads(done.stdout)
    assert (report["services"], report["complete"], throttling.hits) == (count, True, 0)
    return seconds, len(box.calls), int(done.stderr.split()[-2]) / 1024
