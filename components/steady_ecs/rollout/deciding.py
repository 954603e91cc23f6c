"""The actions that come before anything is written: read, decide, wait for others and check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from steady_ecs.errors import SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.one_off import OneOff
from steady_ecs.report.outcome import Cause, Diagnosis, Verdict
from steady_ecs.rollout import preflight
from steady_ecs.rollout.after_alarm import aftermath, wait_until_clear
from steady_ecs.rollout.attempt import MOST_RACES, Action, Attempt, Ending
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.facts import Abandoned, Decided, Deployed, Noted, Raced, WaitedForAlarms
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.lost_release import lost_release_notes
from steady_ecs.rollout.one_off import overrides_for
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.pauses import still_paused
from steady_ecs.rollout.plan import Plan, Step, deploys, is_barred_by_hold, next_step
from steady_ecs.rollout.preflight import Checked
from steady_ecs.rollout.read import describe_deployment, live_of, overwritten_release, read_again
from steady_ecs.rollout.state import DeploymentState
from steady_ecs.rollout.watch import Watcher, deadline_for, wait_out_pause, watch_others
from steady_ecs.rollout.watching import watching
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.threads import both


def read(context: Context, attempt: Attempt) -> Attempt:
    service = read_again(context.ecs, attempt.service)
    live = live_of(context.ecs, service, digests=not attempt.plan.is_way_back)
    return replace(attempt, service=service, live=live)


def decide(context: Context, attempt: Attempt) -> Attempt:
    if len(attempt.of(Raced)) > MOST_RACES:
        service = attempt.latest
        listed = "; ".join(describe_deployment(context.ecs, found) for found in service.deployments[:3])
        raise SupersededError(f"{service.id} keeps being deployed by someone else ({listed}).")
    attempt = _owing_again(attempt)
    if attempt.owed:
        return _build_on(context, attempt, attempt.owed)
    live, primary = attempt.live, attempt.live.service.primary
    is_abandoned = primary is not None and Abandoned(primary.id) in attempt.facts
    live = replace(live, coming=None) if is_abandoned else live
    plan = attempt.goal.plan(live)
    context.hide(plan.secrets)
    if is_abandoned:
        plan = replace(plan, stops=None)
    if plan.count is None and attempt.count_owed and not live.service.desired_count:
        plan = replace(plan, count=attempt.count_owed)
    step = next_step(live, plan)
    return replace(attempt, live=live, before=live, interrupted=None, plan=plan, step=step).noting(
        Decided(step)
    )


def _owing_again(attempt: Attempt) -> Attempt:
    """Makes a passed-over release owed again, if its successor has failed and ECS has returned to our deployment."""
    live, ours = attempt.live, attempt.of(Deployed)[-1:]
    if attempt.passed_over and ours and not live.coming and live.deployment_id == ours[0].deployment.id:
        return replace(attempt, owed=attempt.passed_over, passed_over=None).noting(*ours)
    return attempt


def _build_on(context: Context, attempt: Attempt, theirs: Live) -> Attempt:
    """Plans again on top of the release that our write overwrote."""
    assert attempt.deployed is not None
    ours = attempt.deployed.revision
    plan = replace(attempt.goal.plan(theirs), settings=attempt.plan.settings, count=attempt.plan.count)
    if theirs.revision and not differences(theirs.revision.definition, ours.definition):
        attempt = replace(attempt, plan=plan)  # It is our own release, so a failure must not return to it.
    elif theirs.deployment and theirs.deployment.state == "COMPLETED":
        before = replace(theirs, service=attempt.before.service, is_overwritten=False)
        attempt = replace(attempt, plan=plan, before=before, interrupted=None)
    else:
        attempt = replace(
            attempt, plan=plan, interrupted=theirs, before=_last_completed(context, attempt, theirs)
        )
    if differences(ours.definition, plan.definition) or attempt.latest.revision != ours.arn:
        return replace(attempt, live=theirs, step=Step.DEPLOY)
    return replace(watching(context, attempt, attempt.latest), owed=None, done=Action.DEPLOY)


def _last_completed(context: Context, attempt: Attempt, theirs: Live) -> Live:
    """What a failure returns to. A third release may have completed just before the one that we overwrote."""
    before, completed = attempt.before, theirs.service.last_completed
    if completed is None or completed.id == before.deployment_id or before.service.deployment(completed.id):
        return before
    found = overwritten_release(context.ecs, theirs.service, completed.revision, completed.id)
    return replace(found, service=before.service, is_overwritten=False)


def wait(context: Context, attempt: Attempt) -> Attempt:
    """Waits for somebody else's deployment to end."""
    live, options = attempt.live, attempt.options
    service, theirs = live.service, live.service.primary
    assert theirs is not None
    described = describe_deployment(context.ecs, theirs)
    deadline = attempt.wait_until or deadline_for(context, service, options)
    if context.clock.monotonic() >= deadline:
        summary = f"{described}, was still under way at the deadline"
        advice = "Let it finish, or stop it, then run this again."
        return attempt.ended(Ending(Verdict.TIMED_OUT, Diagnosis(Cause.DEADLINE, summary, advice)))
    if attempt.plan.starts_deployment and not options.despite_hold:
        refuse_if_held(service)
    context.say(f"{service.id}: waiting for {described}", Stage.WAITING)
    watcher = watch_others(context, live, deadline, attempt.called_off)
    if watcher.state is DeploymentState.FAILING:
        attempt = attempt.noting(Abandoned(theirs.id))
    if watcher.state is DeploymentState.PAUSED and not attempt.plan.replaces_paused:
        deadline += _get_past_pause(context, attempt, watcher)
    return replace(attempt, service=watcher.service, wait_until=deadline).from_the_top()


def _get_past_pause(context: Context, attempt: Attempt, watcher: Watcher) -> float:
    """Somebody else's deployment waits for a person. Returns the seconds for which the clock has stood still."""
    assert watcher.pause is not None
    if not attempt.options.waits_at_pause:
        raise still_paused(watcher.service, watcher.revision.arn, watcher.pause)
    return wait_out_pause(context, watcher)


def check(context: Context, attempt: Attempt) -> Attempt:
    live, plan = attempt.live, attempt.plan
    checked = checks(context, live, plan, attempt.step, attempt.options, attempt.goal.migrations)
    may_wait = checked.warnings and not attempt.of(WaitedForAlarms)
    if may_wait and (found := aftermath(context, live, plan)):
        wait_until_clear(context, live, plan, found)
        return attempt.noting(WaitedForAlarms()).from_the_top()
    for warning in (one for one in checked.warnings if Noted(one) not in attempt.facts):
        context.say(f"{attempt.service.id}: {warning}", must_stay=True)
    return replace(attempt, digests=checked.digests, wait_until=None).noting(
        *checked.warnings, *checked.notes
    )


def checks(
    context: Context,
    live: Live,
    plan: Plan,
    step: Step,
    options: RolloutOptions,
    migrations: Sequence[OneOff],
) -> Checked:
    """Everything that can refuse `step`. A dry run makes the same checks."""
    if is_barred_by_hold(plan, step) and not options.despite_hold:
        refuse_if_held(live.service)
    if plan.owners is not None or deploys(plan, step):  # Another member's change may call for the command.
        for command in migrations:
            overrides_for(command, plan.definition, plan.pipeline_containers)

    def of_step() -> Checked:
        if deploys(plan, step):
            return preflight.check(context, live, plan)
        return Checked(live.heading.digests if step is Step.RESUME else live.digests, ())

    checked, lost = both(of_step, lambda: [] if options.observes else lost_release_notes(context.ecs, live))
    return replace(checked, notes=(*checked.notes, *lost))
