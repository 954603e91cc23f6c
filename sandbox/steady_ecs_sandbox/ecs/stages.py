"""The stages of a service deployment, and the hooks that pause it between them."""

from __future__ import annotations

import math
from collections.abc import Iterator

from steady_ecs_sandbox.ecs import traffic
from steady_ecs_sandbox.ecs.state import Rollout, Service, Stage
from steady_ecs_sandbox.protocol import Json

NETWORK_BALANCER_MINUTES = 10
"""What ECS adds to each of the two stages that shift traffic, behind a network load balancer."""
PAUSE_MINUTES = 1440


def advance(service: Service, rollout: Rollout, *, is_scaled_up: bool) -> Stage:
    """Goes on to the first stage that is not over, and returns it."""
    if not rollout.stages:
        rollout.stages = list(_stages(service, rollout))
    began = now = service.region.timeline.now
    while True:
        stage = rollout.stages[0]
        if stage.ends_at is None:
            _enter(service, rollout, stage, began)
        assert stage.ends_at is not None
        is_held = waiting_hooks(rollout) or (stage.name == "SCALE_UP" and not is_scaled_up)
        if is_held or now < stage.ends_at or stage.name == "CLEAN_UP":
            return stage
        began = stage.ends_at if stage.minutes else began
        rollout.stages.pop(0)


def waiting_hooks(rollout: Rollout) -> list[Json]:
    return [hook for hook in rollout.hooks if hook["status"] == "AWAITING_ACTION"]


def _enter(service: Service, rollout: Rollout, stage: Stage, began: float) -> None:
    world = service.region.world
    waits = (rollout.sources or world.unknowns.first_deployments_wait) and (
        service.desired or world.unknowns.empty_deployments_wait
    )
    stage.ends_at = began + 60.0 * stage.minutes * bool(waits)
    if stage.name == "TEST_TRAFFIC_SHIFT":
        traffic.send_tests_to(service, rollout.target)
    if stage.percent:
        traffic.send_to(service, rollout.target, stage.percent)
    # A Lambda hook is taken to succeed at once.
    for hook in rollout.configuration.get("lifecycleHooks", []):
        if hook.get("targetType") == "PAUSE" and stage.name in hook["lifecycleStages"]:
            timeout = hook.get("timeoutConfiguration", {})
            seconds = 60 * timeout.get("timeoutInMinutes", PAUSE_MINUTES)
            rollout.hooks.append(
                {
                    "hookId": f"ecs-pause-{world.new_id(43)}",
                    "targetType": "PAUSE",
                    "status": "AWAITING_ACTION",
                    "expiresAt": world.timeline.stamp() + seconds,
                    "timeoutAction": timeout.get("action", "ROLLBACK"),
                }
            )


def _stages(service: Service, rollout: Rollout) -> Iterator[Stage]:
    configuration = rollout.configuration
    bake = configuration.get("bakeTimeInMinutes", 0)
    if configuration.get("strategy") == "ROLLING":
        yield Stage("SCALE_UP")
        yield Stage("BAKE_TIME", (bake or 5) if rollout.watched_alarms else 0, 100)
        yield Stage("CLEAN_UP")
        return
    delay = NETWORK_BALANCER_MINUTES if traffic.uses_network_balancer(service, rollout.target) else 0
    yield from map(Stage, ("PRE_SCALE_UP", "SCALE_UP", "POST_SCALE_UP"))
    yield Stage("TEST_TRAFFIC_SHIFT", delay)
    yield Stage("POST_TEST_TRAFFIC_SHIFT")
    percents, between = _steps(configuration)
    for percent in percents:
        is_last = percent == 100
        is_delayed = is_last or service.region.world.unknowns.network_balancers_delay_each_step
        yield Stage("PRE_PRODUCTION_TRAFFIC_SHIFT")
        yield Stage("PRODUCTION_TRAFFIC_SHIFT", between * (not is_last) + delay * is_delayed, percent)
    yield from (Stage("POST_PRODUCTION_TRAFFIC_SHIFT"), Stage("BAKE_TIME", bake), Stage("CLEAN_UP"))


def _steps(configuration: Json) -> tuple[list[float], float]:
    """The new revision's share of the traffic after each step, and the minutes between two steps."""
    if configuration.get("strategy") == "CANARY":
        canary = configuration.get("canaryConfiguration", {})
        return sorted({canary.get("canaryPercent", 5), 100}), canary.get("canaryBakeTimeInMinutes", 10)
    if configuration.get("strategy") == "LINEAR":
        linear = configuration.get("linearConfiguration", {})
        step = linear.get("stepPercent", 10)
        percents = [min(100, step * number) for number in range(1, math.ceil(100 / step) + 1)]
        return percents, linear.get("stepBakeTimeInMinutes", 6)
    return [100], 0
