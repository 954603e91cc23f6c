"""How ECS moves a service to a new revision: the strategy, hooks and alarms of its `deploymentConfiguration`.

Changing these starts no deployment. The configuration's other fields are the percentages and the circuit breaker.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from steady_ecs.model.diff import without_empties
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import agrees

Strategy = Mapping[str, Any]

KEY = "deploymentConfiguration"
# ECS keeps the hooks unless it is sent an empty list, and refuses alarms that have no list of names.
_NO_GUARDS: Strategy = {
    "strategy": "ROLLING",
    "lifecycleHooks": [],
    "alarms": {"alarmNames": [], "enable": False, "rollback": False},
}
PLAIN: Strategy = {**_NO_GUARDS, "bakeTimeInMinutes": 0}
"""A rolling deployment that waits for nothing but its tasks."""
PAUSE_HOOK = {"targetType": "PAUSE", "lifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"]}
"""At this stage the new tasks are healthy and have the test traffic, but no other. It comes once in a deployment."""
ERROR_PERCENT = "error_percent"
"""The id of the query that an alarm of `max_error_percent` watches."""

_STEPS = {"CANARY": "canaryConfiguration", "LINEAR": "linearConfiguration"}
_NETWORK_BALANCER_MINUTES = 10


def strategy_of(service: ServiceView) -> Strategy:
    configuration = service.configuration
    keys = (*PLAIN, _STEPS.get(configuration.get("strategy", "")))
    return {**PLAIN, **{key: value for key, value in configuration.items() if key in keys}}


def configuration_with(service: ServiceView, strategy: Strategy) -> dict[str, Any]:
    """What to send. It has every field, because AWS does not document whether ECS keeps those left out."""
    kept = {key: value for key, value in service.configuration.items() if key not in _STEPS.values()}
    return {**kept, **strategy}


def changed_strategy(
    service: ServiceView, wanted: Strategy | None, applied: Strategy | None
) -> Strategy | None:
    """What the service must be given, if anything. A strategy that the code never declared is left alone."""
    if not (wanted or applied) or service.controller != "ECS":
        return None
    has_dropped_bake = not wanted or "bakeTimeInMinutes" in (applied or {})
    target = {**(PLAIN if has_dropped_bake else _NO_GUARDS), **(wanted or {})}
    have, want, sent = (
        _comparable(one) for one in ({**PLAIN, **service.configuration}, target, applied or {})
    )
    is_same = all(
        agrees(have.get(key), want[key], sent.get(key), key) if key in want else key not in have
        for key in target
    )
    return None if is_same else target


def _comparable(strategy: Strategy) -> dict[str, Any]:
    alarms = {
        "names": sorted(alarm_names(strategy)),
        "rollback": int(strategy.get("alarms", {}).get("rollback", 0)),
    }
    return dict(without_empties({**strategy, "alarms": alarms if alarms["names"] else None}))


def is_plain(strategy: Strategy) -> bool:
    return strategy.get("strategy") == "ROLLING" and not (
        strategy.get("lifecycleHooks") or alarm_names(strategy)
    )


def alarm_names(strategy: Strategy) -> list[str]:
    alarms = strategy.get("alarms", {})
    return list(alarms.get("alarmNames", [])) if alarms.get("enable") else []


def with_alarms_off(strategy: Strategy) -> Strategy:
    """It keeps their names, so that `switched_off_alarms` finds them if they are never switched on again."""
    return {**strategy, "alarms": {**strategy["alarms"], "enable": False}}


def without_pauses(strategy: Strategy) -> Strategy:
    return {**strategy, "lifecycleHooks": _hooks(strategy, pausing=False)}


def only_pauses(strategy: Strategy) -> Strategy:
    """The quickest strategy that can have its pause hooks. A rolling one cannot."""
    return {**PLAIN, "strategy": "BLUE_GREEN", "lifecycleHooks": _hooks(strategy, pausing=True)}


def _hooks(strategy: Strategy, *, pausing: bool) -> list[Mapping[str, Any]]:
    return [
        one for one in strategy.get("lifecycleHooks", []) if (one.get("targetType") == "PAUSE") == pausing
    ]


def switched_off_alarms(strategy: Strategy) -> list[str]:
    alarms = strategy.get("alarms", {})
    return [] if alarms.get("enable") else list(alarms.get("alarmNames", []))


def pause_stages(strategy: Strategy) -> list[str]:
    return [stage for hook in _hooks(strategy, pausing=True) for stage in hook.get("lifecycleStages", [])]


def pauses(strategy: Strategy) -> bool:
    return bool(pause_stages(strategy))


def built_in_waiting(service: ServiceView) -> float:
    """The seconds that ECS spends waiting on purpose in a deployment. The deadline does not count them."""
    configuration = service.configuration
    steps, minutes = 1, configuration.get("bakeTimeInMinutes", 0)
    if configuration.get("strategy") == "CANARY":
        steps = 2
        minutes += configuration.get("canaryConfiguration", {}).get("canaryBakeTimeInMinutes", 10)
    elif configuration.get("strategy") == "LINEAR":
        linear = configuration.get("linearConfiguration", {})
        steps = math.ceil(100 / linear.get("stepPercent", 10))
        minutes += steps * linear.get("stepBakeTimeInMinutes", 6)  # It may also wait after its last step.
    has_network_balancer = any(":listener/net/" in rule for rule in service.listener_rules("production"))
    if has_network_balancer and not service.is_rolling:
        minutes += _NETWORK_BALANCER_MINUTES * (1 + steps)  # For the test traffic, and for each step.
    return float(minutes * 60)
