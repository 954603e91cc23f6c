"""Which keep-tags and revisions a scanned fleet no longer needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from steady_ecs.fleet.model import Fleet, Location, RepositoryView, Role, ScannedService, Use
from steady_ecs.model.identity import ServiceId, family_of, place_of
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_keep_tag, prefix_of, service_prefix
from steady_ecs.model.names import TEMPLATE_SUFFIX


@dataclass(frozen=True)
class TagRemoval:
    """A keep-tag to remove."""

    repository: EcrRepository
    digest: str
    tag: str
    service: ServiceId | None
    """None for a deleted service: its tags hold only a hash of its name."""
    deletes_image: bool
    """The image has no tag but those that the plan removes."""


@dataclass(frozen=True)
class PrunePlan:
    removals: Sequence[TagRemoval] = ()
    revisions: Sequence[str] = ()
    """The ARNs to deregister."""
    foreign_tags: int = 0
    """How many keep-tags stay although they belong to no chosen service."""
    withheld: PrunePlan | None = None
    """What stays only because schedules could not be read, and one of them might name it."""

    @property
    def is_empty(self) -> bool:
        return not self.removals and not self.revisions

    def confirmed_by(self, later: PrunePlan) -> PrunePlan:
        """What both plans agree on. An image's tags go together or not at all."""
        before, after = _by_image(self.removals), _by_image(later.removals)
        removals = [one for image, tags in before.items() if tags == after.get(image) for one in tags]
        still_old = set(later.revisions)
        return PrunePlan(removals, [arn for arn in self.revisions if arn in still_old], later.foreign_tags)


def plan_prune(
    fleet: Fleet,
    is_chosen: Callable[[ServiceId], bool],
    keep: int,
    may_be_deleted: Callable[[str], bool] = lambda _tag: False,
) -> PrunePlan:
    """All of the fleet says what is needed. Only the chosen services lose tags and revisions.

    `may_be_deleted` says of a keep-tag whether its service, if it is not in the fleet, is known to be deleted.
    """
    assert not fleet.gaps, "a partial scan cannot show that anything is unused"
    chosen = {service_prefix(service.id): service for service in fleet.services if is_chosen(service.id)}
    existing = {service_prefix(service.id) for service in fleet.services}
    needed, foreign = needed_images(fleet), 0
    removals: list[TagRemoval] = []
    undisclosed = {use.image.location for use in fleet.uses() if _has_unknown_digest(use)}
    for location, repository in fleet.repositories.items():
        if not isinstance(location, EcrRepository):
            continue
        spare: dict[str, ServiceId | None] = {}
        for prefix, tags in _tags_by_prefix(repository).items():
            if service := chosen.get(prefix):
                spare |= dict.fromkeys(_spare_tags(service, location, repository, tags, keep), service.id)
                continue
            for tag in tags:
                if prefix in existing or not may_be_deleted(tag):
                    foreign += 1
                else:
                    spare[tag] = None
        may_delete = location not in undisclosed
        going = list(_removals(location, repository, spare, needed[location], may_delete=may_delete))
        foreign += list(spare.values()).count(None) - sum(removal.service is None for removal in going)
        removals += going
    leftovers = [arn for arn, service in fleet.leftovers.items() if is_chosen(service)]
    revisions = _old_revisions(fleet, list(chosen.values()), leftovers)
    if not fleet.unread_schedules:
        return PrunePlan(removals, revisions, foreign)
    # A schedule can name any revision of its own region, and that revision any image of any region.
    named = [arn for arn in revisions if place_of(arn) in fleet.unread_schedules]
    return PrunePlan((), [arn for arn in revisions if arn not in named], foreign, PrunePlan(removals, named))


def needed_revisions(fleet: Fleet) -> set[str]:
    return {use.revision for use in fleet.loose}.union(*(service.revisions for service in fleet.services))


def needed_images(fleet: Fleet) -> Mapping[Location, set[str]]:
    needed: dict[Location, set[str]] = defaultdict(set)
    for use in fleet.uses():
        repository = fleet.repositories.get(use.image.location, RepositoryView())
        needed[use.image.location] |= _needs(use, repository)
    return needed


def _needs(use: Use, repository: RepositoryView) -> set[str]:
    digests = set(use.digests)
    if use.image.digest is None and use.tag and use.tag in repository.tags:  # A deployment resolves it again.
        digests.add(repository.tags[use.tag])
    return {member for digest in digests for member in repository.lineage(digest)}


def _has_unknown_digest(use: Use) -> bool:
    """Whether ECS holds tasks to a digest that it does not reveal."""
    return use.role is not Role.RECENT and not use.digests and not use.floats


def _tags_by_prefix(repository: RepositoryView) -> dict[str, dict[str, str]]:
    """The digest of each keep-tag, under its service's prefix."""
    tags: dict[str, dict[str, str]] = defaultdict(dict)
    for digest, image in repository.images.items():
        for tag in filter(is_keep_tag, image.tags):
            tags[prefix_of(tag)][tag] = digest
    return tags


def _spare_tags(
    service: ScannedService,
    location: Location,
    repository: RepositoryView,
    tags: Mapping[str, str],
    keep: int,
) -> list[str]:
    uses = [use for use in service.uses if use.image.location == location]
    if service.unfinished or any(map(_has_unknown_digest, uses)):
        return []
    own = {digest for use in uses for digest in _needs(use, repository)}
    spare = [tag for tag, digest in tags.items() if digest not in own]
    if service.using(Role.ROLLBACK):
        return spare
    # With no rollback target in ECS's history, someone may deploy any of the last few again.
    return sorted(spare, key=lambda tag: repository.images[tags[tag]].pushed_at or 0, reverse=True)[keep:]


def _removals(
    location: EcrRepository,
    repository: RepositoryView,
    spare: Mapping[str, ServiceId | None],
    needed: set[str],
    *,
    may_delete: bool,
) -> Iterator[TagRemoval]:
    for digest, image in repository.images.items():
        going = sorted(tag for tag in image.tags if tag in spare)
        staying = [tag for tag in image.tags if tag not in spare]
        # One tag stays on a needed image that would lose its last keep-tag, because a service with no keep-tag
        # of its own may depend on it. One also stays on an image that would be deleted, and may not be.
        if (digest in needed and not any(map(is_keep_tag, staying))) or not (staying or may_delete):
            staying, going = staying + going[:1], going[1:]
        for tag in going:
            yield TagRemoval(location, digest, tag, spare[tag], deletes_image=not staying)


def _old_revisions(fleet: Fleet, chosen: Sequence[ScannedService], leftovers: Sequence[str]) -> list[str]:
    used = needed_revisions(fleet)
    families = {
        (*service.id.place, family_of(service.revision))
        for service in chosen
        if service.revision and not family_of(service.revision).endswith(TEMPLATE_SUFFIX)
    }
    listings = [fleet.revisions.get(key, ()) for key in sorted(families)]
    listings += [fleet.replaced_templates.get(service.id, ()) for service in chosen]
    return list(
        dict.fromkeys(arn for listed in (*listings, leftovers) for arn in listed[::-1] if arn not in used)
    )


def _by_image(removals: Sequence[TagRemoval]) -> dict[tuple[EcrRepository, str], list[TagRemoval]]:
    tags = defaultdict(list)
    for removal in removals:
        tags[removal.repository, removal.digest].append(removal)
    return tags
