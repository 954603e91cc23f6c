"""Puts keep-tags on what a fleet runs and can roll back to, for services that other tools deploy."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from steady_ecs.fleet.model import Depth, Fleet, RepositoryView, Role, ScannedService, Use
from steady_ecs.fleet.repositories import read_repositories
from steady_ecs.fleet.scan import Scanner
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.keep_tags import keep_tag
from steady_ecs.model.lifecycle import is_shielded
from steady_ecs.rollout.keep_tags import keep_images


@dataclass(frozen=True)
class ImageProtection:
    """Whether one image of one service is safe from lifecycle rules, and why."""

    service: ServiceId
    use: Use
    digest: str | None
    protected: bool
    reason: str


@dataclass(frozen=True)
class Protected:
    fleet: Fleet
    images: Sequence[ImageProtection]

    @property
    def exposed(self) -> list[ImageProtection]:
        """The unprotected images, except those of other registries and rollback targets that are already gone."""
        return [
            image
            for image in self.images
            if not image.protected
            and image.use.image.ecr
            and (image.digest or image.use.role is Role.RUNNING)
        ]


def protect(scanner: Scanner, clusters: Collection[str] = ()) -> Protected:
    fleet = scanner.services(clusters, Depth(history=True, earlier_images=True))
    fleet = read_repositories(scanner, fleet, datetime.now(UTC))
    images = scanner.each(
        "services tagged", lambda service: _protect_service(scanner, fleet, service), fleet.services
    )
    return Protected(fleet, [image for listed in images for image in listed])


def _protect_service(scanner: Scanner, fleet: Fleet, service: ScannedService) -> list[ImageProtection]:
    images: dict[tuple[object, str], ImageProtection] = {}
    for use in service.using(Role.RUNNING, Role.ROLLBACK):
        repository = fleet.repositories.get(use.image.location)
        digests = sorted(repository.needed_by(use)) if repository else []
        if repository is None or not digests:
            unprotected = ImageProtection(service.id, use, None, False, _why_no_digest(use, repository))
            images.setdefault((use.image.location, use.shown), unprotected)
            continue
        for digest in digests:
            if (use.image.location, digest) not in images:
                images[use.image.location, digest] = _keep(scanner, service.id, use, repository, digest)
    return list(images.values())


def _why_no_digest(use: Use, repository: RepositoryView | None) -> str:
    if not use.image.ecr:
        return "it is outside private ECR."
    return "its tag no longer exists." if repository else "its repository could not be read."


def _keep(
    scanner: Scanner, service: ServiceId, use: Use, repository: RepositoryView, digest: str
) -> ImageProtection:
    # A task may report one platform's image, while ECS pulls through the index.
    indexes = sorted(repository.parents.get(digest, ())) if use.image.digest is None else []
    digest = indexes[0] if indexes else digest
    stored = repository.images.get(digest)
    if stored is None or stored.archived:
        reason = "it is archived." if stored else "it was already deleted."
        return ImageProtection(service, use, None, False, reason)
    if keep_tag(service, digest) in stored.tags and is_shielded(repository.policy):
        return ImageProtection(service, use, digest, True, "it already had a keep-tag.")
    (kept,) = keep_images(scanner.aws_of(*service.place), service, [(use.image, digest)])
    return ImageProtection(service, use, digest, kept.protected, kept.reason)
