"""The writes that touch no task: keep-tags, the new revision, and tags on a revision."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from steady_ecs.errors import RemoteError
from steady_ecs.model.diff import differences
from steady_ecs.model.names import (
    BUILT_FOR_TAG,
    FAILED_TAG,
    FIRST_START_TAG,
    SEQUENCE_TAG,
    START_COUNT_TAG,
    TEMPLATE_TAG,
)
from steady_ecs.model.revision import Revision, containers_of, has_placeholder, image_of
from steady_ecs.model.tag_text import MOST_TAGS, fitted
from steady_ecs.release.value import sequence_of
from steady_ecs.rollout.attempt import Attempt
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.facts import Registered
from steady_ecs.rollout.first_start import FirstStart
from steady_ecs.rollout.keep_tags import keep_images
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.one_off import runnable
from steady_ecs.rollout.plan import Plan, Step
from steady_ecs.threads import both


def prepare(context: Context, attempt: Attempt) -> Attempt:
    if attempt.goal.is_deferred:
        plan = attempt.plan
        is_needed = attempt.due_migrations and not has_placeholder(plan.definition)
        return replace(
            attempt, revision=runnable(context, None, plan.definition, plan.tags) if is_needed else None
        )
    notes, attempt = both(lambda: _protect(context, attempt), lambda: _with_revision(context, attempt))
    return attempt.noting(*notes, *_raise_sequence(context, attempt))


def _protect(context: Context, attempt: Attempt) -> list[str]:
    """Tags what is about to run, and what runs now, which another tool may have deployed. Returns notes."""
    live, plan = attempt.live, attempt.plan
    is_wanted = attempt.options.keep_images and not any(
        one.no_keep_tags for one in (plan.owners or {}).values()
    )
    if plan.is_way_back or not is_wanted:
        return []
    containers = containers_of(plan.definition)
    images = [
        (image_of(containers[name]), digest) for name, digest in attempt.digests.items() if name in containers
    ]
    images += [
        (image_of(found), digest) for name, found in live.released.items() for digest in live.running(name)
    ]
    protections = keep_images(context.aws, live.service.id, images)
    return [f"{found.image} is unprotected: {found.reason}" for found in protections if not found.protected]


def _with_revision(context: Context, attempt: Attempt) -> Attempt:
    """Sets the revision that the step is about. It is registered if it is new."""
    live, plan, step = attempt.live, attempt.plan, attempt.step
    if step not in (Step.DEPLOY, Step.REGISTER):
        return replace(attempt, revision=live.heading.revision if step is Step.RESUME else live.revision)
    if revision := _reusable(attempt):
        return replace(attempt, revision=revision)
    tags = plan.tags if plan.is_way_back else _tags(live, plan)
    tags = {key: value for key, value in tags.items() if value or key != SEQUENCE_TAG}
    if len(tags) < MOST_TAGS and TEMPLATE_TAG in live.service.tags:
        tags[BUILT_FOR_TAG] = fitted(str(live.service.id))
    if len(tags) < MOST_TAGS - 1 and not plan.is_way_back:  # One is left for a failure's cause.
        author = context.author if plan.commit is None else replace(context.author, commit=plan.commit)
        tags |= author.tags(live.revision.number if live.revision else 0)
    revision = context.ecs.register(plan.definition, tags)
    return replace(attempt, revision=revision).noting(Registered(revision, live.revision))


def _reusable(attempt: Attempt) -> Revision | None:
    live, plan = attempt.live, attempt.plan
    for fact in attempt.of(Registered)[-1:]:
        is_on_same_base = (fact.over and fact.over.arn) == (live.revision and live.revision.arn)
        if is_on_same_base and not differences(fact.revision.definition, plan.definition):
            return fact.revision
    if plan.is_way_back or plan.existing:
        return plan.existing
    return live.revision if live.revision and live.revision.active and not plan.differences else None


def _tags(live: Live, plan: Plan) -> dict[str, str]:
    revision = live.revision
    tags = {SEQUENCE_TAG: revision.tags.get(SEQUENCE_TAG, "") if revision else "", **plan.tags}
    if plan.sequence is not None:
        tags[SEQUENCE_TAG] = str(plan.sequence)
    count = live.service.desired_count if plan.count is None else plan.count
    if live.release is None and count and (live.first_start or not live.service.desired_count):
        tags |= FirstStart(count, plan.from_code).tags(plan.definition)
    if revision and (live.first_start or (live.deployment and live.service.is_crashing(live.deployment))):
        tags[FAILED_TAG] = revision.name
    return tags


def _raise_sequence(context: Context, attempt: Attempt) -> list[str]:
    """A build that needs no revision of its own puts its number on the one that has its release. Returns notes."""
    sequence, revision = attempt.plan.sequence, attempt.revision
    if sequence is None or revision is None:
        return []
    if (theirs := sequence_of(revision.tags)) is None or theirs < sequence:
        try:
            context.ecs.tag("record the sequence", revision.arn, {SEQUENCE_TAG: str(sequence)})
        except RemoteError as error:
            return [f"a build with a lower sequence than {sequence} can still replace this one. {error}"]
    return []


def remove_start_tags(context: Context, revision: Revision, *, was_started: bool, has_served: bool) -> None:
    """Other tools copy tags to each new revision, and a later count of 0 would be started again."""
    for key, is_spent in ((START_COUNT_TAG, was_started), (FIRST_START_TAG, has_served)):
        if is_spent and key in revision.tags:
            with suppress(RemoteError):
                context.ecs.untag(f"untag {revision.name}", revision.arn, key)
