"""A release of an application of ten members, beside one of a single member. Each rollout takes a minute."""

from collections.abc import Iterator

from benchmarks.measuring import Row, latency, speed_for_rollouts, timed
from steady_ecs_sandbox import Sandbox
from tests.support.ecs import Seen
from tests.support.quick_stack import QuickStack

MEMBERS = 10
ROLLOUT_SECONDS = 60
APPLICATIONS = {"many": [f"member-{number}" for number in range(MEMBERS)], "one": ["alone"]}


def run(runs: int) -> Iterator[Row]:
    with Sandbox(speed=0) as box:
        containers = {
            "app": {"image": box.push("app:first").reference, "image_mode": "pipeline"},
            "otel": {"image": box.push("otel:stable").reference},
        }
        for application, names in APPLICATIONS.items():
            for name in names:
                QuickStack(box, name, application=application, containers=containers).up()
        box.clock.speed = speed_for_rollouts(box, "alone", ROLLOUT_SECONDS)
        pairs = [[_release(box, name, f"{name}-{number}") for name in APPLICATIONS] for number in range(runs)]
    many, one = zip(*pairs, strict=True)
    yield Row(f"Release of {MEMBERS} members, {ROLLOUT_SECONDS} s each", many, "s", 1.2, one, "one member")


def _release(box: Sandbox, application: str, tag: str) -> float:
    image = box.push(f"app:{tag}")
    with latency(box):
        box.faults.rate_limits(real_time=True)
        seconds, _ = timed(
            box, f"steady-ecs deploy --cluster sandbox --application {application} --tag {tag}"
        )
    for name in APPLICATIONS[application]:
        assert set(Seen(box, name).digests()) == {image.digest}, f"{name} was not released"
    return seconds
