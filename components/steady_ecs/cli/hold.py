"""`steady-ecs hold`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from steady_ecs.cli import options
from steady_ecs.cli.invocation import Invocation, invocation
from steady_ecs.pipeline.hold import check_can_hold, hold
from steady_ecs.rollout.live import Live

Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Shown to whoever is refused.")]


def command(
    cluster: options.Cluster,
    service: options.Services = None,
    application: options.Application = None,
    reason: Reason = "",
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Make `deploy` and `pulumi up` refuse to roll the service, until `release`. `rollback` still works."""
    with invocation(region, profile, as_json) as run:
        choice = options.Choice.of(service, application)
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
    hold(run.context.ecs, live.service, reason)
    if earlier and earlier != reason:
        notes.append(f"it was already on hold, for this reason: {earlier}")
    if live.coming:
        notes.append("a rollout is in progress, and a hold does not stop it. `steady-ecs rollback` does")
    headline = f"{live.service.id} is on hold: {reason or 'no reason was given'}"
    data = {"service": live.service.id, "hold": reason, "previous_hold": earlier, "notes": notes}
    return [headline, *(f"  Note: {note}" for note in notes)], data
