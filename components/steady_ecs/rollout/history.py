"""Reads a service's past deployments from ECS.

`rollback`, `status`, `audit`, `protect` and `prune` all read releases here. They come from ECS's list of successful
deployments, followed by the one that the oldest of those replaced, and by those that a replacement carried over from
the service before.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from steady_ecs.aws.ecs import PAGE, Ecs, batches
from steady_ecs.errors import AccessDeniedError, ImageNotFoundError, NotFoundError
from steady_ecs.frozen import frozen
from steady_ecs.model import earlier_releases
from steady_ecs.model.diff import differences
from steady_ecs.model.earlier_releases import DeploymentRecord
from steady_ecs.model.identity import ServiceId, family_of, short_name
from steady_ecs.model.names import BUILT_ON_TAG, BY_TAG, DIGEST_LABEL, FAILED_TAG, RELEASE_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Definition, Revision, image_if_valid, labels_of
from steady_ecs.model.service import ServiceView
from steady_ecs.release.member import History, Member, PastDeployment
from steady_ecs.release.value import Release
from steady_ecs.report.outcome import Verdict
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.endings import RecordedEnding
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import names_one_of
from steady_ecs.rollout.read import live_of, read_until_shown
from steady_ecs.rollout.records import (
    began_since,
    deployment_id_of,
    own_deployments,
    read_record,
    revision_of_record,
)
from steady_ecs.threads import all_or_none

Listed = Mapping[str, Any]
"""An entry of ListServiceDeployments."""

_REVISIONS_PER_CALL = 20
_MARKS = {BUILT_ON_TAG, BY_TAG}
"""Tags whose value differs from that of the revision before, unless they are copies."""
_MOST_CARRIED = 10
_DEPLOYMENTS_TO_RETURN_TO = 30
_AT_CREATION = timedelta(minutes=1)


def member_of(ecs: Ecs, live: Live, base: Revision | None = None) -> Member:
    """The service as the rules about releases see it. `base` stands in if no deployment has completed.

    If its template is gone, every image counts as the pipeline's.
    """
    service, owners, revision = live.service, live.owners_if_known, base or live.revision
    assert revision is not None
    present = Release.of(revision, live.digests, owners)
    coming = None if live.is_rolling_back else live.coming
    on_its_way = None
    if coming and coming.revision:
        on_its_way = Release.of(_without_copied_id(coming.revision, revision), coming.digests, owners)
    deployment = (coming or live).deployment

    def is_tagged_now(release: Release, name: str, tag: str) -> bool:
        if image := release.images[name].parsed:
            running = (live if release == present else live.heading).running(name)
            retagged = release.revision.containers[name] | {"image": f"{image.name}:{tag}"}
            with suppress(ImageNotFoundError):
                return names_one_of(Context(ecs.aws, ecs=ecs), retagged, running)
        return False

    return Member(
        service.id,
        owners,
        present,
        live.deployment_id,
        History(lambda: past_deployments(ecs, service)),
        since=deployment.created_at if deployment else service.described["createdAt"],
        digests=live.digests,
        coming=on_its_way.over(present) if on_its_way else None,
        is_proven=live.release is not None,
        is_deploying=live.coming is not None,
        is_paused=live.pause is not None,
        is_stranded=live.is_stranded or live.coming is not None,
        can_stop_first_start=bool(coming or live.is_starting) and not service.is_daemon,
        has_tasks=service.desired_count > 0,
        has_history=service.controller == "ECS",
        left=ecs.revision_if_any,
        is_tagged_now=is_tagged_now,
    )


def past_deployments(ecs: Ecs, service: ServiceView) -> Iterator[PastDeployment]:
    """Newest first, of the last hundred. Each costs a call when it is reached, so take only what is needed.

    Templates, placeholders and releases that were taken back as failed are left out. A service of another
    deployment controller has no history.
    """
    # A deployment that began after `service` was read would pass for an earlier release.
    listed = [one for one in own_deployments(ecs, service, "SUCCESSFUL") if not began_since(one, service)]

    def records() -> Iterator[DeploymentRecord]:
        yield from describe_records(ecs, listed)
        with suppress(AccessDeniedError):  # The listed releases are still of use.
            yield from forgotten_record(ecs, service, listed)

    return past_deployments_in(records(), service.id, functools.cache(ecs.revision))


def forgotten_record(ecs: Ecs, service: ServiceView, listed: Sequence[Listed]) -> Iterator[DeploymentRecord]:
    """What ran before the successful deployments in `listed`, if ECS no longer lists it, as after 90 days.

    The oldest of them still names the service revision that it replaced, and those last as long as the service. If
    it replaced several, nothing says which of them had completed.
    """
    if not 0 < len(listed) < PAGE or listed[-1]["createdAt"] - service.described["createdAt"] < _AT_CREATION:
        return
    oldest = read_record(ecs, listed[-1]["serviceDeploymentArn"]) or {}
    sources = {one["arn"] for one in oldest.get("sourceServiceRevisions", [])}
    # A deployment that is still listed, and older than the oldest success, never completed.
    known = own_deployments(ecs, service) if sources else []
    sources -= {one["targetServiceRevisionArn"] for one in known}
    if len(sources) != 1:
        return
    for described in ecs.service_revisions(list(sources)):
        entry = {
            "targetServiceRevisionArn": described["serviceRevisionArn"],
            "createdAt": described["createdAt"],
        }
        yield record_of(entry, described)


def revisions_newest_first(read: Callable[[str], Revision | None], family: str) -> Iterator[Revision | None]:
    """Counts down from the newest active one, because ECS's lists leave out the deregistered ones.

    Each costs a call when it is reached. None stands for one that has been deleted.
    """
    if newest := read(family):
        yield newest
        for number in range(newest.number - 1, 0, -1):
            yield read(f"{family}:{number}")


def has_failed(record: Listed) -> bool:
    return record["status"] not in ("PENDING", "IN_PROGRESS", "SUCCESSFUL")


def recent_deployments(ecs: Ecs, service: ServiceView) -> History:
    """Those whose images the code can return to."""
    return History(lambda: itertools.islice(past_deployments(ecs, service), _DEPLOYMENTS_TO_RETURN_TO))


def has_run(recent: History, digest: str) -> bool:
    """Whether one of the deployments was ours and had this image. Another tool's has run no migration."""
    return any(
        labels_of(container).get(DIGEST_LABEL) == past.digests.get(name) == digest
        for past in recent
        for name, container in past.revision.containers.items()
    )


def came_first(recent: History, digest: str, others: Set[str | None]) -> bool:
    """Whether the deployments had this image before they had any of the `others`."""
    oldest_first = (set(past.digests.values()) for past in reversed(list(recent)))
    return digest in next((ran for ran in oldest_first if digest in ran or ran & others), set())


def without_stale_reads(context: Context, lives: Sequence[Live]) -> Sequence[Live]:
    """For a goal that follows from what runs. If the history may not be read, the services stay as they were read."""
    with suppress(AccessDeniedError):
        return all_or_none(functools.partial(_without_stale_read, context), lives)
    return lives


def _without_stale_read(context: Context, live: Live) -> Live:
    """Reads the service again if it lacks a deployment that took longer than this command has run so far."""
    listed = own_deployments(context.ecs, live.service, "SUCCESSFUL")
    elapsed = timedelta(seconds=context.clock.monotonic() - context.began_at + 1)
    earlier = [one for one in listed if one.get("finishedAt", one["createdAt"]) - one["createdAt"] > elapsed]
    service = read_until_shown(context.ecs, live.service, earlier)
    return live if service is live.service else live_of(context.ecs, service)


def describe_records(ecs: Ecs, listed: Sequence[Listed]) -> Iterator[DeploymentRecord]:
    """The revision and images of each of one service's deployments. Those that ECS cannot describe are left out."""
    return itertools.starmap(record_of, with_service_revisions(ecs, listed))


def with_service_revisions(ecs: Ecs, listed: Sequence[Listed]) -> Iterator[tuple[Listed, Mapping[str, Any]]]:
    """Each entry with its service revision, if ECS can describe that. A batch is read when it is reached."""
    for batch in batches(listed, _REVISIONS_PER_CALL):
        arns = [entry["targetServiceRevisionArn"] for entry in batch]
        by_arn = {one["serviceRevisionArn"]: one for one in ecs.service_revisions(arns)}
        for entry, arn in zip(batch, arns, strict=True):
            if arn in by_arn:
                yield entry, by_arn[arn]


def record_of(entry: Listed, service_revision: Mapping[str, Any]) -> DeploymentRecord:
    images = service_revision.get("containerImages", [])
    return DeploymentRecord(
        service_revision["taskDefinition"],
        deployment_id_of(entry),
        entry.get("finishedAt") or entry["createdAt"],
        {one["containerName"]: one["imageDigest"] for one in images if one.get("imageDigest")},
        {one["containerName"]: one.get("image", "") for one in images},
    )


def past_deployments_in(
    records: Iterable[DeploymentRecord], service: ServiceId, read: Callable[[str], Revision]
) -> Iterator[PastDeployment]:
    """The releases among a service's successful deployments, then those from before it was replaced."""
    carried: Sequence[DeploymentRecord] = ()
    failed: set[str | None] = set()
    count = 0
    # One revision can be deployed several times in a row.
    runs = (list(run) for _, run in itertools.groupby(records, lambda record: record.revision))
    for run, earlier in itertools.pairwise(itertools.chain(runs, [[]])):
        count += len(run)
        revision = past_deployment(read, run[0]).revision
        carried = earlier_releases.from_tags(revision.tags, service) or carried
        if _can_run(revision) and revision.name not in failed:
            is_marked = earlier and revision.tags.keys() & _MARKS
            is_copy = is_marked and has_copied_tags(revision, past_deployment(read, earlier[0]).revision)
            kept = (record for record in run if not _was_taken_back(revision, service, record))
            for release in (past_deployment(read, record) for record in kept):
                yield _without_our_tags(release) if is_copy else release
        failed.add(revision.tags.get(FAILED_TAG))
    for record in carried if count < PAGE else ():  # After a full page, releases in between are missing.
        release = past_deployment(read, record)
        if _can_run(release.revision):
            yield _without_our_tags(release)


def _was_taken_back(revision: Revision, service: ServiceId, record: DeploymentRecord) -> bool:
    """ECS can record a failing deployment as successful after we have judged it, as when the count falls to 0."""
    ending = RecordedEnding.of(revision, service, record.deployment)
    return ending is not None and ending.verdict is Verdict.ROLLED_BACK


def undoes_failure_of(revision: Revision, failed: str) -> bool:
    """Whether a rollout registered `revision` to take back the revision named `failed`, which ECS had completed."""
    return revision.tags.get(FAILED_TAG) == revision.tags.get(ROLLBACK_TAG) == failed


def has_copied_tags(revision: Revision, before: Revision) -> bool:
    """Other deploy tools copy a revision's tags, and with them its note, its author and its mark as a rollback."""
    return any(key in revision.tags and revision.tags[key] == before.tags.get(key) for key in _MARKS)


def _without_copied_id(revision: Revision, before: Revision) -> Revision:
    """Another tool's revision is no part of the joint release whose id it has copied."""
    has_same_id = revision.arn != before.arn and revision.tags.get(RELEASE_TAG) == before.tags.get(
        RELEASE_TAG
    )
    if not (has_same_id and has_copied_tags(revision, before)):
        return revision
    return replace(revision, tags={key: value for key, value in revision.tags.items() if key != RELEASE_TAG})


def past_deployment(read: Callable[[str], Revision], record: DeploymentRecord) -> PastDeployment:
    """What a deployment ran. That may be a template or a placeholder."""
    try:
        revision = read(record.revision)
    except NotFoundError:
        containers = [{"name": name, "image": image} for name, image in record.images.items()]
        definition = {"family": family_of(record.revision), "containerDefinitions": containers}
        revision = Revision(record.revision, definition, active=False, is_deleted=True)
    digests = {}
    for name, container in revision.containers.items():
        image = image_if_valid(container)
        if digest := (image and image.digest) or record.digests.get(name):
            digests[name] = digest
    return PastDeployment(revision, record.deployment, record.finished_at, digests)


def _can_run(revision: Revision) -> bool:
    return revision.is_release and bool(revision.containers)


def _without_our_tags(release: PastDeployment) -> PastDeployment:
    return replace(release, revision=replace(release.revision, tags=release.revision.user_tags))


def history_tags(
    member: Member, successor: ServiceId, room: int = earlier_releases.MOST_TAGS
) -> dict[str, str]:
    """At most `room` tags for the first release of the service that replaces `member`, so that it can roll back.

    Call it while the old service is active: ECS does not describe the history of a deleted one. The tags list the
    present release and its rollback targets, nearest first.
    """
    if (member.service.account, member.service.region) != (successor.account, successor.region):
        return {}  # Revisions stay in their region.
    if not member.has_pipeline:  # The code can return to any earlier image, and must then run no migration.
        member = replace(member, owners=None, present=Release.of(member.present.revision, {}, None))
    last = [past for past in itertools.islice(member.history, 1) if past.id == member.deployment]
    records = [
        DeploymentRecord(one.revision.arn, one.id, one.finished_at, _digests_of_tags(one))
        for one in itertools.islice(itertools.chain(last, member.rollback_targets()), _MOST_CARRIED)
    ]
    return earlier_releases.to_tags(records, successor, room)


def _digests_of_tags(release: PastDeployment) -> dict[str, str]:
    containers = release.revision.containers
    return {name: digest for name, digest in release.digests.items() if "@" not in containers[name]["image"]}


@frozen
class FailedDeployment:
    """A deployment that failed or was stopped."""

    revision: str
    status: str
    """ECS's word for it, such as ROLLBACK_SUCCESSFUL or STOPPED."""
    reason: str
    rolled_back: bool
    """Whether the release before it has taken over again."""
    deployment: str


def last_failed_deployment(ecs: Ecs, service: ServiceView) -> FailedDeployment | None:
    """The service's last deployment, if it failed or was stopped. One that only undoes it does not count."""
    listed = own_deployments(ecs, service)
    records = [one for one in listed if not began_since(one, service)]
    # ECS calls a deployment stopped when a newer one replaces it, as one may have since `service` was read.
    if not records or (records[0] is not listed[0] and records[0]["status"] == "STOPPED"):
        return None
    newest, has_landed = records[0], records[0]["status"] == "SUCCESSFUL"
    if has_failed(newest):
        return _failure(ecs, newest, rolled_back=newest["status"] == "ROLLBACK_SUCCESSFUL")
    if len(records) < 2 or records[1]["status"] in ("PENDING", "IN_PROGRESS", "ROLLBACK_SUCCESSFUL"):
        return None
    if records[1]["status"] != "SUCCESSFUL":
        return (
            _failure(ecs, records[1], rolled_back=has_landed) if _restores_last_good(ecs, records) else None
        )
    described = list(describe_records(ecs, records[:2]))
    if len(described) == 2:
        latest, previous = past_deployment(ecs.revision, described[0]).revision, described[1].revision
        if undoes_failure_of(latest, short_name(previous)):
            reason = "it failed after ECS had completed it."
            return FailedDeployment(
                previous, "FAILED", reason, has_landed and latest.is_release, described[1].deployment
            )
    return None


def _failure(ecs: Ecs, record: Listed, *, rolled_back: bool) -> FailedDeployment:
    reason = record.get("statusReason", "")
    return FailedDeployment(
        revision_of_record(ecs, record), record["status"], reason, rolled_back, deployment_id_of(record)
    )


def _restores_last_good(ecs: Ecs, records: Sequence[Listed]) -> bool:
    """Whether the newest deployment runs the last successful release again. ECS lists it like any other."""
    before = [record for record in records[2:] if record["status"] == "SUCCESSFUL"][:1]
    described = describe_records(ecs, [records[0], *before]) if before else ()
    pair = [past_deployment(ecs.revision, record) for record in described]
    if len(pair) < 2 or not all(_can_run(release.revision) for release in pair):
        return False
    latest, earlier = pair
    # ECS records a tag's digest only once a task has started.
    images = {name: found["image"] for name, found in latest.revision.containers.items()}
    same = [name for name, found in earlier.revision.containers.items() if found["image"] == images.get(name)]
    inherited = {name: digest for name, digest in earlier.digests.items() if name in same}
    digests = {**inherited, **latest.digests}
    return not differences(_as_run(latest.revision, digests), _as_run(earlier.revision, earlier.digests))


def _as_run(revision: Revision, digests: Mapping[str, str]) -> Definition:
    return Release.of(revision, digests, None).on(revision, None)
