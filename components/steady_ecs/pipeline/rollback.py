"""Returns a service to an earlier release, by the digests that ran, on today's configuration."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from steady_ecs.errors import AccessDeniedError, InputError, NotFoundError, RefusedError, SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import BUILT_ON_TAG, RELEASE_TAG, ROLLBACK_TAG, SEQUENCE_TAG
from steady_ecs.model.ownership import pipeline_containers
from steady_ecs.model.revision import (
    Definition,
    Revision,
    containers_of,
    floats,
    image_of,
    set_image,
    short_image,
    tagged_image,
)
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.base import pipeline_plan, starting_point
from steady_ecs.pipeline.history import (
    FailedDeployment,
    Present,
    Release,
    last_failed_deployment,
    releases,
    rollback_targets,
)
from steady_ecs.pipeline.restore import pinned, restored
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import find_managed
from steady_ecs.rollout.plan import Plan
from steady_ecs.text import shown, suggest


@dataclass(frozen=True)
class _Target:
    revision: Revision
    digests: Mapping[str, str]
    only_images: bool = False

    @property
    def sequence(self) -> str:
        return self.revision.tags.get(SEQUENCE_TAG, "")

    def tag(self, container: str) -> str | None:
        """None also for `latest`, which tells no release from another."""
        found = self.revision.containers.get(container)
        image = tagged_image(found) if found else None
        return image.tag if image and image.tag != "latest" else None

    @classmethod
    def of_live(cls, live: Live) -> _Target:
        assert live.revision is not None
        return cls(live.revision, live.digests)

    @classmethod
    def of_release(cls, release: Release) -> _Target:
        return cls(release.revision, release.digests, release.deleted)


@dataclass(frozen=True)
class Arrival:
    """The deployment that brought a service's present release, which later changes of configuration have kept."""

    revision: Revision
    digests: Mapping[str, str]
    at: datetime
    changed: Sequence[str]
    """The containers that it gave a new image."""


class NoEarlierReleaseError(RefusedError):
    """The service's own history has no release to return to."""


class RollbackPlanner:
    """Call `choose` or `stay` first. Neither writes anything."""

    def __init__(self, context: Context, live: Live, note: str = "") -> None:
        self.live = live
        self.tags = note_tags(note)
        self._context = context
        self._managed = find_managed(context, live.service)
        self._owners = self._managed.owners if self._managed else None
        self._base = starting_point(context, live, self._managed)
        self.containers = pipeline_containers(self._owners) if self._owners else list(self._base.containers)
        """Those whose images it restores."""
        self._failed: FailedDeployment | None = None
        with suppress(AccessDeniedError):  # Stopping a rollout needs no history.
            self._failed = last_failed_deployment(context.ecs, live.service)
        # A deployment that takes a failure back is followed, not stopped.
        self._coming = None if live.is_rolling_back or self._failed else live.coming
        self._target: _Target | None = None
        self._stops: str | None = None
        self._is_named = False
        self._notes: list[str] = []
        self._history: Iterator[Release] | None = None

    @property
    def has_target(self) -> bool:
        return self._target is not None

    def runs(self, release: str) -> bool:
        """Whether the service runs, or is moving to, this tag, digest or revision. One that it is leaving counts."""
        present = self._coming if self._coming and not self._is_going_back() else self.live
        if present.revision is None or not present.revision.is_release:
            return False
        now = _Target.of_live(present)
        for name in self.containers:
            is_numbered = (now.tag(name) or "").isdecimal()
            image = short_image(now.revision.containers[name]) if is_numbered else ""
            names = {image, now.revision.name}
            if image.startswith(f"{now.revision.family}:") and len(names) > 1 and release in names:
                raise InputError(
                    f"{release} could be a revision or an image: {self.live.service.id} runs the image {image} "
                    f"in the revision {now.revision.name}. Give the tag alone, or the revision's ARN.",
                    path="--from",
                )
        return self._is_called(release, now)

    def choose(
        self,
        to: str | None = None,
        *,
        is_sure: bool = False,
        leaving: str | None = None,
        is_alone: bool = True,
    ) -> None:
        """Choose the release called `to`, or else the last good one that is not called `leaving`.

        With `is_sure`, the caller has named what to leave, so a failed deploy just before is no reason to stop.
        Services number their revisions separately, so a number can be a revision only if this one `is_alone`.
        """
        self._is_named = to is not None
        self._go_to(self._named(to, is_alone) if to is not None else self._chosen(is_sure, leaving))

    def _go_to(self, target: _Target | None) -> None:
        self._target = target
        self._stops = self._deployment_to_stop()
        if target and target.only_images:
            self._notes.append(f"ECS has deleted {target.revision.name}, so only its images are restored")

    def stay(self, why: str) -> None:
        now = ", ".join(
            short_image(self.live.released[name]) for name in self.containers if name in self.live.released
        )
        self._notes.append(f"{why}, so it stays{f' on {now}' if now else ''}")

    def follow(self, leader: RollbackPlanner) -> None:
        """Leave the images that `leader` leaves, for those that it goes to."""
        goal, now = leader._target, leader.live
        if goal is None or now.revision is None or self.live.release is None:
            return
        if self.live.coming and not self._is_named:
            return
        moved = [name for name in leader.containers if goal.digests.get(name) not in (None, now.digest(name))]
        here, there = _Target.of_live(self.live), _Target.of_live(now)
        same_image = {name: twin for name, twin in self._twins(leader) if twin in moved}
        # With a repository for each service, only the tags tell that they move in step.
        kept_tags = {None, *map(goal.tag, leader.containers)}
        same_tag = {
            name: twin
            for name, twin in itertools.product(self.containers, moved)
            if not self._twins(leader) and here.tag(name) == there.tag(twin) not in kept_tags
        }

        def agrees(target: _Target) -> bool:
            return all(
                target.digests.get(name) == goal.digests[twin] for name, twin in same_image.items()
            ) and all(
                goal.tag(twin) and target.tag(name) == goal.tag(twin) for name, twin in same_tag.items()
            )

        if agrees(self._target or here):
            return
        candidates = map(_Target.of_release, self._releases()) if self._is_named else self._targets()
        if own := next(filter(agrees, candidates), None):
            self._notes = []
            self._go_to(self._runnable(own))
        elif same_image:
            self._go_to(self._with_images_of(goal, same_image))
            self._notes = [
                f"it has no such release of its own, so only the images of {now.service.id} are restored"
            ]

    def join(self, leader: RollbackPlanner) -> None:
        """Go to its own part of the joint release that `leader` goes to, if it had one."""
        wanted = leader._target and leader._target.revision.tags.get(RELEASE_TAG)
        found = (one for one in self._releases() if one.revision.tags.get(RELEASE_TAG) == wanted)
        if wanted and (own := next(found, None)):
            self._go_to(self._runnable(_Target.of_release(own)))

    def goes_to_revision(self, text: str) -> bool:
        return self._target is not None and text in (self._target.revision.name, self._target.revision.arn)

    def shares_image_with(self, other: RollbackPlanner) -> bool:
        return bool(self._twins(other))

    def parting_from(self, other: RollbackPlanner) -> str | None:
        """Where the two would end, if they run one image now and would not afterwards."""
        for name, twin in self._twins(other):
            ours, theirs = self._end(name), other._end(twin)
            if ours[0] != theirs[0]:
                return f"{self.live.service.id} on {ours[1]} and {other.live.service.id} on {theirs[1]}"
        return None

    def note(self, text: str) -> None:
        self._notes.append(text)

    def _twins(self, other: RollbackPlanner) -> list[tuple[str, str]]:
        """The pairs of its containers and the other's that run one digest."""
        return [
            (name, twin)
            for name, twin in itertools.product(self.containers, other.containers)
            if self.live.digest(name) and self.live.digest(name) == other.live.digest(twin)
        ]

    def _end(self, container: str) -> tuple[str | None, str]:
        """The digest that the container runs afterwards, and that image's name."""
        end = self._target or _Target.of_live(self.live)
        end = end if container in end.revision.containers else _Target.of_live(self.live)
        image = short_image(pinned(end.revision.containers[container], end.digests), with_digest=True)
        return end.digests.get(container), image

    def _with_images_of(self, goal: _Target, twins: Mapping[str, str]) -> _Target:
        definition, digests = self._base.copy(), self.live.digests
        for name, twin in twins.items():
            container, digests[name] = containers_of(definition)[name], goal.digests[twin]
            image, tagged = image_of(container), tagged_image(goal.revision.containers[twin])
            set_image(
                container,
                image.pinned(digests[name]),
                tagged=f"{image.name}:{tagged.tag}" if tagged and tagged.tag else None,
            )
        return _Target(replace(goal.revision, definition=definition, tags={}), digests, only_images=True)

    def _releases(self) -> Iterator[Release]:
        """Its history from the newest, of which no part is read twice."""
        if self._history is None:
            (self._history,) = itertools.tee(releases(self._context.ecs, self.live.service), 1)
        return copy.copy(self._history)

    def _targets(self) -> Iterator[_Target]:
        present = Present(self._base, self.live.deployment_id, self.live.digests)
        return map(_Target.of_release, rollback_targets(present, self._releases(), self._owners))

    def arrival(self) -> Arrival | None:
        """None if the pipeline has released nothing to it."""
        present = self._coming or self.live
        deployment = present.service.deployment(present.deployment_id or "")
        if not (present.revision and present.revision.is_release and deployment and self.containers):
            return None
        revision, at, now, before = present.revision, deployment.created_at, _Target.of_live(present), None
        for release in releases(self._context.ecs, present.service):
            if self._differ(_Target.of_release(release), now):
                before = release
                break
            revision, at = release.revision, min(at, release.finished_at)
        changed = [
            name
            for name in self.containers
            if not before or before.digests.get(name) != now.digests.get(name)
        ]
        return Arrival(revision, now.digests, at, changed)

    def __call__(self, live: Live) -> Plan:
        context, target = self._context, self._target
        managed = self._managed if live is self.live else find_managed(context, live.service)
        self._owners = managed.owners if managed else None
        base = starting_point(context, live, managed)
        if target is None:
            return Plan(base.definition, (), stops=self._stops, notes=tuple(self._notes))
        self._give_way_to_a_newer_release(live, target)
        definition = self._restored(target, base)
        plan = pipeline_plan(context, live, base, definition, managed, {**self.tags, ROLLBACK_TAG: base.name})
        # Deployed again as it is, its tags would resolve afresh.
        if live.revision and live.is_stranded and not live.coming:
            plan = replace(plan, differences=differences(live.revision.definition, definition))
        tags = {**plan.tags, SEQUENCE_TAG: target.sequence}
        notes = (f"it returns to the release of {target.revision.name}", *self._notes, *plan.notes)
        return replace(plan, tags=tags, stops=self._stops, notes=notes)

    def _is_going_back(self) -> bool:
        """Whether the deployment in progress is an earlier run of `rollback` that did not wait."""
        revision = self._coming and self._coming.revision
        return bool(revision and revision.tags.get(ROLLBACK_TAG) == self._base.name)

    def _is_called(self, text: str, release: _Target) -> bool:
        revision = release.revision
        names = {revision.arn, revision.name}
        for name in set(self.containers) & revision.containers.keys():
            tagged = tagged_image(revision.containers[name])
            names |= {release.digests.get(name, ""), short_image(revision.containers[name])}
            names |= {str(tagged), tagged.tag or ""} if tagged else set()
        return text in names - {""}

    def _give_way_to_a_newer_release(self, live: Live, target: _Target) -> None:
        """A release that lands meanwhile is likely the fix, and is not the one that the caller wanted to leave."""
        known = [
            target,
            *(_Target.of_live(seen) for seen in (self.live, self.live.coming) if seen and seen.revision),
        ]
        if (
            live.release
            and not self._is_named
            and all(self._differ(_Target.of_live(live), one) for one in known)
        ):
            raise SupersededError(
                f"{live.release.name} was released while this rollback began, so it was left alone",
                "If that release must go too, run `rollback` again.",
            )

    def _deployment_to_stop(self) -> str | None:
        """The one in progress, unless it is this very rollback."""
        live, coming, target = self.live, self._coming, self._target
        if coming is None or coming.revision is None:
            return live.deployment_id if live.is_starting and target is None else None
        is_target = target and not differences(coming.revision.definition, self._restored(target))
        goes_elsewhere = target and (live.release is None or self._differ(target, _Target.of_live(live)))
        return None if is_target and goes_elsewhere else coming.deployment_id

    def _restored(self, target: _Target, base: Revision | None = None) -> Definition:
        return restored(
            base or self._base, target.revision, target.digests, self._owners, only_images=target.only_images
        )

    def _differ(self, one: _Target, other: _Target) -> bool:
        """Whether they differ in what the pipeline owns."""
        return bool(differences(self._restored(one), self._restored(other)))

    def _chosen(self, is_sure: bool, leaving: str | None) -> _Target | None:
        """None if a first release is only to be stopped."""
        live, coming, service = self.live, self._coming, self.live.service

        def will_do(target: _Target) -> bool:
            return leaving is None or not self._is_called(leaving, target)

        if coming and self._is_going_back() and will_do(_Target.of_live(coming)):
            return _Target.of_live(coming)
        if live.release is None and (coming or live.is_starting) and not service.is_daemon:
            return None
        if live.release is None:
            raise RefusedError(f"{service.id} has no release to return to. Deploy a corrected image.")
        if (live.coming or live.is_stranded) and will_do(_Target.of_live(live)):
            return _Target.of_live(live)
        target = next(filter(will_do, self._targets()), None)
        if target and self._last_change_was_of_configuration():
            self._notes.append(f"the last change, {self._base.name}, was one of configuration, and is kept")
        # `deploy || rollback` must not take away the good release that a failed deploy has left running.
        if not is_sure and (failure := self._failed_deploy()):
            further = f" To go further back, add --to {target.revision.name}" if target else ""
            raise RefusedError(
                f"{service.id} was not changed: {failure}, and it runs the last good release, "
                f"{self._base.name}.{further}"
            )
        if target is None:
            is_passed_over = leaving is not None and any(self._targets())
            why = (
                f"Each earlier one is also called {leaving}: name the one to leave by its digest or revision."
            )
            raise NoEarlierReleaseError(
                f"{service.id} has no earlier release to return to. {why if is_passed_over else self._why_none()}"
            )
        return self._runnable(target)

    def _last_change_was_of_configuration(self) -> bool:
        # A restart deploys the same revision again.
        changes = itertools.groupby(self._releases(), lambda release: release.revision.arn)
        recent = [_Target.of_release(next(run)) for _, run in itertools.islice(changes, 2)]
        return len(recent) == 2 and not self._differ(*recent)

    def _failed_deploy(self) -> str | None:
        """What became of the last attempt to replace the live release, if that was a deploy and it failed."""
        ecs, base = self._context.ecs, self._base

        def is_another_release(revision: Revision) -> bool:
            is_rollback = revision.tags.get(ROLLBACK_TAG) == base.name
            return not is_rollback and self._differ(_Target(revision, {}), _Target(base, {}))

        with suppress(NotFoundError):
            if self._failed and is_another_release(failed := ecs.revision(self._failed.revision)):
                return f"its last deployment, of {failed.name}, was already taken back"
        newest = ecs.newest_revision(base.family)
        if newest and newest.tags.get(BUILT_ON_TAG) == base.name and is_another_release(newest):
            return f"its last deploy, of {newest.name}, left nothing to undo"
        return None

    def _why_none(self) -> str:
        if self.live.service.controller != "ECS":
            return "ECS keeps no history for its deployment controller: roll back there, or deploy the old image."
        if self._managed and not any(owner.involves_pipeline for owner in self._managed.owners.values()):
            return "The Pulumi code owns all of it: revert the code and run `pulumi up`."
        return "Name one with --to (`steady-ecs status` lists them), or deploy an image."

    def _named(self, to: str, is_alone: bool) -> _Target:
        is_number = to.isdecimal() and is_alone
        name = f"{self._base.family}:{to}" if is_number else short_name(to) if to.startswith("arn:") else to

        def known() -> Iterator[_Target]:
            return map(_Target.of_release, self._releases())

        if self.live.release and self.live.release.name == name:
            by_revision: _Target | None = _Target.of_live(self.live)
        else:
            by_revision = next((one for one in known() if one.revision.name == name), None)
        if by_revision and (not is_number or self._is_called(to, by_revision)):
            return self._runnable(by_revision)
        by_tag = next((one for one in known() if self._is_called(to, one)), None)
        if by_revision and by_tag:
            container = next(
                by_tag.revision.containers[one] for one in self.containers if by_tag.tag(one) == to
            )
            image = short_image(container) if short_image(container) != name else tagged_image(container)
            raise InputError(
                f"{to} is both a revision and the tag of another release, {by_tag.revision.name}. "
                f"For the revision write --to {name}, and for the tag --to {image}",
                path="--to",
            )
        if target := by_revision or by_tag:
            return self._runnable(target)
        names = {one.revision.name for one in known()}
        hint = suggest(name, names)
        if to.isdecimal() and not is_alone:
            hint = f"For several services a number is a tag. Write a revision as {self._base.family}:{to}."
        raise NotFoundError(f"{shown(to)} is not a release that {self.live.service.id} has completed. {hint}")

    def _runnable(self, target: _Target) -> _Target:
        for name, container in containers_of(self._restored(target)).items():
            image = container["image"]
            if "@" not in image and not floats(container) and image != self._base.containers[name]["image"]:
                raise RefusedError(
                    f"{target.revision.name} named {image}, and ECS did not record which digest that was. "
                    f"To run what the tag names now, use `steady-ecs deploy --image {name}={image}`."
                )
        return target
