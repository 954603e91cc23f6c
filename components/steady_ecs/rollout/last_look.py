"""What follows a success: the tasks must go on running, and the release must still be there when we look last."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.release.value import Release
from steady_ecs.rollout.attempt import MOST_RACES, Action, Attempt
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.facts import Followed, Stable
from steady_ecs.rollout.failures import failure_limit
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Step
from steady_ecs.rollout.read import live_of, past_stale_reads, read_again
from steady_ecs.rollout.state import DeploymentState
from steady_ecs.rollout.watch import deadline_for, watch_others
from steady_ecs.rollout.watching import failed, is_on_an_older_build, superseded, watching_completed

_GONE = (DeploymentState.ROLLING_BACK, DeploymentState.DELETED)


def stay_stable(context: Context, attempt: Attempt) -> Attempt:
    """Waits until `stable_for` has passed with all tasks running and none failing.

    Without that option it still looks once, because a service may have crashed while it waited for the others.
    """
    seconds, clock, service = attempt.options.stable_for, context.clock, attempt.latest
    if not (seconds or (attempt.deployed and attempt.watcher)) or service.primary is None:
        return attempt
    if seconds and attempt.revision and Stable(service.primary.id) not in attempt.facts:
        context.say(f"{service.id}: watching {attempt.revision.name} for {seconds:g} s more", Stage.WATCHING)
    else:
        seconds = 0
    attempt = attempt if attempt.watcher else watching_completed(context, attempt)
    watcher = attempt.watcher
    assert watcher is not None
    count, known = service.desired_count, len(watcher.failures)
    limit = known + (attempt.options.max_failed_tasks or min(max(count, 1), failure_limit(count, None)))
    first, calm_since = known, clock.monotonic()
    deadline = deadline_for(context, service, attempt.options) + seconds
    watcher.read_service()
    watcher.read_stopped_tasks()
    while (state := watcher.state) is not DeploymentState.SUPERSEDED:
        ours = watcher.service.deployment(watcher.watch.deployment.id)
        if not watcher.service.desired_count and len(watcher.failures) == first:
            return attempt.noting(*["its count is 0, so there was nothing to watch"] * bool(seconds))
        if state in _GONE or len(watcher.failures) >= limit:
            return failed(context, attempt, state if state in _GONE else DeploymentState.FAILING)
        if clock.monotonic() >= deadline:
            return failed(context, attempt, DeploymentState.UNDER_WAY)
        is_short = ours is None or ours.running < min(count, watcher.service.desired_count)
        if len(watcher.failures) > known or is_short:
            known, calm_since = len(watcher.failures), clock.monotonic()
        elif clock.monotonic() - calm_since >= seconds:
            return attempt.noting(Stable(watcher.watch.deployment.id))
        watcher.until(deadline, lambda _: True)
    return attempt


def look_last(context: Context, attempt: Attempt, *, is_proven: bool) -> Attempt:
    """Keeps a success only if what serves still meets the goal.

    If somebody has deployed our release again, as `restart` does, the attempt is reopened to verify those tasks.
    If their release is another one and only just begun, ours still counts, unless it `is_proven` by --verify or
    --stable-for, which they may have cut short.
    """
    verified = attempt.watcher.watch.deployment if attempt.watcher else attempt.service.primary
    attempt = _read_service(context, attempt)
    if is_proven and attempt.latest.is_active:
        attempt = _past_stale_reads(context, attempt)
    if attempt.watcher and attempt.watcher.state in _GONE:
        return failed(context, attempt, attempt.watcher.state)
    service = attempt.latest
    if attempt.ending and attempt.ending.tasks and not service.desired_count:
        attempt = attempt.ended(replace(attempt.ending, tasks=0))
    if verified is None or service.primary is None or service.primary.id == verified.id:
        return attempt
    if attempt.watcher and attempt.watcher.state is not DeploymentState.SUPERSEDED:
        return attempt  # A stale read.
    now = live_of(context.ecs, service)
    attempt = attempt.noting(Followed(service.primary))
    is_met = meets_goal(attempt, now.heading)
    if not is_met and len(attempt.of(Followed)) <= MOST_RACES and is_on_an_older_build(context, attempt):
        return attempt.overtaken()
    if now.coming and not is_proven and not _goes_back(attempt, now):
        # The reads since the last look may have been retried for minutes.
        attempt = _read_service(context, attempt)
        if (ours := attempt.latest.deployment(verified.id)) and ours.running:
            return attempt
    if not is_met or (now.is_stranded and not now.coming) or len(attempt.of(Followed)) > MOST_RACES:
        return superseded(context, attempt)
    if now.coming:
        watcher = watch_others(
            context, now, deadline_for(context, service, attempt.options), attempt.called_off
        )
        now = live_of(context.ecs, watcher.service)
    attempt = replace(attempt, service=now.service, watcher=None)
    if now.is_stranded or not meets_goal(attempt, now):
        return superseded(context, attempt)
    plan = replace(attempt.plan if attempt.deployed else attempt.goal.plan(now), count=None)
    return replace(
        attempt,
        live=now,
        plan=plan,
        step=Step.NOTHING,
        revision=now.revision,
        digests=now.digests,
        ending=None,
        done=Action.AWAIT_SURPLUS,
    )


def _read_service(context: Context, attempt: Attempt) -> Attempt:
    if attempt.watcher:
        attempt.watcher.read_service()
        return attempt
    return replace(attempt, service=read_again(context.ecs, attempt.service))


def _past_stale_reads(context: Context, attempt: Attempt) -> Attempt:
    """Somebody may have deployed in the proof's last seconds, which the service's own description can lag behind."""
    with suppress(AccessDeniedError):
        service = past_stale_reads(context.ecs, attempt.latest)
        if attempt.watcher:
            attempt.watcher.service = service
        return replace(attempt, service=service)
    return attempt


def meets_goal(attempt: Attempt, live: Live) -> bool:
    if live.revision is None:
        return False
    try:
        return live.revision == attempt.revision or not attempt.goal.plan(live).differences
    except RefusedError:
        return False


def _goes_back(attempt: Attempt, now: Live) -> bool:
    """Whether the deployment under way takes our release back, whichever tool began it."""
    coming, before = now.heading, attempt.before
    assert coming.revision is not None
    release = Release.of(coming.revision, coming.digests, None)
    is_tagged = attempt.revision is not None and release.rolled_back_from == attempt.revision.name
    if is_tagged or before.revision is None or attempt.deployed is None:
        return is_tagged
    return coming.revision.arn == before.revision.arn or release == Release.of(
        before.revision, before.digests, None
    )
