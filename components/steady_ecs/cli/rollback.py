"""`steady-ecs rollback`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.cli.summary import SummaryFile
from steady_ecs.errors import InputError
from steady_ecs.pipeline.rollback_together import rollback_planners
from steady_ecs.pipeline.together import all_or_none, roll_together
from steady_ecs.rollout import prepare
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions

To = Annotated[
    str | None,
    typer.Option("--to", metavar="TAG_OR_REVISION", help="A release that `status` lists: v2 or web:41."),
]
From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="TAG_OR_REVISION",
        help="Go back only where this still runs, so that a retry is safe.",
    ),
]


def command(
    cluster: options.Cluster,
    service: options.Services = None,
    application: options.Application = None,
    to: To = None,
    leaving: From = None,
    note: options.Note = None,
    wait: options.WaitMode = "complete",
    no_wait: options.NoWait = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_failed_tasks: options.MaxFailedTasks = None,
    no_keep_images: options.NoKeepImages = False,
    dry_run: options.DryRun = False,
    summary: SummaryFile = None,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Return to the last good release, by the digests that ran, on today's configuration.

    A rollout in progress is stopped. This works during a hold.
    """
    with invocation(region, profile, as_json) as run:
        run.summarise("rollback", summary)
        rollout = RolloutOptions(
            "none" if no_wait else wait,
            timeout,
            max_failed_tasks,
            keep_images=not no_keep_images,
            despite_hold=True,
        )
        choice = options.Choice.of(service, application)
        for option, value in (("--to", to), ("--from", leaving)):
            if value == "":
                raise InputError("is empty. Give a tag or a revision.", path=option)
        lives = run.choose(cluster, choice)
        planners = rollback_planners(run.context, lives, to=to, leaving=leaving, note=note or "")
        members = list(zip(lives, planners, strict=True))
        if dry_run:
            run.show(
                choice, all_or_none(lambda member: prepare.dry_run(run.context, *member, rollout), members)
            )
        run.conclude_together(choice, roll_together(run.context, members, rollout))
