"""The facts about a service that every form of `status` shows."""

from __future__ import annotations

from steady_ecs.frozen import frozen
from steady_ecs.model.hold import Holder
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.names import ROLLBACK_TAG
from steady_ecs.model.pause import Pause
from steady_ecs.report.outcome import Diagnosis
from steady_ecs.rollout.live import Live


@frozen
class RolloutStatus:
    deployment: str
    revision: str
    state: str
    reason: str
    running: int
    desired: int
    is_rollback: bool
    pause: Pause | None


@frozen
class Standing:
    service: ServiceId
    application: str | None
    revision: str | None
    """The last one that completed."""
    desired: int
    running: int
    hold: str | None
    held: Holder | None
    rollout: RolloutStatus | None
    diagnosis: Diagnosis | None
    """Why tasks are missing or failing."""


def standing_of(live: Live, diagnosis: Diagnosis | None, *, after_failure: bool = False) -> Standing:
    """With `after_failure`, a deployment that is under way is known to take a failed one back."""
    service = live.service
    return Standing(
        service.id,
        service.application,
        live.revision.arn if live.revision else None,
        service.desired_count,
        service.running_count,
        service.hold,
        service.holder,
        _rollout_of(live, after_failure),
        diagnosis,
    )


def _rollout_of(live: Live, after_failure: bool) -> RolloutStatus | None:
    """To ECS, `steady-ecs rollback` is a deployment like any other. Its revision's tag says what it is."""
    primary, coming = live.service.primary, live.coming.revision if live.coming else None
    if primary is None or primary.state == "COMPLETED":
        return None
    # Other tools copy the tag from the revision before.
    is_ours = bool(
        coming
        and live.revision
        and coming.tags.get(ROLLBACK_TAG) not in (None, live.revision.tags.get(ROLLBACK_TAG))
    )
    is_rollback = primary.state != "FAILED" and (live.is_rolling_back or is_ours or after_failure)
    return RolloutStatus(
        primary.id,
        primary.revision,
        primary.state,
        primary.reason,
        primary.running,
        primary.desired,
        is_rollback,
        live.pause,
    )
