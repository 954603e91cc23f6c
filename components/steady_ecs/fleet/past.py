"""Which past releases a scanned service may need again. The rollback targets come from `rollback`'s own functions."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from steady_ecs.aws.ecs import PAGE, Ecs
from steady_ecs.fleet.model import Depth, Role
from steady_ecs.fleet.survey import Past
from steady_ecs.model.earlier_releases import DeploymentRecord
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import FAILED_TAG, RELEASE_TAG
from steady_ecs.model.renames import earlier_names
from steady_ecs.model.revision import Container
from steady_ecs.model.service import ServiceView
from steady_ecs.release.member import History, Member, PastDeployment
from steady_ecs.release.rollback_together import ways_back
from steady_ecs.rollout.history import (
    describe_records,
    forgotten_record,
    member_of,
    past_deployment,
    past_deployments_in,
)
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import live_of, unread
from steady_ecs.rollout.records import own_deployments


def read_past(ecs: Ecs, view: ServiceView, depth: Depth) -> Past:
    listed = own_deployments(ecs, view, "SUCCESSFUL", "IN_PROGRESS")
    unfinished = describe_records(ecs, [entry for entry in listed if entry["status"] != "SUCCESSFUL"])
    successful = [entry for entry in listed if entry["status"] == "SUCCESSFUL"]
    remaining = itertools.chain(describe_records(ecs, successful), forgotten_record(ecs, view, successful))
    records = list(itertools.islice(remaining, PAGE if depth.earlier_images else 2))
    digests = {record.deployment: record.digests for record in (*records, *unfinished)}
    history = History(lambda: past_deployments_in(itertools.chain(records, remaining), view.id, ecs.revision))
    newest = list(itertools.islice(history, max(2, depth.keep)))
    previous = [one for one in newest if not view.primary or one.id != view.primary.id][:1]
    if not previous:
        return Past(digests)

    member = replace(member_of(ecs, _present(ecs, view, newest[0])), history=history)
    targets = member.rollback_targets()
    needed = list(itertools.islice(targets, 1))
    # While another deployment is under way or has failed, `rollback` returns to the present release.
    if previous[0].id == member.deployment or depth.earlier_images or not member.has_pipeline:
        needed += previous
    if depth.earlier_images:
        needed += [past_deployment(ecs.revision, record) for record in _with_other_images(ecs, records)]
    # With `--keep 5`, you can still roll back four times in a row.
    recent = [*newest[: depth.keep], *itertools.islice(targets, max(depth.keep - 2, 0))]
    joint = {one.revision.tags.get(RELEASE_TAG) for one in newest} | {view.application}
    return Past(
        digests,
        [(Role.ROLLBACK, one) for one in needed] + [(Role.RECENT, one) for one in recent],
        member if joint - {None} else None,
        frozenset(filter(None, joint)),
    )


def released_together(pasts: Sequence[Past]) -> list[list[Member]]:
    """The sets of one cluster's services that are in an application, or that have lately had a joint release."""
    sets = defaultdict(list)
    for past in pasts:
        if past.member:
            for name in past.joint_names:
                sets[name].append(past.member)
    return [list(members) for members in dict.fromkeys(map(tuple, sets.values())) if len(members) > 1]


def joint_targets(members: Sequence[Member], depth: Depth) -> Iterator[tuple[Member, Role, PastDeployment]]:
    """Where `rollback` of them all would take each. That can lie further back than its own rollback target."""
    for number, targets in enumerate(itertools.islice(ways_back(members), max(depth.keep - 1, 1))):
        role = Role.RECENT if number else Role.ROLLBACK
        for member, release in targets.items():
            definition = release.on(member.present.revision, member.owners)
            revision = replace(release.revision, definition=definition)
            yield member, role, PastDeployment(revision, "", member.since, {})


def _present(ecs: Ecs, view: ServiceView, newest: PastDeployment) -> Live:
    """The service's tasks are read, as `rollback` reads them, only where the history lacks a digest."""
    is_latest = view.last_completed is None or view.last_completed.id == newest.id
    if not is_latest or newest.digests.keys() != newest.revision.containers.keys():
        live = live_of(ecs, view)
        if live.revision:
            return live
    reported = {name: (digest,) for name, digest in newest.digests.items()}
    return replace(unread(ecs, view), revision=newest.revision, deployment_id=newest.id, reported=reported)


def _with_other_images(ecs: Ecs, records: Sequence[DeploymentRecord]) -> Iterator[DeploymentRecord]:
    """For each container, the last good deployment with another image: what a revert of the code goes back to."""
    today = _containers(records[0]) if records else {}

    def differs(record: DeploymentRecord, name: str) -> bool:
        old = earlier_names(today, _containers(record)).get(name)
        if old and old in record.digests and name in records[0].digests:
            return record.digests[old] != records[0].digests[name]
        return old is not None and record.images[old] != records[0].images[name]

    def has_failed(record: DeploymentRecord, later: DeploymentRecord) -> bool:
        tags = past_deployment(ecs.revision, later).revision.tags
        return tags.get(FAILED_TAG) == short_name(record.revision)

    for name in today:
        for later, record in itertools.pairwise(records):
            if differs(record, name) and not has_failed(record, later):
                yield record
                break


def _containers(record: DeploymentRecord) -> dict[str, Container]:
    return {name: {"name": name, "image": image} for name, image in record.images.items()}
