"""`steady-ecs rollback`."""

from __future__ import annotations

from dataclasses import replace

from steady_ecs.cli import options, releasing
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import option, verb
from steady_ecs.pipeline.rollback import rollback_goals
from steady_ecs.rollout.options import RolloutOptions


@verb("rollback", has_summary=True)
@options.cluster
@options.choice
@option("--to", "TAG_OR_REVISION", "A release that `status` lists: v2 or web:41.")
@option(
    "--from", "TAG_OR_REVISION", "Go back only where this still runs, so that a retry is safe.", "leaving"
)
@options.note
@options.rollout
@options.dry_run
def command(
    run: Invocation,
    cluster: str,
    choice: Choice,
    to: str | None,
    leaving: str | None,
    note: str,
    rollout: RolloutOptions,
    dry_run: bool,
) -> None:
    """Return to the last good release, by the digests that ran, on today's configuration.

    A rollout in progress is stopped. This works during a hold.
    """
    releasing.check_release_name(to, "--to")
    releasing.check_release_name(leaving, "--from")
    lives = run.choose(cluster, choice, templates=True)
    goals, notes = rollback_goals(run.context, lives, to=to, leaving=leaving, note=note)
    releasing.release(
        run, choice, goals, replace(rollout, despite_hold=True), is_dry_run=dry_run, notes=notes
    )
