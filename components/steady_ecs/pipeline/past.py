"""Reads a service's deployments and revisions of a period. The number of calls follows what the period holds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from steady_ecs.aws.ecs import Ecs, Task
from steady_ecs.errors import NotFoundError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.history import (
    Listed,
    past_deployment,
    record_of,
    revisions_newest_first,
    with_service_revisions,
)
from steady_ecs.rollout.records import deployment_id_of
from steady_ecs.threads import all_or_none

_MOST_DELETED_IN_A_ROW = 10


@dataclass(frozen=True, eq=False)
class Deployed:
    """One of ECS's service deployments."""

    id: str
    arn: str
    status: str
    reason: str
    started: datetime
    finished: datetime | None
    revision: Revision
    digests: Mapping[str, str]
    described: Mapping[str, Any]
    """Its service revision, which has the service's settings."""


@frozen
class Past:
    deployments: Sequence[Deployed]
    """Oldest first."""
    before: Deployed | None
    """The last success before those, if ECS still lists it."""
    undeployed: Sequence[Revision]
    """The family's other revisions of the period."""
    stopped_tasks: Callable[[], Sequence[Task]]


def read_past(ecs: Ecs, service: ServiceView, since: datetime) -> Past:
    # Room is left for pipelines, whose rollouts share these rates.
    ecs = Ecs(ecs.aws.limited(retry_for=120, leave_room=True))
    listed = list(_back_to_a_success_before(ecs, service, since))[::-1]
    described = list(with_service_revisions(ecs, listed))
    read = functools.cache(ecs.revision_if_any)
    names = dict.fromkeys(short_name(found["taskDefinition"]) for _, found in described)
    all_or_none(read, list(names))  # Fills the cache with concurrent calls.
    deployments = [_deployed(entry, found, read) for entry, found in described]
    has_earlier = (
        bool(deployments) and deployments[0].started < since and deployments[0].status == "SUCCESSFUL"
    )
    deployed = {one.revision.arn for one in deployments}
    return Past(
        deployments[has_earlier:],
        deployments[0] if has_earlier else None,
        [one for one in _registered_since(read, service.family, since) if one.arn not in deployed],
        functools.cache(lambda: ecs.tasks(service.id.cluster, ecs.stopped_task_page(service.id, None)[0])),
    )


def _back_to_a_success_before(ecs: Ecs, service: ServiceView, since: datetime) -> Iterator[Listed]:
    """Newest first. That success is what the period's first try is compared with."""
    for record in ecs.all_service_deployments(service.id) if service.controller == "ECS" else ():
        # An older one is that of a deleted service of the same name.
        if record["createdAt"] < service.described["createdAt"]:
            return
        yield record
        if record["createdAt"] < since and record["status"] == "SUCCESSFUL":
            return


def _deployed(
    entry: Listed, described: Mapping[str, Any], read: Callable[[str], Revision | None]
) -> Deployed:
    def existing(arn: str) -> Revision:
        if revision := read(short_name(arn)):
            return revision
        raise NotFoundError(arn)

    ran = past_deployment(existing, record_of(entry, described))
    return Deployed(
        deployment_id_of(entry),
        entry["serviceDeploymentArn"],
        entry["status"],
        entry.get("statusReason", ""),
        entry["createdAt"],
        entry.get("finishedAt"),
        ran.revision,
        ran.digests,
        described,
    )


def _registered_since(
    read: Callable[[str], Revision | None], family: str, since: datetime
) -> Iterator[Revision]:
    deleted = 0
    for revision in revisions_newest_first(read, family):
        deleted = 0 if revision else deleted + 1
        if deleted > _MOST_DELETED_IN_A_ROW or (revision and (revision.registered_at or since) < since):
            return
        if revision:
            yield revision
