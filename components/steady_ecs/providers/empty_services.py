"""The part of Replacement that deletes the empty services which a killed update has left."""

from __future__ import annotations

from typing import Any

from steady_ecs.errors import RefusedError
from steady_ecs.model.names import ATTEMPT_TAG
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import run
from steady_ecs.providers.host import is_known, say
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.up.last_run import is_unused

_SECONDS_TO_DRAIN = 600


def derive(olds: dict[str, Any], news: dict[str, Any], replacing: run.Replacing) -> dict[str, Any]:
    """Replacement's input `attempt`, which becomes a tag of the service."""
    service = run.service_run(news)
    live = service.last_run.live
    attempt = olds.get("attempt") or (live and live.service.tags.get(ATTEMPT_TAG))
    if live and is_known(news["connection"]) and _may_be_unrecorded(run.context_of(news), service, live):
        replacing.unrecorded = live.service
        say(
            service.owner,
            f"{live.service.id} has never run a task, and an update that was cut short may have left it out of "
            "Pulumi's state. It is deleted and created again, which loses nothing.",
        )
        attempt = f"{live.service.described['createdAt'].timestamp():.3f}"
    return {"attempt": attempt} if attempt else {}


def _may_be_unrecorded(context: Context, service: run.ServiceRun, live: Live) -> bool:
    """Whether an update may have been killed after ECS had created this service, and before Pulumi had recorded it.

    Pulumi's attempts to create the service would then always fail, and no provider can see what Pulumi has recorded.
    So the empty service is deleted and the attempt tag is changed, which makes Pulumi create the service whether it
    was recorded or not. A revision that is newer than the service shows that a rollout began, so it was recorded.
    """
    last_run = service.last_run
    if not is_unused(live) or live.service in last_run.unused or service.declared.is_protected:
        return False
    newest = context.ecs.newest_revision(last_run.record.family)
    return not (
        newest and newest.registered_at and newest.registered_at >= live.service.described["createdAt"]
    )


def to_delete(service: run.ServiceRun) -> list[ServiceView]:
    unrecorded = service.replacing.unrecorded if service.replacing else None
    return [*service.last_run.unused, *([unrecorded] if unrecorded else [])]


def delete(news: dict[str, Any]) -> None:
    if unused := to_delete(run.service_run(news)):
        context = run.context_of(news, writing=True)
        for service in unused:
            _delete(context, service)


def _delete(context: Context, service: ServiceView) -> None:
    """Without `force`, ECS refuses if anyone has given the service tasks since it was read."""
    cluster, name = service.id.cluster, service.id.name
    context.say(f"{service.id}: deleting this service, which an unfinished update left empty")
    context.ecs.call(f"delete service {service.id}", "delete_service", cluster=cluster, service=name)
    give_up_at = context.clock.monotonic() + _SECONDS_TO_DRAIN
    while (found := context.ecs.service(cluster, name)) and found.described["status"] != "INACTIVE":
        if context.clock.monotonic() >= give_up_at:
            raise RefusedError(f"{service.id} is still being deleted. Run this again when it is gone.")
        context.clock.sleep(5)
