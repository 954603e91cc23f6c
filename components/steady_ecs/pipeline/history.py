"""A service's past releases: the deployments that ECS records as successful, and the digests that they ran."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from steady_ecs.aws.ecs import Ecs, batches
from steady_ecs.errors import NotFoundError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import family_of, short_name
from steady_ecs.model.names import BUILT_ON_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Definition, Revision, image_if_valid
from steady_ecs.model.service import ServiceView
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.restore import pinned
from steady_ecs.rollout.live import deployment_id_of, own_deployments, revision_of_record

Record = Mapping[str, Any]
"""An entry of ListServiceDeployments."""

_NOT_FAILED = ("PENDING", "IN_PROGRESS", "SUCCESSFUL")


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


def releases(ecs: Ecs, service: ServiceView) -> Iterator[Release]:
    """Newest first, of the last hundred. Each costs a call when it is reached, so take only what is needed.

    Templates and placeholders are left out. A service of another deployment controller has no history.
    """
    recorded = _recorded(ecs, own_deployments(ecs, service, "SUCCESSFUL"))
    # One revision can be deployed several times in a row.
    runs = (list(run) for _, run in itertools.groupby(recorded, lambda found: found.revision.arn))
    for run, earlier in itertools.pairwise(itertools.chain(runs, [[]])):
        built_on = run[0].revision.tags.get(BUILT_ON_TAG)
        is_copy = built_on and earlier and earlier[0].revision.tags.get(BUILT_ON_TAG) == built_on
        for release in run:
            revision = release.revision
            yield (
                replace(release, revision=replace(revision, tags=revision.user_tags)) if is_copy else release
            )


def _recorded(ecs: Ecs, records: Sequence[Record]) -> Iterator[Release]:
    for batch in batches(records, 20):
        described = ecs.service_revisions([record["targetServiceRevisionArn"] for record in batch])
        by_arn = {found["serviceRevisionArn"]: found for found in described}
        for record in batch:
            if found := by_arn.get(record["targetServiceRevisionArn"]):
                release = _release(ecs, record, found)
                if release.revision.is_release and release.revision.containers:
                    yield release


def _release(ecs: Ecs, record: Record, service_revision: Mapping[str, Any]) -> Release:
    arn, images = service_revision["taskDefinition"], service_revision.get("containerImages", [])
    try:
        revision, deleted = ecs.revision(arn), False
    except NotFoundError:
        containers = [{"name": image["containerName"], "image": image["image"]} for image in images]
        definition = {"family": family_of(arn), "containerDefinitions": containers}
        revision, deleted = Revision(arn, definition, active=False), True
    recorded = {image["containerName"]: image.get("imageDigest") for image in images}
    digests = {}
    for name, container in revision.containers.items():
        image = image_if_valid(container)
        if digest := (image and image.digest) or recorded.get(name):
            digests[name] = digest
    finished_at = record.get("finishedAt") or record["createdAt"]
    return Release(revision, deployment_id_of(record), finished_at, digests, deleted)


@dataclass(frozen=True)
class Setback:
    """A deployment that did not land."""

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


def latest_setback(ecs: Ecs, service: ServiceView) -> Setback | None:
    """The service's last deployment, if it failed or was stopped. One that only undoes it does not count."""
    records = own_deployments(ecs, service)
    if records and records[0]["status"] not in _NOT_FAILED:
        failed, rolled_back = records[0], records[0]["status"] == "ROLLBACK_SUCCESSFUL"
    elif _undoes_a_failure(ecs, records):
        failed, rolled_back = records[1], records[0]["status"] == "SUCCESSFUL"
    else:
        return None
    reason = failed.get("statusReason", "")
    return Setback(revision_of_record(ecs, failed), failed["status"], reason, rolled_back)


def _undoes_a_failure(ecs: Ecs, records: Sequence[Record]) -> bool:
    """Where ECS cannot roll back, the old release is deployed again, and ECS records that like any other."""
    if len(records) < 2 or records[1]["status"] in (*_NOT_FAILED, "ROLLBACK_SUCCESSFUL"):
        return False
    before = [record for record in records[2:] if record["status"] == "SUCCESSFUL"][:1]
    found = list(_recorded(ecs, [records[0], *before])) if before else []
    if len(found) < 2:
        return False
    latest, earlier = found
    # ECS records a tag's digest only once a task has started.
    digests = {**earlier.digests, **latest.digests}
    return not differences(_as_run(latest.revision, digests), _as_run(earlier.revision, earlier.digests))


def _as_run(revision: Revision, digests: Mapping[str, str]) -> Definition:
    containers = [pinned(container, digests) for container in revision.containers.values()]
    return revision.definition | {"containerDefinitions": containers}
