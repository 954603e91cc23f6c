"""What the code wants of a service: the template, merged with what the pipeline has released."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from steady_ecs.aws import lookups
from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.model.diff import differences
from steady_ecs.model.names import RELEASE_TAG, SEQUENCE_TAG, START_COUNT_TAG
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import merge, ownership_of, pipeline_containers, secret_values
from steady_ecs.model.renames import earlier_names
from steady_ecs.model.revision import Container, Definition, Revision, containers_of, has_placeholder
from steady_ecs.model.settings import Settings, changed_settings, settings_of
from steady_ecs.model.strategy import KEY as STRATEGY_KEY
from steady_ecs.model.strategy import alarm_names, changed_strategy, pauses
from steady_ecs.model.tag_text import MOST_TAGS
from steady_ecs.release.member import History
from steady_ecs.release.new_member import PresentRelease
from steady_ecs.release.value import Image, has_new_image
from steady_ecs.report.outcome import Cause, Diagnosis, Outcome, Verdict
from steady_ecs.rollout.compare import plan_for
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import came_first, has_run, recent_deployments
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import pin_moved_tags
from steady_ecs.rollout.plan import AtPause, Plan
from steady_ecs.rollout.read import with_digests
from steady_ecs.threads import Memo
from steady_ecs.up.count import Counts, wanted_count
from steady_ecs.up.last_run import EarlierRelease, kept_containers

# The tags that a rollout may add to a revision: the sequence, the first start, its count, and a failed revision.
_ROLLOUT_TAGS = 4


@dataclass(frozen=True)
class Desired:
    """What the code declares."""

    template: Revision
    settings: Settings = field(default_factory=dict)
    applied_settings: Settings = field(default_factory=dict)
    """What the last successful update asked for."""
    count: int | None = None
    """None leaves the count to others, once the service has started."""
    start_count: int = 1
    earlier: EarlierRelease | None = None
    """What ran before the service was replaced or deleted."""
    created_on: str | None = None
    """The revision that a service which cannot start empty was just re-created on. It may be out of date."""
    joins: PresentRelease | None = None
    """What a new member of an application starts on."""
    migration: OneOff | None = None
    release_id: str | None = None
    """Shared with the other members that the code gives the same tag."""
    looked_up: Memo = field(default_factory=Memo, compare=False, repr=False)
    """A rollout plans several times, and reads the service's history only once."""
    is_moving: bool = False
    """The old service still serves, so its release wins over whatever the new service has been given so far."""

    def release_to_restore(self, live: Live | None) -> EarlierRelease | None:
        """The earlier release counts only until the new service has a release of its own."""
        has_its_own = live and live.release and live.release.arn != self.created_on
        return None if has_its_own and not self.is_moving else self.earlier

    def tags(self, live: Live | None) -> dict[str, str]:
        """For a new revision. After a replacement they carry the old service's history, until a revision completes."""
        tags, earlier = dict(self.template.user_tags), self.release_to_restore(live)
        if self.release_id and room_for_history(self.template) and not earlier:
            tags[RELEASE_TAG] = self.release_id
        if earlier:
            tags |= dict(sorted(earlier.record.history.items())[: room_for_history(self.template)])
            if SEQUENCE_TAG in earlier.revision.tags:
                tags[SEQUENCE_TAG] = earlier.revision.tags[SEQUENCE_TAG]
        return tags


def room_for_history(revision: Revision) -> int:
    return max(0, MOST_TAGS - _ROLLOUT_TAGS - len(revision.user_tags))


def plan(context: Context, desired: Desired, live: Live) -> Plan:
    service = live.service
    definition, notes = desired_definition(context, desired, live)
    tags = desired.tags(live)
    count: int | None
    if has_placeholder(definition):
        if live.release:
            raise RefusedError(
                f"{service.id} cannot be deployed: a new container's repository is still empty."
            )
        tags[START_COUNT_TAG] = str(desired.start_count)
        count, note = 0, ""
    else:
        count, note = _count(context, desired, live)
    settings = changed_settings(settings_of(service), desired.settings, desired.applied_settings)
    if service.controller != "ECS":
        settings = {}
        if desired.applied_settings and desired.settings != desired.applied_settings:
            notes.append(
                "its controller owns the network, load balancers and platform version: change them there too"
            )
    earlier = desired.release_to_restore(live)
    found = plan_for(
        context,
        live,
        definition,
        tags=tags,
        settings=settings,
        count=None if count == service.desired_count or service.is_daemon else count,
        pipeline_containers=pipeline_containers(ownership_of(desired.template)),
        restores=earlier is not None,
        from_code=not kept_containers(live) and desired.earlier is None,
        secrets=secret_values(desired.template, live.revision),
        strategy=changed_strategy(
            service, desired.settings.get(STRATEGY_KEY), desired.applied_settings.get(STRATEGY_KEY)
        ),
        replaces_paused=_is_paused_on_older_code(desired, live, definition),
        notes=tuple(filter(None, (*notes, note))),
    )
    if earlier and not has_new_image(
        containers_of(definition).values(), earlier.revision.released, earlier.record.digests
    ):
        return replace(found, changes_images=False)  # The service that it replaces ran these already.
    strategy = found.strategy or service.configuration
    if (pauses(strategy) or alarm_names(strategy)) and _only_goes_back(context, desired, live, found):
        found = replace(found, at_pause=AtPause.PASS, is_rollback=True)
    return replace(found, is_return=_is_return(context, desired, live, found))


def _is_paused_on_older_code(desired: Desired, live: Live, definition: Definition) -> bool:
    """Whether a paused deployment is one that an earlier update left. A pipeline's release is waited for instead."""
    paused = live.coming.revision if live.pause and live.coming else None
    if paused is None or not differences(paused.definition, definition):
        return False
    return not differences(merge(desired.template, paused.released), merge(desired.template, live.released))


def _is_return(context: Context, desired: Desired, live: Live, found: Plan) -> bool:
    """Whether the container that the migration runs in goes back to an image that the service has run."""
    if not (desired.migration and found.changes_images and live.release):
        return False
    name = desired.migration.container_in(found.definition, found.pipeline_containers)
    digest = Image.of(containers_of(found.definition)[name]).digest
    return digest not in _digests_of(live.released) and _has_run(context, desired, live, digest)


def _only_goes_back(context: Context, desired: Desired, live: Live, found: Plan) -> bool:
    """Whether images change, and each to an older one that the service has run.

    An image that was once reverted has run too, but it is newer, and must be approved and watched again.
    """
    wanted, present = _digests_of(containers_of(found.definition)), _digests_of(live.released)

    def is_older(digest: str | None) -> bool:
        if digest is None or not _has_run(context, desired, live, digest):
            return False
        left = frozenset(present - wanted)
        return desired.looked_up.get(
            (digest, left), lambda: came_first(_recent(context, desired, live), digest, left)
        )

    return bool(live.release and wanted - present) and all(map(is_older, wanted - present))


def _digests_of(containers: Mapping[str, Container]) -> set[str | None]:
    return {Image.of(container).digest for container in containers.values()}


def _has_run(context: Context, desired: Desired, live: Live, digest: str | None) -> bool:
    return digest is not None and desired.looked_up.get(
        digest, lambda: has_run(_recent(context, desired, live), digest)
    )


def _recent(context: Context, desired: Desired, live: Live) -> History:
    return desired.looked_up.get(History, lambda: recent_deployments(context.ecs, live.service))


def desired_definition(context: Context, desired: Desired, live: Live | None) -> tuple[Definition, list[str]]:
    """Also returns notes on any image that had to be pinned, or that comes from the application."""
    earlier = desired.release_to_restore(live)
    if earlier is None:
        kept = kept_containers(live)
        definition, names = merge(desired.template, kept), earlier_names(desired.template.containers, kept)
        if live and (renamed := {name: old for name, old in names.items() if name != old}):
            # The checks know a container by its name, so they would not notice that a renamed one's tag has moved.
            running = with_digests(context.ecs, live).digests
            digests = {name: running[old] for name, old in renamed.items() if old in running}
            return definition, pin_moved_tags(context, definition, digests)
        return definition, desired.joins.give_to(definition, desired.template, kept) if desired.joins else []
    released: dict[str, Container] = (
        {} if desired.is_moving or (live and live.release) else kept_containers(live)
    )
    definition = merge(desired.template, earlier.revision.released | released)
    owners = ownership_of(desired.template)
    returning = {
        name: earlier.record.digests[old]
        for name, old in earlier_names(desired.template.containers, earlier.revision.released).items()
        if owners[name].image == "pipeline" and old in earlier.record.digests and name not in released
    }
    # A tag that has moved is pinned instead of refused, because the service is down until this is deployed.
    return definition, pin_moved_tags(context, definition, returning)


def dropped_release(context: Context, desired: Desired, live: Live) -> Revision | None:
    """A release that may have reached the old service after we last read it. Its history was deleted with it."""
    earlier = desired.release_to_restore(live)
    if earlier is None:
        return None
    newest, last_seen = context.ecs.newest_revision(earlier.revision.family), earlier.record.accounted_for
    if newest and newest.arn == desired.created_on and newest.number > last_seen + 1:
        newest = context.ecs.revision_if_any(f"{newest.family}:{newest.number - 1}") or newest
    if newest is None or not newest.is_release or newest.number <= last_seen:
        return None
    ours, _ = desired_definition(context, desired, live)
    return newest if differences(merge(desired.template, newest.released), ours) else None


def without_release(outcome: Outcome, release: Revision) -> Outcome:
    """A replacement that dropped someone's release is no success, even if the service runs again."""
    by = f", registered by {release.registered_by}," if release.registered_by else ""
    summary = f"{release.name}{by} was released while the service was being replaced, and is not running"
    if not outcome.ok:
        return replace(outcome, notes=(*outcome.notes, summary))
    serving = "the last release that was seen to complete"
    diagnosis = Diagnosis(Cause.SUPERSEDED, summary, "Deploy that release again.", serving=serving)
    return replace(outcome, verdict=Verdict.FAILED, diagnosis=diagnosis)


def _count(context: Context, desired: Desired, live: Live) -> tuple[int | None, str]:
    service, release, earlier = live.service, live.release, desired.release_to_restore(live)
    counts = Counts(
        service.desired_count,
        desired.count,
        desired.start_count,
        never_started=service.desired_count == 0 and (release is None or START_COUNT_TAG in release.tags),
        has_release=release is not None,
        before_replacement=earlier.record.count if earlier else None,
        was_autoscaled=bool(earlier and earlier.record.scaled),
    )
    if_scaled, if_not = wanted_count(counts, autoscaled=True), wanted_count(counts, autoscaled=False)
    if if_scaled == if_not or service.is_daemon:
        return if_not
    try:
        return (
            if_scaled if lookups.scalable_target(context.aws, service.id.cluster, service.id.name) else if_not
        )
    except AccessDeniedError as error:
        raise AccessDeniedError(
            f"{service.id} has a count of {counts.current}, and whether an autoscaler set it is unknown. {error}"
        ) from None
