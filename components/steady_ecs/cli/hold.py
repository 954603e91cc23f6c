"""`steady-ecs hold`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.pipeline.hold import hold

Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Shown to whoever is refused.")]


def command(
    cluster: options.Cluster,
    service: options.Service,
    reason: Reason = "",
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Make `deploy` and `pulumi up` refuse to roll the service, until `release`. `rollback` still works."""
    with invocation(region, profile, as_json) as run:
        live = run.find(cluster, service)
        earlier, notes = live.service.hold, []
        reason = reason or earlier or ""
        hold(run.context.ecs, live.service, reason)
        if earlier and earlier != reason:
            notes.append(f"it was already on hold, for this reason: {earlier}")
        if live.coming:
            notes.append("a rollout is in progress, and a hold does not stop it. `steady-ecs rollback` does")
        headline = f"{live.service.id} is on hold: {reason or 'no reason was given'}"
        run.finish(
            [headline, *(f"  Note: {note}" for note in notes)],
            {"service": live.service.id, "hold": reason, "previous_hold": earlier, "notes": notes},
        )
