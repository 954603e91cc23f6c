"""The actions that change a service: stop a deployment, start or continue one, and set the strategy or the count."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.model.strategy import KEY as STRATEGY_KEY
from steady_ecs.model.strategy import (
    changed_strategy,
    configuration_with,
    pauses,
    strategy_of,
)
from steady_ecs.rollout import one_call_strategy, watch, writer
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.facts import Abandoned, Continued, Deployed, Stopped, Wrote
from steady_ecs.rollout.pauses import end_pause
from steady_ecs.rollout.records import deployment_id_of
from steady_ecs.rollout.state import DeploymentState
from steady_ecs.rollout.watch import Watcher
from steady_ecs.rollout.watching import watching

_SECONDS_FOR_ECS_TO_BEGIN = 300
_ENDED = ("ROLLBACK_FAILED", "STOPPED", "SUCCESSFUL")


def stop(context: Context, attempt: Attempt) -> Attempt:
    """Asks ECS to roll the deployment back. If ECS does not, the next decision deploys over it."""
    live = attempt.live
    primary = live.service.primary
    assert primary is not None
    revision = live.heading.revision or context.ecs.revision(primary.revision)
    if not attempt.plan.is_way_back:
        context.say(f"{live.service.id}: stopping the deployment of {revision.name}")
    watcher = Watcher(context, live.service, live, revision)
    # Whether ECS can return to a deregistered revision is not documented, so it is not asked to.
    if live.coming and live.release and live.release.active:
        with suppress(RemoteError):  # It may be denied, or the deployment may just have ended.
            _ask_ecs_to_roll_back(context, watcher)
    attempt = replace(attempt, service=watcher.service, revision=live.release or revision)
    stopped = Stopped(revision, primary.id if live.coming else None)
    return attempt.noting(stopped, Wrote(), Abandoned(primary.id)).from_the_top()


def _ask_ecs_to_roll_back(context: Context, watcher: Watcher) -> None:
    """Returns when ECS has begun, or has given up."""
    ecs, clock, service = context.ecs, context.clock, watcher.service.id
    ours, give_up_at = watcher.watch.deployment.id, clock.monotonic() + _SECONDS_FOR_ECS_TO_BEGIN
    records = ecs.service_deployments(service, "PENDING", "IN_PROGRESS")
    record = next((found for found in records if deployment_id_of(found) == ours), None)
    if record is None:
        return
    ecs.roll_back(record["serviceDeploymentArn"])
    while clock.monotonic() < give_up_at:
        watcher.read_service()
        if watcher.state in (DeploymentState.ROLLING_BACK, DeploymentState.SUPERSEDED):
            return
        if ours in map(deployment_id_of, ecs.service_deployments(service, *_ENDED)):
            return
        clock.sleep(watch.POLL_SECONDS)


def deploy(context: Context, attempt: Attempt) -> Attempt:
    plan, revision, seen = attempt.plan, attempt.revision, attempt.latest
    assert revision is not None
    changes: dict[str, Any] = {"taskDefinition": revision.arn, **plan.settings}
    if plan.count is not None and seen.desired_count:
        changes["desiredCount"] = plan.count
    # Capacity providers are the one setting that starts no deployment by itself.
    if plan.force or seen.revision == revision.arn or "capacityProviderStrategy" in plan.settings:
        changes["forceNewDeployment"] = True
    if not plan.is_way_back:
        context.say(f"{seen.id}: deploying {revision.name}", Stage.DEPLOYING)
    usual, is_empty = plan.strategy or strategy_of(seen), not changes.get("desiredCount", seen.desired_count)
    attempt, for_now = one_call_strategy.choose(context, attempt, usual, is_empty=is_empty)
    is_changed = (plan.strategy or for_now is not usual) and changed_strategy(seen, for_now, None)
    # A pause is always sent, because a restart may leave it out between our last read and this call.
    if is_changed or seen.strategy_tags or pauses(for_now):
        changes[STRATEGY_KEY] = configuration_with(seen, for_now)
    writes = len(attempt.of(Wrote))
    attempt, has_written = writer.update(context, attempt, **changes)
    if for_now is not usual and len(attempt.of(Wrote)) > writes:
        attempt = one_call_strategy.restore(context, attempt, usual)
    elif has_written or (for_now is not usual and not seen.strategy_tags):
        attempt = one_call_strategy.remove_tags(context, attempt)
    if not has_written:
        return attempt
    assert attempt.service.primary is not None
    attempt = attempt.noting(Deployed(attempt.service.primary, revision, plan.settings))
    attempt = watching(context, attempt, attempt.service)
    return attempt.still_owing() if attempt.owed else attempt


def configure(context: Context, attempt: Attempt) -> Attempt:
    """Gives the service the plan's strategy, or else the usual one that a killed run has left in its tags."""
    if attempt.plan.strategy is None:
        attempt = one_call_strategy.restore(context, attempt, strategy_of(attempt.latest))
        return (
            attempt
            if attempt.ending
            else attempt.noting(f"{one_call_strategy.LEFT_BEHIND}. They are restored")
        )
    configuration = configuration_with(attempt.latest, attempt.plan.strategy)
    attempt, has_written = writer.update(context, attempt, deploymentConfiguration=configuration)
    return one_call_strategy.remove_tags(context, attempt) if has_written else attempt


def go_on(context: Context, attempt: Attempt) -> Attempt:
    """Continues a paused deployment."""
    pause, watcher = attempt.approved, attempt.watcher
    assert pause is not None and watcher is not None
    context.say(f"{watcher.service.id}: continuing {watcher.revision.name}", Stage.DEPLOYING)
    attempt = replace(attempt, approved=None).noting(Wrote())
    try:
        end_pause(context.ecs, pause)
    except SteadyEcsError as error:
        return attempt.ended(Ending.of_error(error))
    watcher.forget(pause)
    return attempt.noting(Continued(pause))


def follow(context: Context, attempt: Attempt) -> Attempt:
    """Takes up a deployment that an earlier run began, or that ECS began to roll back."""
    live, revision, primary = attempt.live, attempt.revision, attempt.service.primary
    assert revision is not None and primary is not None
    if not attempt.plan.follows:
        context.say(
            f"{live.service.id}: {revision.name} is already being deployed; following it", Stage.DEPLOYING
        )
    attempt = watching(context, attempt, attempt.service, must_serve=live.coming is None)
    return attempt if primary.id == live.deployment_id else attempt.noting(Deployed(primary, revision, {}))


def set_count(context: Context, attempt: Attempt) -> Attempt:
    """The revision is left out of the call: ECS refuses a deregistered one by name."""
    service, count, from_zero = attempt.latest, attempt.plan.count or 0, attempt.starts_from_zero
    is_watched = attempt.watcher is not None
    stopped = () if is_watched else context.ecs.task_arns(service.id, "STOPPED")
    attempt = replace(attempt, count_owed=count if from_zero else None)
    attempt, has_written = writer.update(context, attempt, desiredCount=count)
    if not has_written:
        return attempt
    context.say(f"{service.id}: changing the count from {service.desired_count} to {count}")
    attempt, primary = replace(attempt, count_owed=None), attempt.service.primary
    if primary and service.primary and primary.id != service.primary.id:
        return attempt.overtaken()
    if primary is None or (is_watched and not from_zero):
        return attempt
    # ECS counts a task as running before it has passed a health check, or lived long enough to crash.
    adds_tasks = attempt.plan.counts_tasks and count > service.desired_count and service.controller == "ECS"
    must_serve = from_zero or adds_tasks
    return watching(
        context,
        attempt,
        attempt.service,
        must_serve=must_serve,
        already_stopped=stopped,
        since=primary.updated_at,
    )
