"""A service's past releases, and which of them `rollback` goes to.

`rollback`, `status`, `audit`, `protect` and `prune` all read releases here. They come from ECS's list of successful
deployments, followed by those that a replacement carried over from the service before.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from steady_ecs.aws.ecs import PAGE, Ecs, batches
from steady_ecs.errors import NotFoundError
from steady_ecs.model import earlier_releases
from steady_ecs.model.diff import differences
from steady_ecs.model.earlier_releases import DeploymentRecord
from steady_ecs.model.identity import ServiceId, family_of, short_name
from steady_ecs.model.names import BUILT_ON_TAG, ROLLBACK_TAG
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Definition, Revision, image_if_valid
from steady_ecs.model.service import ServiceView
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.restore import pinned, restored
from steady_ecs.rollout.live import deployment_id_of, own_deployments, revision_of_record

Listed = Mapping[str, Any]
"""An entry of ListServiceDeployments."""

_NOT_FAILED = ("PENDING", "IN_PROGRESS", "SUCCESSFUL")
_REVISIONS_PER_CALL = 20
_MOST_CARRIED = 10


@dataclass(frozen=True)
class Release:
    revision: Revision
    """If ECS has deleted it, only its containers' names and images are known."""
    deployment: str
    finished_at: datetime
    digests: Mapping[str, str]
    """By container. One that ran under a tag is missing if ECS recorded no digest for it."""
    deleted: bool = False

    @property
    def note(self) -> str:
        return note_of(self.revision.tags)

    @property
    def rolled_back_from(self) -> str | None:
        return self.revision.tags.get(ROLLBACK_TAG)


@dataclass(frozen=True)
class Present:
    """The release that a service last completed."""

    revision: Revision
    deployment: str | None
    digests: Mapping[str, str]
    """What its tasks run, by container. It counts only where the history has no digest."""


def rollback_targets(
    present: Present, history: Iterable[Release], owners: Mapping[str, Ownership] | None
) -> Iterator[Release]:
    """The release that `rollback` chooses, then the one that the next `rollback` would choose, and so on.

    A target is the newest release that differs from the present one in what the pipeline owns, and that no
    rollback has left or jumped over. Without `owners`, the pipeline owns every image and nothing else.
    `history` is newest first, and is read only as far as the targets are taken.
    """
    if owners is not None and not any(owner.involves_pipeline for owner in owners.values()):
        return
    today = present.revision
    current = restored(today, today, present.digests, owners)
    ruled_out: list[Definition] = []
    returned_to: Definition | None = None
    for release in history:
        is_present = release.deployment == present.deployment
        digests = {**present.digests, **release.digests} if is_present else release.digests
        definition = restored(today, release.revision, digests, owners, only_images=release.deleted)
        ruled_out = ruled_out or [definition if is_present else current]
        is_jumped_over = returned_to is not None and bool(differences(definition, returned_to))
        if all(differences(definition, other) for other in ruled_out):
            ruled_out.append(definition)
            if not is_jumped_over and not is_present:
                yield release
        if not is_jumped_over:
            returned_to = definition if release.rolled_back_from else None


def releases(ecs: Ecs, service: ServiceView) -> Iterator[Release]:
    """Newest first, of the last hundred. Each costs a call when it is reached, so take only what is needed.

    Templates and placeholders are left out. A service of another deployment controller has no history.
    """
    records = describe_records(ecs, own_deployments(ecs, service, "SUCCESSFUL"))
    return releases_in(records, service.id, functools.cache(ecs.revision))


def describe_records(ecs: Ecs, listed: Sequence[Listed]) -> Iterator[DeploymentRecord]:
    """The revision and images of each of one service's deployments. Those that ECS cannot describe are left out."""
    for batch in batches(listed, _REVISIONS_PER_CALL):
        arns = dict.fromkeys(entry["targetServiceRevisionArn"] for entry in batch)
        by_arn = {one["serviceRevisionArn"]: one for one in ecs.service_revisions(list(arns))}
        for entry in batch:
            if described := by_arn.get(entry["targetServiceRevisionArn"]):
                images = described.get("containerImages", [])
                yield DeploymentRecord(
                    described["taskDefinition"],
                    deployment_id_of(entry),
                    entry.get("finishedAt") or entry["createdAt"],
                    {one["containerName"]: one["imageDigest"] for one in images if one.get("imageDigest")},
                    {one["containerName"]: one.get("image", "") for one in images},
                )


def releases_in(
    records: Iterable[DeploymentRecord], service: ServiceId, read: Callable[[str], Revision]
) -> Iterator[Release]:
    """The releases among a service's successful deployments, then those from before it was replaced."""
    carried: Sequence[DeploymentRecord] = ()
    count = 0
    # One revision can be deployed several times in a row.
    runs = (list(run) for _, run in itertools.groupby(records, lambda record: record.revision))
    for run, earlier in itertools.pairwise(itertools.chain(runs, [[]])):
        count += len(run)
        for release in filter(None, (release_of(read, record) for record in run)):
            carried = earlier_releases.from_tags(release.revision.tags, service) or carried
            built_on = release.revision.tags.get(BUILT_ON_TAG)
            before = release_of(read, earlier[0]) if built_on and earlier else None
            # Other deploy tools copy a revision's tags, and with them its note and its mark as a rollback.
            is_copy = before is not None and before.revision.tags.get(BUILT_ON_TAG) == built_on
            yield _without_our_tags(release) if is_copy else release
    if count < PAGE:  # Otherwise releases are missing between the two lists.
        yield from map(_without_our_tags, filter(None, (release_of(read, record) for record in carried)))


def release_of(read: Callable[[str], Revision], record: DeploymentRecord) -> Release | None:
    """None for a template or a placeholder."""
    try:
        revision, deleted = read(record.revision), False
    except NotFoundError:
        containers = [{"name": name, "image": image} for name, image in record.images.items()]
        definition = {"family": family_of(record.revision), "containerDefinitions": containers}
        revision, deleted = Revision(record.revision, definition, active=False), True
    if not revision.is_release or not revision.containers:
        return None
    digests = {}
    for name, container in revision.containers.items():
        image = image_if_valid(container)
        if digest := (image and image.digest) or record.digests.get(name):
            digests[name] = digest
    return Release(revision, record.deployment, record.finished_at, digests, deleted)


def _without_our_tags(release: Release) -> Release:
    return replace(release, revision=replace(release.revision, tags=release.revision.user_tags))


def history_tags(
    ecs: Ecs,
    old: ServiceView,
    present: Present,
    owners: Mapping[str, Ownership] | None,
    successor: ServiceId,
    room: int = earlier_releases.MOST_TAGS,
) -> dict[str, str]:
    """At most `room` tags for the first release of the service that replaces `old`, so that it can roll back.

    Call it while `old` is active: ECS does not describe the history of a deleted service. The tags list the
    present release and its rollback targets, nearest first.
    """
    if (old.id.account, old.id.region) != (successor.account, successor.region):
        return {}  # Revisions stay in their region.
    history = releases(ecs, old)
    newest = list(itertools.islice(history, 1))
    last = [release for release in newest if release.deployment == present.deployment]
    chain = itertools.chain(last, rollback_targets(present, itertools.chain(newest, history), owners))
    records = [
        DeploymentRecord(one.revision.arn, one.deployment, one.finished_at, _digests_of_tags(one))
        for one in itertools.islice(chain, _MOST_CARRIED)
    ]
    return earlier_releases.to_tags(records, successor, room)


def _digests_of_tags(release: Release) -> dict[str, str]:
    containers = release.revision.containers
    return {name: digest for name, digest in release.digests.items() if "@" not in containers[name]["image"]}


@dataclass(frozen=True)
class FailedDeployment:
    """A deployment that failed or was stopped."""

    revision: str
    status: str
    """ECS's word for it, such as ROLLBACK_SUCCESSFUL or STOPPED."""
    reason: str
    rolled_back: bool
    """Whether the release before it has taken over again."""

    def __str__(self) -> str:
        return f"{short_name(self.revision)} ended {self.status}" + (
            f": {self.reason}" if self.reason else ""
        )


def last_failed_deployment(ecs: Ecs, service: ServiceView) -> FailedDeployment | None:
    """The service's last deployment, if it failed or was stopped. One that only undoes it does not count."""
    records = own_deployments(ecs, service)
    if records and records[0]["status"] not in _NOT_FAILED:
        failed, rolled_back = records[0], records[0]["status"] == "ROLLBACK_SUCCESSFUL"
    elif _undoes_a_failure(ecs, records):
        failed, rolled_back = records[1], records[0]["status"] == "SUCCESSFUL"
    else:
        return None
    reason = failed.get("statusReason", "")
    return FailedDeployment(revision_of_record(ecs, failed), failed["status"], reason, rolled_back)


def _undoes_a_failure(ecs: Ecs, records: Sequence[Listed]) -> bool:
    """Whether the newest deployment puts the old release back after a failure. ECS lists it like any other."""
    if len(records) < 2 or records[1]["status"] in (*_NOT_FAILED, "ROLLBACK_SUCCESSFUL"):
        return False
    before = [record for record in records[2:] if record["status"] == "SUCCESSFUL"][:1]
    described = describe_records(ecs, [records[0], *before]) if before else ()
    pair = [release for record in described if (release := release_of(ecs.revision, record))]
    if len(pair) < 2:
        return False
    latest, earlier = pair
    # ECS records a tag's digest only once a task has started.
    digests = {**earlier.digests, **latest.digests}
    return not differences(_as_run(latest.revision, digests), _as_run(earlier.revision, earlier.digests))


def _as_run(revision: Revision, digests: Mapping[str, str]) -> Definition:
    containers = [pinned(container, digests) for container in revision.containers.values()]
    return revision.definition | {"containerDefinitions": containers}
