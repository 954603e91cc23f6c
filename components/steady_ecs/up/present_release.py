"""Reads what an application runs now, which a member that is added to it starts on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from steady_ecs.errors import RefusedError, SteadyEcsError
from steady_ecs.model.application import members_among
from steady_ecs.model.service import ServiceView
from steady_ecs.release.member import Member
from steady_ecs.release.new_member import OTHERWISE, PresentRelease
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import member_of
from steady_ecs.rollout.read import live_of
from steady_ecs.threads import each
from steady_ecs.up.last_run import kept_containers


def read_present_release(
    context: Context, cluster: str, application: str, newcomers: Collection[str]
) -> PresentRelease:
    """`newcomers` are the names of services that do not count. Raises if any other member cannot be read."""
    try:
        services = members_among(context.ecs.all_services(cluster), application)
        services = [one for one in services if one.id.name not in newcomers]
        members = each(partial(_released, context), services)
    except SteadyEcsError as error:
        raise RefusedError(
            f"A new member starts on the release of application {application}, which could not be read. "
            f"{error} {OTHERWISE}"
        ) from None
    return PresentRelease(application, [member for member in members if member])


def _released(context: Context, service: ServiceView) -> Member | None:
    """None if the pipeline has released nothing to it."""
    live = live_of(context.ecs, service)
    if live.revision is None or live.owners is None or not kept_containers(live):
        return None
    member = member_of(context.ecs, live)
    # With no task and no record, the tag says what the member would pull.
    unknown = [name for name, image in member.present.images.items() if image.parsed and not image.digest]
    digests = live.digests | {name: context.digest(live.released[name]) for name in unknown}
    return replace(member, present=Release.of(live.revision, digests, live.owners))
