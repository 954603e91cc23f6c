"""Sends every UpdateService. ECS has no compare-and-swap, so it looks just before each write, and again after."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import NotFoundError, RefusedError, RemoteError, SteadyEcsError
from steady_ecs.model.hold import describe_hold
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import TEMPLATE_TAG
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import settings_of
from steady_ecs.model.strategy import KEY as STRATEGY_KEY
from steady_ecs.release.value import sequence_of
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.facts import Overwrote, Wrote
from steady_ecs.rollout.read import overwritten_release, read_before_writing, read_until_shown
from steady_ecs.rollout.records import deployment_id_of, own_deployments, read_record, revision_of_record
from steady_ecs.rollout.template import read_template
from steady_ecs.text import printable
from steady_ecs.threads import both


class _Overtaken(Exception):
    """The service is no longer what the decision rested on."""

    def __init__(self, service: ServiceView) -> None:
        self.service = service


def refuse_if_held(service: ServiceView) -> None:
    if service.hold is not None:
        raise RefusedError(
            f"{service.id} is on hold: {printable(describe_hold(service.hold, service.holder))}\n"
            f"To end the hold: steady-ecs release --cluster {service.id.cluster} --service {service.id.name}"
        )


def update(context: Context, attempt: Attempt, **changes: Any) -> tuple[Attempt, bool]:
    """Writes `changes` unless the service has changed since the decision, and says whether it did.

    If not, the attempt has ended or is to decide again. It never raises, because the attempt must record the write.
    """
    confirmed = seen = attempt.latest
    tries = []

    def before_retry() -> None:
        tries.append(Wrote())  # The try before may have taken effect.
        _confirm(context, attempt)

    # ECS is reported to refuse a new revision that comes without the service's volumes.
    if "taskDefinition" in changes and (volumes := settings_of(seen).get("volumeConfigurations")):
        changes.setdefault("volumeConfigurations", volumes)
    try:
        confirmed = _confirm(context, attempt)
        # The call names the whole configuration, so it would undo a change that has just been made.
        if STRATEGY_KEY in changes and confirmed.configuration != seen.configuration:
            raise _Overtaken(confirmed)
        try:
            service = context.ecs.update_service(seen.id, before_retry=before_retry, **changes)
        except RemoteError as error:
            if error.transient:
                tries.append(Wrote())
            else:  # A tool that has just deployed may have deregistered our revision.
                with suppress(SteadyEcsError):
                    _confirm(context, attempt)
            raise
    except _Overtaken as overtaken:
        service = overtaken.service
        # A read that lags may show their deployment, but not yet ours after it.
        with suppress(SteadyEcsError):
            records = own_deployments(context.ecs, service) if tries else []
            service = read_until_shown(context.ecs, service, records)
        is_ours = tries and _is_another(seen, service) and service.revision == changes.get("taskDefinition")
        if not is_ours:  # Otherwise only the answer was lost.
            attempt = replace(attempt, service=service, watcher=None).noting(*tries[:1])
            if _leaves_it_owed(attempt, seen, service.revision):
                return attempt.still_owing(), False
            return replace(attempt.overtaken(), passed_over=attempt.owed), False
    except SteadyEcsError as error:
        return attempt.noting(*tries[:1]).ended(Ending.of_error(error)), False
    # UpdateService answers without the service's tags.
    service = ServiceView({**service.described, "tags": seen.described.get("tags", [])})
    if attempt.watcher:
        attempt.watcher.service = service
    attempt = replace(attempt, service=service).noting(Wrote())
    if "taskDefinition" in changes:
        attempt = _with_overwritten(context.ecs, attempt, confirmed)
    return attempt, True


def _confirm(context: Context, attempt: Attempt) -> ServiceView:
    """Reads the service again. Raises if another deployment, a hold, other owners or a newer build has come."""
    ecs, seen, owners = context.ecs, attempt.latest, attempt.plan.owners
    is_claimed = _is_claimed_by_a_newer_build(ecs, attempt)
    latest, template = both(
        lambda: read_before_writing(ecs, seen), lambda: read_template(ecs, seen) if owners else None
    )
    if _is_another(seen, latest):
        raise _Overtaken(latest)
    if not attempt.options.despite_hold:
        refuse_if_held(latest)
    if owners is not None and latest.tags.get(TEMPLATE_TAG) != seen.tags.get(TEMPLATE_TAG):
        raise _Overtaken(latest)
    if (template and attempt.live.owners_in(template) != owners) or is_claimed:
        raise _Overtaken(latest)
    return latest


def _is_claimed_by_a_newer_build(ecs: Ecs, attempt: Attempt) -> bool:
    """A build whose release already runs deploys nothing. It only puts its sequence on the live revision."""
    sequence, base = attempt.plan.sequence, attempt.live.revision
    if sequence is None or base is None:
        return False
    with suppress(NotFoundError):
        return (sequence_of(ecs.revision(base.arn).tags) or 0) > sequence
    return False


def _is_another(seen: ServiceView, latest: ServiceView) -> bool:
    return bool(latest.primary and seen.primary and latest.primary.id != seen.primary.id)


def _leaves_it_owed(attempt: Attempt, seen: ServiceView, revision: str | None) -> bool:
    """Whether somebody's deployment of `revision` is no newer release than the one that our write overwrote.

    It is only a restart of our deployment, or of what ECS has rolled that back to.
    """
    base = attempt.before.revision
    return attempt.owed is not None and revision in (seen.revision, base.arn if base else seen.revision)


def _with_overwritten(ecs: Ecs, attempt: Attempt, seen: ServiceView) -> Attempt:
    """Sets `owed` if somebody's release landed between our last look and our write."""
    lost, live = _deployment_in_between(ecs, seen, attempt.service), attempt.live
    if lost and _leaves_it_owed(attempt, seen, lost[0]):
        lost = None
    attempt = replace(attempt, owed=None)
    with suppress(SteadyEcsError):
        if not lost and live.revision and live.deployment_id and _is_claimed_by_a_newer_build(ecs, attempt):
            lost = live.revision.arn, live.deployment_id
    if not lost:
        return attempt
    attempt = attempt.noting(Overwrote(short_name(lost[0])))
    try:
        theirs = overwritten_release(ecs, attempt.service, *lost)
    except SteadyEcsError as error:
        remark = f"This update overwrote {short_name(lost[0])}, which is not running: deploy it again."
        error.args = (f"{error}\n{remark}",)
        return attempt.ended(Ending.of_error(error))
    return replace(attempt, owed=theirs if theirs.revision else None)


def _deployment_in_between(ecs: Ecs, before: ServiceView, after: ServiceView) -> tuple[str, str] | None:
    """The revision and id of the last deployment of another revision that began between our read and our write.

    Our own revision is left out. It can be in between, if our call's answer was lost and somebody then restarted.
    """
    assert after.primary is not None
    known = {after.primary.id, *(found.id for found in before.deployments)}
    since = max((found.created_at for found in before.deployments), default=None)
    for found in after.deployments:
        is_new = found.id not in known and (not since or found.created_at >= since)
        if is_new and found.state != "FAILED" and found.revision != after.revision:
            return found.revision, found.id
    with suppress(SteadyEcsError):  # A deployment without tasks may vanish from the service at once.
        for record in ecs.service_deployments(after.id, "PENDING", "IN_PROGRESS", "STOPPED", "SUCCESSFUL"):
            began, last_seen = record["createdAt"], before.primary
            in_between = last_seen and last_seen.updated_at <= began <= after.primary.created_at
            is_new = bool(in_between) and deployment_id_of(record) not in known
            if is_new and (revision := revision_of_record(ecs, record)) != after.revision:
                # Our write also stops a deployment that ECS was rolling back. Nobody wants that one any more.
                is_taken_back = "rollback" in (read_record(ecs, record["serviceDeploymentArn"]) or {})
                return None if is_taken_back else (revision, deployment_id_of(record))
    return None
