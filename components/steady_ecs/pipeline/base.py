"""What a pipeline builds on: the live revision, never the template, so that it ships no change of code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from steady_ecs.errors import RefusedError
from steady_ecs.model.names import BUILT_ON_TAG, START_COUNT_TAG
from steady_ecs.model.ownership import pipeline_containers
from steady_ecs.model.revision import Definition, Revision
from steady_ecs.pipeline.changes import clear_placeholders
from steady_ecs.release.member import Member
from steady_ecs.rollout.compare import plan_for
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import member_of
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import pin_tags
from steady_ecs.rollout.plan import Plan

# ECS allows 50 tags on a revision, and the rollout may add three.
MOST_TAGS = 47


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


def without_new_members(context: Context, lives: Sequence[Live]) -> Sequence[Live]:
    """Leaves out the services that `pulumi up` has created, and starts only when the others' deployments have ended."""

    def is_on_template(live: Live) -> bool:
        arn = live.service.revision
        return live.revision is None and arn is not None and context.ecs.revision(arn).is_template

    return (
        [live for live in lives if not is_on_template(live)] if any(live.coming for live in lives) else lives
    )


def base_member(context: Context, live: Live) -> Member:
    """The service as the rules about releases see it, even if no deployment has completed."""
    return member_of(context.ecs, live, base_revision(context, live))


def starting_point(context: Context, live: Live) -> Revision:
    """The base revision, with the images that code owns pinned: an adopted one may still name them by tag."""
    owners, base = live.owners or {}, base_revision(context, live)
    definition = base.copy()
    pinned = [name for name, owner in owners.items() if owner.image in ("follow", "locked")]
    pin_tags(definition, {name: digest for name, digest in live.digests.items() if name in pinned})
    return replace(base, definition=definition)


def pipeline_plan(
    context: Context, live: Live, base: Revision, definition: Definition, tags: Mapping[str, str]
) -> Plan:
    """The plan for `definition`, an edited copy of `base`. It starts a service that was waiting for its image."""
    service = live.service
    waiting = clear_placeholders(definition, live.owners)
    all_tags = base.user_tags | dict(tags) | ({BUILT_ON_TAG: base.name} if tags else {})
    if tags and len(all_tags) > MOST_TAGS:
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
        owners=live.owners or {},
        pipeline_containers=pipeline_containers(live.owners or {}),
        secrets=live.secrets(base),
        notes=tuple(
            f"container {name!r} still waits for its image: --image {name}=REFERENCE" for name in waiting
        ),
    )
