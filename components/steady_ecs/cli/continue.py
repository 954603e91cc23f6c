"""`steady-ecs continue`."""

from __future__ import annotations

from steady_ecs.cli import options, releasing
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import option, verb
from steady_ecs.pipeline.continuing import continue_goals, left_waiting_notes
from steady_ecs.rollout.options import RolloutOptions


@verb("continue", has_summary=True)
@options.cluster
@options.choice
@option("--to", "TAG_OR_REVISION", "Go on only with this release, and not with a newer one: v2 or web:41.")
@releasing.proof
@options.rollout
@options.dry_run
def command(
    run: Invocation,
    cluster: str,
    choice: Choice,
    to: str | None,
    proof: releasing.Proof,
    rollout: RolloutOptions,
    dry_run: bool,
) -> None:
    """Let a paused release have production traffic, and watch it to its end. A failure is rolled back."""
    releasing.check_release_name(to, "--to")
    lives = run.choose(cluster, choice, templates=True)
    goals, notes = continue_goals(run.context, lives, to)
    notes += [] if choice.application else left_waiting_notes(lives)
    releasing.release(
        run, choice, goals, proof.added_to(rollout), is_dry_run=dry_run, proof=proof, notes=notes
    )
