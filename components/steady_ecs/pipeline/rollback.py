"""Returns a service to an earlier release, by the digests that ran, on today's configuration."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import BUILT_ON_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Definition, Revision, containers_of, floats
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.deploy import (
    Rehearsal,
    base_revision,
    find_managed,
    intent_for,
    rehearse,
    starting_point,
)
from steady_ecs.pipeline.history import (
    FailedDeployment,
    Present,
    Release,
    last_failed_deployment,
    releases,
    rollback_targets,
)
from steady_ecs.pipeline.restore import restored
from steady_ecs.rollout import revert
from steady_ecs.rollout.apply import roll_out
from steady_ecs.rollout.contention import release_under_way, watch_primary
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live, read_live
from steady_ecs.rollout.outcome import Outcome, Verdict
from steady_ecs.rollout.plan import Intent, RolloutOptions
from steady_ecs.rollout.watch import Watcher
from steady_ecs.text import shown, suggest


@dataclass(frozen=True)
class _Target:
    revision: Revision
    digests: Mapping[str, str]
    only_images: bool = False

    @classmethod
    def of_live(cls, live: Live) -> _Target:
        assert live.revision is not None
        return cls(
            live.revision, {name: min(found) for name in live.released if (found := live.running(name))}
        )

    @classmethod
    def of_release(cls, release: Release) -> _Target:
        return cls(release.revision, release.digests, release.deleted)


class Rollback:
    """The constructor chooses the release, and only reads. A hold does not stand in the way."""

    def __init__(self, context: Context, live: Live, to: str | None = None, note: str = "") -> None:
        self._context = context
        self._live = live
        self._tags = note_tags(note)
        self._managed = find_managed(context, live.service)
        self._base = starting_point(live, self._managed)
        self._setback: FailedDeployment | None = None
        with suppress(AccessDeniedError):  # Stopping a rollout needs no history.
            self._setback = last_failed_deployment(context.ecs, live.service)
        coming = release_under_way(live)
        # A deployment that takes a failure back is followed. When it is ECS's own, it is the live one.
        is_return = coming and (coming.deployment_id == live.deployment_id or self._setback)
        self._coming = None if is_return else coming
        self._target = self._named(to) if to is not None else self._chosen()

    def rehearse(self, options: RolloutOptions) -> Rehearsal:
        found = Rehearsal(self._live.service.id, (), {}, ())
        if self._target:
            found = rehearse(self._context, self._live, self._plan, replace(options, despite_hold=True))
        stopped = self._to_stop()
        return replace(found, notes=(*found.notes, f"{stopped.name} would be stopped")) if stopped else found

    def run(self, options: RolloutOptions) -> Outcome:
        options, live = replace(options, despite_hold=True), self._live
        stopped = self._to_stop()
        if stopped is None:
            return roll_out(self._context, live, self._plan, options)
        watcher = Watcher(self._context, live.service, watch_primary(live.service, live), stopped)
        note = f"the deployment of {stopped.name} was stopped"
        self._context.say(f"{live.service.id}: stopping the deployment of {stopped.name}")
        if live.release is None:
            revert.park(self._context, watcher)
            notes = (
                note,
                "there is no release to return to, so the service has no tasks until the next deploy",
            )
            parked = self._after_stopping(watcher, options)
            return Outcome(Verdict.UNCHANGED, live.service.id, base_revision(parked).arn, notes=notes)
        back_to = revert.roll_back(self._context, watcher, live, {})
        if back_to and options.wait == "none" and not self._differs(self._target):
            return Outcome(Verdict.STARTED, live.service.id, back_to, notes=(note,))
        outcome = roll_out(self._context, self._after_stopping(watcher, options), self._plan, options)
        verdict = Verdict.SUCCEEDED if outcome.verdict is Verdict.UNCHANGED else outcome.verdict
        return replace(outcome, verdict=verdict, notes=(note, *outcome.notes))

    def _after_stopping(self, watcher: Watcher, options: RolloutOptions) -> Live:
        revert.await_rest(self._context, watcher, self._context.clock.monotonic() + options.timeout)
        return read_live(self._context.ecs, watcher.service.id.cluster, watcher.service.id.name)

    def _to_stop(self) -> Revision | None:
        """The revision being deployed, unless it is this very rollback."""
        revision = self._coming.revision if self._coming else None
        if revision and self._target and not differences(revision.definition, self._restored(self._target)):
            return revision if not self._differs(self._target) else None
        return revision

    def _plan(self, live: Live) -> Intent:
        target, base = self._target, starting_point(live, self._managed)
        assert target is not None
        definition = self._restored(target, base)
        tags = {**self._tags, ROLLBACK_TAG: base.name}
        intent = intent_for(self._context, live, definition, self._managed, tags)
        notes = [f"it returns to the release of {target.revision.name}"]
        if target.only_images:
            notes.append(f"ECS has deleted {target.revision.name}, so only its images are restored")
        if live.revision and _is_stranded(live):  # Deployed again as it is, its tags would resolve afresh.
            intent = replace(intent, differences=differences(live.revision.definition, definition))
        return replace(intent, notes=(*notes, *intent.notes))

    def _restored(self, target: _Target, base: Revision | None = None) -> Definition:
        owners = self._managed.owners if self._managed else None
        return restored(
            base or self._base, target.revision, target.digests, owners, only_images=target.only_images
        )

    def _differs(self, target: _Target | None) -> bool:
        """Whether it is another release than the live one."""
        if target is None or self._live.release is None:
            return True
        return bool(differences(self._restored(target), self._restored(_Target.of_live(self._live))))

    def _chosen(self) -> _Target | None:
        """None if a first deployment is only to be stopped."""
        live, coming, service = self._live, self._coming, self._live.service
        if coming and coming.revision and coming.revision.tags.get(ROLLBACK_TAG) == self._base.name:
            return _Target.of_live(coming)  # An earlier run did not wait for it.
        if live.release is None:
            if coming and not service.is_daemon:
                return None
            raise RefusedError(f"{service.id} has no release to return to. Deploy a corrected image.")
        if release_under_way(live) or _is_stranded(live):
            return _Target.of_live(live)
        present = Present(self._base, live.deployment_id, _Target.of_live(live).digests)
        owners = self._managed.owners if self._managed else None
        targets = rollback_targets(present, releases(self._context.ecs, service), owners)
        target = next(map(_Target.of_release, targets), None)
        self._refuse_if_already_back(target)
        if target is None:
            raise RefusedError(f"{service.id} has no earlier release to return to. {self._why_none()}")
        return self._runnable(target)

    def _refuse_if_already_back(self, earlier: _Target | None) -> None:
        """`deploy || rollback` must not take away the good release that a failed deploy has left running."""
        if failure := self._failed_release():
            further = f" To go further back, add --to {earlier.revision.name}" if earlier else ""
            raise RefusedError(
                f"{self._live.service.id} was not changed: {failure}, and it runs the last good release, "
                f"{self._base.name}.{further}"
            )

    def _failed_release(self) -> str | None:
        """What became of the last attempt to replace the live release, if that failed."""
        ecs, as_written = self._context.ecs, self._restored(_Target(self._base, {}))

        def is_another(revision: Revision) -> bool:
            return bool(differences(self._restored(_Target(revision, {})), as_written))

        with suppress(NotFoundError):
            if self._setback and is_another(failed := ecs.revision(self._setback.revision)):
                return f"its last deployment, of {failed.name}, was already taken back"
        newest = ecs.newest_revision(self._base.family)
        if newest and newest.tags.get(BUILT_ON_TAG) == self._base.name and is_another(newest):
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


def _is_stranded(live: Live) -> bool:
    """Its last deployment failed, and was not rolled back."""
    primary = live.service.primary
    return bool(primary and primary.state == "FAILED")
