"""`steady-ecs promote`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.cli import options, releasing
from steady_ecs.cli.invocation import Invocation, invocation
from steady_ecs.cli.summary import SummaryFile
from steady_ecs.errors import InputError
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import Deploy
from steady_ecs.pipeline.promote import promotion
from steady_ecs.pipeline.verify_command import DEFAULT_TIMEOUT as VERIFY_TIMEOUT
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions

FromCluster = Annotated[
    str, typer.Option("--from-cluster", metavar="NAME", help="Where the release to promote runs.")
]
FromRegion = Annotated[str | None, typer.Option("--from-region", metavar="NAME", help="Default: --region.")]
FromProfile = Annotated[
    str | None, typer.Option("--from-profile", metavar="NAME", help="Default: --profile.")
]


def command(
    from_cluster: FromCluster,
    cluster: options.Cluster,
    service: options.Services = None,
    application: options.Application = None,
    from_region: FromRegion = None,
    from_profile: FromProfile = None,
    note: options.Note = None,
    sequence: releasing.SequenceNumber = None,
    verify: releasing.Verify = None,
    verify_timeout: releasing.VerifyTimeout = VERIFY_TIMEOUT,
    stable_for: releasing.StableFor = 0,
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
    """Release the digests and the pipeline's variables that another cluster runs. --dry-run compares the two."""
    with invocation(region, profile, as_json) as run:
        run.summarise("promote", summary)
        choice = options.Choice.of(service, application)
        rollout = RolloutOptions(
            "none" if no_wait else wait, timeout, max_failed_tasks, None, not no_keep_images, stable_for
        )
        check = releasing.verify_command(run, verify, verify_timeout, rollout)
        targets = run.choose(cluster, choice)
        source = Invocation(from_region or region, from_profile or profile, as_json)
        try:
            sources = source.choose(from_cluster, choice)
        except InputError as error:
            raise InputError(error.problem, path="--from-cluster") from None
        members, notes = promotion(run.context, sources, targets, Changes(note=note or "", sequence=sequence))
        releasing.release(run, choice, Deploy(run.context, members, rollout, check), dry_run, notes)
