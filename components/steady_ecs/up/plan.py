"""What the code wants of a service: the template, merged with what the pipeline has released."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from steady_ecs.aws import lookups
from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, SteadyEcsError
from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.names import START_COUNT_TAG
from steady_ecs.model.ownership import merge, ownership_of, secret_values
from steady_ecs.model.revision import Definition, Revision, containers_of, has_placeholder, pin
from steady_ecs.model.settings import Settings, changed_settings, settings_of
from steady_ecs.rollout.contention import release_under_way
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Intent, differences_from
from steady_ecs.up.last_run import Recalled


@dataclass(frozen=True)
class Wanted:
    template: Revision
    settings: Settings = field(default_factory=dict)
    applied_settings: Settings = field(default_factory=dict)
    """What the last successful update asked for."""
    count: int | None = None
    """None leaves the count to others, once the service has started."""
    start_count: int = 1
    recalled: Recalled | None = None
    """What ran before the service was replaced or deleted."""
    seed: str | None = None
    """The revision that a service which cannot start empty was just re-created on. It may be out of date."""

    def has_moved_on(self, live: Live | None) -> bool:
        """Whether the service has a release of its own, so that what is recalled no longer counts."""
        return bool(live and live.release and live.release.arn != self.seed)


def plan(context: Context, wanted: Wanted, live: Live) -> Intent:
    service = live.service
    definition, notes = wanted_definition(context, wanted, live)
    tags = dict(wanted.template.user_tags)
    if has_placeholder(definition):
        if live.release:
            raise RefusedError(f"{service.id} was not changed: a new container's repository is still empty.")
        tags[START_COUNT_TAG] = str(wanted.start_count)
    count = 0 if has_placeholder(definition) else _count(context, wanted, live, notes)
    deployed_by_ecs = service.controller == "ECS"
    if not deployed_by_ecs and wanted.applied_settings and wanted.settings != wanted.applied_settings:
        notes.append(
            "its controller owns the network, load balancers and platform version: change them there too"
        )
    return Intent(
        definition,
        differences_from(context, live, definition),
        tags,
        changed_settings(settings_of(service), wanted.settings, wanted.applied_settings)
        if deployed_by_ecs
        else {},
        None if count == service.desired_count or service.is_daemon else count,
        secrets=secret_values(wanted.template),
        notes=tuple(notes),
    )


def wanted_definition(context: Context, wanted: Wanted, live: Live | None) -> tuple[Definition, list[str]]:
    """Also returns notes on any image that had to be pinned."""
    released = live.released if live else {}
    recalled = wanted.recalled
    if recalled is None or wanted.has_moved_on(live):
        return merge(wanted.template, released), []
    if live and live.release:
        released = {}
    definition = merge(wanted.template, recalled.revision.released | released)
    returning = {
        name: recalled.memory.digests[name]
        for name, owner in ownership_of(wanted.template).items()
        if owner.image == "pipeline" and name in recalled.memory.digests and name not in released
    }
    return definition, _pin_moved_tags(context, definition, returning)


def overlooked_release(context: Context, wanted: Wanted, live: Live) -> Revision | None:
    """One that the old service may have been given after we last read it. How it fared went with that service."""
    recalled = wanted.recalled
    if recalled is None or wanted.has_moved_on(live):
        return None
    newest = context.ecs.newest_revision(recalled.revision.family)
    if newest and newest.arn == wanted.seed and newest.number > recalled.memory.accounted_for + 1:
        with suppress(NotFoundError):
            newest = context.ecs.revision(f"{newest.family}:{newest.number - 1}")
    if newest is None or not newest.is_release or newest.number <= recalled.memory.accounted_for:
        return None
    ours, _ = wanted_definition(context, wanted, live)
    return newest if differences(merge(wanted.template, newest.released), ours) else None


def _pin_moved_tags(context: Context, definition: Definition, digests: Mapping[str, str]) -> list[str]:
    """A service that is down is not made to wait for a choice: it returns on what it ran."""
    notes = []
    for name, digest in digests.items():
        container = containers_of(definition)[name]
        with suppress(SteadyEcsError):
            if "@" in container["image"] or context.is_among(
                container, context.digest(container), frozenset({digest})
            ):
                continue
        notes.append(f"{container['image']} may no longer name what {name} last ran, so {digest} was pinned")
        pin(container, digest)
    return notes


def _count(context: Context, wanted: Wanted, live: Live, notes: list[str]) -> int | None:
    current, release = live.service.desired_count, live.release
    never_started = current == 0 and (release is None or START_COUNT_TAG in release.tags)
    if wanted.count is None and not never_started:
        return None
    recalled = None if wanted.has_moved_on(live) else wanted.recalled
    last_count = recalled.memory.count if recalled else None
    if never_started and (last_count is None or wanted.count == last_count) and release is None:
        return wanted.start_count
    if wanted.count == current or live.service.is_daemon:
        return None
    try:
        scaled = lookups.scaling_range(context.aws, live.service.id.cluster, live.service.id.name) is not None
    except AccessDeniedError as error:
        raise AccessDeniedError(
            f"{live.service.id} has a count of {current}, and whether an autoscaler set it is unknown. {error}"
        ) from None
    if last_count is not None and (scaled or wanted.count is None):
        return last_count
    if recalled and recalled.memory.scaled:
        notes.append(
            f"it returns on the {last_count} tasks that its autoscaler chose, but the autoscaler was deleted with "
            "the old service. Register it again, or the next update returns to desired_count"
        )
        return last_count
    if not scaled:
        return wanted.start_count
    if wanted.count is not None:
        notes.append(
            f"an autoscaler owns the count, so it stays at {current}; desired_count only starts the service"
        )
    return None


def drift(context: Context, wanted: Wanted, live: Live, *, waits: bool = True) -> list[Difference]:
    """Everything that an update would change. Without `waits`, a deployment under way counts as done."""
    intent = plan(context, wanted, live)
    found = list(intent.differences)
    service, primary = live.service, live.service.primary
    if service.controller != "ECS":
        newest = context.ecs.newest_revision(intent.definition["family"]) if found else None
        if newest and not differences(newest.definition, intent.definition):
            found = []
    elif coming := release_under_way(live):
        # A pipeline's rollout is no drift. An interrupted update's is, if the code has moved on since.
        pending = plan(context, wanted, coming).differences
        found = list(pending) if not waits or not found else found
    elif primary and primary.id != live.deployment_id and not found:
        found = [Difference("deployment", f"{primary.id} did not complete, and was not rolled back")]
    found += [Difference(key, "changed") for key in intent.settings]
    if intent.count is not None:
        found.append(Difference("desiredCount", f"{service.desired_count} -> {intent.count}"))
    return found
