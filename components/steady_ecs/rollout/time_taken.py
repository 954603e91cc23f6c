"""Notes on an attempt where its time went."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from steady_ecs.errors import RemoteError
from steady_ecs.model.strategy import alarm_names, built_in_waiting
from steady_ecs.report.timings import Phase, Timings
from steady_ecs.rollout.attempt import Attempt
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.facts import Spent, Watched
from steady_ecs.rollout.plan import Step
from steady_ecs.rollout.slow_settings import slow_settings
from steady_ecs.rollout.timings import Timeline, last_stamp
from steady_ecs.rollout.watch import Watcher


def with_time_taken(context: Context, attempt: Attempt) -> Attempt:
    """Adds the timings of a deployment that has just been watched to its end, or to a pause."""
    watcher, ending = attempt.watcher, attempt.ending
    if (
        not (watcher and ending and attempt.deployed and attempt.latest.desired_count)
        or attempt.plan.is_way_back
    ):
        return attempt
    if ending.evidence:  # Nothing has read the tasks that are still starting.
        with suppress(RemoteError):
            watcher.remember(context.ecs.tasks_started_by(watcher.service.id, watcher.watch.deployment.id))
    service, timeline = watcher.service, _timeline(watcher, is_joined=attempt.step is Step.RESUME)
    has_had_traffic = not (
        attempt.pause or watcher.watch.must_serve or watcher.failures or service.is_rolling
    )
    seconds = timeline.phases(
        strategy_waits=built_in_waiting(service) * has_had_traffic,
        bakes_last=service.is_rolling and bool(alarm_names(service.configuration)),
        paused=watcher.seconds_paused,
    )
    notes = slow_settings(context, service, attempt.before.revision, watcher.revision, timeline, seconds)
    return attempt.noting(Watched(seconds, tuple(() if watcher.failures else notes)))


def _timeline(watcher: Watcher, *, is_joined: bool) -> Timeline:
    """Of a deployment that began before this run, only the part that this run has watched counts."""
    watched, deployment = timedelta(seconds=watcher.seconds_watched), watcher.watch.deployment
    new = [task for task in watcher.tasks.values() if deployment.started(task)]
    old = [
        task
        for task in watcher.tasks.values()
        if task.get("stopCode") == "ServiceSchedulerInitiated"
        and task.get("stoppingAt", watcher.since) > watcher.since
        and not deployment.started(task)
    ]
    ours = watcher.service.deployment(deployment.id)
    if ours and ours.state == "COMPLETED" and not watcher.watch.must_serve:
        ended = ours.updated_at
    else:
        ended = last_stamp(
            [*new, *old], watcher.service.last_active if is_joined else watcher.since + watched
        )
    return Timeline(max(watcher.since, ended - watched) if is_joined else watcher.since, ended, new, old)


def timings_of(attempt: Attempt, everyone: Sequence[Attempt]) -> Timings:
    """Every service has waited for each migration of the release."""
    seconds = dict.fromkeys(Phase, 0.0)
    for fact in attempt.of(Watched)[-1:]:
        seconds |= fact.seconds
    for one in everyone:
        for spent in one.of(Spent):
            seconds[spent.phase] += spent.seconds * (one is attempt or spent.phase is Phase.MIGRATION)
    return {phase.value: round(taken, 1) for phase, taken in seconds.items()}
