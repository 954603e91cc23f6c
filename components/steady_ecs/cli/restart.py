"""`steady-ecs restart`."""

from __future__ import annotations

from dataclasses import replace

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import verb
from steady_ecs.model.diff import Difference
from steady_ecs.pipeline.restart import restart, restart_goals
from steady_ecs.report.dry_run import DryRun
from steady_ecs.rollout.dry_run import dry_run as plan_rollout
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions


@verb("restart")
@options.cluster
@options.choice
@options.rollout
@options.dry_run
def command(run: Invocation, cluster: str, choice: Choice, rollout: RolloutOptions, dry_run: bool) -> None:
    """Replace all tasks with new ones on the same digests, as after rotating a secret, and verify them."""
    lives = run.choose(cluster, choice)
    if dry_run:
        planned = plan_rollout(run.context, restart_goals(run.context, lives), rollout)
        run.show(choice, list(map(_with_tasks, lives, planned)))
    run.conclude(choice, restart(run.context, lives, rollout))


def _with_tasks(live: Live, found: DryRun) -> DryRun:
    count = live.service.desired_count
    replaced = [Difference("tasks", f"{count} would be replaced")] if count else []
    return replace(found, differences=(*replaced, *found.differences))
