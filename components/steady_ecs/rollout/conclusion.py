"""Turns attempts that have ended into a report. This is where their facts get their words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from steady_ecs.errors import RemoteError, SteadyEcsError, SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import NOTE_TAG
from steady_ecs.model.pause import ways_on
from steady_ecs.model.service import ServiceView
from steady_ecs.release.split import split_note, with_images_from_code
from steady_ecs.report.outcome import Cause, Diagnosis, Outcome, Verdict
from steady_ecs.report.report import Report
from steady_ecs.rollout import evidence
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE, Evidence, diagnose
from steady_ecs.rollout.facts import (
    Decided,
    Followed,
    MigrationEnded,
    MigrationStarted,
    Noted,
    Overwrote,
    PutBack,
    Registered,
    Stays,
    Stopped,
    Watched,
    Wrote,
)
from steady_ecs.rollout.history import member_of
from steady_ecs.rollout.last_look import meets_goal
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Plan, Step, image_moves, will_pause
from steady_ecs.rollout.read import describe_deployment, live_of, past_stale_reads, read_again
from steady_ecs.rollout.time_taken import timings_of
from steady_ecs.rollout.watch import serving_now
from steady_ecs.rollout.watching import superseded
from steady_ecs.threads import each

_NOT_UNDONE = "The migration has run, and is not undone."
_STAYS = {
    Stays.ECS_KEEPS_TRYING: "ECS keeps trying.",
    Stays.NOTHING_BEFORE: "There was nothing to roll back to, and ECS keeps trying.",
    Stays.NOT_OURS: "It was left alone.",
    Stays.ONLY_OLD_TASKS_LEFT: "No new task has failed, so the release stays. ECS will finish it.",
}
_NOT_RUN_BECAUSE = {
    Step.RESUME: "this revision is already being deployed",
    Step.REGISTER: "another controller deploys the service",
}


def conclude(
    attempts: Sequence[Attempt],
    failure: Diagnosis | None,
    *,
    is_unverified: bool,
    as_one: bool,
) -> Report:
    """`failure` is of the whole release, such as a failed --verify. With `is_unverified`, --verify was not run."""
    is_several, all_ok = as_one and len(attempts) > 1, failure is None and all(one.is_ok for one in attempts)
    services = each(partial(_last_seen, look=len(attempts) > 1 and not all_ok), attempts)
    why = failure or _blame(attempts)
    attempts = [_unless_replaced(one, service) for one, service in zip(attempts, services, strict=True)]
    # A release whose proof fails has failed, even if none of it was this run's to take back.
    is_all_left = failure is not None and not any(one.ways_back or one.stays for one in attempts)
    outcomes = each(
        lambda pair: replace(
            _outcome(*pair, why, has_failed=is_all_left), timings=timings_of(pair[0], attempts)
        ),
        list(zip(attempts, services, strict=True)),
    )
    notes = []
    if (
        is_several
        and not all_ok
        and any(fact.has_passed for one in attempts for fact in one.of(MigrationEnded))
    ):
        notes.append(_NOT_UNDONE)
    if is_unverified and any(outcome.ok for outcome in outcomes) and not any(one.pause for one in attempts):
        idle = [str(one.service.id) for one in attempts if not one.serves]
        notes.append(
            f"The --verify command was not run, because {', '.join(idle)} does not serve this release."
        )
    if is_several or (len(attempts) > 1 and not all_ok):
        notes += _split_notes(attempts, services, all_ok=all_ok)
    notes += _pause_notes(attempts, outcomes)
    planned = {one.service.id: one.plan.differences for one in attempts}
    report = Report(outcomes, tuple(notes), planned)
    for context in dict.fromkeys(one.context for one in attempts):
        report = report.masked(context.masker)
    return report


def skipped_migration_notes(plan: Plan, step: Step) -> list[str]:
    """Says why a service's migration is not run."""
    is_idle = step is Step.NOTHING and plan.owners is not None
    why = "there is nothing to deploy" if is_idle else _NOT_RUN_BECAUSE.get(step)
    return [f"the command before the rollout is not run, because {why}"] if why else []


def _pause_notes(attempts: Sequence[Attempt], outcomes: Sequence[Outcome]) -> list[str]:
    paused = [outcome for outcome in outcomes if outcome.verdict is Verdict.PAUSED and outcome.deployment]
    if not paused:
        return []
    services = [one.latest for one in attempts]
    return ways_on(services, paused[0].revision, as_application=len(services) > 1)


def _last_seen(attempt: Attempt, *, look: bool) -> ServiceView:
    service = (attempt.ways_back or [attempt])[-1].latest
    if look:
        with suppress(SteadyEcsError):
            service = read_again(attempt.context.ecs, service)
            service = past_stale_reads(attempt.context.ecs, service)
    return service


def _unless_replaced(attempt: Attempt, service: ServiceView) -> Attempt:
    """Another service's failure cuts the last look short, so a success is checked against what was read afterwards."""
    now, verified = service.last_completed, attempt.latest.last_completed
    is_later = now is not None and verified is not None and now.created_at > verified.created_at
    if (
        not (attempt.serves and now and is_later)
        or attempt.ways_back
        or now.revision == attempt.latest.revision
    ):
        return attempt
    return superseded(attempt.context, replace(attempt, service=service, watcher=None))


def _blame(attempts: Sequence[Attempt]) -> Diagnosis:
    failed = [one for one in attempts if one.ending and not (one.ending.ok or one.ending.is_called_off)]
    summary = f"the rollout of {', '.join(str(one.service.id) for one in failed)} did not succeed"
    return Diagnosis(Cause.ANOTHER_SERVICE, summary, ADVICE[Cause.ANOTHER_SERVICE])


def _outcome(attempt: Attempt, service: ServiceView, why: Diagnosis, *, has_failed: bool) -> Outcome:
    """`why` is the diagnosis for a service that did not fail by itself."""
    context, ending = attempt.context, attempt.ending or Ending(Verdict.FAILED, is_called_off=True)
    verdict, diagnosis = ending.verdict, _own_diagnosis(context, attempt, ending)
    if diagnosis is None and (ending.is_called_off or has_failed or attempt.ways_back or attempt.stays):
        # A service that was never deployed is not to blame for a failed proof.
        verdict, diagnosis = (
            Verdict.FAILED,
            replace(why, cause=Cause.ANOTHER_SERVICE) if ending.is_waiting else why,
        )
    is_back = bool(attempt.ways_back) and attempt.ways_back[-1].serves
    if is_back and verdict is not Verdict.TIMED_OUT:
        verdict = Verdict.ROLLED_BACK
    if verdict is Verdict.AWAITING_IMAGE and attempt.of(Stopped):
        verdict = Verdict.UNCHANGED
    revision = attempt.revision.arn if attempt.revision else service.revision or ""
    if diagnosis:
        done = [_what_was_done(context, attempt, ending, service, revision), _of_migration(attempt)]
        diagnosis = replace(
            diagnosis, serving=". ".join(filter(None, [serving_now(service), " ".join(done).strip()]))
        )
    deployment = attempt.deployed.deployment.id if attempt.deployed else None
    return Outcome(
        verdict,
        service.id,
        revision,
        attempt.digests,
        deployment
        or (attempt.live.deployment_id if attempt.ways_back and attempt.step is Step.NOTHING else None),
        tuple(dict.fromkeys(_notes(context, attempt, verdict))),
        diagnosis,
        attempt.step if ending.is_waiting else next((fact.step for fact in attempt.of(Decided)), None),
        None if diagnosis else ending.tasks,
        # Images are listed only for a pipeline's release, because code may mark an image as secret.
        image_moves(attempt.before, attempt.plan) if attempt.plan.owners is not None else {},
    )


def _own_diagnosis(context: Context, attempt: Attempt, ending: Ending) -> Diagnosis | None:
    if ending.error:
        return _of_error(attempt, ending.error)
    watcher = attempt.watcher
    if ending.evidence is None or watcher is None:
        return ending.diagnosis
    # Exit codes and the last log lines arrive a little after the first sign of a failure.
    if any(failure.exit_code is None for failure in ending.evidence.failures):
        with suppress(RemoteError):
            watcher.read_stopped_tasks()
    found = replace(ending.evidence, failures=watcher.failures[: len(ending.evidence.failures)])
    log = evidence.last_lines(context, watcher.service, watcher.revision, watcher.failures)
    return replace(diagnose(found, context.masker), log_tail=log)


def _of_error(attempt: Attempt, error: SteadyEcsError) -> Diagnosis:
    service, cause, advice = attempt.service.id, Cause.REFUSED, ADVICE[Cause.REFUSED]
    if isinstance(error, SupersededError):
        cause, advice = Cause.SUPERSEDED, error.advice
    elif isinstance(error, RemoteError):
        where = f"--cluster {service.cluster} --service {service.name} --region {service.region}"
        cause, advice = Cause.UNVERIFIED, f"{ADVICE[Cause.UNVERIFIED]} steady-ecs status {where} --watch"
    summary, *details = str(error).splitlines()
    return Diagnosis(cause, summary, advice, (*map(str.strip, details), *_of_overwritten(attempt)))


def _of_overwritten(attempt: Attempt) -> Iterator[str]:
    for fact in attempt.of(PutBack):
        name = fact.theirs.name
        by = f" by {fact.theirs.registered_by}" if fact.theirs.registered_by else ""
        yield f"this update overwrote {name}, which was released{by} at the same moment"
        if fact.error:
            yield from (f"it could not be put back. {fact.error}", f"{name} is not running: deploy it again")
        elif fact.is_replaced:
            yield f"a later deployment has replaced both. If that one fails, deploy {name} again"
        else:
            yield f"{name} is being deployed again, without this change"


def _what_was_done(
    context: Context, attempt: Attempt, ending: Ending, service: ServiceView, revision: str
) -> str:
    back = attempt.ways_back[-1] if attempt.ways_back else None
    if back and (back.serves or not isinstance(ending.error, RemoteError)):
        return _of_way_back(context, attempt, back)
    if attempt.stays:
        return _STAYS.get(attempt.stays) or _taken_over(context, service)
    if ending.diagnosis and attempt.watcher:
        return ""  # The diagnosis says it all.
    name, has_written = short_name(revision), bool(attempt.of(Wrote))
    if attempt.starts_from_zero and attempt.deployed:
        return f"{name} is deployed, but its count is still 0."
    if service.revision == revision and (attempt.watcher or has_written):
        return f"ECS goes on with {name}, and nothing is watching it."
    if has_written:
        return f"The service was updated, and ECS was last seen on {short_name(service.revision or '')}."
    return "This revision was not deployed." if attempt.of(Registered) else "Nothing was changed."


def _of_way_back(context: Context, attempt: Attempt, back: Attempt) -> str:
    assert back.ending is not None
    ending, name = back.ending, back.revision.name if back.revision else "it"
    if ending.verdict is Verdict.SUPERSEDED or not back.latest.is_active:
        lost = [
            f"{fact.theirs.name} is not running: deploy it again." for fact in back.of(PutBack) if fact.error
        ]
        return " ".join([_taken_over(context, back.latest), *lost])
    if ending.error:
        problem = "The rollback could not be followed" if back.watcher else "It could not be rolled back"
        return f"{problem}. {ending.error}"
    if ending.verdict is Verdict.AWAITING_IMAGE:
        return "There was nothing to roll back to, so the service has no tasks until it is corrected."
    if ending.ok:
        theirs = attempt.interrupted.revision if attempt.interrupted and len(attempt.ways_back) == 1 else None
        to = f" to {theirs.name}, which was released at the same moment" if theirs else ""
        # Unless time ran out, the headline says that it was rolled back.
        is_news = back.serves and bool(to or (attempt.ending and attempt.ending.verdict is Verdict.TIMED_OUT))
        done = [f"It was rolled back{to}."] * is_news + ["The count is back at 0."] * (back.plan.count == 0)
        copies = [f"{name} is a copy of the release before."] * bool(back.serves and back.of(Registered))
        # This run deployed nothing, so no other line of the report says which images were taken out.
        moves = image_moves(back.before, back.plan) if back.serves and not attempt.deployed else {}
        done += [f"It went from {move['from']} to {move['to']}." for move in moves.values()]
        return " ".join([*done, *copies])
    if ending.verdict is Verdict.TIMED_OUT:
        return f"The rollback to {name} has not finished."
    failures = back.watcher.failures if back.watcher else ()
    return (
        f"The rollback to {name} failed too{f': {diagnose(Evidence(failures)).summary}' if failures else ''}."
    )


def _taken_over(context: Context, service: ServiceView) -> str:
    if service.primary is None or not service.is_active:
        return "Since then, the service was deleted."
    return f"Since then, {describe_deployment(context.ecs, service.primary)}, took over."


def _of_migration(attempt: Attempt) -> str:
    started, ended = attempt.of(MigrationStarted), attempt.of(MigrationEnded)
    if len(started) > len(ended):
        what = f"was started as task {started[-1].task}" if started[-1].task else "may have been started"
        return f"The migration {what}, and may still be running."
    return _NOT_UNDONE if any(fact.has_passed for fact in ended) else ""


def _notes(context: Context, attempt: Attempt, verdict: Verdict) -> Iterator[str]:
    plan, is_ok = attempt.plan, attempt.is_ok
    for stopped in attempt.of(Stopped):
        has_completed = stopped.under_way and stopped.under_way == attempt.live.deployment_id
        end = "completed before it could be stopped" if has_completed else "was stopped"
        yield f"the deployment of {stopped.revision.name} {end}"
    for one in (attempt, *attempt.ways_back):
        yield from (f"{fact.revision} was deployed at the same moment" for fact in one.of(Overwrote))
    yield from plan.notes
    yield from (fact.text for fact in attempt.of(Noted))
    yield from attempt.watcher.notes if attempt.watcher else ()
    yield from (advice for fact in attempt.of(Watched)[-1:] for advice in fact.advice)
    if not is_ok or attempt.ways_back:
        return
    if attempt.live.pause and attempt.live.coming and attempt.step is Step.DEPLOY:
        yield f"it replaced {short_name(attempt.live.service.revision or '')}, which was paused"
    if attempt.is_waiting:
        yield "it has no pause of its own, so `steady-ecs continue` deploys it when the others go on"
    if verdict is Verdict.STARTED and will_pause(attempt.live, plan, attempt.step):
        yield "it will pause before it gets traffic, and needs `steady-ecs continue` then"
    if attempt.pause:
        yield f"it is {attempt.pause}"
        yield from ["it is on hold, so it cannot be continued"] * (attempt.latest.hold is not None)
    for fact in attempt.of(Followed)[-1:]:
        theirs = describe_deployment(context.ecs, fact.deployment)
        was_verified = attempt.live.deployment_id == fact.deployment.id
        yield (
            f"the tasks are those of {theirs}, which came meanwhile"
            if was_verified
            else f"it completed, and {theirs}, has begun since"
        )
    ran = [fact.command for fact in attempt.of(MigrationEnded)]
    if any(
        one not in ran and (one.when == "update" or attempt.step is not Step.NOTHING)
        for one in attempt.goal.migrations
    ):
        yield from skipped_migration_notes(plan, attempt.step)
    if NOTE_TAG in plan.tags and not (attempt.of(Registered) or plan.existing):
        yield "the note was not kept, because no revision was made"
    if attempt.options.stable_for and (attempt.pause or attempt.is_waiting):
        yield "it has no traffic yet, so give --stable-for to `continue`"
    elif attempt.options.stable_for and not attempt.serves:
        yield f"it was not watched for {attempt.options.stable_for:g} s more, because it has only been {verdict}"


def _split_notes(attempts: Sequence[Attempt], services: Sequence[ServiceView], *, all_ok: bool) -> list[str]:
    """After a failure it always says what each service runs, as not every split can be recognised."""
    pairs = [(one, service) for one, service in zip(attempts, services, strict=True) if service.is_active]
    try:
        lives = each(lambda pair: _heading(*pair), pairs)
        members = each(partial(member_of, attempts[0].context.ecs), [live for live in lives if live.revision])
        if note := split_note(members):
            return [note]
        moved = {
            one.service.id: _has_moved(one, live)
            for (one, _), live in zip(pairs, lives, strict=True)
            if one.plan.differences or not one.is_ok
        }
    except SteadyEcsError as error:
        return [f"Whether the services run one release could not be read. {error}"]
    ahead = [str(one.service.id) for one in attempts if moved.get(one.service.id) and one.plan.differences]
    notes = (
        [f"The services are split: only {', '.join(ahead)} moved."]
        if ahead and not all(moved.values())
        else []
    )
    running = [
        f"{image.short()} on {one.service.name}"
        for one in with_images_from_code(members)
        for image in one.present.images.values()
    ]
    return [*notes, f"They are left with {'; '.join(running)}."] if running and not all_ok else notes


def _has_moved(attempt: Attempt, live: Live) -> bool:
    """A goal that gives way to somebody's rollback is never met, even if that has brought the same release."""
    is_as_planned = live.revision and not differences(live.revision.definition, attempt.plan.definition)
    return bool(is_as_planned) or meets_goal(attempt, live)


def _heading(attempt: Attempt, service: ServiceView) -> Live:
    """The service as it will be once any deployment under way has completed."""
    revision, primary = attempt.revision, service.primary
    if attempt.is_ok and revision and primary and (attempt.is_waiting or primary.revision == revision.arn):
        reported = {name: (digest,) for name, digest in attempt.digests.items()}
        return Live(service, revision, primary.id, reported, read_template=attempt.live.read_template)
    live = live_of(attempt.context.ecs, service)
    return live.heading
