"""`steady-ecs rollback`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.pipeline.rollback import RollbackPlanner
from steady_ecs.rollout import apply
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions

To = Annotated[
    str | None,
    typer.Option(
        "--to", metavar="REVISION", help="A release that `status` lists, as family:number or number."
    ),
]


def command(
    cluster: options.Cluster,
    service: options.Service,
    to: To = None,
    note: options.Note = None,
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
    """Return to the last good release, by the digests that ran, on today's configuration.

    A rollout in progress is stopped. This works during a hold.
    """
    with invocation(region, profile, as_json) as run:
        rollout = RolloutOptions(
            "none" if no_wait else wait,
            timeout,
            max_failed_tasks,
            keep_images=not no_keep_images,
            despite_hold=True,
        )
        live = run.find(cluster, service)
        planner = RollbackPlanner(run.context, live, to, note or "")
        if dry_run:
            run.show(apply.dry_run(run.context, live, planner, rollout))
        run.conclude(apply.roll_out(run.context, live, planner, rollout))
