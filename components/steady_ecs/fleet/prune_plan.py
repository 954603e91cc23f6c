"""Which keep-tags and revisions a scanned fleet no longer needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from steady_ecs.fleet.model import Fleet, Location, Role, ScannedService, Stock, Use
from steady_ecs.model.identity import ServiceId, family_of
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_keep_tag, prefix_of, service_prefix
from steady_ecs.model.names import TEMPLATE_SUFFIX


@dataclass(frozen=True)
class Release:
    """A keep-tag to remove."""

    repository: EcrRepository
    digest: str
    tag: str
    service: ServiceId
    deletes_image: bool
    """The image has no tag but those that the plan removes."""


@dataclass(frozen=True)
class PrunePlan:
    releases: Sequence[Release] = ()
    revisions: Sequence[str] = ()
    """The ARNs to deregister."""
    foreign_tags: int = 0
    """How many keep-tags stay because their services were not scanned, or not chosen."""

    @property
    def is_empty(self) -> bool:
        return not self.releases and not self.revisions

    def confirmed_by(self, later: PrunePlan) -> PrunePlan:
        """What both plans agree on. An image's tags go together or not at all."""
        before, after = _by_image(self.releases), _by_image(later.releases)
        releases = [one for image, found in before.items() if found == after.get(image) for one in found]
        still_old = set(later.revisions)
        return PrunePlan(releases, [arn for arn in self.revisions if arn in still_old], later.foreign_tags)


def plan_prune(fleet: Fleet, is_chosen: Callable[[ServiceId], bool], keep: int) -> PrunePlan:
    """All of the fleet says what is needed. Only the chosen services lose tags and revisions."""
    assert not fleet.gaps, "a partial scan cannot show that anything is unused"
    chosen = [service for service in fleet.services if is_chosen(service.id)]
    needed, foreign = needed_images(fleet), 0
    releases: list[Release] = []
    guessed = {use.image.location for use in fleet.uses() if _is_guess(use)}
    owners = {service_prefix(service.id): service for service in chosen}
    for location, stock in fleet.stocks.items():
        if isinstance(location, EcrRepository):
            tags = _tags_by_owner(stock, owners)
            foreign += len(tags.pop(None, {}))
            spare = {
                tag: owners[prefix].id
                for prefix, held in tags.items()
                if prefix
                for tag in _spare_tags(owners[prefix], location, stock, held, keep)
            }
            releases += _releases(
                location, stock, spare, needed[location], may_delete=location not in guessed
            )
    return PrunePlan(releases, _old_revisions(fleet, chosen), foreign)


def needed_images(fleet: Fleet) -> Mapping[Location, set[str]]:
    needed: dict[Location, set[str]] = defaultdict(set)
    for use in fleet.uses():
        needed[use.image.location] |= _needs(use, fleet.stocks.get(use.image.location, Stock()))
    return needed


def _needs(use: Use, stock: Stock) -> set[str]:
    digests = set(use.digests)
    if use.image.digest is None and use.tag and use.tag in stock.tags:  # A deployment resolves it again.
        digests.add(stock.tags[use.tag])
    return {member for digest in digests for member in stock.lineage(digest)}


def _is_guess(use: Use) -> bool:
    """Whether ECS holds tasks to a digest that it does not reveal."""
    return use.role is not Role.RECENT and not use.digests and not use.floats


def _tags_by_owner(stock: Stock, owners: Mapping[str, ScannedService]) -> dict[str | None, dict[str, str]]:
    """The digest of each keep-tag, under its service's prefix, or under None if that is not an owner."""
    found: dict[str | None, dict[str, str]] = defaultdict(dict)
    for digest, image in stock.images.items():
        for tag in filter(is_keep_tag, image.tags):
            prefix = prefix_of(tag)
            found[prefix if prefix in owners else None][tag] = digest
    return found


def _spare_tags(
    service: ScannedService, location: Location, stock: Stock, held: Mapping[str, str], keep: int
) -> list[str]:
    uses = [use for use in service.uses if use.image.location == location]
    if service.unfinished or any(map(_is_guess, uses)):
        return []
    own = {digest for use in uses for digest in _needs(use, stock)}
    spare = [tag for tag, digest in held.items() if digest not in own]
    if service.using(Role.ROLLBACK):
        return spare
    # ECS has no history for it, so any of the last few could be what it goes back to.
    return sorted(spare, key=lambda tag: stock.images[held[tag]].pushed_at or 0, reverse=True)[keep:]


def _releases(
    repository: EcrRepository,
    stock: Stock,
    spare: Mapping[str, ServiceId],
    needed: set[str],
    *,
    may_delete: bool,
) -> Iterator[Release]:
    for digest, image in stock.images.items():
        going = sorted(tag for tag in image.tags if tag in spare)
        staying = [tag for tag in image.tags if tag not in spare]
        # A service with no keep-tag of its own may be living off this one.
        if (digest in needed and not any(map(is_keep_tag, staying))) or not (staying or may_delete):
            staying, going = staying + going[:1], going[1:]
        for tag in going:
            yield Release(repository, digest, tag, spare[tag], deletes_image=not staying)


def _old_revisions(fleet: Fleet, chosen: Sequence[ScannedService]) -> list[str]:
    used = {use.revision for use in fleet.loose}.union(*(service.revisions for service in fleet.services))
    families = {
        (service.id.account, service.id.region, family_of(service.revision))
        for service in chosen
        if service.revision and not family_of(service.revision).endswith(TEMPLATE_SUFFIX)
    }
    return [arn for key in sorted(families) for arn in fleet.revisions.get(key, ())[::-1] if arn not in used]


def _by_image(releases: Sequence[Release]) -> dict[tuple[EcrRepository, str], list[Release]]:
    found = defaultdict(list)
    for release in releases:
        found[release.repository, release.digest].append(release)
    return found
