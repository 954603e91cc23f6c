"""The one loop. The package's docstring has the whole picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Event

from steady_ecs.errors import RefusedError, SteadyEcsError, SupersededError
from steady_ecs.model.pause import is_last_before_traffic
from steady_ecs.model.service import ServiceView
from steady_ecs.report.outcome import Cause, Diagnosis, Outcome, Verdict
from steady_ecs.report.report import Report
from steady_ecs.report.timings import Phase
from steady_ecs.rollout import changing, deciding, going_back, last_look, migration, prepare, watching
from steady_ecs.rollout.attempt import MOST_RACES, Action, Attempt, Ending, next_action
from steady_ecs.rollout.conclusion import conclude
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.endings import record_endings
from steady_ecs.rollout.facts import (
    Continued,
    Fact,
    MigrationEnded,
    MigrationStarted,
    Overwrote,
    PutBack,
    Spent,
    Stays,
)
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import AtPause, Forecast, Goal, Planner, is_due, waits_for_others
from steady_ecs.rollout.watch import CalledOff
from steady_ecs.threads import as_one_error, each

Work = Callable[[Context, Attempt], Attempt]
Verify = Callable[[Sequence[ServiceView]], Diagnosis | None]
"""Runs when every service serves or is paused. It gets the paused services, and returns why the release is bad."""
_CALLED_OFF = Ending(Verdict.FAILED, is_called_off=True)
_NOT_REACHED = replace(_CALLED_OFF, is_waiting=True)


def roll_out_one(context: Context, live: Live, plan: Planner, options: RolloutOptions) -> Outcome:
    migrations = [options.before_rollout] if options.before_rollout else []
    return roll_out(context, [Goal(live, plan, migrations)], options).alone()


def roll_out(
    context: Context,
    goals: Sequence[Goal],
    options: RolloutOptions,
    verify: Verify | None = None,
    *,
    as_one: bool = True,
) -> Report:
    """Raises only while nothing has been done. Unless they go `as_one`, a failure leaves the other services alone."""
    called_off = Event() if as_one else None
    attempts = [Attempt.at(context, goal, options, called_off) for goal in goals]
    return carry_through(attempts, verify=verify, as_one=as_one)[1]


def carry_through(
    attempts: Sequence[Attempt],
    earlier: Sequence[Attempt] = (),
    *,
    verify: Verify | None = None,
    as_one: bool = True,
) -> tuple[list[Attempt], Report]:
    """`earlier` are the services that the same release has already reached. A failure takes them back too."""
    attempts = _get_ready(attempts)
    failure, is_unverified = None, verify is not None
    if any(one.ending for one in attempts):
        attempts = [*each(_go_back_with_the_others, earlier), *attempts]
    else:
        attempts = _without_deferred(attempts)
        attempts = [*earlier, *_carry_out(_with_some_waiting(attempts) if as_one else attempts)]
        attempts, failure, is_verified = _through_pauses(attempts, verify)
        is_unverified &= not is_verified
        if verify and is_unverified and all(one.serves for one in attempts):
            (attempts, failure), is_unverified = _verified(attempts, verify), False
        if failure is None and any(one.options.wait != "none" for one in attempts):
            attempts = _confirm(attempts, is_verified=verify is not None)
        _raise_if_nothing_was_done(attempts)
        if failure or (as_one and len(attempts) > 1 and any(map(spoils_the_release, attempts))):
            attempts = each(_go_back_with_the_others, attempts)
        if failure or not all(one.is_ok for one in attempts):
            attempts = [one.ended(_NOT_REACHED) if one.is_waiting else one for one in attempts]
    _raise_if_nothing_was_done(attempts)
    report = conclude(attempts, failure, is_unverified=is_unverified, as_one=as_one)
    return attempts, record_endings(attempts, report)


def take_back(attempts: Sequence[Attempt], why: Diagnosis) -> Report:
    """For a release that has reached these services, and has failed outside the loop."""
    attempts = each(_go_back_with_the_others, attempts)
    return record_endings(attempts, conclude(attempts, why, is_unverified=False, as_one=True))


def advance(attempt: Attempt, until: Action | None = None) -> Attempt:
    """Takes each next action, until the attempt has ended or has come to `until` or a later action."""
    while (action := next_action(attempt)) and (until is None or action < until):
        attempt = _try(_ACTIONS[action], replace(attempt, done=action))
    return attempt


def _try(work: Work, attempt: Attempt) -> Attempt:
    try:
        if attempt.called_off and attempt.called_off.is_set() and not (attempt.ending or attempt.owed):
            raise CalledOff
        return work(attempt.context, attempt)
    except CalledOff:
        return attempt.ended(_CALLED_OFF)
    except SteadyEcsError as error:
        return attempt.ended(Ending.of_error(error))


def _timed(phase: Phase, work: Work) -> Work:
    def timed(context: Context, attempt: Attempt) -> Attempt:
        began = context.clock.monotonic()
        return work(context, attempt).noting(Spent(phase, context.clock.monotonic() - began))

    return timed


def _verified(attempts: Sequence[Attempt], verify: Verify) -> tuple[list[Attempt], Diagnosis | None]:
    clock = attempts[0].context.clock
    began = clock.monotonic()
    failure = verify([one.latest for one in attempts if one.pause])
    return [one.noting(Spent(Phase.VERIFY, clock.monotonic() - began)) for one in attempts], failure


def _get_ready(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Checks all, then registers all, then runs each migration. No service is touched."""
    while True:
        for stop_at in (Action.PREPARE, Action.MIGRATE):
            attempts = each(partial(advance, until=stop_at), attempts)
            if any(one.ending for one in attempts):
                return attempts
            attempts = [_asked_to_migrate(one, attempts) for one in attempts]
        first = next((one for one in attempts if next_action(one) is Action.MIGRATE), None)
        if first is None:
            return list(attempts)
        migrated = _try(_ACTIONS[Action.MIGRATE], first)
        if migrated.ending:
            return [migrated if one is first else one for one in attempts]
        # The migration took time, so every service decides again.
        attempts = [migrated if one is first else one.from_the_top() for one in attempts]


def _asked_to_migrate(attempt: Attempt, attempts: Sequence[Attempt]) -> Attempt:
    """Notes on `attempt` which of its migrations any service of the release needs."""
    needed = (
        command
        for command in attempt.goal.migrations
        if attempt.goal.migrates_for_others and any(is_due(command, one.step, one.plan) for one in attempts)
    )
    return replace(attempt, needed_by_others=tuple(needed))


def _without_deferred(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Drops the deferred services. The first remaining service reports their migrations."""
    first, *others = (one for one in attempts if not one.goal.is_deferred)
    facts = (fact for one in attempts if one.goal.is_deferred for fact in one.facts)
    return [first.noting(*filter(_is_about_migration, facts)), *others]


def _is_about_migration(fact: Fact) -> bool:
    is_its_time = isinstance(fact, Spent) and fact.phase is Phase.MIGRATION
    return is_its_time or isinstance(fact, MigrationStarted | MigrationEnded)


def _with_some_waiting(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Sets aside each service that must not be deployed until the others continue from their pause."""
    everyone = [Forecast(one.step, one.step, one.live, one.plan) for one in attempts]
    verdict = Verdict.STARTED if attempts[0].options.wait == "none" else Verdict.PAUSED
    return [
        one.ended(Ending(verdict, is_waiting=True)) if waits_for_others(own, everyone) else one
        for one, own in zip(attempts, everyone, strict=True)
    ]


def _carry_out(
    attempts: Sequence[Attempt], work: Work = lambda _, attempt: advance(attempt)
) -> list[Attempt]:
    """Does `work` for all at once. One that fails calls the others off, and goes back without waiting for them."""

    def carry_out(attempt: Attempt) -> Attempt:
        attempt = _try(work, attempt) if attempt.serves or not attempt.ending else attempt
        if attempt.called_off and spoils_the_release(attempt):
            attempt.called_off.set()
        has_failed = attempt.ending and attempt.ending.evidence and not (attempt.ways_back or attempt.stays)
        return _go_back(attempt) if has_failed else attempt

    return each(carry_out, attempts)


def _through_pauses(
    attempts: list[Attempt], verify: Verify | None
) -> tuple[list[Attempt], Diagnosis | None, bool]:
    """Each round begins with every service at a pause or at its end, and continues all the paused ones or none.

    Also returns why `verify` failed, and whether it has run.
    """
    is_verified = False
    while any(one.pause for one in attempts) and all(one.is_ok for one in attempts):
        met = {one.pause for one in attempts}
        is_testable = all(
            one.serves or one.is_waiting or (one.pause and one.pause.has_tasks) for one in attempts
        )
        if verify and is_testable:
            is_verified = True
            attempts, failure = _verified(attempts, verify)
            if failure:
                return attempts, failure, True
        if len(attempts) > 1 or verify:  # Time has passed since the first of them came to its pause.
            attempts = _carry_out([one.watched_again() if one.pause else one for one in attempts])
        paused = [one for one in attempts if one.pause]
        if any(one.pause not in met for one in paused):
            continue  # Somebody else has continued a deployment, which is now at a later pause.
        is_approved = verify or all(
            one.plan.at_pause is AtPause.CONTINUE and not one.of(Continued) for one in paused
        )
        if not (is_approved and all(one.is_ok for one in attempts)):
            break
        is_last = all(one.pause and is_last_before_traffic(one.pause, one.latest) for one in paused)
        ready = each(_ready_again, attempts) if is_last else attempts
        moving = (one for one in ready if one.pause or not one.is_ok)
        if any(one.latest.hold is not None for one in moving):
            break
        if any(one.ending and not one.is_ok for one in ready):
            attempts = [new if new.ending else old for old, new in zip(attempts, ready, strict=True)]
            break
        attempts = _carry_out([one.watched_again(approving=one.pause) if one.pause else one for one in ready])
    # Somebody else has continued the pauses, as always happens under `up`. So deploy the waiting services now.
    if all(one.serves or one.is_waiting for one in attempts) and any(one.is_waiting for one in attempts):
        attempts = _carry_out([one.from_the_top() if one.is_waiting else one for one in attempts])
    return attempts, None, is_verified


def _ready_again(attempt: Attempt) -> Attempt:
    """Checks a waiting service once more, before any other gets traffic."""
    return advance(attempt.from_the_top(), until=Action.MIGRATE) if attempt.is_waiting else attempt


def _confirm(attempts: list[Attempt], *, is_verified: bool) -> list[Attempt]:
    """Looks at every service until one look finds nothing new. A new deployment reopens that service's attempt."""
    is_proven = is_verified or any(one.options.stable_for for one in attempts)
    while not any(one.called_off and one.called_off.is_set() for one in attempts):
        if is_proven or len(attempts) > 1:
            attempts = _carry_out(attempts, _timed(Phase.VERIFY, last_look.stay_stable))
        attempts = _carry_out(attempts, partial(last_look.look_last, is_proven=is_proven))
        if all(one.ending for one in attempts):
            break
        attempts = _carry_out(attempts)
    return attempts


def spoils_the_release(attempt: Attempt) -> bool:
    """Whether all services must go back. Not if a newer release took over, or only an old task will not stop."""
    ending = attempt.ending
    if ending is None or ending.ok or ending.verdict is Verdict.SUPERSEDED:
        return False
    obstacles = ending.evidence.obstacles if ending.evidence and not ending.evidence.failures else ()
    return not any(found.cause is Cause.PROTECTED for found in obstacles)


def _go_back_with_the_others(attempt: Attempt) -> Attempt:
    assert attempt.ending is not None
    has_tried = attempt.ways_back or attempt.stays not in (None, Stays.ONLY_OLD_TASKS_LEFT)
    if attempt.ending.verdict is not Verdict.SUPERSEDED:
        return attempt if has_tried else _go_back(attempt)
    # Whoever overwrote our deployment may have put it back since.
    if not has_tried and going_back.is_ours_again(attempt.context, attempt):
        return _go_back(replace(attempt, watcher=None).ended(_CALLED_OFF))
    return attempt


def _go_back(attempt: Attempt) -> Attempt:
    while True:
        try:
            way = going_back.way_back(attempt.context, attempt)
        except SteadyEcsError as error:
            way = Attempt.at(attempt.context, attempt.goal, attempt.options).ended(Ending.of_error(error))
            way = replace(way, service=attempt.latest)
            return replace(attempt, ways_back=(*attempt.ways_back, way)) if attempt.deployed else attempt
        if not isinstance(way, Attempt):
            return replace(attempt, stays=way)
        attempt = replace(attempt, ways_back=(*attempt.ways_back, advance(way)), stays=None)


def _put_back(context: Context, attempt: Attempt) -> Attempt:
    """Deploys again the release that our write overwrote. An attempt that has not ended then decides again."""
    assert attempt.owed is not None and attempt.owed.revision is not None
    theirs, overwritten = attempt.owed.revision, len(attempt.of(Overwrote))
    if overwritten > MOST_RACES + 2:
        return replace(attempt, owed=None).noting(
            PutBack(theirs, SupersededError("It keeps being deployed."))
        )
    back = advance(going_back.putting_back(context, attempt))
    assert back.ending is not None
    # If a newer release has replaced the overwritten one, there is nothing to put back.
    is_replaced = back.ending.verdict in (Verdict.SUPERSEDED, Verdict.TIMED_OUT)
    error = None if is_replaced else back.ending.error
    own = [] if is_replaced and not attempt.ending else [PutBack(theirs, error, is_replaced)]
    facts = [*back.of(Overwrote)[overwritten:], *own, *back.of(PutBack)]
    attempt = replace(attempt, service=back.latest, watcher=None, owed=None).noting(*facts)
    if attempt.ending:
        return attempt
    return attempt.ended(Ending.of_error(error)) if error else attempt.from_the_top()


def _raise_if_nothing_was_done(attempts: Sequence[Attempt]) -> None:
    endings = (one.ending for one in attempts if one.ending)
    errors = [one.error for one in endings if one.error and one.verdict is not Verdict.SUPERSEDED]
    if not errors or any(one.has_begun for one in attempts):
        return
    if len(attempts) > 1:
        raise as_one_error(errors)
    # A service without a release may just have been replaced, which is a change.
    if isinstance(errors[0], RefusedError) and attempts[0].live.release:
        raise RefusedError(f"{errors[0]}\nThe service was not changed.")
    raise errors[0]


_ACTIONS: dict[Action, Work] = {
    Action.READ: _timed(Phase.CHECKS, deciding.read),
    Action.DECIDE: _timed(Phase.CHECKS, deciding.decide),
    Action.WAIT: deciding.wait,
    Action.CHECK: _timed(Phase.CHECKS, deciding.check),
    Action.PUT_BACK: _put_back,
    Action.PREPARE: _timed(Phase.CHECKS, prepare.prepare),
    Action.MIGRATE: _timed(Phase.MIGRATION, migration.migrate),
    Action.STOP: changing.stop,
    Action.DEPLOY: changing.deploy,
    Action.CONFIGURE: changing.configure,
    Action.FOLLOW: changing.follow,
    Action.AWAIT_EMPTY_START: watching.await_empty_start,
    Action.SET_COUNT: changing.set_count,
    Action.AWAIT_SURPLUS: watching.await_surplus,
    Action.CONTINUE: changing.go_on,
    Action.WATCH: watching.watch,
}
