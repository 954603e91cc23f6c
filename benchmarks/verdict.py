"""From the deployment of a crashing image to the start of its rollback, in simulated time."""

from collections.abc import Iterator

from benchmarks.measuring import Row
from steady_ecs.text import plural
from steady_ecs_sandbox import Sandbox
from tests.support.quick_stack import QuickStack


def run(runs: int) -> Iterator[Row]:
    for count in (1, 10):
        breaker, ours = zip(*(_both(count) for _ in range(runs)), strict=True)
        work = f"Crashing image to verdict in simulated time, {plural(count, 'task')}"
        yield Row(work, ours, "s", 1, breaker, "the sandbox's breaker")


def _both(count: int) -> tuple[float, float]:
    with Sandbox(speed=0) as box:
        stack = QuickStack(
            box, desired_count=count, containers={"app": {"image": box.push("app:v1").reference}}
        )
        stack.up()
        crashing = box.push("app:v2", behaviour="crash").reference
        return _by_the_breaker(stack, crashing), _by_us(stack, crashing)


def _by_us(stack: QuickStack, image: str) -> float:
    stack.container()["image"] = image
    stack.box.calls.clear()
    stack.up(fails=True)
    deployment, rollback = stack.box.calls.of("UpdateService", "StopServiceDeployment")
    return rollback.time - deployment.time


def _by_the_breaker(stack: QuickStack, image: str) -> float:
    clock = stack.box.clock
    began, revision = clock.monotonic(), stack.seen.deploy({"app": image}, wait=False)
    while stack.seen.service["taskDefinition"] == revision:
        clock.advance(1)
    seconds = clock.monotonic() - began
    stack.box.settle()
    return seconds
