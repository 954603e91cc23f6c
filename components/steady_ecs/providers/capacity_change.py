"""The part of LastRun's check that prepares a change of capacity providers. See `model.capacity_providers`."""

from __future__ import annotations

from typing import Any

from steady_ecs.model.capacity_providers import Change, differ, live_strategy, next_change, strategy_for
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import run
from steady_ecs.providers.host import is_known
from steady_ecs.rollout.writer import refuse_if_held

KEY = "capacity_change"


def derive(olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
    """The inputs to add to LastRun. Call it after LastRun has started to read the service."""
    declared = news.get("capacity")
    if not olds or not declared:
        return {}
    change: Change | None = olds.get(KEY)
    if not is_known(declared["strategy"]):
        return {KEY: {"force": True, "providers_removed": False}}
    if declared != olds.get("capacity"):
        stored = strategy_for(olds["capacity"], change) if olds.get("capacity") else None
        change = next_change(declared, stored, _service(news))
    # `aws.ecs.Service` starts this deployment before the Rollout has had its turn to check for a hold.
    service = _service(news) if change and change["force"] and not news.get("preview") else None
    if service and differ(strategy_for(declared, change), live_strategy(service)):
        refuse_if_held(service)
    return {KEY: change} if change else {}


def _service(news: dict[str, Any]) -> ServiceView | None:
    live = run.service_run(news).last_run.live if is_known(news["cluster"], news["service_name"]) else None
    return live.service if live else None
