"""Which past releases a scanned service may need again. The rollback target comes from `rollback`'s own function."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from steady_ecs.aws.ecs import PAGE, Ecs
from steady_ecs.errors import RefusedError
from steady_ecs.fleet.model import Depth, Role
from steady_ecs.fleet.survey import Past
from steady_ecs.model.earlier_releases import DeploymentRecord
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.history import (
    Present,
    Release,
    describe_records,
    has_pipeline,
    release_of,
    releases_in,
    rollback_targets,
)
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.managed import find_managed
from steady_ecs.rollout.read import live_of, own_deployments, with_digests


def read_past(ecs: Ecs, view: ServiceView, depth: Depth) -> Past:
    listed = own_deployments(ecs, view, "SUCCESSFUL", "IN_PROGRESS")
    unfinished = describe_records(ecs, [entry for entry in listed if entry["status"] != "SUCCESSFUL"])
    remaining = describe_records(ecs, [entry for entry in listed if entry["status"] == "SUCCESSFUL"])
    records = list(itertools.islice(remaining, PAGE if depth.earlier_images else 2))
    digests = {record.deployment: record.digests for record in (*records, *unfinished)}
    history = releases_in(itertools.chain(records, remaining), view.id, ecs.revision)
    newest = list(itertools.islice(history, max(2, depth.keep)))
    previous = [one for one in newest if not view.primary or one.deployment != view.primary.id][:1]
    if not previous:
        return Past(digests)
    present, owners = _present(ecs, view, newest[0]), _owners(ecs, view)
    targets = rollback_targets(present, itertools.chain(newest, history), owners)
    needed = list(itertools.islice(targets, 1))
    # While another deployment is under way or has failed, `rollback` returns to the present release.
    if previous[0].deployment == present.deployment or depth.earlier_images or not has_pipeline(owners):
        needed += previous
    if depth.earlier_images:
        needed += [release_of(ecs.revision, record) for record in _with_other_images(records)]
    # With the present release and the first target, that is `keep` releases along the way back.
    recent = [*newest[: depth.keep], *itertools.islice(targets, max(depth.keep - 2, 0))]
    return Past(digests, [(Role.ROLLBACK, one) for one in needed] + [(Role.RECENT, one) for one in recent])


def _present(ecs: Ecs, view: ServiceView, newest: Release) -> Present:
    """The service's tasks are read, as `rollback` reads them, only where the history lacks a digest."""
    is_latest = view.last_completed is None or view.last_completed.id == newest.deployment
    if not is_latest or newest.digests.keys() != newest.revision.containers.keys():
        live = with_digests(ecs, live_of(ecs, view))
        if live.revision:
            return Present(live.revision, live.deployment_id, live.digests)
    return Present(newest.revision, newest.deployment, newest.digests)


def _owners(ecs: Ecs, view: ServiceView) -> Mapping[str, Ownership] | None:
    try:
        managed = find_managed(Context(ecs.aws, ecs=ecs), view)
    except (
        RefusedError
    ):  # Its template is gone, so `rollback` refuses too. Every image counts until it is back.
        return None
    return managed.owners if managed else None


def _with_other_images(records: Sequence[DeploymentRecord]) -> Iterator[DeploymentRecord]:
    """For each container, the last deployment with another image: what a revert of the code goes back to."""

    def differs(record: DeploymentRecord, name: str) -> bool:
        if name in record.digests and name in records[0].digests:
            return record.digests[name] != records[0].digests[name]
        return name in record.images and record.images[name] != records[0].images[name]

    for name in records[0].images if records else ():
        yield from [record for record in records if differs(record, name)][:1]
