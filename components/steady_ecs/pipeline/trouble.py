"""What is wrong with a service now, and what became of its last failed deployment. Nothing here writes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from steady_ecs.aws.ecs import Task
from steady_ecs.errors import NotFoundError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.routing import misrouted
from steady_ecs.report.outcome import Diagnosis
from steady_ecs.rollout import evidence
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import Evidence, diagnose
from steady_ecs.rollout.endings import RecordedEnding
from steady_ecs.rollout.history import FailedDeployment
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.state import is_settled

_FAILURES_OF_A_HABIT = 2


def _looks_well(service: ServiceView) -> bool:
    """Makes no call. A service in a crash loop can have all its tasks just now, so its last event counts too."""
    events = service.described.get("events", [])
    return is_settled(service) and (not events or events[0]["createdAt"] == service.last_steady)


def diagnosis_of(context: Context, live: Live, *, with_log: bool = True) -> Diagnosis | None:
    """None if no task has failed and nothing stands in ECS's way: tasks may simply be starting."""
    service, primary = live.service, live.service.primary
    if primary is None or not service.desired_count:
        return None
    revision = _revision(context, live, primary.revision)
    found = Evidence() if _looks_well(service) else evidence.present_trouble(context, service, revision)
    is_recovered = not (found.failures or found.obstacles or primary.state == "FAILED")
    if is_recovered:
        found = Evidence(evidence.recent_failures(context, service, revision))
        if len(found.failures) < _FAILURES_OF_A_HABIT:
            return misrouted(context, service)
    context.hide(live.secrets(revision))
    diagnosis = diagnose(found, context.masker)
    if is_recovered:
        diagnosis = replace(
            diagnosis, summary=f"its tasks keep failing: {diagnosis.summary} in the last hour"
        )
    if not (with_log and found.failures):
        return diagnosis
    return replace(diagnosis, log_tail=evidence.last_lines(context, service, revision, found.failures))


def _revision(context: Context, live: Live, arn: str) -> Revision:
    known = (seen.revision for seen in (live, live.coming) if seen and seen.revision)
    return next((revision for revision in known if revision.arn == arn), None) or context.ecs.revision(arn)


def describe_undeployed_try(context: Context, live: Live) -> str | None:
    """One sentence, if the newest try ended before it deployed, as a failed migration does."""
    primary = live.service.primary
    newest = context.ecs.newest_revision(live.revision.family) if live.revision else None
    if not (primary and newest and newest.registered_at and newest.registered_at > primary.created_at):
        return None
    ending = RecordedEnding.of(newest, live.service.id, None)
    if ending is None:
        return None
    return f"{newest.name} was not deployed{', because of' if ending.is_bystander else ':'} {ending.cause}"


def describe_last_failure(context: Context, service: ServiceView, failed: FailedDeployment) -> str:
    """One sentence. ECS records a rollback that steady-ecs asked for as stopped by a user, whatever its cause."""
    name, recorded = short_name(failed.revision), None
    with suppress(RemoteError, NotFoundError):
        recorded = RecordedEnding.of(context.ecs.revision(failed.revision), service.id, failed.deployment)
    cause = recorded.cause if recorded else _cause(context, service, failed)
    if failed.rolled_back:
        ending = "was rolled back"
    else:
        is_going_back = failed.status in ("ROLLBACK_REQUESTED", "ROLLBACK_IN_PROGRESS")
        is_going_back |= service.revision != failed.revision and not is_settled(service)
        ending = "is being rolled back" if is_going_back else "was not rolled back"
    if recorded and recorded.is_bystander:
        return f"{name} {ending}, because of {cause}"
    if cause:
        return f"{name} failed and {ending}: {cause}"
    if re.search(r"\buser\b", failed.reason, re.IGNORECASE):
        return f"{name} {ending}, as a failed `deploy` or `pulumi up`, a `rollback` or a person asked"
    return f"{name} did not last, and {ending}" + (f": {failed.reason}" if failed.reason else "")


def _cause(context: Context, service: ServiceView, failed: FailedDeployment) -> str | None:
    """An alarm, a hook, or why the revision's tasks failed. ECS forgets tasks after about an hour."""
    with suppress(RemoteError, NotFoundError):
        guards = evidence.with_guards(context, service, None, Evidence())
        if guards.alarms or guards.hook:
            return diagnose(guards).summary
        tasks = evidence.stopped_tasks(context, service)
        if tasks := [task for task in tasks if task["taskDefinitionArn"] == failed.revision]:
            return cause_in(tasks, context.ecs.revision(failed.revision))
    return None


def cause_in(stopped: Sequence[Task], revision: Revision) -> str | None:
    failures = evidence.failures_of(stopped, revision)
    return diagnose(Evidence(failures)).summary if failures else None
