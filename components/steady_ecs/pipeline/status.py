"""Where a service stands. Nothing here writes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.ownership import Ownership, merge
from steady_ecs.model.revision import is_placeholder, tag_of
from steady_ecs.pipeline.history import FailedDeployment, Release, last_failed_deployment, releases
from steady_ecs.rollout.compare import plan_for
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import Managed, find_managed
from steady_ecs.rollout.plan import Plan, forecast

RECENT_RELEASES = 5


@dataclass(frozen=True)
class ContainerStatus:
    name: str
    image: str
    tag: str | None
    digests: frozenset[str]
    awaiting_image: bool
    image_mode: str | None
    """None if the service is not managed."""
    pipeline_env: tuple[str, ...] = ()
    pipeline_fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class RolloutStatus:
    deployment: str
    revision: str
    state: str
    reason: str
    running: int
    desired: int


@dataclass(frozen=True)
class PastRelease:
    revision: str
    finished_at: datetime
    tags: Mapping[str, str | None]
    digests: Mapping[str, str]
    registered_by: str | None
    note: str
    rolled_back_from: str | None


@dataclass(frozen=True)
class Status:
    """Safe to print: it holds no variable's value."""

    service: ServiceId
    revision: str | None
    """The last one that completed."""
    template: str | None
    hold: str | None
    desired: int
    running: int
    containers: tuple[ContainerStatus, ...]
    drift: tuple[Difference, ...]
    """What `pulumi up` would change in the task, as live -> declared."""
    rollout: RolloutStatus | None
    setback: FailedDeployment | None = None
    releases: tuple[PastRelease, ...] = ()
    notes: tuple[str, ...] = ()


def read_status(context: Context, live: Live, release_count: int = RECENT_RELEASES) -> Status:
    service, notes, managed = live.service, [], None
    try:
        managed = find_managed(context, service)
    except RefusedError as error:
        notes.append(str(error))
    status = Status(
        service.id,
        live.revision.arn if live.revision else None,
        managed.template.arn if managed else None,
        service.hold,
        service.desired_count,
        service.described.get("runningCount", 0),
        _containers(live, managed),
        _drift(context, live, managed) if managed else (),
        _rollout(live),
        notes=tuple(notes),
    )
    try:
        recent = itertools.islice(releases(context.ecs, service), release_count)
        return replace(
            status, releases=tuple(map(_past, recent)), setback=last_failed_deployment(context.ecs, service)
        )
    except AccessDeniedError as error:
        return replace(status, notes=(*notes, f"past releases could not be read. {error}"))


def _drift(context: Context, live: Live, managed: Managed) -> tuple[Difference, ...]:
    def planner(now: Live) -> Plan:
        return plan_for(context, now, merge(managed.template, now.released))

    return tuple(forecast(live, planner).changes())


def _containers(live: Live, managed: Managed | None) -> tuple[ContainerStatus, ...]:
    found = []
    for name, container in (live.revision.containers if live.revision else {}).items():
        owner = managed.owners.get(name, Ownership()) if managed else Ownership()
        found.append(
            ContainerStatus(
                name,
                container["image"],
                tag_of(container),
                live.running(name),
                is_placeholder(container),
                owner.image if managed else None,
                owner.env,
                owner.fields,
            )
        )
    return tuple(found)


def _rollout(live: Live) -> RolloutStatus | None:
    primary = live.service.primary
    if primary is None or primary.state == "COMPLETED":
        return None
    return RolloutStatus(
        primary.id, primary.revision, primary.state, primary.reason, primary.running, primary.desired
    )


def _past(release: Release) -> PastRelease:
    revision = release.revision
    return PastRelease(
        revision.arn,
        release.finished_at,
        {name: tag_of(container) for name, container in revision.containers.items()},
        release.digests,
        revision.registered_by,
        release.note,
        release.rolled_back_from,
    )
