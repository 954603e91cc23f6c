"""Returns a service to an earlier release, by the digests that ran, on today's configuration."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import BUILT_ON_TAG, ROLLBACK_TAG, SEQUENCE_TAG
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
from steady_ecs.pipeline.restore import restored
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

    def runs(self, release: str) -> bool:
        """Whether the service runs, or is moving to, this tag, digest or revision. One that it is leaving counts."""
        present = self._coming if self._coming and not self._is_going_back() else self.live
        if present.revision is None or not present.revision.is_release:
            return False
        return self._is_called(release, _Target.of_live(present))

    def choose(self, to: str | None = None, *, is_sure: bool = False) -> None:
        """With `is_sure`, the caller has named what to leave, so a failed deploy just before is no reason to stop."""
        self._is_named = to is not None
        self._target = self._named(to) if to is not None else self._chosen(is_sure)
        self._stops = self._deployment_to_stop()
        if self._target and self._target.only_images:
            self._notes.append(
                f"ECS has deleted {self._target.revision.name}, so only its images are restored"
            )

    def stay(self, why: str) -> None:
        now = ", ".join(
            short_image(self.live.released[name]) for name in self.containers if name in self.live.released
        )
        self._notes.append(f"{why}, so it stays{f' on {now}' if now else ''}")

    def follow(self, leader: RollbackPlanner) -> bool:
        """Go where `leader` goes, with the containers that run its image. Returns whether there are any."""
        goal, definition, digests = leader._target, self._base.copy(), {}
        if goal is None or self.live.coming or leader.live.coming:
            return False
        for name, container in containers_of(definition).items():
            twins = [twin for twin in leader.containers if leader.live.digest(twin) == self.live.digest(name)]
            if name in self.containers and self.live.digest(name) and twins and twins[0] in goal.digests:
                digests[name], tagged = (
                    goal.digests[twins[0]],
                    tagged_image(goal.revision.containers[twins[0]]),
                )
                image = image_of(container)
                set_image(
                    container,
                    image.pinned(digests[name]),
                    tagged=f"{image.name}:{tagged.tag}" if tagged and tagged.tag else None,
                )
        if digests and not (self._target and digests.items() <= self._target.digests.items()):
            self._target = _Target(
                replace(goal.revision, definition=definition, tags={}), digests, only_images=True
            )
            self._notes = [
                f"it has no such release of its own, so only the images of {leader.live.service.id} are restored"
            ]
        return bool(digests)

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
        names = {revision.arn, revision.name, str(revision.number)}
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

    def _chosen(self, is_sure: bool) -> _Target | None:
        """None if a first release is only to be stopped."""
        live, coming, service = self.live, self._coming, self.live.service
        if coming and self._is_going_back():
            return _Target.of_live(coming)
        if live.release is None and (coming or live.is_starting) and not service.is_daemon:
            return None
        if live.release is None:
            raise RefusedError(f"{service.id} has no release to return to. Deploy a corrected image.")
        if live.coming or live.is_stranded:
            return _Target.of_live(live)
        present = Present(self._base, live.deployment_id, live.digests)
        history, recent = itertools.tee(releases(self._context.ecs, service))
        target = next(map(_Target.of_release, rollback_targets(present, history, self._owners)), None)
        last, before = (*itertools.islice(recent, 2), None, None)[:2] if target else (None, None)
        if last and before and not self._differ(_Target.of_release(before), _Target.of_release(last)):
            self._notes.append(f"the last change, {self._base.name}, was one of configuration, and is kept")
        # `deploy || rollback` must not take away the good release that a failed deploy has left running.
        if not is_sure and (failure := self._failed_deploy()):
            further = f" To go further back, add --to {target.revision.name}" if target else ""
            raise RefusedError(
                f"{service.id} was not changed: {failure}, and it runs the last good release, "
                f"{self._base.name}.{further}"
            )
        if target is None:
            raise NoEarlierReleaseError(
                f"{service.id} has no earlier release to return to. {self._why_none()}"
            )
        return self._runnable(target)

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

    def _named(self, to: str) -> _Target:
        """A number is a revision's, and only then a tag."""
        name, known = f"{self._base.family}:{to}" if to.isdecimal() else short_name(to), []
        if self.live.release and self.live.release.name == name:
            return _Target.of_live(self.live)
        for release in releases(self._context.ecs, self.live.service):
            known.append(_Target.of_release(release))
            if release.revision.name == name:
                return self._runnable(known[-1])
        if by_tag := [target for target in known if self._is_called(to, target)]:
            return self._runnable(by_tag[0])
        names = {target.revision.name for target in known}
        raise NotFoundError(
            f"{shown(to)} is not a release that {self.live.service.id} has completed. {suggest(name, names)}"
        )

    def _runnable(self, target: _Target) -> _Target:
        for name, container in containers_of(self._restored(target)).items():
            image = container["image"]
            if "@" not in image and not floats(container) and image != self._base.containers[name]["image"]:
                raise RefusedError(
                    f"{target.revision.name} named {image}, and ECS did not record which digest that was. "
                    f"To run what the tag names now, use `steady-ecs deploy --image {name}={image}`."
                )
        return target
