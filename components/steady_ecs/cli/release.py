"""`steady-ecs release`."""

from __future__ import annotations

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.pipeline.hold import release


def command(
    cluster: options.Cluster,
    service: options.Service,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """End a hold. This deploys nothing: repeat whatever the hold refused."""
    with invocation(region, profile, as_json) as run:
        found = run.find(cluster, service).service
        text = f"{found.id} was not on hold."
        if found.hold is not None:
            release(run.context.ecs, found)
            text = f"{found.id} is no longer on hold. The reason was: {found.hold or 'not given'}"
        run.finish([text], {"service": found.id, "hold": None, "previous_hold": found.hold})
