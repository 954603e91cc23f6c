"""`steady-ecs restart`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.model.diff import Difference
from steady_ecs.pipeline.restart import plan_restart, restart
from steady_ecs.pipeline.together import all_or_none
from steady_ecs.rollout import prepare
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions


def command(
    cluster: options.Cluster,
    service: options.Services = None,
    application: options.Application = None,
    wait: options.WaitMode = "complete",
    no_wait: options.NoWait = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_failed_tasks: options.MaxFailedTasks = None,
    no_keep_images: options.NoKeepImages = False,
    dry_run: options.DryRun = False,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Replace all tasks with new ones on the same digests, as after rotating a secret, and verify them."""
    with invocation(region, profile, as_json) as run:
        rollout = RolloutOptions(
            "none" if no_wait else wait, timeout, max_failed_tasks, keep_images=not no_keep_images
        )
        choice = options.Choice.of(service, application)
        lives = run.choose(cluster, choice)
        if dry_run:
            run.show(choice, all_or_none(partial(_dry_run, run.context, rollout), lives))
        run.conclude_together(choice, restart(run.context, lives, rollout))


def _dry_run(context: Context, rollout: RolloutOptions, live: Live) -> prepare.DryRun:
    found = prepare.dry_run(context, live, partial(plan_restart, context), rollout)
    count = live.service.desired_count
    replaced = [Difference("tasks", f"{count} would be replaced")] if count else []
    return replace(found, differences=(*replaced, *found.differences))
