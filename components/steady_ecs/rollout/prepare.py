"""What comes before a service is touched: the checks, the keep-tags and the new revision. Also the dry run."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from steady_ecs.errors import RemoteError
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.names import FAILED_TAG, FIRST_START_TAG, SEQUENCE_TAG, START_COUNT_TAG
from steady_ecs.model.revision import Revision, containers_of, image_of
from steady_ecs.rollout import preflight
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.first_start import FirstStart
from steady_ecs.rollout.keep_tags import keep_images
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Plan, Planner, Step, deploys, forecast, image_moves, is_barred_by_hold
from steady_ecs.rollout.preflight import Checked
from steady_ecs.rollout.read import describe_deployment
from steady_ecs.rollout.writer import refuse_if_held

COMMAND_SKIPPED = "the command before the rollout is not run, because this revision is already being deployed"


@dataclass(frozen=True)
class DryRun:
    service: ServiceId
    step: Step
    differences: tuple[Difference, ...]
    digests: Mapping[str, str]
    notes: tuple[str, ...]
    images: Mapping[str, Mapping[str, str]]


def dry_run(context: Context, live: Live, planner: Planner, options: RolloutOptions) -> DryRun:
    """Raises what the rollout would refuse, and writes nothing."""
    ahead, service, notes = forecast(live, planner), live.service, []
    if ahead.step is Step.STOP:
        notes.append(f"{short_name(service.revision or '')} would be stopped")
    elif live.coming and service.primary:
        notes.append(f"{describe_deployment(context.ecs, service.primary)}, is under way")
    if ahead.then is Step.RESUME and options.before_rollout:
        notes.append(COMMAND_SKIPPED)
    checked = check(context, ahead.live, ahead.plan, ahead.then, options)
    notes += [*ahead.plan.notes, *checked.notes]
    return DryRun(
        service.id,
        ahead.step,
        tuple(ahead.changes()),
        checked.digests,
        tuple(notes),
        image_moves(ahead.live, ahead.plan),
    )


def check(context: Context, live: Live, plan: Plan, step: Step, options: RolloutOptions) -> Checked:
    """Everything that can refuse `step`."""
    if is_barred_by_hold(plan, step) and not options.despite_hold:
        refuse_if_held(live.service)
    if not deploys(plan, step):
        return Checked((live.coming or live).digests if step is Step.RESUME else live.digests, ())
    if options.before_rollout:
        options.before_rollout.container_in(plan.definition, plan.pipeline_containers)
    return preflight.check(context, live, plan)


def protect(context: Context, live: Live, plan: Plan, digests: Mapping[str, str]) -> list[str]:
    """Tags what is about to run, and what runs now, which another tool may have deployed. Returns notes."""
    if any(owner.no_keep_tags for owner in (plan.owners or {}).values()):
        return []
    containers = containers_of(plan.definition)
    images = [(image_of(containers[name]), digest) for name, digest in digests.items() if name in containers]
    images += [
        (image_of(found), digest) for name, found in live.released.items() for digest in live.running(name)
    ]
    protections = keep_images(context.aws, live.service.id, images)
    return [f"{found.image} is unprotected: {found.reason}" for found in protections if not found.protected]


def revision_for(context: Context, live: Live, plan: Plan, step: Step) -> Revision | None:
    """The revision that `step` is about. It is registered if it is new."""
    revision = (live.coming or live).revision if step is Step.RESUME else live.revision
    is_usable = revision and revision.active and not plan.differences
    if step is not Step.REGISTER and (step is not Step.DEPLOY or is_usable):
        return revision
    tags = {SEQUENCE_TAG: revision.tags.get(SEQUENCE_TAG, "") if revision else "", **plan.tags}
    if not tags[SEQUENCE_TAG]:
        del tags[SEQUENCE_TAG]
    count = live.service.desired_count if plan.count is None else plan.count
    if live.release is None and count and (live.first_start or not live.service.desired_count):
        tags |= FirstStart(count, plan.from_code).tags(plan.definition)
    deployment = live.service.deployment(live.deployment_id or "")
    if revision and (live.first_start or (deployment and live.service.is_crashing(deployment))):
        tags[FAILED_TAG] = revision.name
    return context.ecs.register(plan.definition, tags)


def remove_start_tags(context: Context, revision: Revision, *, was_started: bool, has_served: bool) -> None:
    """Other tools copy tags to each new revision, and a later count of 0 would be started again."""
    for key, is_spent in ((START_COUNT_TAG, was_started), (FIRST_START_TAG, has_served)):
        if is_spent and key in revision.tags:
            with suppress(RemoteError):
                context.ecs.untag(f"untag {revision.name}", revision.arn, key)
