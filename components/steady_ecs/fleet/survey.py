"""Reduces what ECS says about one service to the little that a scan keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from steady_ecs.errors import NotFoundError
from steady_ecs.fleet.model import Role, ScannedService, Unfinished, Use
from steady_ecs.model.revision import Revision, floats, image_if_valid, tagged_image
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.rollout.state import built_in_waiting
from steady_ecs.rollout.verification import digests_by_container

Task = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Outline:
    """A revision, reduced to its images."""

    active: bool
    uses: tuple[Use, ...]
    malformed: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Record:
    """A deployment in ECS's history, with the digests that ECS held it to."""

    deployment: str
    revision: str
    succeeded: bool
    images: Mapping[str, tuple[str, str | None]]
    """By container: the reference and its digest."""


def outline_of(revision: Revision) -> Outline:
    uses, malformed = [], []
    for name, container in revision.released.items():
        image = image_if_valid(container)
        if image is None:
            malformed.append(name)
            continue
        tagged = tagged_image(container)
        is_known = tagged and tagged.tagged and tagged.same_repository(image)
        uses.append(
            Use(
                Role.RUNNING,
                revision.arn,
                name,
                image,
                tag=(tagged.tag or "latest") if tagged and is_known else None,
                floats=floats(container),
                digests=frozenset({image.digest} if image.digest else ()),
                credentials=(container.get("repositoryCredentials") or {}).get("credentialsParameter"),
            )
        )
    return Outline(revision.active, tuple(uses), tuple(malformed))


def slim_task(task: Task) -> Task:
    kept = {key: task.get(key) for key in ("taskDefinitionArn", "startedBy")}
    containers = [
        {key: container.get(key) for key in ("name", "imageDigest")}
        for container in task.get("containers", [])
    ]
    return kept | {"containers": containers}


def uses_in(
    outline: Outline, role: Role, tasks: Sequence[Task] = (), record: Record | None = None
) -> list[Use]:
    """A reference's own digest counts first, then what its tasks report, then what ECS recorded."""
    reported = digests_by_container(tasks)
    recorded = {name: digest for name, (_, digest) in (record.images if record else {}).items() if digest}
    uses = []
    for use in outline.uses:
        known = use.digests or reported.get(use.container, frozenset())
        if not known and use.container in recorded and not use.floats:
            known = frozenset({recorded[use.container]})
        uses.append(replace(use, role=role, digests=known))
    return uses


def survey(
    service: ServiceView,
    tasks: Sequence[Task],
    history: Sequence[Record],
    read: Callable[[str], Outline],
    *,
    recent: Sequence[str] = (),
    keep: int = 0,
) -> ScannedService:
    """`history` is newest first. `recent` revisions and the last `keep` releases count as needed too."""
    records = {record.deployment: record for record in history}
    live = [found for found in service.deployments if found.is_primary or _has_tasks(found)]
    uses, revisions = [], {found.revision for found in live}
    for deployment in live:
        own = [task for task in tasks if deployment.started(task)]
        uses += uses_in(read(deployment.revision), Role.RUNNING, own, records.get(deployment.id))
    strays = [task for task in tasks if not any(deployment.started(task) for deployment in live)]
    uses += uses_of_tasks(strays, read)
    revisions |= {task["taskDefinitionArn"] for task in strays}
    releases = [record for record in history if record.succeeded]
    earlier = [(Role.ROLLBACK, record) for record in _rollback_targets(service, releases)]
    for role, record in [*earlier, *((Role.RECENT, record) for record in releases[:keep])]:
        uses += uses_in(_past_outline(record, read), role, record=record)
        revisions.add(record.revision)
    for revision in recent:
        uses += uses_in(read(revision), Role.RECENT)
    primary = service.primary
    return ScannedService(
        service.id,
        primary.revision if primary else None,
        service.desired_count,
        tuple(dict.fromkeys(uses)),
        frozenset(revisions.union(recent)),
        service.controller,
        is_inactive=bool(primary and not read(primary.revision).active),
        lacks=_missing_safeguard(service),
        unfinished=_unfinished(service),
        malformed=read(primary.revision).malformed if primary else (),
    )


def uses_of_tasks(tasks: Iterable[Task], read: Callable[[str], Outline]) -> list[Use]:
    found = (use for task in tasks for use in uses_in(read(task["taskDefinitionArn"]), Role.RUNNING, [task]))
    return list(dict.fromkeys(found))


def _past_outline(record: Record, read: Callable[[str], Outline]) -> Outline:
    try:
        return read(record.revision)
    except NotFoundError:  # The history outlasts a deleted revision.
        containers = [{"name": name, "image": image} for name, (image, _) in record.images.items()]
        return outline_of(Revision(record.revision, {"containerDefinitions": containers}, active=False))


def _has_tasks(deployment: Deployment) -> bool:
    is_starting = deployment.state == "IN_PROGRESS" and deployment.desired > 0
    return is_starting or deployment.running + deployment.pending > 0


def _rollback_targets(service: ServiceView, releases: Sequence[Record]) -> list[Record]:
    """The release before the present one and, for each container, the last one with another image."""
    primary = service.primary
    targets = [record for record in releases if primary is None or record.deployment != primary.id][:1]
    for name, image in releases[0].images.items() if releases else ():
        same = [_same_image(record.images.get(name, image), image) for record in releases]
        # A second rollback skips what the first one left, and goes to before this image first ran.
        first_ran = len(same) - same[::-1].index(True)
        others = [record for record, is_same in zip(releases, same, strict=True) if not is_same]
        targets += [record for record in (*others[:1], *releases[first_ran:][:1]) if record not in targets]
    return targets


def _same_image(one: tuple[str, str | None], other: tuple[str, str | None]) -> bool:
    return one[1] == other[1] if one[1] and other[1] else one[0] == other[0]


def _missing_safeguard(service: ServiceView) -> str | None:
    is_classic = any(found.get("loadBalancerName") for found in service.described.get("loadBalancers", []))
    if is_classic or not service.is_rolling or service.rolls_back_by_itself:
        return None
    return (
        "rollback" if service.configuration.get("deploymentCircuitBreaker", {}).get("enable") else "breaker"
    )


def _unfinished(service: ServiceView) -> Unfinished | None:
    if service.controller == "ECS":
        waiting = [found for found in service.deployments if found.is_primary and found.state != "COMPLETED"]
    else:
        waiting = [found for found in service.deployments if found.running < found.desired]
    if not waiting:
        return None
    deployment = waiting[0]
    began = max(found.created_at for found in service.deployments)
    # A rollback, like a task set that lost a task, is much younger than its deployment.
    is_revived = deployment.mentions_rollback or "rolloutState" not in deployment.described
    events = service.events_since(began)
    failed = deployment.state == "FAILED"
    return Unfinished(
        deployment.revision,
        failed,
        deployment.updated_at if is_revived and len(service.deployments) == 1 else began,
        built_in_waiting(service.configuration),
        deployment.running,
        deployment.desired,
        deployment.reason if failed or not events else events[-1],
    )
