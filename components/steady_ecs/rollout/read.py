"""Reads a service from ECS into a `Live`."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, NotFoundError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.pauses import pause_of
from steady_ecs.rollout.records import (
    Record,
    began_since,
    deployment_id_of,
    own_deployments,
    revision_of_record,
)
from steady_ecs.rollout.template import read_template
from steady_ecs.threads import both

_MOST_STALE_READS = 6


def read_live(ecs: Ecs, cluster: str, name: str) -> Live:
    return live_of(ecs, _active_service(ecs, cluster, name))


def read_again(ecs: Ecs, seen: ServiceView) -> ServiceView:
    """The service now. ECS's reads can lag its writes, so one that is older than `seen` is passed over."""
    latest = _active_service(ecs, seen.id.cluster, seen.id.name)
    return seen if latest.is_behind(seen) else latest


def read_until_shown(ecs: Ecs, seen: ServiceView, records: Sequence[Record]) -> ServiceView:
    """Reads the service again, a few times at most, while it lacks a deployment that ECS's history has listed."""
    for _ in range(_MOST_STALE_READS):
        if not any(began_since(record, seen) for record in records):
            break
        ecs.aws.clock.sleep(1)
        seen = read_again(ecs, seen)
    return seen


def past_stale_reads(ecs: Ecs, seen: ServiceView) -> ServiceView:
    """Reads the service until it shows every deployment in ECS's history, which lags less."""
    return read_until_shown(ecs, seen, own_deployments(ecs, seen))


def read_before_writing(ecs: Ecs, seen: ServiceView) -> ServiceView:
    """The service now, with any deployment that only ECS's history shows yet. A write would overwrite that one."""

    def listed() -> list[Record]:
        with suppress(AccessDeniedError):
            return own_deployments(ecs, seen)
        return []

    records, latest = both(listed, lambda: read_again(ecs, seen))
    return read_until_shown(ecs, latest, records)


def _active_service(ecs: Ecs, cluster: str, name: str) -> ServiceView:
    service = ecs.active_service(cluster, name)
    if service is None:
        raise NotFoundError(f"service {short_name(cluster)}/{name} does not exist in {ecs.aws.region}.")
    return service


def live_of(ecs: Ecs, service: ServiceView, *, digests: bool = True) -> Live:
    """Without `digests` it saves two calls for a service that runs a tag. `with_digests` makes them later."""
    return _read(ecs, unread(ecs, service), digests=digests)


def live_with_template(ecs: Ecs, service: ServiceView) -> Live:
    """Reads the template meanwhile, for a caller that is sure to need it."""
    start = unread(ecs, service)
    return both(lambda: _read(ecs, start, digests=True), lambda: start.template_if_any)[0]


def _read(ecs: Ecs, live: Live, *, digests: bool) -> Live:
    service, primary = live.service, live.service.primary
    if completed := service.last_completed:
        live = _at(ecs, live, completed.revision, completed.id)
    elif records := own_deployments(ecs, service, "SUCCESSFUL"):
        live = _at(ecs, live, revision_of_record(ecs, records[0]), deployment_id_of(records[0]))
    if service.is_active and service.controller == "ECS" and primary and primary.state == "IN_PROGRESS":
        coming = _at(ecs, live, primary.revision, primary.id)
        live = replace(live, coming=coming if coming.revision and coming.revision.is_release else None)
        live = replace(live, pause=pause_of(ecs, service))
    return with_digests(ecs, live) if digests else live


def unread(ecs: Ecs, service: ServiceView) -> Live:
    """The service with nothing more read yet. It is enough to ask for the template."""
    return Live(service, read_template=functools.cache(lambda: read_template(ecs, service)))


def overwritten_release(ecs: Ecs, service: ServiceView, revision: str, deployment_id: str) -> Live:
    """The service as if that deployment had completed. If its tasks cannot be read, their digests are unknown."""
    live = replace(_at(ecs, unread(ecs, service), revision, deployment_id), is_overwritten=True)
    with suppress(RemoteError):  # An overwritten release is better put back by its tag than not at all.
        return with_digests(ecs, live)
    return replace(live, reported={})


def with_digests(ecs: Ecs, live: Live) -> Live:
    """Add the digests that run under a tag, unless they were read already."""
    if live.reported is not None:
        return live
    coming = live.coming and with_digests(ecs, live.coming)
    return replace(live, reported=_reported_digests(ecs, live), coming=coming)


def _at(ecs: Ecs, known: Live, arn: str, deployment_id: str) -> Live:
    revision = known.revision if known.revision and known.revision.arn == arn else ecs.revision(arn)
    return Live(
        known.service,
        None if revision.is_template else revision,
        deployment_id,
        read_template=known.read_template,
    )


def _reported_digests(ecs: Ecs, live: Live) -> dict[str, tuple[str, ...]]:
    service = live.service
    counts = {name: Counter[str]() for name, found in live.released.items() if "@" not in found["image"]}
    if not counts or live.revision is None:
        return {}
    deployment = live.deployment
    for task in ecs.running_tasks(service.id) if service.is_active else []:
        is_ours = task["taskDefinitionArn"] == live.revision.arn and (
            not deployment or deployment.started(task)
        )
        for container in (
            task.get("containers", []) if is_ours and task.get("lastStatus") == "RUNNING" else ()
        ):
            if container["name"] in counts and container.get("imageDigest"):
                counts[container["name"]][container["imageDigest"]] += 1
    recorded = {} if all(len(found) == 1 for found in counts.values()) else _recorded_digests(ecs, live)
    return {name: _intended_first(counted, recorded.get(name)) for name, counted in counts.items()}


def _intended_first(counted: Counter[str], recorded: str | None) -> tuple[str, ...]:
    """Where tasks disagree, the digest that ECS holds the deployment to is meant, or else the commonest."""
    candidates = list(counted) or ([recorded] if recorded else [])
    return tuple(sorted(candidates, key=lambda digest: (digest != recorded, -counted[digest], digest)))


def _recorded_digests(ecs: Ecs, live: Live) -> dict[str, str]:
    """What ECS holds the deployment's later tasks to. It outlasts the tasks."""
    service = live.service
    prefix = service.arn.rpartition(":")[0]
    arn = f"{prefix}:service-revision/{service.id}/{short_name(live.deployment_id or '')}"
    with suppress(RemoteError):
        return {
            image["containerName"]: image["imageDigest"]
            for revision in ecs.service_revisions([arn])
            for image in revision.get("containerImages", [])
            if image.get("imageDigest")
        }
    return {}


def describe_deployment(ecs: Ecs, deployment: Deployment) -> str:
    """Names whoever registered its revision, which is the nearest that ECS has to a deployer."""
    author = None
    with suppress(RemoteError, NotFoundError):
        author = ecs.revision(deployment.revision).registered_by
    by = f", registered by {author}" if author else ""
    return f"deployment {deployment.id} of {short_name(deployment.revision)}{by}"
