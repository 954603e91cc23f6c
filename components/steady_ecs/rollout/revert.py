"""Takes a failed deployment back."""

from __future__ import annotations

from contextlib import suppress

from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.model.names import START_COUNT_TAG
from steady_ecs.model.revision import Revision, containers_of, floats, mark_placeholder, pin
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import Settings, restoring, settings_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live, deployment_id_of
from steady_ecs.rollout.state import is_settled
from steady_ecs.rollout.watch import POLL_SECONDS, Watcher


def roll_back(context: Context, watcher: Watcher, before: Live, changed: Settings) -> str | None:
    """Returns the revision that the service is sent back to, or None if the deployment is no longer ours."""
    assert before.revision is not None
    service, ours = watcher.service.id, watcher.watch.deployment.id
    # Whether ECS can return to a deregistered revision is not documented, so it is not asked to.
    if context.ecs.revision(before.revision.arn).active:
        with suppress(RemoteError):  # Denied, not listed yet, or already over: deploy the old revision.
            for record in context.ecs.service_deployments(service, "PENDING", "IN_PROGRESS"):
                if deployment_id_of(record) == ours:
                    context.ecs.roll_back(record["serviceDeploymentArn"])
                    return before.revision.arn
    target = _deployable(context, before)
    watcher.read_service()
    if not _is_primary(watcher):
        return None
    _deploy(context, before, target, changed)
    return target.arn


def deploy_again(context: Context, before: Live, changed: Settings) -> ServiceView:
    """Puts back someone else's release, and the settings that we changed over it."""
    return _deploy(context, before, _deployable(context, before), changed)


def _deploy(context: Context, before: Live, target: Revision, changed: Settings) -> ServiceView:
    settings = restoring(settings_of(before.service), changed)
    return context.ecs.update_service(
        before.service.id, taskDefinition=target.arn, forceNewDeployment=True, **settings
    )


def _deployable(context: Context, before: Live) -> Revision:
    """The old revision, or a copy if it was deregistered or one of its tags has moved."""
    assert before.revision is not None
    current = context.ecs.revision(before.revision.arn)
    definition = current.copy()
    for name, container in containers_of(definition).items():
        if "@" in container["image"] or floats(container) or not (running := before.running(name)):
            continue
        with suppress(SteadyEcsError):
            if context.is_among(container, context.digest(container), running):
                continue
        pin(container, min(running))
    if current.active and definition == current.definition:
        return current
    return context.ecs.register(definition, before.revision.user_tags)


def park(context: Context, watcher: Watcher) -> None:
    """With nothing to go back to, stop the tasks on a revision that will not pass for a release."""
    definition = watcher.revision.copy()
    for container in containers_of(definition).values():
        mark_placeholder(container)
    tags = watcher.revision.user_tags | {START_COUNT_TAG: str(watcher.service.desired_count)}
    parked = context.ecs.register(definition, tags)
    watcher.read_service()
    primary = watcher.service.primary
    if _is_primary(watcher) or (primary and primary.id in watcher.watch.earlier):
        context.ecs.update_service(watcher.service.id, taskDefinition=parked.arn, desiredCount=0)


def await_rest(context: Context, watcher: Watcher, deadline: float) -> bool:
    """Wait until the service has settled on something other than our deployment."""
    began = watcher.watch.deployment.created_at
    while True:
        primary = watcher.service.primary
        moved_on = primary and not _is_primary(watcher) and primary.updated_at > began
        if moved_on and is_settled(watcher.service):
            return True
        stalled = primary and moved_on and primary.state == "FAILED"
        if stalled or not watcher.service.is_active or context.clock.monotonic() >= deadline:
            return False
        context.clock.sleep(POLL_SECONDS)
        watcher.read_service()


def _is_primary(watcher: Watcher) -> bool:
    """Also true of a read so stale that it does not show our deployment yet."""
    primary, ours = watcher.service.primary, watcher.watch.deployment
    if primary is None:
        return False
    is_stale = primary.id in watcher.watch.earlier and primary.updated_at <= ours.created_at
    return primary.id == ours.id or is_stale
