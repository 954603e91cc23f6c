"""Reads whether a deployment is paused, and continues it."""

from __future__ import annotations

from contextlib import suppress

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, RefusedError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.pause import Pause, ways_on
from steady_ecs.model.service import ServiceView
from steady_ecs.model.strategy import pauses
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.records import read_record, record_arn


def may_be_paused(service: ServiceView) -> bool:
    primary = service.primary
    return primary is not None and primary.state == "IN_PROGRESS" and pauses(service.configuration)


def pause_of(ecs: Ecs, service: ServiceView) -> Pause | None:
    """The pause at which the primary deployment waits, if any. It costs no call for a service without a pause hook."""
    if service.primary and may_be_paused(service):
        with suppress(AccessDeniedError):
            record = read_record(ecs, record_arn(ecs, service, service.primary.id))
            return Pause.of(record) if record else None
    return None


def refuse_if_paused(live: Live) -> None:
    """Called before a service is replaced, which would drop its paused deployment."""
    if live.pause:
        raise still_paused(live.service, live.service.revision or "", live.pause)


def still_paused(service: ServiceView, revision: str, pause: Pause) -> RefusedError:
    ways = "\n".join(ways_on([service], revision, as_application=True))
    return RefusedError(f"{service.id}: {short_name(revision)} is {pause}. End that first.\n{ways}")


def end_pause(ecs: Ecs, pause: Pause) -> None:
    """Continues the deployment. It is no error if somebody else, or a retry of our call, has done so first."""
    for hook in pause.hooks:
        try:
            ecs.call(
                "continue the deployment",
                "continue_service_deployment",
                serviceDeploymentArn=pause.deployment,
                hookId=hook,
                action="CONTINUE",
            )
        except RemoteError:
            record = read_record(ecs, pause.deployment)
            if (still := record and Pause.of(record)) and hook in still.hooks:
                raise
