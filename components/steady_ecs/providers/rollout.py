"""Owns a service's revision, its count, and every field that starts a deployment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from pulumi.dynamic import DiffResult

from steady_ecs.errors import NotFoundError, SteadyEcsError
from steady_ecs.providers import application, deletion, renames, replacement, reports, run
from steady_ecs.providers.desired import WANTED, desired_of
from steady_ecs.providers.host import (
    Failed,
    Provider,
    differ,
    is_known,
    only,
    plain,
    say,
    warn,
    without_traceback,
)
from steady_ecs.providers.inputs import RolloutInputs
from steady_ecs.providers.preview import announce, mention_hold
from steady_ecs.report.outcome import Outcome
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out_one
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import forecast
from steady_ecs.rollout.read import read_live
from steady_ecs.up import members
from steady_ecs.up.joint_release import Part
from steady_ecs.up.plan import Desired, dropped_release, plan, without_release
from steady_ecs.up.preview import without_secret

# ECS can take a moment to show a service that was just created.
_SECONDS_TO_APPEAR = 15
_SECOND_STEP = (
    "the release runs, but a setting that the code has dropped is reset only now, which may pause again. To avoid "
    "that, keep --parallel above the number of members."
)
_TO_BRING_BACK = "To bring it back, run `pulumi up --refresh`."


class RolloutProvider(Provider):
    state_id = "rollout"
    not_stored = ("draft", "members", renames.KEY)

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        service = run.service_run(news)
        _ = service.last_run  # Raises what went wrong in a preview's background read, if nothing else has.
        renames.check(news, service.asked)
        service.other_members = members.from_text(news.get("members", "[]"))
        with run.checking:
            service.checked = run.RolloutCheck(olds, news)
            run.checking.notify_all()
        if service.is_previewed or "draft" in news:
            announce(service.checked)
        return {"awaiting_image": bool(service.containers_with(run.ImageState.AWAITED))}

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        """It reads ECS, so a failed rollout is tried again and a hand edit shows without a refresh."""
        service = run.services.get(_news["owner"])
        with without_traceback():
            if service and service.checked:
                service.arrived = None if differ(_olds, _news, "service_arn") else run.Arrived()
                replacement.warn_of_release_left_behind(_news)
                return DiffResult(changes=_needs_update(plain(_olds), plain(_news), service.checked))
            # Pulumi asks with no `check` before in two cases. The first is that it is about to delete the service.
            if not is_known(_news["service_arn"]):
                replacement.before_deletion(_olds, _news)
                return DiffResult(changes=True)
            # The second is a refresh. That gives us the stored inputs, whose credentials may have expired.
            return DiffResult(changes=False)

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        owner = news["owner"]
        try:
            outcome = _roll_out(olds, news)
        except SteadyEcsError as error:
            reports.write(owner, "error", error=type(error).__name__, message=str(error))
            raise _failure(news, str(error)) from None
        except Failed as failure:
            raise _failure(news, str(failure)) from None
        reports.write(owner, "outcome", outcome=outcome.to_json())
        if not outcome.ok:
            raise _failure(news, outcome.report())
        say(owner, outcome.report())
        return only(news, *WANTED, "awaiting_image") | deletion.outputs(news)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        with without_traceback():
            deletion.check(_props)
            replacement.end_move(_props)


def _needs_update(olds: dict[str, Any], news: dict[str, Any], checked: run.RolloutCheck) -> bool:
    # An autoscaler's minimum waits on this output.
    started = news.get("autoscaled") and differ(olds, news, "awaiting_image")
    edited = bool(started) or differ(olds, news, *WANTED, "owner_tag")
    needed = [news.get(key) for key in (*WANTED, "connection", "cluster", "service_name", "start_count")]
    if differ(olds, news, "service_arn", "template") or not is_known(*needed):
        return edited
    return _has_drift(olds, news, checked) or edited


def _has_drift(olds: dict[str, Any], news: dict[str, Any], checked: run.RolloutCheck) -> bool:
    if checked.has_nothing_to_do:
        return False
    service = run.service_run(news)
    context, inputs = run.context_of(news), RolloutInputs.parse(news)
    already_read = service.last_run.live if service.is_previewed else None
    try:
        live = already_read or read_live(context.ecs, inputs.cluster, inputs.service_name)
    except NotFoundError as error:
        warn(inputs.owner, f"{error} {_TO_BRING_BACK}")
        reports.write(inputs.owner, "drift", differences=[{"field": "service", "change": "deleted"}])
        return True
    ahead = forecast(live, partial(plan, context, desired_of(context, olds, news, live)))
    found = ahead.changes(waits=RolloutOptions.from_arguments(news).wait == "complete")
    if service.is_previewed:
        shown = [asdict(without_secret(difference, checked.secret_fields)) for difference in found]
        reports.write(inputs.owner, "drift", differences=shown)
    else:
        mention_hold(inputs.owner, live)
    return bool(found)


def _failure(news: dict[str, Any], report: str) -> Failed:
    """Takes back the applications' unfinished releases, and adds their reports to this service's."""
    return Failed(report + application.call_off(news))


def _roll_out(olds: dict[str, Any], news: dict[str, Any]) -> Outcome:
    service = run.service_run(news)
    other_images = members.images_of(service.other_members)
    context, live, desired, options = _wanted(olds, news, other_images)
    if replacement.is_moving(olds, news):
        return replacement.move(context, news, live, desired, options)
    part = Part.of(context, live, desired, options) if service.declared.application else None
    if part and (outcome := application.release_together(news, part, _part_of)):
        if not (outcome.ok and service.was_planned_unchecked):
            return outcome
        # Only the old inputs show that the code has dropped a setting, so that may still have to be reset.
        context, live, desired, options = _wanted(olds, news, other_images)
        left = plan(context, desired, live)
        if not (left.settings or left.strategy):
            return outcome
        warn(news["owner"], f"{live.service.id}: {_SECOND_STEP}")
    dropped = dropped_release(context, desired, live)
    outcome = roll_out_one(context, live, partial(plan, context, desired), options)
    return without_release(outcome, dropped) if dropped else outcome


def _part_of(olds: dict[str, Any], news: dict[str, Any], other_images: Sequence[str | None]) -> Part | None:
    return None if replacement.is_moving(olds, news) else Part.of(*_wanted(olds, news, other_images))


def _wanted(
    olds: dict[str, Any], news: dict[str, Any], other_images: Sequence[str | None]
) -> tuple[Context, Live, Desired, RolloutOptions]:
    context, service = run.context_of(news, writing=True), run.service_run(news)
    live, options = _await_service(context, RolloutInputs.parse(news)), RolloutOptions.from_arguments(news)
    desired = desired_of(context, olds, news, live)
    name = service.declared.application
    shared_id = members.release_id(name, desired.template, other_images) if name else None
    return context, live, replace(desired, migration=options.before_rollout, release_id=shared_id), options


def _await_service(context: Context, inputs: RolloutInputs) -> Live:
    give_up_at = context.clock.monotonic() + _SECONDS_TO_APPEAR
    while True:
        try:
            return read_live(context.ecs, inputs.cluster, inputs.service_name)
        except NotFoundError as error:
            if context.clock.monotonic() >= give_up_at:
                raise NotFoundError(f"{error} {_TO_BRING_BACK}") from None
        context.clock.sleep(1)
