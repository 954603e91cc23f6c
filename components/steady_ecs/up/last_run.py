"""What a service last ran, remembered across its replacement or deletion."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, NotFoundError, RefusedError, RemoteError
from steady_ecs.model.revision import Container, Revision, floats
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.contention import refuse_if_held, release_under_way
from steady_ecs.rollout.live import Live, live_of

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Memory:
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
    def from_text(cls, text: str) -> Memory:
        record = json.loads(text)
        if record.pop("version") > FORMAT_VERSION:
            raise RefusedError("This stack was last updated by a newer steady-ecs. Upgrade this one.")
        return cls(**record)


@dataclass(frozen=True)
class Recalled:
    revision: Revision
    memory: Memory


@dataclass(frozen=True)
class Recollection:
    memory: Memory
    live: Live | None = None
    """None if the service does not exist now."""
    recalled: Recalled | None = None

    @property
    def released(self) -> dict[str, Container]:
        earlier = self.recalled.revision.released if self.recalled else {}
        return earlier | (self.live.released if self.live else {})

    @property
    def has_release(self) -> bool:
        return bool(self.recalled or (self.live and self.live.release))

    def digest(self, container: str) -> str | None:
        """What the container runs or last ran, if that is one known digest."""
        if self.live and container in self.live.released and not (self.live.release and self.recalled):
            return _sole_digest(self.live, container)
        return self.memory.digests.get(container) if self.recalled else None


def recollect(ecs: Ecs, here: Memory, earlier: Memory | None, declared_count: int | None) -> Recollection:
    """`here` only says where the service is. An error is raised, never read as "no service yet"."""
    newest = ecs.newest_revision(here.family)  # First, so that a release in between is not taken as seen.
    service, live = _read(ecs, here)
    if live and live.release:
        return _recollection(live, _remember(here, live, earlier, declared_count, newest), live.release)
    if earlier is None:
        return _first_run(here, live, newest)
    return _without_release(ecs, here, earlier, declared_count, service, live)


def glance(ecs: Ecs, here: Memory, earlier: Memory | None) -> Recollection:
    """For a run that stores nothing: it skips the look-ups that only a later run needs."""
    service, live = _read(ecs, here)
    if live and live.release:
        return Recollection(here, live)
    if earlier is None:
        return _first_run(here, live, ecs.newest_revision(here.family))
    return _without_release(ecs, here, earlier, None, service, live)


def _read(ecs: Ecs, here: Memory) -> tuple[ServiceView | None, Live | None]:
    service = ecs.service(here.cluster, here.service)
    return service, live_of(ecs, service) if service and service.is_active else None


def _first_run(here: Memory, live: Live | None, newest: Revision | None) -> Recollection:
    return Recollection(replace(here, inherited=newest.number if newest else 0), live)


def _without_release(
    ecs: Ecs,
    here: Memory,
    earlier: Memory,
    declared_count: int | None,
    service: ServiceView | None,
    live: Live | None,
) -> Recollection:
    cluster, name, family = here.cluster, here.service, here.family
    memory, revision = earlier, None
    moved = (earlier.cluster, earlier.service) != (cluster, name)
    if live is None or moved:
        old = ecs.service(earlier.cluster, earlier.service) if moved else service
        memory, revision = _from_old_service(ecs, old, earlier, declared_count, replaced=live is not None)
    if memory.revision and not memory.lost and revision is None:
        try:
            revision = ecs.revision(memory.revision)
        except NotFoundError:
            memory = replace(memory, lost=True)
    if live:  # From here on the new service is the one to ask.
        memory = replace(memory, cluster=cluster, service=name, family=family)
    return _recollection(live, memory, revision)


def _recollection(live: Live | None, memory: Memory, revision: Revision | None) -> Recollection:
    return Recollection(memory, live, Recalled(revision, memory) if revision else None)


def _remember(
    where: Memory,
    live: Live,
    earlier: Memory | None,
    declared_count: int | None,
    newest: Revision | None = None,
) -> Memory:
    assert live.revision is not None
    containers = live.released
    if earlier and earlier.deployment == live.deployment_id and earlier.digests:
        digests = earlier.digests
    else:
        digests = {name: digest for name in containers if (digest := _sole_digest(live, name))}
    if live.service.is_active:
        count: int | None = live.service.desired_count
        scaled = declared_count not in (None, count) and _has_autoscaler(live)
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
        accounted_for=_accounted_for(live, newest),
        lost=False,
    )


def _sole_digest(live: Live, container: str) -> str | None:
    running = frozenset() if floats(live.released[container]) else live.running(container)
    return min(running) if len(running) == 1 else None


def _accounted_for(live: Live, newest: Revision | None) -> int:
    assert live.revision is not None
    coming = release_under_way(live) if live.service.is_active else None
    if coming and coming.revision != live.revision:  # Not a rollback.
        return live.revision.number
    if newest is None or newest.family != live.revision.family:
        newest = live.ecs.newest_revision(live.revision.family)
    return (newest or live.revision).number


def _has_autoscaler(live: Live) -> bool:
    service = live.service.id
    with suppress(AccessDeniedError):  # The rollout asks again, and explains the denial.
        return lookups.scaling_range(live.ecs.aws, service.cluster, service.name) is not None
    return False


def _from_old_service(
    ecs: Ecs, old: ServiceView | None, earlier: Memory, declared_count: int | None, *, replaced: bool
) -> tuple[Memory, Revision | None]:
    if old is not None:
        if old.is_active:  # A new name or cluster is about to delete it.
            refuse_if_held(old)
        try:
            last = live_of(ecs, old)
        except (RemoteError, NotFoundError) as error:
            if old.is_active or getattr(error, "transient", False):
                raise
            last = Live(ecs, old, None)  # ECS need not keep a deleted service's history.
        if last.release and last.release.number > (
            earlier.inherited if last.release.family == earlier.family else 0
        ):
            return _remember(earlier, last, earlier, declared_count), last.release
        if old.is_active or old.described.get("taskDefinition") == earlier.revision:
            return earlier, None
        with suppress(NotFoundError):
            if not ecs.revision(old.described.get("taskDefinition", "")).is_release:
                return earlier, None
    if replaced:  # The run that wrote this memory went on to replace the service.
        return earlier, None
    return replace(earlier, lost=earlier.revision is not None or _has_release(ecs, earlier)), None


def _has_release(ecs: Ecs, memory: Memory) -> bool:
    newest = ecs.newest_revision(memory.family)
    return newest is not None and newest.is_release and newest.number > memory.inherited
