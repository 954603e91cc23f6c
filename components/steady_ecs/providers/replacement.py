"""Checks a replacement before the old service is deleted, and announces it.

A new name or cluster is plain from `LastRun`. Any other cause (`--replace`, a launch type, whatever else the AWS
provider replaces for) shows only in the engine's own question: before it deletes a resource that it replaces, it asks
for a `diff` of each dependent, with unknowns for what came from that resource. The `Rollout` passes that on to
`before_deletion`, and an error there stops the update with nothing deleted.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from pulumi.dynamic import DiffResult

from steady_ecs.aws import lookups
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.model.containers import main_repositories
from steady_ecs.model.identity import Arn
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import MOVED_TO_TAG
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import application, empty_services, renames, route_edits, run
from steady_ecs.providers.downtime import DOWNTIME, TO_ACCEPT, announce_downtime, of_move
from steady_ecs.providers.handover import Handover, left_behind, with_history
from steady_ecs.providers.host import Failed, Provider, differ, is_known, only, say, warn
from steady_ecs.report.outcome import Outcome
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.pauses import refuse_if_paused
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.text import printable
from steady_ecs.up.last_run import EarlierRelease, release_of
from steady_ecs.up.pins import refuse_exchanged_names
from steady_ecs.up.plan import Desired
from steady_ecs.up.successor import (
    Successor,
    check_namespace,
    check_new_providers,
    check_side_by_side,
    check_successor,
    without_downtime,
)


class ReplacementProvider(Provider):
    """It stores the names of routes and rules. Its only write deletes the empty services of a killed update."""

    state_id = "replacement"
    not_stored = ("successor", "logins", renames.KEY)

    def after_refusal(self, news: dict[str, Any]) -> str:
        return application.call_off(news)

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        service, given = run.service_run(news), news["successor"]
        last_run = service.last_run
        known = {one.name: given.get(one.name) for one in fields(Successor) if is_known(given.get(one.name))}
        successor = Successor(**known)
        replacing = service.replacing = run.Replacing(successor, news)
        renames.check(news, service.asked)
        refuse_exchanged_names(service.asked, last_run.released)
        if old := last_run.predecessor or last_run.live:
            route_edits.check(service, olds, news)
        if successor.namespace and is_known(news["connection"]):
            context = run.context_of(news)
            check_namespace(context.aws, old.service if old else None, successor, _deadline(context, service))
        if service.leaving and is_known(news["connection"]):
            _check_move(service, replacing, service.leaving)
        elif last_run.live and is_known(news["connection"]):
            context = run.context_of(news)
            check_new_providers(context, last_run.live.service, successor, _deadline(context, service))
        return empty_services.derive(olds, news, replacing)

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        service = run.services.get(_news["owner"])
        if service is None or service.replacing is None:
            return DiffResult(changes=False)
        return DiffResult(changes=bool(empty_services.to_delete(service)) or differ(_olds, _news, "attempt"))

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        empty_services.delete(news)
        return only(news, "attempt")


def before_deletion(olds: Mapping[str, Any], news: Mapping[str, Any]) -> None:
    """`olds` are the Rollout's outputs, and `news` its stored inputs."""
    service = run.services.get(news["owner"])
    if service is None or service.replacing is None:
        _before_deletion_with_another(olds, news)
        return
    old = service.last_run.live
    _refuse_if_unread(service, olds, news)
    if (
        old is None
        or old.service in empty_services.to_delete(service)
        or (service.leaving and not service.declared.starts_first)
    ):
        return  # The old service has no tasks, or `_check_move` has already checked this replacement.
    if service.declared.starts_first:
        raise RefusedError(
            f'{old.service.id} must be replaced, and "start_first" needs a new service_name or cluster for that, '
            'because two services cannot share a name. Give one, or accept the downtime of "stop_first".'
        )
    _check(service, service.replacing, old)
    how = without_downtime(old.service, 'give it a new service_name too, and set replacement="start_first"')
    line = f"{old.service.id} will be replaced, {DOWNTIME} To avoid that, {how}."
    _announce_downtime(service, service.replacing, old, line)
    last_run = service.last_run
    if last_run.earlier_release and old.release and not (service.is_previewed or last_run.record.history):
        context = run.context_of(service.replacing.inputs)
        release = with_history(context, old, last_run.earlier_release, old.service.id)
        service.reading = replace(last_run, earlier_release=release)


def is_moving(olds: Mapping[str, Any], news: Mapping[str, Any]) -> bool:
    """Whether this Rollout is that of a start-first move which has not succeeded yet."""
    service = run.service_run(news)
    return bool(
        service.declared.starts_first and service.leaving and olds.get("service_arn") != news["service_arn"]
    )


def move(
    context: Context, news: Mapping[str, Any], live: Live, desired: Desired, options: RolloutOptions
) -> Outcome:
    service = run.service_run(news)
    handover = Handover(context, service.last_run.record, live.service.id, desired, options)
    outcome = handover.run()
    if outcome.ok:
        service.arrived = run.Arrived(handover.finish)
    return outcome


def end_move(rollout: Mapping[str, Any]) -> None:
    """Runs when the old service's Rollout is deleted. The old service is deleted next, unless this raises."""
    for service in list(run.services.values()):
        old = service.last_run.predecessor if service.declared.starts_first else None
        if old is None or old.service.arn != rollout.get("service_arn"):
            continue
        if service.arrived is None:  # With --continue-on-error, the engine goes on to delete.
            raise RefusedError(
                f"{old.service.id} was not deleted, because {service.declared.place} does not serve."
            )
        if outcome := service.arrived.finish_move():
            if not outcome.ok:
                raise Failed(outcome.report())
            say(service.owner, outcome.report())
        with suppress(RemoteError):  # The tag matters only if the old service is retained.
            assert service.replacing is not None
            ecs = run.context_of(service.replacing.inputs).ecs
            ecs.tag("mark the old service", old.service.arn, {MOVED_TO_TAG: service.declared.place})
        return


def warn_of_release_left_behind(news: Mapping[str, Any]) -> None:
    """For an update that ends or reverts a move in which both services ran. Either may have the later release."""
    service = run.service_run(news)
    last_run, kept = service.last_run, service.last_run.live
    if not (kept and kept.release and is_known(news["template"], news["connection"])):
        return
    for old in (*last_run.abandoned, last_run.predecessor if service.declared.starts_first else None):
        if (
            old
            and old.release
            and left_behind(run.context_of(news).ecs.revision(news["template"]), old.release, kept)
        ):
            warn(
                service.owner,
                f"{old.service.id} will be deleted, and runs {old.release.name}, a release that "
                f"{kept.service.id} does not run. If that is the one to keep, deploy it there.",
            )


def _refuse_if_unread(service: run.ServiceRun, olds: Mapping[str, Any], news: Mapping[str, Any]) -> None:
    """A LastRun that Pulumi has replaced no longer knows where the service was before the code moved it."""
    last_run = service.last_run
    read = [one.service.arn for one in (last_run.live, last_run.predecessor, *last_run.abandoned) if one]
    if olds["service_arn"] not in read and (found := _stored_service(olds, news)) and found.desired_count:
        raise RefusedError(
            f"{found.id} would be deleted, and its release lost, because this Service's LastRun was replaced and does "
            "not know it. Run `pulumi up` with the old cluster and service_name first. Then move it, without "
            "--replace or deleted_with."
        )


def _stored_service(olds: Mapping[str, Any], news: Mapping[str, Any]) -> ServiceView | None:
    """The service that Pulumi's state names, if it is active."""
    arn = Arn.parse(olds["service_arn"])
    assert arn is not None
    *path, name = arn.resource.split("/")
    cluster = path[1] if path[1:] else news["cluster"]  # An ARN in the old format has no cluster.
    if not is_known(cluster, news["connection"]):
        return None
    return run.context_of(news).ecs.active_service(cluster, name)


def _before_deletion_with_another(olds: Mapping[str, Any], news: Mapping[str, Any]) -> None:
    """The service is deleted with a resource that it depends on, before the program has declared its successor."""
    if found := _stored_service(olds, news):
        refuse_if_held(found)
        how = without_downtime(found, 'move with replacement="start_first"')
        line = (
            f"{found.id} will be deleted with a resource that it depends on, so there is downtime. To avoid that, "
            f"add the new resource beside the old, and {how}."
        )
        if found.desired_count and not news.get("stops_first"):
            raise RefusedError(f"{line} {TO_ACCEPT} That must come first, in an update of its own.")
        warn(news["owner"], line)


def _check_move(service: run.ServiceRun, replacing: run.Replacing, old: Live) -> None:
    if not service.declared.starts_first:
        _check(service, replacing, old)
        _announce_downtime(service, replacing, old, of_move(service, old.service))
        return
    check_side_by_side(old.service, replacing.successor)
    _check(service, replacing, old)
    place = service.declared.place or "a new service"
    line = f"{old.service.id} will be replaced by {place}, with no downtime: it is deleted once that serves."
    replacing.announcement = printable(line)
    say(service.owner, replacing.announcement)


def _announce_downtime(service: run.ServiceRun, replacing: run.Replacing, old: Live, line: str) -> None:
    announce_downtime(service, old.service, line)
    replacing.announcement = f"warning: {printable(line)}"


def _check(service: run.ServiceRun, replacing: run.Replacing, old: Live) -> None:
    context, last_run = run.context_of(replacing.inputs), service.last_run
    refuse_if_held(context.ecs.service(old.service.id.cluster, old.service.id.name) or old.service)
    refuse_if_paused(old)
    release = last_run.earlier_release
    if release is None and old.release:  # A preview skips this look-up until it is needed.
        release = release_of(context.ecs, old, last_run.record, None)
    if service.declared.application and release and _changes_own_images(service, release):
        raise RefusedError(
            f"{old.service.id} cannot get a new image in the update that replaces it, because it could not go back "
            f"with the rest of application {service.declared.application}. Change one in this update, and the other "
            "in the next."
        )
    deadline = _deadline(context, service)
    for note in check_successor(context, old.service, replacing.successor, release, deadline):
        say(service.owner, printable(f"{old.service.id}: {note}"))


def _changes_own_images(service: run.ServiceRun, release: EarlierRelease) -> bool:
    """Whether the code gives the service an image that `release` did not run. Sidecars do not count."""
    ran, digests = release.revision.released, set(release.record.digests.values())
    pipelines = {name: Ownership("pipeline") for name, pin in service.asked.items() if pin.mode == "pipeline"}
    own = main_repositories(ran, pipelines)
    return any(
        pin.mode != "pipeline"
        and pin.digest
        and pin.digest not in digests
        and parse_reference(pin.declared).location in own
        for pin in service.asked.values()
    )


def _deadline(context: Context, service: run.ServiceRun) -> float:
    """A preview checks only what was there before it, so it need not wait for anything to appear."""
    return 0 if service.is_previewed else lookups.deadline_for_new(context.aws)
