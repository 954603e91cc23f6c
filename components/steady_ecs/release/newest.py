"""Which of several services are on the newest release, and so are the ones that `rollback` takes back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.release.member import Member
from steady_ecs.release.value import Release
from steady_ecs.threads import all_or_none


@frozen
class Arrival:
    """The deployment that brought a service's release. Later changes of configuration have kept that release."""

    release: Release
    at: datetime
    changed: Sequence[str]
    """The containers that it gave a new image."""


def arrival(member: Member) -> Arrival | None:
    """None if the pipeline has released nothing to the service."""
    now = member.heading
    if not (now.revision.is_release and now.images):
        return None
    revision, at, before = now.revision, member.since, None
    for past in member.history:
        if (release := member.release_of(past)) != now:
            before = release
            break
        revision, at = past.revision, min(at, past.finished_at)
    changed = [name for name in now.images if not before or before.digest(name) != now.digest(name)]
    return Arrival(replace(now, revision=revision), at, changed)


def on_newest_release(members: Sequence[Member]) -> list[Member]:
    arrivals = zip(members, all_or_none(arrival, members), strict=True)
    known = {member: found for member, found in arrivals if found}
    if not known:
        raise RefusedError(
            "none of the services has a release that the pipeline owns, so there is none to take back."
        )
    leader = max(known, key=lambda member: known[member].at)
    newest = known[leader]
    # An image that the newest release left alone is no part of it, even if it has the same tag.
    kept = {image.digest for name, image in newest.release.images.items() if name not in newest.changed}
    parts = {member: _without_digests(found.release, kept - {None}) for member, found in known.items()}
    # A rollback that was interrupted is finished, not followed by another.
    if left := newest.release.rolled_back_from and leader.left(newest.release.rolled_back_from):
        bad = _only(Release.of(left, {}, leader.owners), newest.changed)
        if behind := [one for one in known if one is not leader and _belong_together(parts[one], bad)]:
            return behind + [one for one in known if one.is_deploying and one not in behind]
    version = _only(newest.release, newest.changed)
    going = [one for one in known if one is leader or _belong_together(parts[one], version)]
    return sorted(going, key=lambda member: known[member].at)


def _only(release: Release, containers: Iterable[str]) -> Release:
    return replace(
        release, images={name: release.images[name] for name in containers if name in release.images}
    )


def _without_digests(release: Release, digests: Collection[str | None]) -> Release:
    return _only(release, [name for name in release.images if release.digest(name) not in digests])


def _belong_together(one: Release, other: Release) -> bool:
    """Whether two services' releases are parts of one: by their id, by a digest, or else by a tag."""
    if one.id and one.id == other.id:
        return True
    digests = set(map(one.digest, one.images)) & set(map(other.digest, other.images))
    return bool(digests - {None} or (one.tags & other.tags and not (one.id and other.id)))
