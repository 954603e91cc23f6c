"""An alarm goes on firing for a while after the deployment that set it off has been taken back.

ECS ignores all alarms in a deployment that starts meanwhile, so a retry of the bad release would go through.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta

from steady_ecs.aws import lookups
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.alarm import Alarm
from steady_ecs.model.diff import differences
from steady_ecs.model.revision import Revision
from steady_ecs.model.strategy import alarm_names
from steady_ecs.rollout.alarms import read_alarms
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.history import has_failed
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import AtPause, Plan
from steady_ecs.rollout.records import own_deployments, revision_of_record

_SECONDS_TO_CLEAR = 300
"""Enough for an alarm on one minute's requests, whose numbers come a few minutes late."""
_POLL_SECONDS = 15


@frozen
class Aftermath:
    alarms: list[Alarm]
    failed: Revision
    """The revision whose deployment set the alarms off."""

    def __str__(self) -> str:
        names = ", ".join(alarm.name for alarm in self.alarms)
        return f"alarm {names} still fires from the failed deployment of {self.failed.name}"


def aftermath(context: Context, live: Live, plan: Plan) -> Aftermath | None:
    """None for a restart or a way back, which must not be held up, and if the alarms cannot be read."""
    service = live.service
    names = alarm_names(plan.strategy or service.configuration)
    if not (names and service.desired_count) or plan.is_way_back or plan.at_pause is AtPause.PASS:
        return None
    with suppress(RemoteError):  # The checks say that the alarms could not be read.
        firing = [alarm for alarm in read_alarms(context.aws, names) if alarm.is_firing]
        # The newest deployment may be the one that took the failure back.
        for record in filter(has_failed, own_deployments(context.ecs, service)[:2] if firing else ()):
            latest = record.get("finishedAt", record["createdAt"]) + timedelta(seconds=_SECONDS_TO_CLEAR)
            if own := [one for one in firing if one.since and record["createdAt"] <= one.since <= latest]:
                return Aftermath(own, context.ecs.revision(revision_of_record(context.ecs, record)))
    return None


def wait_until_clear(context: Context, live: Live, plan: Plan, found: Aftermath) -> None:
    """If the alarms keep firing, the release that set them off is refused. Any other may be the fix, and goes on."""
    context.say(f"{live.service.id}: waiting, because {found}", Stage.WAITING, must_stay=True)
    deadline = context.clock.monotonic() + _SECONDS_TO_CLEAR
    while context.clock.monotonic() < deadline:
        context.clock.sleep(_POLL_SECONDS)
        if not any(one.is_firing for one in read_alarms(context.aws, [one.name for one in found.alarms])):
            return
    is_retry = not differences(found.failed.definition, plan.definition)
    if is_retry and not all(_is_about_what_serves(context, live, alarm) for alarm in found.alarms):
        raise RefusedError(
            f"{live.service.id}: {found}, so nothing would take that release back a second time. "
            "Deploy it once the alarm has cleared, or deploy a fix."
        )


def _is_about_what_serves(context: Context, live: Live, alarm: Alarm) -> bool:
    """Whether an alarm that goes on firing counts the errors of tasks that serve, not of the failed deployment."""
    attached = (arn for arns, _ in live.service.target_groups for arn in arns)
    groups = (arn for arn in attached if arn.rpartition(":")[2] == alarm.target_group)
    with suppress(RemoteError):
        return alarm.is_on_errors and any(lookups.target_health(context.aws, arn) for arn in groups)
    return False
