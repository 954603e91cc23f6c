"""Gives a service another strategy for the one call that starts a deployment, and its usual one back afterwards.

A deployment keeps the strategy that it began with. A run can be killed between the two calls, so the usual strategy is
first written to the service's tags. Whichever rollout comes next then restores it.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.model import usual_strategy
from steady_ecs.model.names import HELD_BY_TAG, HOLD_TAG
from steady_ecs.model.service import ServiceView
from steady_ecs.model.strategy import (
    KEY,
    PLAIN,
    Strategy,
    alarm_names,
    configuration_with,
    is_plain,
    only_pauses,
    pauses,
    with_alarms_off,
    without_pauses,
)
from steady_ecs.model.tag_text import MOST_TAGS
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context

LEFT_BEHIND = "another run has left the service without its usual strategy, hooks or alarms"


def choose(
    context: Context, attempt: Attempt, usual: Strategy, *, is_empty: bool
) -> tuple[Attempt, Strategy]:
    """The strategy for this deployment. If that is not `usual`, it tags the service, leaving room for a hold."""
    needed = usual
    # With no task to start, a strategy would sit through its steps, and a hook that calls the tasks would fail.
    if is_empty and not is_plain(usual):
        needed = PLAIN
    # Alarms fire minutes late. ECS would blame the rollback for the bad release's errors, and bring that back.
    elif attempt.plan.is_rollback and alarm_names(usual):
        needed = with_alarms_off(usual)
    # If this run is killed, nobody is there to continue a pause.
    wanted = without_pauses(needed) if attempt.passes_pauses and pauses(needed) else needed
    if wanted is usual:
        return attempt, usual
    service, record = attempt.latest, usual_strategy.to_tags(usual)
    tags = dict.fromkeys(service.strategy_tags, "") | record
    if record and len(service.tags.keys() | tags.keys() | {HOLD_TAG, HELD_BY_TAG}) <= MOST_TAGS:
        with suppress(RemoteError):
            context.ecs.tag("record the usual strategy", service.arn, tags)
            return _with(attempt, tags=service.tags | tags), wanted
    # Without the tags a kill could lose the pauses for good, so they stay, and this run continues them.
    return attempt, only_pauses(usual) if is_empty and pauses(usual) else needed


def restore(context: Context, attempt: Attempt, usual: Strategy) -> Attempt:
    """It ignores a hold, or the service would lose its alarms."""
    service = attempt.latest
    configuration = configuration_with(service, usual)
    try:
        context.ecs.update_service(service.id, deploymentConfiguration=configuration)
    except SteadyEcsError as error:
        until = "`deploy`, `restart` or `pulumi up`" if service.strategy_tags else "`pulumi up`"
        error.args = (f"{error}\nThe service may lack its strategy, hooks or alarms until the next {until}.",)
        return attempt.ended(Ending.of_error(error))
    restored = ServiceView({**service.described, KEY: configuration})
    return remove_tags(context, replace(attempt, service=restored, watcher=None))


def remove_tags(context: Context, attempt: Attempt) -> Attempt:
    """Call it once the service has its usual strategy. If the tags stay, the next deployment removes them."""
    service = attempt.latest
    if not (keys := service.strategy_tags):
        return attempt
    with suppress(RemoteError):
        context.ecs.untag("remove the record of the usual strategy", service.arn, *keys)
    return _with(attempt, tags={key: value for key, value in service.tags.items() if key not in keys})


def _with(attempt: Attempt, *, tags: dict[str, str]) -> Attempt:
    pairs = [{"key": key, "value": value} for key, value in tags.items()]
    service = ServiceView({**attempt.latest.described, "tags": pairs})
    if attempt.watcher:
        attempt.watcher.service = service
    return replace(attempt, service=service)
