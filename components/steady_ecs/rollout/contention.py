"""Other deployers. ECS has no compare-and-swap, so we wait for them, and look for them after each write."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from steady_ecs.errors import RefusedError, RemoteError, SteadyEcsError
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import Settings
from steady_ecs.rollout import revert
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live, deployment_id_of, describe_deployment, revision_of_record
from steady_ecs.rollout.state import Standing, Watch
from steady_ecs.rollout.watch import Watcher
from steady_ecs.text import printable


def refuse_if_held(service: ServiceView) -> None:
    if service.hold is not None:
        target = f"--cluster {service.id.cluster} --service {service.id.name}"
        raise RefusedError(
            f"{service.id} is on hold, so it was not changed: {printable(service.hold) or 'no reason was given'}\n"
            f"To end the hold: steady-ecs release {target}"
        )


def release_under_way(live: Live) -> Live | None:
    """The service as it will be if the deployment in progress completes."""
    primary = live.service.primary
    if live.service.controller != "ECS" or primary is None or primary.state != "IN_PROGRESS":
        return None
    coming = live.at(primary.revision, primary.id)
    return coming if coming.release else None


def watch_primary(service: ServiceView, before: Live, max_failed_tasks: int | None = None) -> Watch:
    assert service.primary is not None
    earlier = {found.id for found in (*service.deployments, *before.service.deployments)} | {
        before.deployment_id or ""
    }
    fallback = before.revision.arn if before.revision else None
    others = frozenset(earlier - {service.primary.id})
    return Watch(service.primary, others, fallback, max_failed_tasks, service.desired_count)


def wait_out(context: Context, live: Live, coming: Live, deadline: float) -> Standing:
    """Wait for someone else's deployment. FAILING means that it will not end by itself."""
    assert coming.revision is not None and live.service.primary is not None
    context.say(f"{live.service.id}: waiting for {describe_deployment(context.ecs, live.service.primary)}")
    watcher = Watcher(context, live.service, watch_primary(live.service, live), coming.revision)
    is_rollback = coming.deployment_id == live.deployment_id
    ecs_will_undo_it = live.service.rolls_back_by_itself and live.release is not None and not is_rollback

    def is_over(standing: Standing) -> bool:
        primary = watcher.service.primary
        if primary and primary.id == coming.deployment_id and primary.state != "IN_PROGRESS":
            return True
        return standing is not Standing.UNDER_WAY and not (standing is Standing.FAILING and ecs_will_undo_it)

    standing = watcher.until(is_over, deadline)
    if not is_over(standing):
        return Standing.UNDER_WAY
    return Standing.COMPLETE if standing is Standing.UNDER_WAY else standing


def overwritten(context: Context, before: ServiceView, after: ServiceView) -> tuple[str, str] | None:
    """The revision and id of a deployment that began between our last read and our write."""
    assert after.primary is not None
    known = {after.primary.id, *(found.id for found in before.deployments)}
    last_seen = before.primary
    for found in after.deployments:
        is_newer = last_seen is None or found.created_at >= last_seen.created_at
        if found.id not in known and found.state != "FAILED" and is_newer:
            return found.revision, found.id
    # One that had started no task yet may leave the list at once.
    with suppress(RemoteError):
        for record in context.ecs.service_deployments(after.id, "PENDING", "IN_PROGRESS", "STOPPED"):
            in_between = last_seen and last_seen.updated_at <= record["createdAt"] <= after.primary.created_at
            if in_between and deployment_id_of(record) not in known:
                return revision_of_record(context.ecs, record), deployment_id_of(record)
    return None


@contextmanager
def handing_back(context: Context, theirs: Live, changed: Settings) -> Iterator[None]:
    """If a release that we overwrote cannot be deployed together with our change, ours gives way."""
    try:
        yield
    except SteadyEcsError as error:
        if theirs.revision is None:
            raise
        try:
            revert.deploy_again(context, theirs, changed)
            result = "It is being deployed again, without this update's change."
        except SteadyEcsError as second:
            result = f"It could not be put back, so deploy it again. {second}"
        by = f" by {theirs.revision.registered_by}" if theirs.revision.registered_by else ""
        raise RefusedError(
            f"{theirs.service.id}: this update overwrote {theirs.revision.name}, which was released{by} at the "
            f"same moment. {result}\nThe two could not be deployed together: {error}"
        ) from None
