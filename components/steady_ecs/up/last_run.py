"""Records what a service last ran, so that it can return on that after a replacement or deletion."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, RemoteError
from steady_ecs.model.names import EARLIER_RELEASES_TAG, MOVED_TO_TAG, OWNER_TAG, TEMPLATE_TAG
from steady_ecs.model.records import read_record
from steady_ecs.model.revision import Container, Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.pauses import refuse_if_paused
from steady_ecs.rollout.read import live_of, with_digests
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.up.ownership import Claimant, check_owner

FORMAT_VERSION = 3
_SINCE_VERSION = {"destinations": 2, "created": 2, "history": 2, "owner": 3}


@dataclass(frozen=True)
class Destination:
    """Where an update set out to move the service. It may or may not have got there."""

    cluster: str
    service: str
    family: str
    starts_first: bool

    @property
    def place(self) -> str:
        return f"{self.cluster}/{self.service}"


@dataclass(frozen=True)
class LastRunRecord:
    """Kept in Pulumi state as JSON. It holds no variable's value."""

    cluster: str
    service: str
    family: str
    revision: str | None = None
    deployment: str | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)
    count: int | None = None
    scaled: bool = False
    """Whether an autoscaler set that count. The autoscaler is deleted with the service, so it is recorded here."""
    accounted_for: int = 0
    """The family's revisions above this number may have been released since this was written."""
    inherited: int = 0
    """The family's revisions up to this number were there before the service was."""
    lost: bool = False
    """The service vanished, and may have been released to since this was written."""
    destinations: tuple[Destination, ...] = ()
    created: str = ""
    """During a move, when the service was created. Someone else may take its name once it is deleted."""
    history: Mapping[str, str] = field(default_factory=dict)
    """The tags that let the service's replacement roll back."""
    owner: str = ""
    """The service's owner tag, for as long as the tag holds an earlier name of the component or stack."""

    @property
    def place(self) -> str:
        return f"{self.cluster}/{self.service}"

    def moved_to(self, where: Destination | LastRunRecord) -> LastRunRecord:
        return replace(self, cluster=where.cluster, service=where.service, family=where.family)

    def destination_at(self, place: str) -> Destination | None:
        return next((found for found in self.destinations if found.place == place), None)

    def inherited_in(self, family: str) -> int:
        return self.inherited if family == self.family else 0

    def to_text(self) -> str:
        """Writes the lowest version that holds the record. Outside a replacement or a rename that is version 1."""
        record = {key: value for key, value in asdict(self).items() if value or key not in _SINCE_VERSION}
        version = max(_SINCE_VERSION.get(key, 1) for key in record)
        return json.dumps({"version": version, **record}, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> LastRunRecord:
        record = read_record(text, FORMAT_VERSION, "This stack was last updated")
        destinations = tuple(Destination(**found) for found in record.pop("destinations", ()))
        return cls(**record, destinations=destinations)


@dataclass(frozen=True)
class EarlierRelease:
    """What ran before the service was replaced or deleted."""

    revision: Revision
    record: LastRunRecord


@dataclass(frozen=True)
class LastRun:
    """What a service runs, or last ran, as a Pulumi run begins."""

    record: LastRunRecord
    live: Live | None = None
    """None if the service does not exist now."""
    earlier_release: EarlierRelease | None = None
    predecessor: Live | None = None
    """The service under its former name or cluster, which this update is to delete."""
    is_returning: bool = False
    """The code has gone back to the name and cluster that a start-first move left, where no service is now."""
    abandoned: tuple[Live, ...] = ()
    """The services that unfinished start-first moves have left, which this update deletes or creates again."""

    @property
    def unused(self) -> list[ServiceView]:
        """The abandoned services that never ran. A killed update may have made one without recording it."""
        return [found.service for found in self.abandoned if is_unused(found)]

    @property
    def count_to_restore(self) -> int | None:
        """The count to give back if a move is reverted after Pulumi has scaled the old service to 0 to delete it."""
        if self.live is None or self.predecessor or self.live.service.desired_count:
            return None
        counts = [found.service.desired_count for found in self.abandoned if found.release]
        return max(counts, default=0) or None

    @property
    def released(self) -> dict[str, Container]:
        earlier = self.earlier_release.revision.released if self.earlier_release else {}
        return earlier | kept_containers(self.live)

    @property
    def has_release(self) -> bool:
        return bool(self.earlier_release or (self.live and self.live.release))

    def digest(self, ecs: Ecs, container: str) -> str | None:
        """What the container runs or last ran, if that is known."""
        if self.live and container in self.live.released and not (self.live.release and self.earlier_release):
            return with_digests(ecs, self.live).digest(container)
        return self.record.digests.get(container) if self.earlier_release else None


def kept_containers(live: Live | None) -> dict[str, Container]:
    """The containers whose release the code must keep. A starting image that has never served is no release."""
    return {} if live is None or (live.first_start and live.first_start.from_code) else live.released


def is_unused(live: Live) -> bool:
    service = live.service
    return not (live.revision or live.coming or service.desired_count) and TEMPLATE_TAG in service.tags


def release_of(ecs: Ecs, live: Live, record: LastRunRecord, declared_count: int | None) -> EarlierRelease:
    """What an active service runs now."""
    assert live.release is not None
    return EarlierRelease(live.release, _record_of(ecs, record, live, record, declared_count))


@dataclass(frozen=True)
class DeclaredService:
    """What the code declares."""

    here: LastRunRecord
    """Only its cluster, service and family are set."""
    claimant: Claimant
    count: int | None
    starts_first: bool
    is_imported: bool
    was_starting: bool
    """The last update was a start-first move to the same place."""


def read_last_run(
    ecs: Ecs, declared: DeclaredService, earlier: LastRunRecord | None, *, stores: bool
) -> LastRun:
    """An error is raised, never read as "no service yet".

    Unless the run `stores` the record, the look-ups that only a later run needs are skipped.
    """
    here = declared.here
    # Read before the service, so that a revision which is registered between the two reads counts as unseen.
    newest = ecs.newest_revision(here.family) if stores else None
    service = ecs.service(here.cluster, here.service)
    live = live_of(ecs, service, digests=False) if service and service.is_active else None
    if live:
        check_owner(live.service, declared.claimant)
    last_run = _last_run_of(ecs, declared, earlier, service, live, newest, stores=stores)
    if last_run.predecessor:
        check_owner(last_run.predecessor.service, replace(declared.claimant, is_new=False))
    tagged = (one.service.tags.get(OWNER_TAG, "") for one in (last_run.predecessor, live) if one)
    earlier_owner = next((owner for owner in tagged if owner != declared.claimant.owner), "")
    return replace(last_run, record=replace(last_run.record, owner=earlier_owner))


def _last_run_of(
    ecs: Ecs,
    declared: DeclaredService,
    earlier: LastRunRecord | None,
    service: ServiceView | None,
    live: Live | None,
    newest: Revision | None,
    *,
    stores: bool,
) -> LastRun:
    here = declared.here
    if earlier is None:
        if live and live.release:
            return _settled(ecs, declared, None, live, newest, stores=stores)
        if not stores:
            newest = ecs.newest_revision(here.family)
        return LastRun(replace(here, inherited=newest.number if newest else 0), live)
    former, others = earlier, _other_destinations(ecs, here, earlier)
    earlier, old = _predecessor(ecs, declared, earlier, live, others)
    if old:
        last_run = _moving(ecs, declared, earlier, old, service, live)
    elif live and live.release:
        last_run = _settled(ecs, declared, earlier, live, newest, stores=stores)
    else:
        last_run = _without_release(ecs, declared, earlier, service, live)
    still_there = {found: there for found, there in others.items() if there.service.is_active}
    destinations = [found for found in still_there if found.place != last_run.record.place]
    abandoned = [still_there[found] for found in destinations if found.starts_first]
    if last_run.record.place != here.place:
        destinations.append(Destination(here.cluster, here.service, here.family, declared.starts_first))
        abandoned += [live] if old and live and declared.starts_first and is_unused(live) else []
    came_by = {found.place: found.starts_first for found in former.destinations}
    return replace(
        last_run,
        record=replace(last_run.record, destinations=tuple(destinations)),
        is_returning=former.place == here.place and came_by.get(earlier.place, False),
        abandoned=tuple(abandoned),
    )


def _settled(
    ecs: Ecs,
    declared: DeclaredService,
    earlier: LastRunRecord | None,
    live: Live,
    newest: Revision | None,
    *,
    stores: bool,
) -> LastRun:
    """For a service that runs a release where the code declares it."""
    if not stores:
        return LastRun(declared.here, live)
    return _last_run(
        live, _record_of(ecs, declared.here, live, earlier, declared.count, newest), live.release
    )


def _other_destinations(ecs: Ecs, here: LastRunRecord, earlier: LastRunRecord) -> dict[Destination, Live]:
    """The services at the other places that earlier updates moved to, if ECS still describes them."""
    others = [found for found in earlier.destinations if found.place != here.place]
    services = {found: ecs.service(found.cluster, found.service) for found in others}
    return {found: _last_state(ecs, service) for found, service in services.items() if service}


def _predecessor(
    ecs: Ecs,
    declared: DeclaredService,
    earlier: LastRunRecord,
    live: Live | None,
    others: Mapping[Destination, Live],
) -> tuple[LastRunRecord, Live | None]:
    """The record of the service that ran last, and that service if it is still active somewhere else.

    The record is written before the update, so after a move it still describes the service that was deleted.
    """
    here = declared.here
    tried = earlier.destination_at(here.place)
    # An import or `retain_on_delete` leaves the old service in place on purpose.
    has_arrived = live and (declared.is_imported or (live.release and tried and not tried.starts_first))
    if has_arrived or (live and earlier.place == here.place):
        return earlier, None
    if earlier.place != here.place:
        origin = ecs.service(earlier.cluster, earlier.service)
        if origin and live and live.release and origin.tags.get(MOVED_TO_TAG) == here.place:
            return earlier, None  # The move is over, and the old service was retained.
        if origin and origin.is_active and earlier.created in ("", str(origin.described["createdAt"])):
            return earlier, live_of(ecs, origin, digests=False)
    if live and (tried or not any(there.service.is_active for there in others.values())):
        return earlier, None
    for found, there in reversed(list(others.items())):
        if there.service.is_active or there.release:
            moved = replace(earlier.moved_to(found), inherited=earlier.inherited_in(found.family))
            return moved, there if there.service.is_active else None
    if tried:  # The move had arrived, and the service here was deleted afterwards.
        service = ecs.service(here.cluster, here.service)
        if service and _last_state(ecs, service).release:
            return earlier.moved_to(here), None
    return earlier, None


def _moving(
    ecs: Ecs,
    declared: DeclaredService,
    earlier: LastRunRecord,
    old: Live,
    service: ServiceView | None,
    live: Live | None,
) -> LastRun:
    """For a move whose `old` service is still active. The record goes on describing that service."""
    place = declared.here.place
    tried = earlier.destination_at(place)
    if live and tried is None:
        raise RefusedError(
            f"{old.service.id} cannot be replaced, because {place} exists already. Choose another service_name "
            "or cluster, or delete that service."
        )
    if service and service.described["status"] == "DRAINING":
        raise RefusedError(f"{old.service.id} cannot be replaced yet: {place} is still being deleted.")
    if (
        service
        and tried
        and tried.starts_first
        and not declared.starts_first
        and (live or declared.was_starting)
    ):
        raise RefusedError(
            f"The move from {old.service.id} to {place} is unfinished. Finish it with "
            'replacement="start_first", or revert it, and run `pulumi up` before any other change.'
        )
    record, revision = _from_old_service(ecs, old.service, earlier, declared.count, replaced=False)
    record = replace(record, created=str(old.service.described["createdAt"]))
    return replace(_recalled(ecs, live, record, revision), predecessor=old)


def _without_release(
    ecs: Ecs,
    declared: DeclaredService,
    earlier: LastRunRecord,
    service: ServiceView | None,
    live: Live | None,
) -> LastRun:
    """For a service that is gone or has had no release yet, with no active predecessor."""
    record, revision = earlier, None
    moved = earlier.place != declared.here.place
    if live is None or moved:
        old = ecs.service(earlier.cluster, earlier.service) if moved else service
        record, revision = _from_old_service(ecs, old, earlier, declared.count, replaced=live is not None)
    if live:  # The new service exists, so the record now names it.
        record = replace(record.moved_to(declared.here), created="")
    return _recalled(ecs, live, record, revision)


def _recalled(ecs: Ecs, live: Live | None, record: LastRunRecord, revision: Revision | None) -> LastRun:
    """Reads from ECS what the caller lacks: the record's revision, and the releases to roll back to."""
    if record.revision and not record.lost and revision is None:
        revision = ecs.revision_if_any(record.revision)
        record = replace(record, lost=revision is None)
    if revision and live and not record.history:
        # `--replace` is noticed only after this record is saved, so the history is in the failed revision's tags.
        newest = ecs.newest_revision(record.family)
        tags = newest.tags if newest else {}
        record = replace(
            record, history={key: tags[key] for key in tags if key.startswith(EARLIER_RELEASES_TAG)}
        )
    return _last_run(live, record, revision)


def _last_state(ecs: Ecs, service: ServiceView) -> Live:
    try:
        return live_of(ecs, service, digests=False)
    except (RemoteError, NotFoundError) as error:
        if service.is_active or getattr(error, "transient", False):
            raise
        return Live(service)  # ECS need not keep a deleted service's history.


def _last_run(live: Live | None, record: LastRunRecord, revision: Revision | None) -> LastRun:
    return LastRun(record, live, EarlierRelease(revision, record) if revision else None)


def _record_of(
    ecs: Ecs,
    where: LastRunRecord,
    live: Live,
    earlier: LastRunRecord | None,
    declared_count: int | None,
    newest: Revision | None = None,
) -> LastRunRecord:
    assert live.revision is not None
    if earlier and earlier.deployment == live.deployment_id and earlier.digests:
        digests = earlier.digests
    else:
        digests = with_digests(ecs, live).digests
    if live.service.is_active:
        count: int | None = live.service.desired_count
        scaled = declared_count not in (None, count) and _has_autoscaler(ecs, live)
    else:  # Deleting a service takes its count to zero first.
        count, scaled = (earlier.count, earlier.scaled) if earlier else (None, False)
    return replace(
        where,
        revision=live.revision.arn,
        deployment=live.deployment_id,
        images={name: found["image"] for name, found in live.released.items()},
        digests=digests,
        count=count,
        scaled=scaled,
        accounted_for=_accounted_for(ecs, live, newest),
        lost=False,
    )


def _accounted_for(ecs: Ecs, live: Live, newest: Revision | None) -> int:
    assert live.revision is not None
    if live.coming and not live.is_rolling_back:
        return live.revision.number
    if newest is None or newest.family != live.revision.family:
        newest = ecs.newest_revision(live.revision.family)
    return (newest or live.revision).number


def _has_autoscaler(ecs: Ecs, live: Live) -> bool:
    service = live.service.id
    with suppress(AccessDeniedError):  # The rollout asks again, and explains the denial.
        return lookups.scalable_target(ecs.aws, service.cluster, service.name) is not None
    return False


def _from_old_service(
    ecs: Ecs, old: ServiceView | None, earlier: LastRunRecord, declared_count: int | None, *, replaced: bool
) -> tuple[LastRunRecord, Revision | None]:
    """Brings `earlier` up to date from the service that is being replaced, or was deleted.

    Also returns that service's release, if ECS still shows one. With `replaced`, the new service exists already.
    """
    if old is not None:
        if old.is_active:  # A new name or cluster is about to delete it.
            refuse_if_held(old)
        last = _last_state(ecs, old)
        refuse_if_paused(last)
        if last.release and last.release.number > earlier.inherited_in(last.release.family):
            return _record_of(ecs, earlier, last, earlier, declared_count), last.release
        if old.is_active or old.described.get("taskDefinition") == earlier.revision:
            return earlier, None
        revision = ecs.revision_if_any(old.described.get("taskDefinition", ""))
        if revision and not revision.is_release:
            return earlier, None
    if replaced:  # The run that wrote this record went on to replace the service.
        return earlier, None
    return replace(earlier, lost=earlier.revision is not None or _has_release(ecs, earlier)), None


def _has_release(ecs: Ecs, record: LastRunRecord) -> bool:
    newest = ecs.newest_revision(record.family)
    return newest is not None and newest.is_release and newest.number > record.inherited
