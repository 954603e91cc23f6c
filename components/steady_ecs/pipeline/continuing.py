"""The goals of `continue`: each paused deployment goes on, and is watched to its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from steady_ecs.errors import RefusedError, SupersededError
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.model.revision import has_another_tools_image
from steady_ecs.model.strategy import pauses
from steady_ecs.pipeline.base import base_member, base_revision
from steady_ecs.pipeline.rollback import Rollback
from steady_ecs.pipeline.trouble import describe_last_failure
from steady_ecs.pipeline.waiting import waiting_goal
from steady_ecs.release.member import Member
from steady_ecs.release.rollback import Choice
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import last_failed_deployment, member_of, without_stale_reads
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import AtPause, Goal, Plan, Planner
from steady_ecs.text import shown
from steady_ecs.threads import all_or_none


def continue_goals(context: Context, lives: Sequence[Live], to: str | None) -> list[Goal]:
    """`to` names the release that was approved, by a tag or by the revision of any one service."""
    lives = without_stale_reads(context, lives)
    members = all_or_none(partial(base_member, context), lives)
    heading = [member.heading for member in members]
    named = [release for release in heading if to is not None and release.is_called(to)]
    moving = [one.coming for one in members if one.coming]
    # After a `continue` that was killed, the services with a pause may have completed without the others.
    pausing = [one for one, live in zip(members, lives, strict=True) if pauses(live.service.configuration)]
    completed = [one.present for one in sorted(pausing, key=lambda one: one.since, reverse=True)[:1]]
    joint = next((release.id for release in named or moving or completed if release.id), None)

    def is_meant(release: Release) -> bool:
        return not (named or moving) or bool(
            (joint and release.id == joint) or (to and release.is_called(to))
        )

    def goal(pair: tuple[Live, Member]) -> Goal | None:
        live, member = pair
        if not (member.coming or member.present in named):
            _refuse_if_taken_back(context, live, is_meant, is_alone=len(lives) == 1)
        # `pulumi up` deploys this one by itself, once the others have completed.
        if moving and not (member.coming or member.present.images or member in pausing):
            return None
        return Goal(live, partial(_plan, context, live), undo=partial(_undo, context, is_approved))

    def is_approved(release: Release) -> bool:
        if joint:
            return release.id == joint and bool(named or moving or any(waiting.values()))
        return len(lives) == 1 and release in named

    def waits(pair: tuple[Live, Member]) -> Goal | None:
        return waiting_goal(context, *pair, joint) if joint and (named or not to) else None

    pairs = list(zip(lives, members, strict=True))
    waiting = dict(zip(members, all_or_none(waits, pairs), strict=True))
    goals = all_or_none(lambda pair: waiting[pair[1]] or goal(pair), pairs)
    _refuse_another_release(members, to, named, joint)
    return [one for one in goals if one]


def left_waiting_notes(lives: Sequence[Live]) -> list[str]:
    """For services that were chosen by name, and not as their application."""
    joint = (
        one for one in lives if one.coming and one.coming.revision and RELEASE_TAG in one.coming.revision.tags
    )
    return [
        f"other members may be waiting for this release. `continue --application {name}` deploys them"
        for name in dict.fromkeys(one.service.application for one in joint)
        if name
    ]


def _plan(context: Context, first: Live, live: Live) -> Plan:
    """Only the deployment that was under way at the start is continued, and never one that came after it."""
    wanted = base_revision(context, first.coming or first)
    heading = (live.coming or live).revision
    if heading is None or heading.arn != wanted.arn:
        raise SupersededError(f"{live.service.id} has moved on from {wanted.name}, so nothing was continued")
    follows = live.coming is not None
    return Plan(
        wanted.definition,
        (),
        follows=follows,
        at_pause=AtPause.CONTINUE if follows else AtPause.STOP,
        secrets=live.secrets(wanted),
    )


def _refuse_if_taken_back(
    context: Context, live: Live, is_meant: Callable[[Release], bool], *, is_alone: bool
) -> None:
    """With nothing left to continue, success would say that the release runs."""
    failed = last_failed_deployment(context.ecs, live.service)
    if failed and is_meant(Release.of(context.ecs.revision(failed.revision), {}, live.owners)):
        others = "" if is_alone else " If other services got that release, take them back with `rollback`."
        raise RefusedError(
            f"{live.service.id} has nothing to continue: {describe_last_failure(context, live.service, failed)}\n"
            f"Deploy it again.{others}"
        )


def _refuse_another_release(
    members: Sequence[Member], to: str | None, named: Sequence[Release], joint: str | None
) -> None:
    is_release = any(one.is_changing_release for one in members)

    def is_another(member: Member) -> bool:
        if member.coming is None or member.coming in named:
            return False
        # The revisions of one `pulumi up` share no id, and they keep whatever the pipeline has released.
        is_joint = joint and member.coming.id == joint and not has_another_tools_image(member.coming.revision)
        return is_release and not is_joint

    others = [one for one in members if to and (not named or is_another(one))]
    for member in sorted(others, key=lambda one: one.coming is None)[:1]:
        name = member.heading.revision.name
        raise SupersededError(
            f"{member.service} is {'deploying' if member.coming else 'on'} {name}, which is not the release "
            f"{shown(to)}, so nothing was continued",
            "Approve the newer release instead, or deploy this one again.",
        )


def _undo(
    context: Context, is_approved: Callable[[Release], bool], _before: Live | None, now: Live
) -> Planner | None:
    """Takes the release off a service that has completed it under an earlier run of `continue`."""
    member = member_of(context.ecs, now)
    is_ours = is_approved(member.present) and member.present.rolled_back_from is None
    target = next(member.rollback_targets(), None) if is_ours else None
    if target is None or now.coming:
        return None
    choice = Choice(member.release_of(target))
    return Rollback(context, now, replace(member, is_stranded=False), choice, {}, marks_failure=True).plan
