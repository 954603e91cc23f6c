"""`steady-ecs release`."""

from __future__ import annotations

from typing import Any

from steady_ecs.cli import options
from steady_ecs.cli.invocation import Invocation, invocation
from steady_ecs.pipeline.hold import release
from steady_ecs.rollout.live import Live


def command(
    cluster: options.Cluster,
    service: options.Services = None,
    application: options.Application = None,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """End a hold. This deploys nothing: repeat whatever the hold refused."""
    with invocation(region, profile, as_json) as run:
        choice = options.Choice.of(service, application)
        run.finish_each(choice, run.choose(cluster, choice, digests=False), lambda live: _release(run, live))


def _release(run: Invocation, live: Live) -> tuple[list[str], dict[str, Any]]:
    service = live.service
    text = f"{service.id} was not on hold."
    if service.hold is not None:
        release(run.context.ecs, service)
        text = f"{service.id} is no longer on hold. The reason was: {service.hold or 'not given'}"
    return [text], {"service": service.id, "hold": None, "previous_hold": service.hold}
