"""The goals of `continue`: each paused deployment goes on, and is watched to its end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from steady_ecs.errors import RefusedError, SupersededError
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.model.revision import has_another_tools_image
from steady_ecs.model.strategy import pauses
from steady_ecs.pipeline.base import base_member, base_revision, without_new_members
from steady_ecs.pipeline.rollback import Rollback
from steady_ecs.pipeline.trouble import describe_last_failure
from steady_ecs.pipeline.waiting import waiting_goal
from steady_ecs.release.member import Member
from steady_ecs.release.naming import approves, is_called_in_code
from steady_ecs.release.rollback import Choice
from steady_ecs.release.split import split_note
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import last_failed_deployment, member_of, without_stale_reads
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import AtPause, Goal, Plan, Planner
from steady_ecs.text import shown
from steady_ecs.threads import all_or_none


def continue_goals(context: Context, lives: Sequence[Live], to: str | None) -> tuple[list[Goal], list[str]]:
    """`to` names the release that was approved, by a tag or by the revision of any one service. Also returns notes."""
    lives = without_new_members(context, without_stale_reads(context, lives))
    members = all_or_none(partial(base_member, context), lives)
    approval = _Approval(context, dict(zip(members, lives, strict=True)), to)
    return approval.goals(), approval.notes()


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


class _Approval:
    """Which release is continued, and what that means for each service."""

    def __init__(self, context: Context, lives: Mapping[Member, Live], to: str | None) -> None:
        self.context = context
        self.lives = lives
        self.to = to
        self.moving = [one.coming for one in lives if one.coming]
        self.is_going_on = any(one.coming and not one.is_going_back for one in lives)
        """False if the only deployments under way take a release back."""
        self.named = [one.heading for one in lives if to is not None and self._is_named(one, to)]
        self.pausing = [one for one, live in lives.items() if pauses(live.service.configuration)]
        # After a `continue` that was killed, the services with a pause may have completed without the others.
        completed = [max(self.pausing, key=lambda one: one.since).present] if self.pausing else []
        self.joint = next((one.id for one in self.named or self.moving or completed if one.id), None)
        """The id that the release's revisions share, if they have one."""
        self.waiting = dict(zip(lives, all_or_none(self._waiting_goal, list(lives)), strict=True))

    def goals(self) -> list[Goal]:
        goals = all_or_none(lambda member: self.waiting[member] or self._goal(member), list(self.lives))
        self._refuse_another_release()
        self._refuse_two_releases()
        return [one for one in goals if one]

    def _is_named(self, member: Member, to: str) -> bool:
        """Under `up`, a member that waits still has the old tag, which must not approve the others' new one."""
        return approves(member, to) or (
            bool(member.coming or not self.moving) and is_called_in_code(member, to)
        )

    def notes(self) -> list[str]:
        names = ", ".join(one.service.name for one in self.lives if self._is_left_to_up(one))
        if not names or any(one.is_changing_release for one in self.lives):
            return []
        return [f"only `pulumi up` deploys {names}. If that no longer waits at this pause, run it again"]

    def _is_left_to_up(self, member: Member) -> bool:
        """`pulumi up` deploys such a member by itself, once the others have completed."""
        return bool(self.moving) and not (member.coming or member.present.images or member in self.pausing)

    def _waiting_goal(self, member: Member) -> Goal | None:
        if self.joint and (self.named or not self.to):
            return waiting_goal(self.context, self.lives[member], member, self.joint)
        return None

    def _goal(self, member: Member) -> Goal | None:
        live = self.lives[member]
        if not (member.coming or member.present in self.named):
            self._refuse_if_taken_back(live)
        if self._is_left_to_up(member):
            return None
        return Goal(live, partial(_plan, self.context, self.joint, live), undo=self._undo)

    def _refuse_if_taken_back(self, live: Live) -> None:
        """With nothing left to continue, success would say that the release runs."""
        ecs = self.context.ecs
        failed = last_failed_deployment(ecs, live.service)
        if failed and self._may_be_meant(Release.of(ecs.revision(failed.revision), {}, live.owners)):
            failure = describe_last_failure(self.context, live.service, failed)
            advice = "Deploy it again."
            if split := split_note(list(self.lives)):
                advice = f"{split} Take the others back with `rollback --from`, or deploy it again."
            elif self.is_going_on:
                advice += " If other services are still getting that release, stop it with `rollback`."
            raise RefusedError(f"{live.service.id} has nothing to continue: {failure}\n{advice}")

    def _may_be_meant(self, release: Release) -> bool:
        if not (self.named or self.is_going_on):
            return True
        return bool((self.joint and release.id == self.joint) or (self.to and release.is_called(self.to)))

    def _refuse_another_release(self) -> None:
        others = [one for one in self.lives if self.to and (not self.named or self._deploys_another(one))]
        if others:
            member = next((one for one in others if one.coming), others[0])
            raise SupersededError(
                f"{member.service} is {'deploying' if member.coming else 'on'} {member.heading.revision.name}, "
                f"which is not the release {shown(self.to)}, so nothing was continued",
                "Approve the newer release instead, by its revision, or deploy this one again.",
            )

    def _refuse_two_releases(self) -> None:
        """A `deploy` that was killed may have replaced the paused release on only some of the services."""
        by_release = {
            one.heading.id: one
            for one in self.lives
            if one.is_changing_release
            and one.heading.id
            and not (one.is_going_back or has_another_tools_image(one.heading.revision))
        }
        if len(by_release) > 1:
            deploying = " and ".join(
                f"{one.service} is deploying {one.heading.revision.name}" for one in by_release.values()
            )
            raise SupersededError(
                f"{deploying}, which belong to different releases, so nothing was continued",
                "Deploy the release that you want to all the services, or continue each release by --service.",
            )

    def _deploys_another(self, member: Member) -> bool:
        coming = member.coming
        if coming is None or coming in self.named:
            return False
        if self.joint and coming.id == self.joint and not has_another_tools_image(coming.revision):
            return False
        # The revisions of one `pulumi up` share no id, and they keep whatever the pipeline has released.
        return any(one.is_changing_release for one in self.lives)

    def _undo(self, _before: Live | None, now: Live) -> Planner | None:
        """Takes the release off a service that has completed it under an earlier run of `continue`."""
        member = member_of(self.context.ecs, now)
        is_ours = self._is_approved(member) and member.present.rolled_back_from is None
        target = next(member.rollback_targets(), None) if is_ours else None
        if target is None or now.coming:
            return None
        choice = Choice(member.release_of(target))
        return Rollback(
            self.context, now, replace(member, is_stranded=False), choice, {}, marks_failure=True
        ).plan

    def _is_approved(self, member: Member) -> bool:
        if self.joint:
            is_continued = bool(self.named or self.moving or any(self.waiting.values()))
            return is_continued and member.present_id == self.joint
        return len(self.lives) == 1 and member.present in self.named


def _plan(context: Context, joint: str | None, first: Live, live: Live) -> Plan:
    """Only the release that was under way at the start is continued, and never one that came after it."""
    wanted = base_revision(context, first.heading)
    heading = live.heading.revision
    was_waiting = joint is not None and wanted.tags.get(RELEASE_TAG) != joint
    if (
        was_waiting
        and heading
        and heading.tags.get(RELEASE_TAG) == joint
        and not has_another_tools_image(heading)
    ):
        wanted = heading  # Another run of `continue` has just deployed this waiting service.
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
