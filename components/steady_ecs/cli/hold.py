"""`steady-ecs hold`."""

from __future__ import annotations

from typing import Any

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import option, verb
from steady_ecs.model.hold import describe_hold
from steady_ecs.pipeline.hold import check_can_hold, hold
from steady_ecs.rollout.live import Live


@verb("hold")
@options.cluster
@options.choice
@option("--reason", "TEXT", "Shown to whoever is refused.", default="", show_default=False)
def command(run: Invocation, cluster: str, choice: Choice, reason: str) -> None:
    """Make `deploy` and `pulumi up` refuse to roll the service, until `release`. `rollback` still works."""
    lives = run.choose(cluster, choice, digests=False)
    for live in lives:
        check_can_hold(live.service, reason)
    run.finish_each(choice, lives, lambda live: _hold(run, live, reason, choice.is_one_service))


def _hold(run: Invocation, live: Live, reason: str, is_alone: bool) -> tuple[list[str], dict[str, Any]]:
    earlier, notes = live.service.hold, []
    if earlier and reason not in ("", earlier) and not is_alone:
        reason = earlier
        notes.append(
            "it was already on hold, and keeps that reason. Releasing these services together ends that hold too"
        )
    reason = reason or earlier or ""
    notes += hold(run.context, live.service, reason)
    if earlier and earlier != reason:
        notes.append(f"it was already on hold, for this reason: {earlier}")
    if live.coming:
        notes.append("a rollout is in progress, and a hold does not stop it. `steady-ecs rollback` does")
    headline = f"{live.service.id} is on hold: {describe_hold(reason, None)}"
    data = {"service": live.service.id, "hold": reason, "previous_hold": earlier, "notes": notes}
    return [headline, *(f"  Note: {note}" for note in notes)], data
