"""Puts keep-tags on what a fleet runs and can roll back to, for services that other tools deploy."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from steady_ecs.aws.ecs import PAGE
from steady_ecs.fleet.model import Fleet, Role, ScannedService, Stock, Use
from steady_ecs.fleet.repositories import take_stock
from steady_ecs.fleet.scan import Depth, Scanner
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.keep_tags import keep_tag
from steady_ecs.model.lifecycle import is_shielded
from steady_ecs.rollout.keep_tags import keep_images


@dataclass(frozen=True)
class Cover:
    """How one image of one service stands afterwards."""

    service: ServiceId
    use: Use
    digest: str | None
    protected: bool
    reason: str


@dataclass(frozen=True)
class Protected:
    fleet: Fleet
    covers: Sequence[Cover]

    @property
    def exposed(self) -> list[Cover]:
        """What could be protected and is not. Nothing can be done for other registries, or a lost past."""
        return [
            cover
            for cover in self.covers
            if not cover.protected
            and cover.use.image.ecr
            and (cover.digest or cover.use.role is Role.RUNNING)
        ]


def protect(scanner: Scanner, clusters: Collection[str] = ()) -> Protected:
    fleet = take_stock(scanner, scanner.services(clusters, Depth(releases=PAGE)), datetime.now(UTC))
    covers = scanner.each("services tagged", lambda service: _cover(scanner, fleet, service), fleet.services)
    return Protected(fleet, [cover for found in covers for cover in found])


def _cover(scanner: Scanner, fleet: Fleet, service: ScannedService) -> list[Cover]:
    covers: dict[tuple[object, str], Cover] = {}
    for use in service.using(Role.RUNNING, Role.ROLLBACK):
        stock = fleet.stocks.get(use.image.location)
        digests = sorted(stock.needed_by(use)) if stock else []
        if stock is None or not digests:
            reason = "its tag no longer exists." if stock else "its repository could not be read."
            reason = reason if use.image.ecr else "it is outside private ECR."
            covers.setdefault((use.image.location, use.shown), Cover(service.id, use, None, False, reason))
            continue
        for digest in digests:
            if (use.image.location, digest) not in covers:
                covers[use.image.location, digest] = _keep(scanner, service.id, use, stock, digest)
    return list(covers.values())


def _keep(scanner: Scanner, service: ServiceId, use: Use, stock: Stock, digest: str) -> Cover:
    # A task may report one platform's image, while ECS pulls through the index.
    indexes = sorted(stock.parents.get(digest, ())) if use.image.digest is None else []
    digest = indexes[0] if indexes else digest
    held, repository = stock.images.get(digest), use.image.ecr
    assert repository is not None
    if held is None or held.archived:
        return Cover(service, use, None, False, "it is archived." if held else "it was already deleted.")
    if keep_tag(service, digest) in held.tags and is_shielded(stock.policy):
        return Cover(service, use, digest, True, "it already had a keep-tag.")
    aws = scanner.aws_of(service.account, service.region)
    (found,) = keep_images(aws, service, [(use.image, digest)])
    return Cover(service, use, digest, found.protected, found.reason)
