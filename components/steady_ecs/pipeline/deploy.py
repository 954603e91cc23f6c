"""A pipeline's release. It builds on the live revision, never on the template, so it ships no change of code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from steady_ecs.errors import RefusedError
from steady_ecs.model.diff import differences
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.names import BUILT_ON_TAG, START_COUNT_TAG
from steady_ecs.model.ownership import secret_values
from steady_ecs.model.revision import Container, Definition, Revision, containers_of, pin, set_image, tag_of
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.changes import (
    Changes,
    change_variables,
    check_names,
    check_ownership,
    clear_placeholders,
)
from steady_ecs.rollout.apply import roll_out
from steady_ecs.rollout.compare import plan_for
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import Managed, find_managed
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.outcome import Outcome, Verdict
from steady_ecs.rollout.plan import Plan

# ECS allows 50, and the rollout may add two.
_MOST_TAGS = 48


def deploy(context: Context, live: Live, changes: Changes, options: RolloutOptions) -> Outcome:
    outcome = roll_out(context, live, DeployPlanner(context, changes, options), options)
    if outcome.verdict is not Verdict.UNCHANGED:
        return outcome
    skipped = {
        "the note was not kept, because no revision was made": changes.note,
        "the command before the rollout was not run, because there is nothing to deploy": options.before_rollout,
    }
    return replace(outcome, notes=(*outcome.notes, *(note for note, given in skipped.items() if given)))


class DeployPlanner:
    """Resolves each tag once, however often the rollout has to plan again."""

    def __init__(
        self, context: Context, changes: Changes, options: RolloutOptions, *, check_owners: bool = True
    ) -> None:
        self._context = context
        self._changes = changes
        self._options = options
        self._check_owners = check_owners
        self._references = {
            name: parse_reference(text, path=f"the image of {name!r}")
            for name, text in changes.images.items()
        }
        self._tags = note_tags(changes.note)
        self._digests: dict[str, str] = {}

    def __call__(self, live: Live) -> Plan:
        context, changes = self._context, self._changes
        managed = find_managed(context, live.service)
        base = starting_point(context, live, managed)
        definition = base.copy()
        containers = containers_of(definition)
        check_names(changes, containers, managed.owners if managed else None)
        if managed and self._check_owners:
            check_ownership(changes, managed.owners, live.service.id)
        for name, variables in changes.variables.items():
            change_variables(containers[name], variables)
        for name, reference in self._references.items():
            self._set_pinned_image(live, containers[name], reference)
        plan = pipeline_plan(context, live, base, definition, managed, self._tags)
        # A failed migration leaves no deployment behind, so `rollback` must learn of it from the revision.
        if self._options.before_rollout and len(plan.tags) < _MOST_TAGS:
            plan = replace(plan, tags={**plan.tags, BUILT_ON_TAG: base.name})
        # Asking for a digest is how a tag that has moved is pinned, though the same image then runs.
        pins = any(
            reference.digest and "@" not in live.released.get(name, {}).get("image", "@")
            for name, reference in self._references.items()
        )
        if pins and live.revision:
            return replace(plan, differences=differences(live.revision.definition, definition))
        return plan

    def _set_pinned_image(self, live: Live, container: Container, reference: Reference) -> None:
        if str(reference) not in self._digests:
            self._digests[str(reference)] = self._context.digest(container, reference)
        digest = self._digests[str(reference)]
        same = container["image"].endswith(f"@{digest}") or digest in live.running(container["name"])
        # A bare digest of what already runs keeps the tag that it came from.
        tagged = reference.tagged or (tag_of(container) if same else None)
        set_image(container, reference.pinned(digest), tagged=tagged)


def base_revision(context: Context, live: Live) -> Revision:
    """What the service last completed. If nothing ever has, what it is trying to run."""
    arn = live.service.revision
    base = live.revision or (context.ecs.revision(arn) if arn else None)
    if base is None:
        raise RefusedError(
            f"{live.service.id} has no task definition yet. Let its controller deploy one first."
        )
    if base.is_template:
        raise RefusedError(
            f"{live.service.id} is still on its template, {base.name}: its first `pulumi up` has not finished. "
            "Let it finish or run it again, then repeat this."
        )
    return base


def starting_point(context: Context, live: Live, managed: Managed | None) -> Revision:
    """The base revision, with the images that code owns pinned: an adopted one may still name them by tag."""
    base = base_revision(context, live)
    definition = base.copy()
    for name, container in containers_of(definition).items():
        owner = managed.owners.get(name) if managed else None
        is_pinned_by_code = owner is not None and owner.image in ("follow", "locked")
        if is_pinned_by_code and "@" not in container["image"] and (digest := live.digest(name)):
            pin(container, digest)
    return replace(base, definition=definition)


def pipeline_plan(
    context: Context,
    live: Live,
    base: Revision,
    definition: Definition,
    managed: Managed | None,
    tags: Mapping[str, str],
) -> Plan:
    """The plan for `definition`, an edited copy of `base`. It starts a service that was waiting for its image."""
    service = live.service
    waiting = clear_placeholders(definition, managed.owners if managed else None)
    all_tags = base.user_tags | dict(tags) | ({BUILT_ON_TAG: base.name} if tags else {})
    if tags and len(all_tags) > _MOST_TAGS:
        raise RefusedError(f"{base.name} has too many tags to add the note: ECS allows 50. Leave it out.")
    start_count = str(live.first_start.count) if live.first_start else base.tags.get(START_COUNT_TAG, "")
    count = None
    if waiting:
        all_tags[START_COUNT_TAG] = start_count or "1"
    elif start_count.isdecimal() and service.desired_count == 0 and not service.is_daemon:
        count = int(start_count) or None
    return plan_for(
        context,
        live,
        definition,
        tags=all_tags,
        count=count,
        owners=managed.owners if managed else {},
        secrets=secret_values(managed.template, base) if managed else frozenset(),
        notes=tuple(
            f"container {name!r} still waits for its image: --image {name}=REFERENCE" for name in waiting
        ),
    )
