"""Records what a service last ran, so that it can return on that after a replacement or deletion."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, RemoteError
from steady_ecs.model.revision import Container, Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import live_of, with_digests
from steady_ecs.rollout.writer import refuse_if_held

FORMAT_VERSION = 1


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
    """An autoscaler set that count. It is deleted with the service, so it cannot be asked for later."""
    accounted_for: int = 0
    """The family's revisions above this number may have been released since this was written."""
    inherited: int = 0
    """The family's revisions up to this number were there before the service was."""
    lost: bool = False
    """The service vanished, and may have been released to since this was written."""

    def to_text(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> LastRunRecord:
        record = json.loads(text)
        if record.pop("version") > FORMAT_VERSION:
            raise RefusedError("This stack was last updated by a newer steady-ecs. Upgrade this one.")
        return cls(**record)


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
    """The containers whose release the code must keep. Its own image, if that has never served, is no release."""
    return {} if live is None or (live.first_start and live.first_start.from_code) else live.released


def read_last_run(
    ecs: Ecs, here: LastRunRecord, earlier: LastRunRecord | None, declared_count: int | None
) -> LastRun:
    """`here` only says where the service is. An error is raised, never read as "no service yet"."""
    newest = ecs.newest_revision(here.family)  # First, so that a release in between is not taken as seen.
    service, live = _read(ecs, here)
    if live and live.release:
        return _last_run(live, _record_of(ecs, here, live, earlier, declared_count, newest), live.release)
    if earlier is None:
        return _first_run(here, live, newest)
    return _without_release(ecs, here, earlier, declared_count, service, live)


def read_for_preview(ecs: Ecs, here: LastRunRecord, earlier: LastRunRecord | None) -> LastRun:
    """For a run that stores nothing: it skips the look-ups that only a later run needs."""
    service, live = _read(ecs, here)
    if live and live.release:
        return LastRun(here, live)
    if earlier is None:
        return _first_run(here, live, ecs.newest_revision(here.family))
    return _without_release(ecs, here, earlier, None, service, live)


def _read(ecs: Ecs, here: LastRunRecord) -> tuple[ServiceView | None, Live | None]:
    service = ecs.service(here.cluster, here.service)
    return service, live_of(ecs, service, digests=False) if service and service.is_active else None


def _first_run(here: LastRunRecord, live: Live | None, newest: Revision | None) -> LastRun:
    return LastRun(replace(here, inherited=newest.number if newest else 0), live)


def _without_release(
    ecs: Ecs,
    here: LastRunRecord,
    earlier: LastRunRecord,
    declared_count: int | None,
    service: ServiceView | None,
    live: Live | None,
) -> LastRun:
    cluster, name, family = here.cluster, here.service, here.family
    record, revision = earlier, None
    moved = (earlier.cluster, earlier.service) != (cluster, name)
    if live is None or moved:
        old = ecs.service(earlier.cluster, earlier.service) if moved else service
        record, revision = _from_old_service(ecs, old, earlier, declared_count, replaced=live is not None)
    if record.revision and not record.lost and revision is None:
        try:
            revision = ecs.revision(record.revision)
        except NotFoundError:
            record = replace(record, lost=True)
    if live:  # From here on the new service is the one to ask.
        record = replace(record, cluster=cluster, service=name, family=family)
    return _last_run(live, record, revision)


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
    containers = live.released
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
        images={name: found["image"] for name, found in containers.items()},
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
        return lookups.scaling_range(ecs.aws, service.cluster, service.name) is not None
    return False


def _from_old_service(
    ecs: Ecs, old: ServiceView | None, earlier: LastRunRecord, declared_count: int | None, *, replaced: bool
) -> tuple[LastRunRecord, Revision | None]:
    if old is not None:
        if old.is_active:  # A new name or cluster is about to delete it.
            refuse_if_held(old)
        try:
            last = live_of(ecs, old, digests=False)
        except (RemoteError, NotFoundError) as error:
            if old.is_active or getattr(error, "transient", False):
                raise
            last = Live(old)  # ECS need not keep a deleted service's history.
        if last.release and last.release.number > (
            earlier.inherited if last.release.family == earlier.family else 0
        ):
            return _record_of(ecs, earlier, last, earlier, declared_count), last.release
        if old.is_active or old.described.get("taskDefinition") == earlier.revision:
            return earlier, None
        with suppress(NotFoundError):
            if not ecs.revision(old.described.get("taskDefinition", "")).is_release:
                return earlier, None
    if replaced:  # The run that wrote this record went on to replace the service.
        return earlier, None
    return replace(earlier, lost=earlier.revision is not None or _has_release(ecs, earlier)), None


def _has_release(ecs: Ecs, record: LastRunRecord) -> bool:
    newest = ecs.newest_revision(record.family)
    return newest is not None and newest.is_release and newest.number > record.inherited
