"""Reduces what ECS says about one service to the little that a scan keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from steady_ecs.aws.ecs import Task
from steady_ecs.fleet.model import Role, ScannedService, Unfinished, Use
from steady_ecs.model.identity import place_of
from steady_ecs.model.needs import Dependency, Kind, needs_of
from steady_ecs.model.revision import Revision, credentials_of, floats, image_if_valid, tagged_image
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.model.strategy import built_in_waiting
from steady_ecs.release.member import Member, PastDeployment
from steady_ecs.rollout.verification import digests_by_container


@dataclass(frozen=True, slots=True)
class Outline:
    """A revision, reduced to what its tasks need."""

    active: bool = True
    uses: tuple[Use, ...] = ()
    malformed: tuple[str, ...] = ()
    dependencies: tuple[Dependency, ...] = ()


@dataclass(frozen=True)
class Past:
    """What a scan takes from a service's history."""

    digests: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By deployment and container: what ECS holds the tasks to."""
    releases: Sequence[tuple[Role, PastDeployment]] = ()
    """The releases that the service may need again."""
    member: Member | None = None
    """Kept only for a service that may be rolled back together with others."""
    joint_names: frozenset[str] = frozenset()
    """Its application, and the ids of its latest joint releases."""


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
                credentials=credentials_of(container),
            )
        )
    dependencies: tuple[Dependency, ...] = ()
    if revision.released and revision.arn.startswith("arn:"):
        released = revision.definition | {"containerDefinitions": list(revision.released.values())}
        dependencies = tuple(needs_of(released, *place_of(revision.arn)))
    return Outline(revision.active, tuple(uses), tuple(malformed), dependencies)


def slim_task(task: Task) -> Task:
    kept = {key: task.get(key) for key in ("taskDefinitionArn", "startedBy")}
    containers = [
        {key: container.get(key) for key in ("name", "imageDigest")}
        for container in task.get("containers", [])
    ]
    return kept | {"containers": containers}


def uses_in(
    outline: Outline, role: Role, tasks: Sequence[Task] = (), recorded: Mapping[str, str] | None = None
) -> list[Use]:
    """A reference's own digest counts first, then what its tasks report, then what ECS recorded."""
    reported = digests_by_container(tasks)
    uses = []
    for use in outline.uses:
        known = use.digests or reported.get(use.container, frozenset())
        if not known and recorded and use.container in recorded and not use.floats:
            known = frozenset({recorded[use.container]})
        uses.append(replace(use, role=role, digests=known))
    return uses


def survey(
    service: ServiceView,
    tasks: Sequence[Task],
    past: Past,
    read: Callable[[str], Outline],
    recent: Sequence[str],
) -> ScannedService:
    """`recent` are revisions that count as needed, whether or not they ever ran."""
    live = [one for one in service.deployments if one.is_primary or _has_tasks(one)]
    uses, revisions = [], {one.revision for one in live}
    for deployment in live:
        own = [task for task in tasks if deployment.started(task)]
        uses += uses_in(read(deployment.revision), Role.RUNNING, own, past.digests.get(deployment.id))
    strays = [task for task in tasks if not any(deployment.started(task) for deployment in live)]
    uses += uses_of_tasks(strays, read)
    revisions |= {task["taskDefinitionArn"] for task in strays}
    for revision in recent:
        uses += uses_in(read(revision), Role.RECENT)
    primary = service.primary
    outline = read(primary.revision) if primary else Outline()
    arns = [arn for pair, _ in service.target_groups for arn in pair]
    groups = [Dependency(Kind.TARGET_GROUP, arn, *service.id.place, f"target group {arn}") for arn in arns]
    scanned = ScannedService(
        service.id,
        primary.revision if primary else None,
        service.desired_count,
        tuple(dict.fromkeys(uses)),
        frozenset(revisions.union(recent)),
        service.controller,
        is_inactive=not outline.active,
        lacks=_missing_safeguard(service),
        unfinished=_unfinished(service),
        malformed=outline.malformed,
        dependencies=(*outline.dependencies, *groups),
    )
    return with_releases(scanned, past.releases)


def with_releases(service: ScannedService, releases: Sequence[tuple[Role, PastDeployment]]) -> ScannedService:
    """Adds past releases that it may need again."""
    uses = (
        use
        for role, past in releases
        for use in uses_in(outline_of(past.revision), role, recorded=past.digests)
    )
    return replace(
        service,
        uses=tuple(dict.fromkeys([*service.uses, *uses])),
        revisions=service.revisions.union(past.revision.arn for _, past in releases),
    )


def uses_of_tasks(tasks: Iterable[Task], read: Callable[[str], Outline]) -> list[Use]:
    uses = (use for task in tasks for use in uses_in(read(task["taskDefinitionArn"]), Role.RUNNING, [task]))
    return list(dict.fromkeys(uses))


def _has_tasks(deployment: Deployment) -> bool:
    is_starting = deployment.state == "IN_PROGRESS" and deployment.desired > 0
    return is_starting or deployment.running + deployment.pending > 0


def _missing_safeguard(service: ServiceView) -> str | None:
    is_classic = any(one.get("loadBalancerName") for one in service.described.get("loadBalancers", []))
    if is_classic or not service.is_rolling or service.rolls_back_by_itself:
        return None
    breaker = service.configuration.get("deploymentCircuitBreaker", {})
    return "rollback" if breaker.get("enable") else "breaker"


def _unfinished(service: ServiceView) -> Unfinished | None:
    if service.controller == "ECS":
        waiting = [one for one in service.deployments if one.is_primary and one.state != "COMPLETED"]
    else:
        waiting = [one for one in service.deployments if one.running < one.desired]
    if not waiting:
        return None
    deployment = waiting[0]
    began = max(one.created_at for one in service.deployments)
    # ECS reuses an old deployment for a rollback, and a task set outlives its tasks: count from the last update.
    is_revived = deployment.mentions_rollback or "rolloutState" not in deployment.described
    events = service.events_since(began)
    failed = deployment.state == "FAILED"
    return Unfinished(
        deployment.revision,
        failed,
        deployment.updated_at if is_revived and len(service.deployments) == 1 else began,
        built_in_waiting(service),
        deployment.running,
        deployment.desired,
        deployment.reason if failed or not events else events[-1],
    )
