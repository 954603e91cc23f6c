"""Whether services that are released together run different releases."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from steady_ecs.errors import AccessDeniedError
from steady_ecs.frozen import frozen
from steady_ecs.model.containers import main_repositories
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import has_another_tools_image
from steady_ecs.release.member import Member
from steady_ecs.release.value import Image

_RELEASES_TO_LOOK_BACK = 5


@frozen
class Split:
    services: Sequence[tuple[Image, Sequence[str]]]
    """Each image, with the names of the services that run it."""

    def __str__(self) -> str:
        # Where a tag has moved, only the digests tell two images apart.
        has_moved = len({image.short() for image, _ in self.services}) < len(
            {image for image, _ in self.services}
        )
        return "; ".join(
            f"{image.short(with_digest=has_moved)} on {', '.join(names)}" for image, names in self.services
        )


def splits(members: Sequence[Member]) -> list[Split]:
    """Empty if they are on one release, whether a pipeline or the code owns their images."""
    members = with_images_from_code(members)
    return _within_repositories(members) or _left_behind(members)


def split_note(members: Sequence[Member]) -> str | None:
    found = splits(members)
    return f"The services are split: {'. '.join(map(str, found))}." if found else None


def with_images_from_code(members: Sequence[Member]) -> list[Member]:
    """Each with a release that also holds the application's images which the code owns.

    Sidecars are left out, because services may run different versions of one on purpose.
    """
    repositories = {
        location
        for one in members
        for location in main_repositories(one.present.revision.released, one.owners)
    }
    return [_with_images_in(repositories, one) for one in members]


def _with_images_in(repositories: Collection[object], member: Member) -> Member:
    present = member.present
    added = {
        name: image
        for name, container in present.revision.released.items()
        if name not in present.images
        and (image := Image.of(container, member.digests.get(name))).parsed
        and image.parsed.location in repositories
    }
    if not added or member.owners is None:
        return member
    owners = {**member.owners, **dict.fromkeys(added, Ownership("pipeline"))}
    return replace(member, owners=owners, present=replace(present, images={**present.images, **added}))


def _within_repositories(members: Sequence[Member]) -> list[Split]:
    """One for each repository whose image differs between the services."""
    running: dict[object, list[tuple[Image, str]]] = defaultdict(list)
    for member in members:
        for image in member.present.resolved_by(one.present for one in members).images.values():
            if image.parsed and not image.floats:
                running[image.parsed.location].append((image, member.service.name))
    found = (_by_version(uses) for uses in running.values())
    return [Split(list(versions.values())) for versions in found if len(versions) > 1]


def _by_version(uses: Sequence[tuple[Image, str]]) -> Mapping[str, tuple[Image, list[str]]]:
    """An image whose digest is unknown can be told from the others only if they all have a tag."""
    can_compare_tags = all(image.tag for image, _ in uses)
    versions: dict[str, tuple[Image, list[str]]] = {}
    for image, service in uses:
        if version := image.digest or (image.tag if can_compare_tags else None):
            versions.setdefault(version, (image, []))[1].append(service)
    return versions


def _left_behind(members: Sequence[Member]) -> list[Split]:
    """With a repository for each service, digests cannot be compared.

    A service is then behind if it missed a joint release, and still runs a tag that a service of that release ran
    before it.
    """
    releases = {member: member.present for member in members if member.present.images}
    for ahead, newest in releases.items():
        # Another tool's revision copies the id of the release that it replaces.
        apart = (
            one
            for one, its in releases.items()
            if its.id != newest.id or has_another_tools_image(its.revision)
        )
        others = [one for one in apart if one is not ahead and not one.present.tags & newest.tags]
        if not (newest.id and others):
            continue
        left: set[str] = set()
        with suppress(AccessDeniedError):
            for release in itertools.islice(ahead.releases(), _RELEASES_TO_LOOK_BACK):
                left |= release.tags
        if any(left & one.present.tags and not any(map(one.is_also_tagged, newest.tags)) for one in others):
            first_images = {member: next(iter(one.images.values())) for member, one in releases.items()}
            return [Split([(image, [member.service.name]) for member, image in first_images.items()])]
    return []
