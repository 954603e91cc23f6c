"""The actions that wait for ECS, and that end an attempt with what its tasks show."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.release.value import sequence_of
from steady_ecs.report.outcome import Cause, Diagnosis, Verdict
from steady_ecs.rollout import evidence
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE, Evidence, diagnose, only_host
from steady_ecs.rollout.facts import Followed, Wrote
from steady_ecs.rollout.pauses import end_pause
from steady_ecs.rollout.plan import Step
from steady_ecs.rollout.prepare import remove_start_tags
from steady_ecs.rollout.read import describe_deployment, past_stale_reads
from steady_ecs.rollout.records import deployment_id_of, own_deployments
from steady_ecs.rollout.serving import have_lasted
from steady_ecs.rollout.state import DeploymentState, is_alone, is_settled, is_stale
from steady_ecs.rollout.time_taken import with_time_taken
from steady_ecs.rollout.verification import Verification, verify
from steady_ecs.rollout.watch import Watcher, deadline_for, wait_out_pause, watch_others
from steady_ecs.text import plural


def watching(context: Context, attempt: Attempt, service: ServiceView, **details: Any) -> Attempt:
    """Begins to follow the primary deployment of `service`. `details` are the `Watcher`'s."""
    revision = attempt.live.revision if _is_for_another_controller(attempt) else attempt.revision
    assert revision is not None
    details |= {"max_failed_tasks": attempt.options.max_failed_tasks, "called_off": attempt.called_off}
    return replace(attempt, watcher=Watcher(context, service, attempt.before, revision, **details))


def watching_completed(context: Context, attempt: Attempt, *, must_serve: bool = False) -> Attempt:
    """Begins to follow a deployment that completed earlier. Tasks that have already stopped are not counted."""
    service = attempt.latest
    stopped = context.ecs.task_arns(service.id, "STOPPED")
    since = service.primary.updated_at if service.primary else None
    return watching(context, attempt, service, must_serve=must_serve, already_stopped=stopped, since=since)


def await_empty_start(context: Context, attempt: Attempt) -> Attempt:
    """Waits for the empty deployment to complete. Raising the count sooner would start old tasks too."""
    attempt = attempt if attempt.watcher else watching(context, attempt, attempt.service)
    attempt, watcher = replace(attempt, count_owed=attempt.plan.count), _watcher_of(attempt)

    def is_over(state: DeploymentState) -> bool:
        if (
            state is DeploymentState.PAUSED and watcher.pause
        ):  # ECS has used the hooks, though we left them out.
            end_pause(context.ecs, watcher.pause)
            return False
        return (
            is_alone(watcher.service)
            if state is DeploymentState.COMPLETE
            else state is not DeploymentState.UNDER_WAY
        )

    state = watcher.until(deadline_for(context, watcher.service, attempt.options), is_over)
    if state is DeploymentState.SUPERSEDED:
        return attempt.overtaken()
    return attempt if state is DeploymentState.COMPLETE else failed(context, attempt, state)


def await_surplus(context: Context, attempt: Attempt) -> Attempt:
    """Waits until the tasks above the desired count have stopped."""

    def surplus(service: ServiceView) -> int:
        return max(0, service.running_count - service.desired_count)

    if surplus(attempt.latest) and attempt.latest.primary:
        attempt = attempt if attempt.watcher else watching_completed(context, attempt)
        watcher = _watcher_of(attempt)
        deadline = context.clock.monotonic() + attempt.options.timeout
        watcher.until(
            deadline, lambda _: not (surplus(watcher.service) or is_stale(watcher.watch, watcher.service))
        )
        if left := surplus(watcher.service):
            diagnosis = Diagnosis(
                Cause.DEADLINE,
                f"{plural(left, 'task')} had not stopped at the deadline",
                "ECS goes on. Tasks wait for their target group's deregistration delay, and for scale-in protection.",
                tuple(found.message for found in watcher.obstacles[-1:]),
            )
            return attempt.ended(Ending(Verdict.TIMED_OUT, diagnosis))
    # A service that is scaled to 0 is done, even if a task crashed on the way.
    return attempt if attempt.latest.desired_count else attempt.ended(Ending(_success(attempt), tasks=0))


def watch(context: Context, attempt: Attempt) -> Attempt:
    """Follows the deployment to its end, and verifies its tasks."""
    revision = attempt.revision
    if attempt.watcher and attempt.waits:
        attempt = with_time_taken(context, _until_verified(context, attempt))
    elif attempt.watcher:
        attempt = attempt.ended(Ending(Verdict.STARTED))
    elif revision and revision.is_release and not _is_for_another_controller(attempt):
        return _confirm_running(context, attempt, revision)
    else:
        attempt = attempt.ended(Ending(Verdict.UNCHANGED))
    if not attempt.is_ok or attempt.ending is None or attempt.pause:
        return attempt
    if _is_for_another_controller(attempt):
        return attempt.ended(Ending(Verdict.REGISTERED))
    assert revision is not None
    if not revision.is_release:
        return attempt.ended(Ending(Verdict.AWAITING_IMAGE))
    remove_start_tags(
        context, revision, was_started=bool(attempt.plan.count), has_served=bool(attempt.ending.tasks)
    )
    return attempt


def failed(context: Context, attempt: Attempt, state: DeploymentState) -> Attempt:
    """Ends an attempt whose deployment is in `state`. UNDER_WAY means that time ran out."""
    watcher = _watcher_of(attempt)
    if state is DeploymentState.DELETED:
        cause = Cause.SERVICE_DELETED
        return attempt.ended(
            Ending(Verdict.FAILED, Diagnosis(cause, "the service was deleted", ADVICE[cause]))
        )
    if state is DeploymentState.SUPERSEDED:
        return superseded(context, attempt)
    timed_out = state is DeploymentState.UNDER_WAY
    found = evidence.gather(context, watcher, timed_out=timed_out)
    context.say(f"{watcher.service.id}: {watcher.revision.name} failed: {diagnose(found).summary}")
    return attempt.ended(
        Ending(Verdict.TIMED_OUT if timed_out else Verdict.FAILED, evidence=found, state=state)
    )


def superseded(context: Context, attempt: Attempt) -> Attempt:
    primary = attempt.latest.primary
    assert primary is not None
    summary = f"{describe_deployment(context.ecs, primary)}, took over. It was left alone"
    return attempt.ended(
        Ending(Verdict.SUPERSEDED, Diagnosis(Cause.SUPERSEDED, summary, ADVICE[Cause.SUPERSEDED]))
    )


def _confirm_running(context: Context, attempt: Attempt, revision: Revision) -> Attempt:
    """There is nothing to change, but an earlier run may have left tasks that are missing or keep crashing."""
    service, waits = attempt.service, attempt.options.wait != "none"
    must_serve = service.controller == "ECS" and service.desired_count > 0
    if waits and not is_settled(service):
        must_serve &= not attempt.plan.is_way_back
        return _until_verified(context, watching_completed(context, attempt, must_serve=must_serve))
    if attempt.plan.is_way_back:
        return attempt.ended(Ending(Verdict.SUCCEEDED))
    if not (
        service.desired_count or attempt.options.observes
    ):  # No task would show that our read has lagged.
        with suppress(AccessDeniedError):
            latest = past_stale_reads(context.ecs, service)
            if latest.revision != service.revision:
                return replace(attempt, service=latest).overtaken()
    found = _verify_tasks(context, service, revision, attempt.digests, service.primary)
    if found.mismatches and not found.is_unexplained:
        return attempt.ended(Ending(Verdict.FAILED, _wrong_image(found)))
    is_doubtful = waits and must_serve and (found.exiting or not found.have_lasted)
    if is_doubtful or (found.is_unexplained and is_settled(service)):
        attempt = _until_verified(context, watching_completed(context, attempt, must_serve=True))
        return (
            attempt.ended(replace(attempt.ending, verdict=_success(attempt)))
            if attempt.ending and attempt.is_ok
            else attempt
        )
    return attempt.noting(*found.unverified).ended(Ending(_success(attempt), tasks=found.tasks))


def _success(attempt: Attempt) -> Verdict:
    return Verdict.SUCCEEDED if attempt.of(Wrote) or attempt.deployed else Verdict.UNCHANGED


def _until_verified(context: Context, attempt: Attempt) -> Attempt:
    watcher, options = _watcher_of(attempt), attempt.options
    deadline = deadline_for(context, watcher.service, options)
    if options.observes:  # ECS's own circuit breaker gets the chance to end it.
        watcher = watch_others(context, attempt.live, deadline)
        attempt = replace(attempt, watcher=watcher)
    serving_is_enough = options.wait == "serving" or watcher.watch.must_serve
    has_mismatched = False
    while True:
        state = watcher.until(deadline, or_serving=serving_is_enough)
        if state is DeploymentState.PAUSED and attempt.passes_pauses:
            return attempt.watched_again(approving=watcher.pause)
        if state is DeploymentState.PAUSED and options.waits_at_pause:
            deadline += wait_out_pause(context, watcher)
            continue
        if state is DeploymentState.PAUSED:
            if paused := _at_pause(context, attempt):
                return paused
            state = DeploymentState.UNDER_WAY
            if context.clock.monotonic() < deadline:
                continue
        was_followed = state is DeploymentState.SUPERSEDED and _had_completed(context, attempt)
        if state is DeploymentState.SUPERSEDED and not was_followed and _can_try_again(context, attempt):
            return attempt.overtaken()
        if state is not DeploymentState.COMPLETE and not was_followed:
            return failed(context, attempt, state)
        if attempt.plan.is_way_back:
            return attempt.ended(Ending(Verdict.SUCCEEDED))
        only = watcher.watch.deployment if serving_is_enough or was_followed else None
        found = _verify_tasks(context, watcher.service, watcher.revision, attempt.digests, only)
        watcher.remember(found.described)
        # ECS counts a task as running for a while after it has crashed.
        if (found.exiting or found.is_unexplained) and not was_followed:
            if context.clock.monotonic() >= deadline:
                return failed(context, attempt, DeploymentState.UNDER_WAY)
            watcher.expect_serving()
            serving_is_enough = True
        elif not found.mismatches:
            tasks = None if was_followed and not found.tasks else found.tasks
            notes = (*found.unverified, *_survived(context, watcher))
            return attempt.noting(*notes).ended(Ending(Verdict.SUCCEEDED, tasks=tasks))
        elif has_mismatched:  # It must be seen twice: the list of tasks can lag.
            return attempt.ended(Ending(Verdict.FAILED, _wrong_image(found)))
        has_mismatched = bool(found.mismatches)


def _at_pause(context: Context, attempt: Attempt) -> Attempt | None:
    """Ends the attempt for now, once the new tasks are verified. None if one of them has just crashed."""
    watcher = _watcher_of(attempt)
    assert watcher.pause is not None
    if not watcher.pause.has_tasks:
        return attempt.ended(Ending(Verdict.PAUSED, pause=watcher.pause))
    found = _verify_tasks(
        context, watcher.service, watcher.revision, attempt.digests, watcher.watch.deployment
    )
    watcher.remember(found.described)
    if found.exiting or found.is_unexplained:
        return None
    if found.mismatches:
        return attempt.ended(Ending(Verdict.FAILED, _wrong_image(found)))
    return attempt.ended(Ending(Verdict.PAUSED, tasks=found.tasks, pause=watcher.pause))


def _can_try_again(context: Context, attempt: Attempt) -> bool:
    """Whether a deployment that took the place of the watched one is a reason to decide again, and not to give way."""
    if not (attempt.deployed or attempt.of(Wrote)):  # Nothing of ours was replaced. Our read was out of date.
        return not (attempt.of(Followed) or attempt.options.observes)
    primary = attempt.latest.primary
    if primary is None or attempt.deployed is None:
        return False
    # Somebody has restarted the service, or an older build overwrote our deployment and has put it back.
    is_ours_again = primary.revision == attempt.deployed.revision.arn and not attempt.plan.force
    return is_ours_again or is_on_an_older_build(context, attempt)


def is_on_an_older_build(context: Context, attempt: Attempt) -> bool:
    """Whether the service's primary deployment is that of a build with a lower sequence than ours."""
    sequence, primary = attempt.plan.sequence, attempt.latest.primary
    if sequence is None or primary is None:
        return False
    theirs, base = sequence_of(context.ecs.revision(primary.revision).tags), attempt.before.revision
    # Another tool's release has the sequence of the revision that it copied.
    return theirs is not None and theirs < sequence and theirs != sequence_of(base.tags if base else {})


def _had_completed(context: Context, attempt: Attempt) -> bool:
    """Whether ours completed with its tasks just before the next deployment began."""
    watcher = _watcher_of(attempt)
    ours = watcher.service.deployment(watcher.watch.deployment.id)
    if not attempt.deployed or watcher.watch.must_serve or not watcher.service.desired_count:
        return False
    if ours:
        return ours.state == "COMPLETED"
    successes = own_deployments(context.ecs, watcher.service, "SUCCESSFUL")
    return watcher.watch.deployment.id in map(deployment_id_of, successes)


def _verify_tasks(
    context: Context,
    service: ServiceView,
    revision: Revision,
    digests: Mapping[str, str],
    only: Deployment | None,
) -> Verification:
    """Raises if the tasks cannot be read: a rollout that was not seen running is no success."""
    if service.controller != "ECS":  # Its controller may keep another task set running.
        only = service.primary
    running = context.ecs.running_tasks(service.id)
    tasks = [task for task in running if only is None or only.started(task)]
    found = verify(
        tasks,
        revision.arn,
        digests,
        lambda name, actual: context.is_part_of(revision.containers[name], digests[name], actual),
        [name for name, found in revision.containers.items() if found.get("essential", True)],
    )
    newest = max((one.created_at for one in service.deployments), default=service.last_active)
    has_strangers = any(
        task["createdAt"] > newest and not any(one.started(task) for one in service.deployments)
        for task in running
    )
    is_unexplained = service.controller == "ECS" and (
        has_strangers or bool(service.desired_count and not found.tasks)
    )
    lasted = have_lasted(tasks, max(service.last_active, datetime.now(UTC)))
    return replace(found, have_lasted=lasted, is_unexplained=is_unexplained, described=tasks)


def _wrong_image(verification: Verification) -> Diagnosis:
    summary = "ECS reports a steady state, but not every task runs what was deployed"
    return Diagnosis(Cause.WRONG_IMAGE, summary, ADVICE[Cause.WRONG_IMAGE], verification.mismatches)


def _survived(context: Context, watcher: Watcher) -> list[str]:
    if not (failures := watcher.failures):
        return []
    host = only_host(Evidence(failures, instances=evidence.instances_of(context, watcher.service, failures)))
    where = f", on instance {host}" if host else ""
    return [f"{plural(len(failures), 'task')} failed on the way{where}: {failures[-1].reason}"]


def _is_for_another_controller(attempt: Attempt) -> bool:
    return attempt.step is Step.REGISTER or attempt.plan.offered is not None


def _watcher_of(attempt: Attempt) -> Watcher:
    assert attempt.watcher is not None
    return attempt.watcher
