"""The goals of a pipeline's release of images and variables, for one service or for several together."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from steady_ecs.errors import InputError, RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.diff import differences
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.names import BUILT_ON_TAG, RELEASE_TAG
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import pipeline_containers
from steady_ecs.model.revision import Container, containers_of, image_if_valid, image_of, set_image, tag_of
from steady_ecs.model.strategy import pauses
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.base import MOST_TAGS, base_revision, pipeline_plan, starting_point
from steady_ecs.pipeline.changes import Changes, change_variables, check_names, check_ownership
from steady_ecs.pipeline.order import NewerBuildGuard
from steady_ecs.pipeline.rollback import undo_release
from steady_ecs.release.change import Change
from steady_ecs.release.value import Image, Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import still_names
from steady_ecs.rollout.plan import Goal, Plan
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.text import shown, suggest
from steady_ecs.threads import Memo, all_or_none, each


def deploy_goals(
    context: Context,
    members: Sequence[tuple[Live, Changes]],
    *,
    before: OneOff | None = None,
    is_proven: bool = False,
) -> list[Goal]:
    """Resolves each tag once for all the services.

    `before` is a command to run once, for them all. With `is_proven`, a proof may yet take the release back.
    """
    resolved = Memo()
    deploys = all_or_none(lambda member: Deploy.of(context, *member, resolved), members)
    if not any(one.digests or one.changes.variables for one in deploys):
        raise RefusedError(
            "--tag sets the containers that the pipeline owns, and there are none. Give one image_mode 'pipeline'."
        )
    # A failed proof takes the release back even where it runs already, which a hold must prevent.
    if is_proven and not any(one.first.coming for one in deploys):
        for one in deploys:
            refuse_if_held(one.first.service)
    is_joint = len(deploys) > 1
    release = _release_id(deploys) if is_proven or is_joint else None
    deploys = [
        replace(one, release=release, migrations=migrations, is_joint=is_joint)
        for one, migrations in zip(deploys, _migrations(deploys, before), strict=True)
    ]
    lacking = [one.first for one in deploys if is_joint and not one.had_it_already]
    undo = partial(undo_release, context, release if is_joint else None, lacking)
    return [Goal(one.first, one.plan, one.migrations, partial(undo, one.plan, one.change)) for one in deploys]


def share_out(context: Context, lives: Sequence[Live], changes: Changes) -> list[tuple[Live, Changes]]:
    """Gives each of several services the images and variables for the containers that it has."""
    if len(lives) == 1:
        return [(lives[0], changes)]
    names = all_or_none(lambda live: base_revision(context, live).containers, lives)
    known = {name for found in names for name in found}
    for name in sorted({*changes.images, *changes.variables} - known):
        raise InputError(f"none of the services has a container {shown(name)}. {suggest(name, known)}")
    for name in changes.images:
        images = [image for own in names if name in own and (image := image_if_valid(own[name]))]
        if not all(image.same_repository(images[0]) for image in images):
            raise InputError(
                f"the services run container {shown(name)} from different repositories, so one image cannot be "
                "meant for all. Use --tag, or name only those that it is for with --service.",
                path="--image",
            )
    shares = []
    for live, own in zip(lives, names, strict=True):
        references = {name: image for name, image in changes.images.items() if name in own}
        variables = {name: values for name, values in changes.variables.items() if name in own}
        shares.append((live, replace(changes, images=references, variables=variables)))
    return shares


@frozen
class Deploy:
    """One service's part. Its tags are resolved once, however often the rollout has to plan again."""

    context: Context
    first: Live
    """The service as the deploy began."""
    changes: Changes
    containers: Mapping[str, Container]
    references: Mapping[str, Reference]
    digests: Mapping[str, str]
    """For each container of `references`."""
    checks_owners: bool
    release: str | None = None
    """The id that its revision shares with the other services'."""
    migrations: Sequence[OneOff] = ()
    is_joint: bool = False
    """Other services are released with it."""

    @classmethod
    def of(
        cls, context: Context, live: Live, changes: Changes, resolved: Memo, *, checks_owners: bool = True
    ) -> Deploy:
        note_tags(changes.note)  # Refuses a note that is too long.
        given = {
            name: parse_reference(text, path=f"the image of {name!r}")
            for name, text in changes.images.items()
        }
        containers = base_revision(context, live).containers
        references = _tagged(live, containers, changes.tag, given) | given
        deploy = cls(context, live, changes, containers, references, {}, checks_owners)
        deploy._check(live, containers)

        def resolve(name: str) -> str:
            image = references[name]
            return resolved.get(
                (image.location, image.version), lambda: context.digest(containers[name], image)
            )

        return replace(deploy, digests=dict(zip(references, each(resolve, list(references)), strict=True)))

    def plan(self, live: Live) -> Plan:
        context, changes = self.context, self.changes
        base = starting_point(context, live)
        definition = base.copy()
        containers = containers_of(definition)
        self._check(live, containers)
        guard = NewerBuildGuard(context, self.first, changes.sequence, self.references, self.digests)
        notes = guard.check(live)
        overrides = self._must_join_again(live)
        # The release that is on its way would be replaced too, so it must not be a newer build either.
        if live.coming and (live.pause or overrides):
            notes += replace(guard, first=self.first.heading).check(live.coming)
        for name, variables in changes.variables.items():
            change_variables(containers[name], variables)
        for name in self.references:
            self._set_pinned_image(live, containers[name])
        own_tags = note_tags(changes.note) | ({RELEASE_TAG: self.release} if self.release else {})
        plan = pipeline_plan(context, live, base, definition, own_tags)
        # A failed migration leaves no deployment behind, so `rollback` must learn of it from the revision.
        if self.migrations and len(plan.tags) < MOST_TAGS:
            plan = replace(plan, tags={**plan.tags, BUILT_ON_TAG: base.name})
        if (
            live.revision
            and not plan.differences
            and any(self._pins_a_moved_tag(live, name) for name in self.references)
        ):
            plan = replace(plan, differences=differences(live.revision.definition, definition))
        is_passed_over = live.template and live.template.before_rollout.get("when") == "update"
        if plan.changes_images and is_passed_over and not self.migrations:
            notes.append(
                'its before_rollout runs only under `pulumi up`. To run it here too, give it "when": "release"'
            )
        if changes.tag and not self.references:
            notes.append("--tag is not for it, because the pipeline owns none of its images")
        return replace(
            plan,
            sequence=changes.sequence,
            commit=changes.commit,
            replaces_paused=True,
            overrides=overrides and bool(plan.differences),
            notes=(*plan.notes, *notes),
        )

    def _must_join_again(self, live: Live) -> bool:
        """Whether the same images are on their way to a pause already, but as part of another release.

        `continue` finds a release's other services by its id, so the paused revision must have this release's.
        """
        coming = live.coming
        if not (self.is_joint and coming and coming.revision and pauses(live.service.configuration)):
            return False
        release = Release.of(coming.revision, coming.digests, live.owners)
        return release.id != self.release and self.change.is_in(release) and not live.is_rolling_back

    @property
    def change(self) -> Change:
        return Change(self.digests, self.changes.variables)

    @property
    def had_it_already(self) -> bool:
        """Whether the service ran this release, or was moving to it, when the deploy began."""
        live = self.first.heading
        return bool(
            live.revision and self.change.is_in(Release.of(live.revision, live.digests, self.first.owners))
        )

    def image_for(self, command: OneOff) -> Image:
        """The image of the container that would run `command`."""
        definition = {"containerDefinitions": list(self.containers.values())}
        name = command.container_in(definition, pipeline_containers(self.first.owners or {}))
        if name in self.references:
            return Image(self.references[name].pinned(self.digests[name]))
        return Image.of(self.containers[name], self.first.digest(name))

    def _check(self, live: Live, containers: Mapping[str, Container]) -> None:
        changes = replace(self.changes, images={name: str(image) for name, image in self.references.items()})
        check_names(changes, containers, live.owners)
        if live.owners is not None and self.checks_owners:
            check_ownership(changes, live.owners, live.service.id)

    def _pins_a_moved_tag(self, live: Live, name: str) -> bool:
        """Asking for the digest that runs is how a tag that has moved is pinned, though no image changes."""
        current = live.released.get(name)
        if not self.references[name].digest or current is None or "@" in current["image"]:
            return False
        return not still_names(self.context, current, live.running(name))

    def _set_pinned_image(self, live: Live, container: Container) -> None:
        name = container["name"]
        reference, digest = self.references[name], self.digests[name]
        same = container["image"].endswith(f"@{digest}") or digest in live.running(name)
        # A bare digest of what already runs keeps the tag that it came from.
        tagged = reference.tagged or (tag_of(container) if same else None)
        set_image(container, reference.pinned(digest), tagged=tagged)


def _tagged(
    live: Live, containers: Mapping[str, Container], tag: str | None, given: Mapping[str, Reference]
) -> dict[str, Reference]:
    """What --tag asks for: that tag in the repository of each container that the pipeline owns."""
    names = list(containers) if live.owners is None else pipeline_containers(live.owners)
    if tag is None or (live.owners is None and len(names) > 1 and given):
        return {}
    if live.owners is None and len(names) > 1:
        raise InputError(
            f"{live.service.id} is not managed by steady-ecs, so which of its containers "
            f"({', '.join(names)}) to release is unknown. Name it with --image CONTAINER=REFERENCE.",
            path="--tag",
        )
    return {
        name: parse_reference(f"{image_of(containers[name]).name}:{tag}", path="--tag")
        for name in names
        if name in containers
    }


def _release_id(deploys: Sequence[Deploy]) -> str:
    """The same for a retry of the same deploy."""
    content = [
        [str(one.first.service.id), {"images": one.digests, "variables": one.changes.variables}]
        for one in deploys
    ]
    return hashlib.sha256(json.dumps(sorted(content), sort_keys=True).encode()).hexdigest()[:16]


def _migrations(deploys: Sequence[Deploy], before: OneOff | None) -> list[list[OneOff]]:
    """What each service runs. A command that several declare runs once for each image."""
    found: list[list[OneOff]] = [[] for _ in deploys]
    taken: list[tuple[OneOff, Image]] = []
    for own, deploy in zip(found, deploys, strict=True):
        if (command := deploy.first.release_migration) and (command, deploy.image_for(command)) not in taken:
            taken.append((command, deploy.image_for(command)))
            own.append(command)
    if before:
        pairs = zip(found, deploys, strict=True)
        able = [own for own, one in pairs if before.container in (None, *one.containers)]
        # Of the services that have its container, one that migrates anyway is preferred.
        migrating = [own for own in able if own]
        (migrating or able or found)[0].append(before)
    for own, deploy in zip(found, deploys, strict=True):
        own += deploy.changes.own_commands
    return found
