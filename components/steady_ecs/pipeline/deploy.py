"""A pipeline's release. It builds on the live revision, never on the template, so it ships no change of code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from steady_ecs.errors import RefusedError
from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.identity import ServiceId, family_of
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import BUILT_ON_TAG, SERVICE_TAG, START_COUNT_TAG, TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.ownership import Ownership, ownership_of, secret_values
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    floats,
    pin,
    set_image,
    tag_of,
)
from steady_ecs.model.service import ServiceView
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.changes import (
    Changes,
    change_variables,
    check_names,
    check_ownership,
    clear_placeholders,
)
from steady_ecs.rollout import preflight
from steady_ecs.rollout.apply import roll_out
from steady_ecs.rollout.contention import refuse_if_held, release_under_way
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live, describe_deployment
from steady_ecs.rollout.outcome import Outcome, Verdict
from steady_ecs.rollout.plan import Intent, Planner, RolloutOptions, differences_from

_MOST_TAGS = 50


@dataclass(frozen=True)
class Managed:
    template: Revision
    owners: Mapping[str, Ownership]

    @property
    def secrets(self) -> frozenset[str]:
        return secret_values(self.template)


def find_managed(context: Context, service: ServiceView) -> Managed | None:
    """The service's template and who owns what. None for a service that this package does not manage."""
    declared = service.tags.get(TEMPLATE_TAG)
    current = family_of(current_revision_arn(service) or "").removesuffix(TEMPLATE_SUFFIX)
    family = declared or (current and current + TEMPLATE_SUFFIX)

    def is_ours(revision: Revision) -> bool:
        return revision.is_template and revision.tags.get(SERVICE_TAG) == str(service.id)

    template = context.ecs.newest_revision(family) if family else None
    if template and not is_ours(template):  # Services can share a family.
        template = next(
            filter(is_ours, map(context.ecs.revision, context.ecs.active_revisions(family))), None
        )
    if template:
        return Managed(template, ownership_of(template))
    if declared:
        raise RefusedError(
            f"{service.id} is managed by Pulumi, but its template in family {declared} is gone, so who owns what "
            f"is unknown. Run `pulumi up --refresh`, or remove the service's tag {TEMPLATE_TAG} if it has left Pulumi."
        )
    return None


def current_revision_arn(service: ServiceView) -> str | None:
    return service.primary.revision if service.primary else service.described.get("taskDefinition")


def base_revision(live: Live) -> Revision:
    """What the service last completed. If nothing ever has, what it is trying to run."""
    arn = current_revision_arn(live.service)
    base = live.revision or (live.ecs.revision(arn) if arn else None)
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


def starting_point(live: Live, managed: Managed | None) -> Revision:
    """A copy of the base revision. An adopted one may still name a tag where the code holds a digest."""
    base = base_revision(live)
    definition = base.copy()
    for name, container in containers_of(definition).items():
        owner = managed.owners.get(name) if managed else None
        held_by_code = owner is not None and owner.image in ("follow", "locked")
        if held_by_code and "@" not in container["image"] and not floats(container):
            running = live.running(name)
            if len(running) == 1:
                pin(container, min(running))
    return replace(base, definition=definition)


def deploy(context: Context, live: Live, changes: Changes, options: RolloutOptions | None = None) -> Outcome:
    """Returns however the rollout ends. Raises if it is refused, or if AWS cannot be reached."""
    options, plan = options or RolloutOptions(), planner(context, live, changes)
    outcome = roll_out(context, live, partial(_marked, plan) if options.before else plan, options)
    if changes.note and outcome.verdict is Verdict.UNCHANGED:
        return replace(outcome, notes=(*outcome.notes, "the note was not kept, because no revision was made"))
    return outcome


def _marked(plan: Planner, live: Live) -> Intent:
    """A failed migration leaves no deployment behind, so `rollback` must learn of it from the revision."""
    intent = plan(live)
    tags = {**intent.tags, BUILT_ON_TAG: base_revision(live).name}
    return replace(intent, tags=tags) if len(tags) <= _MOST_TAGS else intent


def planner(context: Context, live: Live, changes: Changes, *, check_owners: bool = True) -> Planner:
    """Resolves each tag once, however often the rollout has to plan again."""
    references = {
        name: parse_reference(text, path=f"the image of {name!r}") for name, text in changes.images.items()
    }
    tags = note_tags(changes.note)
    managed = find_managed(context, live.service)
    digests: dict[str, str] = {}

    def set_pinned_image(container: Container) -> None:
        reference = references[container["name"]]
        if str(reference) not in digests:
            digests[str(reference)] = context.digest(container, reference)
        digest = digests[str(reference)]
        same = container["image"].endswith(f"@{digest}") or digest in live.running(container["name"])
        # A bare digest of what already runs keeps the tag that it came from.
        tagged = reference.tagged or (tag_of(container) if same else None)
        set_image(container, reference.pinned(digest), tagged=tagged)

    def plan(now: Live) -> Intent:
        definition = starting_point(now, managed).definition
        containers = containers_of(definition)
        check_names(changes, containers, managed.owners if managed else None)
        if managed and check_owners:
            check_ownership(changes, managed.owners, now.service.id)
        for name, variables in changes.variables.items():
            change_variables(containers[name], variables)
        for name in references:
            set_pinned_image(containers[name])
        intent = intent_for(context, now, definition, managed, tags)
        # Asking for a digest is how a tag that has moved is pinned, though the same image then runs.
        pins = any(
            found.digest and "@" not in now.released.get(name, {}).get("image", "@")
            for name, found in references.items()
        )
        if pins and now.revision:
            return replace(intent, differences=differences(now.revision.definition, definition))
        return intent

    return plan


def intent_for(
    context: Context, live: Live, definition: Definition, managed: Managed | None, tags: Mapping[str, str]
) -> Intent:
    """`definition` is an edited copy of the base revision. A service that waited for it is started."""
    base, service = base_revision(live), live.service
    waiting = clear_placeholders(definition, managed.owners if managed else None)
    all_tags, count, notes = base.user_tags | dict(tags), None, []
    if tags:
        all_tags[BUILT_ON_TAG] = base.name
    start_count = base.tags.get(START_COUNT_TAG, "")
    if waiting:
        all_tags[START_COUNT_TAG] = start_count or "1"
        notes = [
            f"container {name!r} still waits for its image: --image {name}=REFERENCE" for name in waiting
        ]
    elif start_count.isdecimal() and service.desired_count == 0 and not service.is_daemon:
        count = int(start_count) or None
    if len(all_tags) > _MOST_TAGS:
        raise RefusedError(
            f"{base.name} has too many tags to add the note: ECS allows {_MOST_TAGS}. Leave it out."
        )
    return Intent(
        definition,
        differences_from(context, live, definition),
        all_tags,
        count=count,
        secrets=managed.secrets if managed else frozenset(),
        notes=tuple(notes),
    )


@dataclass(frozen=True)
class Rehearsal:
    """What a rollout would do."""

    service: ServiceId
    differences: tuple[Difference, ...]
    digests: Mapping[str, str]
    notes: tuple[str, ...]


def rehearse(context: Context, live: Live, plan: Planner, options: RolloutOptions) -> Rehearsal:
    """Raises what the rollout would raise before its first write, and writes nothing."""
    service, notes = live.service, []
    if service.primary and (coming := release_under_way(live)):
        notes.append(f"{describe_deployment(context.ecs, service.primary)}, is under way")
        live = coming
    intent = plan(live)
    found = list(intent.differences)
    if intent.count is not None:
        found.append(Difference("desiredCount", f"{service.desired_count} -> {intent.count}"))
    if (
        service.controller == "ECS"
        and service.primary
        and service.primary.id != live.deployment_id
        and not found
    ):
        found.append(
            Difference("deployment", f"{service.primary.id} did not complete, and would be replaced")
        )
    if not found:
        return Rehearsal(service.id, (), {}, (*notes, *intent.notes))
    if not options.despite_hold:
        refuse_if_held(service)
    if options.before:
        options.before.container_in(intent.definition)
    checked = preflight.check(context, live, intent)
    return Rehearsal(service.id, tuple(found), checked.digests, (*notes, *intent.notes, *checked.skipped))
