"""Returns a service to an earlier release, by the digests that ran, on today's configuration."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import BUILT_ON_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Definition, Revision, containers_of, floats
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.deploy import pipeline_plan, starting_point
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

    @classmethod
    def of_live(cls, live: Live) -> _Target:
        assert live.revision is not None
        return cls(live.revision, live.digests)

    @classmethod
    def of_release(cls, release: Release) -> _Target:
        return cls(release.revision, release.digests, release.deleted)


class RollbackPlanner:
    """The constructor chooses the release to return to, and only reads."""

    def __init__(self, context: Context, live: Live, to: str | None = None, note: str = "") -> None:
        self._context = context
        self._live = live
        self._tags = note_tags(note)
        self._managed = find_managed(context, live.service)
        self._owners = self._managed.owners if self._managed else None
        self._base = starting_point(context, live, self._managed)
        self._failed: FailedDeployment | None = None
        with suppress(AccessDeniedError):  # Stopping a rollout needs no history.
            self._failed = last_failed_deployment(context.ecs, live.service)
        # A deployment that takes a failure back is followed, not stopped.
        self._coming = None if live.is_rolling_back or self._failed else live.coming
        self._is_named = to is not None
        self._target = self._named(to) if to is not None else self._chosen()
        self._stops = self._deployment_to_stop()

    def __call__(self, live: Live) -> Plan:
        context, target = self._context, self._target
        self._managed = managed = (
            find_managed(context, live.service) if live is not self._live else self._managed
        )
        self._owners = managed.owners if managed else None
        base = starting_point(context, live, managed)
        if target is None:
            return Plan(base.definition, (), stops=self._stops)
        self._give_way_to_a_newer_release(live, target)
        definition = self._restored(target, base)
        plan = pipeline_plan(
            context, live, base, definition, managed, {**self._tags, ROLLBACK_TAG: base.name}
        )
        notes = [f"it returns to the release of {target.revision.name}"]
        if target.only_images:
            notes.append(f"ECS has deleted {target.revision.name}, so only its images are restored")
        # Deployed again as it is, its tags would resolve afresh.
        if live.revision and live.is_stranded and not live.coming:
            plan = replace(plan, differences=differences(live.revision.definition, definition))
        return replace(plan, stops=self._stops, notes=(*notes, *plan.notes))

    def _give_way_to_a_newer_release(self, live: Live, target: _Target) -> None:
        """A release that lands meanwhile is likely the fix, and is not the one that the caller wanted to leave."""
        known = [
            target,
            *(_Target.of_live(seen) for seen in (self._live, self._live.coming) if seen and seen.revision),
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
        live, coming, target = self._live, self._coming, self._target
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

    def _chosen(self) -> _Target | None:
        """None if a first release is only to be stopped."""
        live, coming, service = self._live, self._coming, self._live.service
        if coming and coming.revision and coming.revision.tags.get(ROLLBACK_TAG) == self._base.name:
            return _Target.of_live(coming)  # An earlier run did not wait for it.
        if live.release is None and (coming or live.is_starting) and not service.is_daemon:
            return None
        if live.release is None:
            raise RefusedError(f"{service.id} has no release to return to. Deploy a corrected image.")
        if live.coming or live.is_stranded:
            return _Target.of_live(live)
        present = Present(self._base, live.deployment_id, live.digests)
        targets = rollback_targets(present, releases(self._context.ecs, service), self._owners)
        target = next(map(_Target.of_release, targets), None)
        # `deploy || rollback` must not take away the good release that a failed deploy has left running.
        if failure := self._failed_deploy():
            further = f" To go further back, add --to {target.revision.name}" if target else ""
            raise RefusedError(
                f"{service.id} was not changed: {failure}, and it runs the last good release, "
                f"{self._base.name}.{further}"
            )
        if target is None:
            raise RefusedError(f"{service.id} has no earlier release to return to. {self._why_none()}")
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
        if self._live.service.controller != "ECS":
            return "ECS keeps no history for its deployment controller: roll back there, or deploy the old image."
        if self._managed and not any(owner.involves_pipeline for owner in self._managed.owners.values()):
            return "The Pulumi code owns all of it: revert the code and run `pulumi up`."
        return "Name one with --to (`steady-ecs status` lists them), or deploy an image."

    def _named(self, to: str) -> _Target:
        name = f"{self._base.family}:{to}" if to.isdecimal() else short_name(to)
        if self._live.release and self._live.release.name == name:
            return _Target.of_live(self._live)
        known = []
        for release in releases(self._context.ecs, self._live.service):
            if release.revision.name == name:
                return self._runnable(_Target.of_release(release))
            known.append(release.revision.name)
        raise NotFoundError(
            f"{shown(to)} is not a release that {self._live.service.id} has completed. {suggest(name, set(known))}"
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
