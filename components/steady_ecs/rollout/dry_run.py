"""What a rollout would do. It makes the rollout's own decision and checks, and writes nothing."""

from __future__ import annotations

from collections.abc import Sequence

from steady_ecs.model.identity import short_name
from steady_ecs.report.dry_run import DryRun
from steady_ecs.rollout.after_alarm import aftermath
from steady_ecs.rollout.conclusion import skipped_migration_notes
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.deciding import checks
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import (
    AtPause,
    Forecast,
    Goal,
    Step,
    deploys,
    forecast,
    image_moves,
    is_due,
    waits_for_others,
    will_pause,
)
from steady_ecs.rollout.read import describe_deployment
from steady_ecs.threads import all_or_none


def dry_run(context: Context, goals: Sequence[Goal], options: RolloutOptions) -> list[DryRun]:
    """Raises what the rollout would refuse."""
    ahead = all_or_none(lambda goal: forecast(goal.live, goal.plan), goals)
    return all_or_none(
        lambda pair: _of_one(context, *pair, ahead, options), list(zip(goals, ahead, strict=True))
    )


def _of_one(
    context: Context, goal: Goal, ahead: Forecast, everyone: Sequence[Forecast], options: RolloutOptions
) -> DryRun:
    service, notes = goal.live.service, []
    if ahead.step is Step.STOP:
        notes.append(f"{short_name(service.revision or '')} would be stopped")
    elif goal.live.coming and service.primary:
        notes.append(
            f"{describe_deployment(context.ecs, service.primary)}, is {goal.live.pause or 'under way'}"
        )
    if goal.live.pause and ahead.plan.at_pause is AtPause.CONTINUE:
        notes.append("it would be continued, and get production traffic")
    if will_pause(ahead.live, ahead.plan, ahead.then):
        notes.append("it would wait at its pause, for --verify or `steady-ecs continue`")
    if waits_for_others(ahead, everyone) and ahead.plan.at_pause is AtPause.STOP:
        notes.append("it would not be deployed until the other services go on from their pause")
    if deploys(ahead.plan, ahead.then) and (firing := aftermath(context, ahead.live, ahead.plan)):
        notes.append(f"it would first wait, because {firing}")
    checked = checks(context, ahead.live, ahead.plan, ahead.then, options, goal.migrations)
    notes += [*ahead.plan.notes, *checked.warnings, *checked.notes]
    if any(is_due(command, one.then, one.plan) for command in goal.migrations for one in everyone):
        notes.append("a migration would run first")
    elif goal.migrations and ahead.then is not Step.NOTHING:
        notes += skipped_migration_notes(ahead.plan, ahead.then)
    moves = image_moves(ahead.live, ahead.plan)
    return DryRun(service.id, ahead.step, tuple(ahead.changes()), checked.digests, tuple(notes), moves)
