"""The goals that return services to an earlier release, by the digests that ran, on today's configuration."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import partial

from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, SupersededError
from steady_ecs.frozen import frozen
from steady_ecs.model.author import Author
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import (
    BUILT_ON_TAG,
    FAILED_TAG,
    IMAGE_VARIABLE,
    RELEASE_TAG,
    ROLLBACK_TAG,
    SEQUENCE_TAG,
)
from steady_ecs.model.revision import Definition, Revision, containers_of, variables_of
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.base import base_member, pipeline_plan, starting_point, without_new_members
from steady_ecs.pipeline.changes import change_variables
from steady_ecs.release.change import Change, Variables
from steady_ecs.release.member import Member
from steady_ecs.release.newest import arrival
from steady_ecs.release.rollback import Choice, name_to_leave
from steady_ecs.release.rollback_together import choose
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.going_back import ReturnTo
from steady_ecs.rollout.history import (
    FailedDeployment,
    last_failed_deployment,
    member_of,
    without_stale_reads,
)
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.one_off import running_one_offs
from steady_ecs.rollout.pauses import may_be_paused
from steady_ecs.rollout.plan import AtPause, Goal, Plan, Planner
from steady_ecs.rollout.state import Watch
from steady_ecs.threads import all_or_none


def rollback_goals(
    context: Context, lives: Sequence[Live], *, to: str | None, leaving: str | None, note: str
) -> tuple[list[Goal], list[str]]:
    """Also returns notes."""
    tags = note_tags(note)
    lives = without_new_members(context, without_stale_reads(context, lives))
    members = all_or_none(partial(_member, context), lives)
    choices = choose(members, to, leaving)
    going = sorted(f"{one.service}@{one.deployment}" for one in members if not choices[one].stays)
    if len(going) > 1:
        tags[RELEASE_TAG] = hashlib.sha256(" ".join(going).encode()).hexdigest()[:16]
    goals, notes = [], []
    for live, member in zip(lives, members, strict=True):
        if going and choices[member].stays and _pauses_for_another_release(live, member, leaving):
            notes.append(
                f"{member.service} is left as it is. Its deployment of {member.heading.revision.name} is no part "
                "of this rollback, and may be waiting for `continue` or another `rollback`"
            )
        else:
            goals.append(Goal(live, Rollback(context, live, member, choices[member], tags, to, leaving).plan))
    return goals, notes


def _pauses_for_another_release(live: Live, member: Member, leaving: str | None) -> bool:
    """Such a service is not waited for, as that would make the others' rollback wait for a person.

    One that still serves the release to leave must have its pause ended first.
    """
    if not (member.coming and may_be_paused(live.service)) or member.is_going_back:
        return False
    return leaving is None or name_to_leave(replace(member, coming=None), leaving) is None


def undo_release(
    context: Context,
    joint: str | None,
    others: Sequence[Live],
    deploy: Planner,
    change: Change,
    before: Live | None,
    now: Live,
) -> Planner | None:
    """Takes a failed release off a service that an earlier run gave it to, or that somebody has deployed again since.

    `deploy` plans that release, and `joint` is its id if it was for several services. `others` are those of them that
    did not have it when this run began.
    """
    heading = now.heading
    with suppress(RefusedError):
        if now.release is None or deploy(heading).differences:
            return None
        member = replace(member_of(context.ecs, heading), is_stranded=False)
        if before and before.release:
            earlier: Release | None = Release.of(before.release, before.digests, member.owners)
        elif _have_moved_on(context, others, member):
            return None
        else:
            earlier = change.release_before(member, joint)
        if earlier:
            choice = Choice(change.with_images_of(earlier, member.present))
            variables = {} if earlier.revision.is_deleted else change.variables_in(earlier)
            return Rollback(
                context, heading, member, choice, {}, marks_failure=True, variables=variables
            ).plan
    return None


def _have_moved_on(context: Context, others: Sequence[Live], member: Member) -> bool:
    """Whether another service got its release after `member` got this one.

    Then `member` is behind the others and not ahead of them, and going back would leave it further behind.
    """
    ours = arrival(member) if others else None

    def has_moved_on(other: Member) -> bool:
        theirs = arrival(other)
        if not (ours and theirs and theirs.at > ours.at):
            return False
        # A run that was killed may have taken this same release back on some services only.
        left = theirs.release.rolled_back_from and other.left(theirs.release.rolled_back_from)
        return not (left and ours.release.id and left.tags.get(RELEASE_TAG) == ours.release.id)

    return any(has_moved_on(base_member(context, live)) for live in others)


@frozen
class Rollback:
    context: Context
    first: Live
    """The service as the choice was made."""
    member: Member
    choice: Choice
    tags: Mapping[str, str]
    to: str | None = None
    leaving: str | None = None
    marks_failure: bool = False
    """History is told that the release which it leaves has failed."""
    variables: Variables = field(default_factory=dict)
    """Variables to set on top of those of the target release."""

    def plan(self, live: Live) -> Plan:
        context, target, stops = self.context, self.choice.target, self._deployment_to_stop()
        base = starting_point(context, live)
        if self.choice.stays:
            notes = self.choice.notes if live.deployment_id == self.first.deployment_id else ()
            return self._plan_again(live) or Plan(base.definition, (), notes=notes)
        if target is None:
            return self._stop_first_release(live)
        if live.owners != self.member.owners:
            raise RefusedError(
                f"the code has just changed who owns what in {live.service.id}. Run this again."
            )
        self._give_way_to_a_newer_release(live, target)
        definition = target.on(base, live.owners)
        for name, container in containers_of(definition).items():
            change_variables(container, self.variables.get(name, {}))
        # Going back to the last completed release leaves only the one that was on its way.
        is_present = live.is_stranded and target == self.member.present and not self.marks_failure
        left = self.first.service.revision if is_present else None
        marks = {ROLLBACK_TAG: short_name(left or base.name)}
        if self.marks_failure:
            marks[FAILED_TAG] = marks[ROLLBACK_TAG]
        plan = pipeline_plan(context, live, base, definition, {**self.tags, **marks})
        # If the live revision were deployed again as it is, ECS would resolve its image tags afresh.
        if live.revision and live.is_stranded and not live.coming:
            plan = replace(plan, differences=differences(live.revision.definition, definition))
        return replace(
            plan,
            tags={**plan.tags, SEQUENCE_TAG: target.revision.tags.get(SEQUENCE_TAG, "")},
            stops=stops,
            commit=Author.of_revision(target.revision.tags).commit,
            at_pause=AtPause.PASS,
            is_rollback=True,
            follows=bool(stops) and live.is_rolling_back and not plan.starts_deployment,
            notes=(
                "it follows the rollback that is under way"
                if target is self.member.coming
                else f"it returns to the release of {target.revision.name}",
                *_variable_notes(base, definition),
                *self.choice.notes,
                *plan.notes,
            ),
        )

    def _plan_again(self, live: Live) -> Plan | None:
        """For a service that stays because it was already moving away from the release to leave.

        If that move has failed since, the service must go back after all.
        """
        has_failed = self.first.coming and not live.coming and live.deployment_id == self.first.deployment_id
        if self.leaving is None or not has_failed:
            return None
        member = _member(self.context, live)
        choice = choose([member], self.to, self.leaving)[member]
        return replace(self, first=live, member=member, choice=choice).plan(live)

    def _stop_first_release(self, live: Live) -> Plan:
        first, primary = self.first, self.first.service.primary
        assert primary is not None
        leaving = Watch(primary, count=first.service.desired_count)
        plan = ReturnTo(self.context, leaving, None, first.heading.revision)(live)
        note = "there is no release to return to, so the service has no tasks until the next deploy"
        return replace(plan, notes=(note,))

    def _deployment_to_stop(self) -> str | None:
        """The one in progress, unless it is this very rollback."""
        member, target = self.member, self.choice.target
        if member.coming is None or self.first.coming is None:
            return None
        is_on_its_way = member.coming == target and (not member.is_proven or target != member.present)
        return None if is_on_its_way else self.first.coming.deployment_id

    def _give_way_to_a_newer_release(self, live: Live, target: Release) -> None:
        """A release that lands meanwhile is likely the fix, and is not the one that the caller wanted to leave."""
        if live.release is None or self.to is not None:
            return
        seen = (one for one in (self.first, self.first.coming) if one)
        known = [Release.of(one.revision, one.digests, live.owners) for one in seen if one.revision]
        now = Release.of(live.release, live.digests, live.owners)
        if all(one.over(now) != now for one in (target, *known)):
            raise SupersededError(
                f"{live.release.name} was released while this rollback began, so the rollback gave way",
                "If that release must go too, run `rollback` again.",
            )


def _variable_notes(base: Revision, definition: Definition) -> Iterator[str]:
    for name, container in containers_of(definition).items():
        now, then = variables_of(base.containers[name]), variables_of(container)
        if changed := sorted({key for key, _ in now.items() ^ then.items()} - {IMAGE_VARIABLE}):
            yield f"these variables of container {name!r} go back too: {', '.join(changed)}"


def _member(context: Context, live: Live) -> Member:
    base, failed = starting_point(context, live), None
    with suppress(AccessDeniedError):  # Stopping a rollout needs no history.
        failed = last_failed_deployment(context.ecs, live.service)
    member = member_of(context.ecs, live, base)
    # A deployment that takes a failure back is followed, not stopped.
    member = replace(member, coming=None) if failed else member
    return replace(member, failed_deploy=partial(_failed_deploy, context, member, failed))


def _failed_deploy(context: Context, member: Member, failed: FailedDeployment | None) -> str | None:
    ecs, base = context.ecs, member.present.revision
    present = Release.of(base, {}, member.owners)

    def is_another_release(revision: Revision) -> bool:
        release = Release.of(revision, {}, member.owners).over(present)
        return release.rolled_back_from != base.name and release != present

    with suppress(NotFoundError):
        if failed and is_another_release(revision := ecs.revision(failed.revision)):
            return f"its last deployment, of {revision.name}, was already taken back"
    newest = ecs.newest_revision(base.family)
    if newest and newest.tags.get(BUILT_ON_TAG) == base.name and is_another_release(newest):
        with suppress(AccessDeniedError):
            one_offs = running_one_offs(ecs, member.service.cluster)
            if any(task["taskDefinitionArn"] == newest.arn for task in one_offs):
                return (
                    f"a deploy of {newest.name} is still migrating (`steady-ecs hold` keeps it from going on)"
                )
        return f"its last deploy, of {newest.name}, left nothing to undo"
    return None
