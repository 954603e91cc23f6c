"""The goals of `continue`: each paused deployment goes on, and is watched to its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from steady_ecs.errors import AccessDeniedError, RefusedError, SupersededError
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import has_another_tools_image
from steady_ecs.pipeline.base import base_revision
from steady_ecs.pipeline.rollback import Rollback
from steady_ecs.pipeline.trouble import describe_last_failure
from steady_ecs.release.member import Member
from steady_ecs.release.rollback import Choice
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import last_failed_deployment, member_of, without_stale_read
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import AtPause, Goal, Plan, Planner
from steady_ecs.text import shown
from steady_ecs.threads import all_or_none


def continue_goals(context: Context, lives: Sequence[Live], to: str | None) -> list[Goal]:
    """`to` names the release that was approved, by a tag or by the revision of any one service."""
    with suppress(AccessDeniedError):
        lives = all_or_none(partial(without_stale_read, context), lives)
    members = all_or_none(lambda live: member_of(context.ecs, live, base_revision(context, live)), lives)
    heading = [member.coming or member.present for member in members]
    named = [release for release in heading if to is not None and release.is_called(to)]
    moving = [one.coming for one in members if one.coming]
    joint = next((release.id for release in named or moving if release.id), None)

    def is_meant(release: Release) -> bool:
        return not (named or moving) or bool(
            (joint and release.id == joint) or (to and release.is_called(to))
        )

    for live, member, release in zip(lives, members, heading, strict=True):
        if not (member.coming or release in named):
            _refuse_if_taken_back(context, live, is_meant, is_alone=len(lives) == 1)
    _refuse_another_release(members, to, named, joint)
    return [
        Goal(live, partial(_plan, context, live), undo=partial(_undo, context, joint if moving else None))
        for live in lives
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
        name = short_name((member.coming or member.present).revision.arn)
        raise SupersededError(
            f"{member.service} is {'deploying' if member.coming else 'on'} {name}, which is not the release "
            f"{shown(to)}, so nothing was continued",
            "Approve the newer release instead, or deploy this one again.",
        )


def _undo(context: Context, joint: str | None, _before: Live | None, now: Live) -> Planner | None:
    """Takes the release off a service that has no pause, and so completed it in the run that paused the others."""
    member = member_of(context.ecs, now)
    target = next(member.rollback_targets(), None) if joint and member.present.id == joint else None
    if target is None or now.coming:
        return None
    choice = Choice(member.release_of(target))
    return Rollback(context, now, replace(member, is_stranded=False), choice, {}, marks_failure=True).plan
