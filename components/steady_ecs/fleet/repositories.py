"""Reads, once each, the repositories that a scanned fleet takes its images from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.session import Aws
from steady_ecs.errors import (
    AccessDeniedError,
    ImageNotFoundError,
    RepositoryNotFoundError,
    SteadyEcsError,
)
from steady_ecs.fleet.model import Fleet, Gap, Held, Location, Stock, Use
from steady_ecs.fleet.scan import Scanner
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_keep_tag
from steady_ecs.model.lifecycle import Policy, StoredImage, can_remove_images, evaluate
from steady_ecs.rollout.context import Context

T = TypeVar("T")

# An index is pushed moments after its children.
_LIKELY_PARENTS = 5


def take_stock(
    scanner: Scanner, fleet: Fleet, now: datetime, *, beyond_ecr: bool = False, kept_indexes: bool = False
) -> Fleet:
    """`kept_indexes` also reads the children of every index that has a keep-tag."""
    uses: dict[Location, dict[Use, None]] = defaultdict(dict)
    for use in fleet.uses():
        if beyond_ecr or use.image.ecr:
            uses[use.image.location][use] = None
    readers = readers_of(scanner, fleet)

    def read(location: Location) -> Stock | Gap:
        needs = list(uses[location])
        for aws in readers[location]:
            try:
                if isinstance(location, EcrRepository):
                    return _Repository(scanner, aws, location).stock(needs, now, kept_indexes)
                return _outside_stock(Context(aws), needs)
            except RepositoryNotFoundError:
                return Stock(exists=False)
            except SteadyEcsError as error:
                gap = Gap(f"repository {needs[0].image.name}", str(error), location=location)
                if not (isinstance(error, AccessDeniedError) and gap.is_in_aws):
                    break
        return gap

    found = dict(zip(uses, scanner.each("repositories read", read, list(uses)), strict=True))
    return replace(
        fleet,
        stocks={location: stock for location, stock in found.items() if isinstance(stock, Stock)},
        gaps=[*fleet.gaps, *(gap for gap in found.values() if isinstance(gap, Gap))],
    )


def readers_of(scanner: Scanner, fleet: Fleet) -> dict[Location, list[Aws]]:
    """The identities to try for each repository: its owner's, if that was scanned, then its users'."""
    places = dict.fromkeys(place[:2] for place in fleet.clusters)
    users: dict[Location, dict[str, Aws]] = defaultdict(dict)
    for use in fleet.uses():
        location = use.image.location
        if location not in users and isinstance(location, EcrRepository):
            users[location] = {p[0]: scanner.aws_of(*p) for p in places if p[0] == location.account}
    for service in fleet.services:
        aws = scanner.aws_of(service.id.account, service.id.region)
        for use in service.uses:
            users[use.image.location].setdefault(service.id.account, aws)
    anyone = [scanner.aws_of(*place) for place in places]
    return {location: list(found.values()) or anyone for location, found in users.items()}


class _Repository:
    def __init__(self, scanner: Scanner, aws: Aws, repository: EcrRepository) -> None:
        self._ecr = Ecr(aws, repository)

    def stock(self, uses: Sequence[Use], now: datetime, kept_indexes: bool) -> Stock:
        ecr = self._ecr
        listed = ecr.images(archived_too=True)
        policy = ecr.lifecycle_policy() or Policy()
        images = {image.digest: image for image in listed}
        named = {use.tag for use in uses}
        tags = {tag: image.digest for image in listed for tag in image.tags if tag in named}
        kept = {image.digest for image in listed if any(map(is_keep_tag, image.tags))}
        indexes = _possible_parents(uses, images, tags) | (kept if kept_indexes else set())
        children = self._children(digest for digest in indexes if _is_readable_index(images[digest]))
        images |= {digest: replace(images[digest], children=found) for digest, found in children.items()}
        due = evaluate(policy, images.values(), now)
        wanted = {digest for use in uses for digest in use.digests}.union(tags.values(), kept, children)
        held = {
            digest: Held(image.tags, image.pushed_at, image.archived_at is not None, due.get(digest))
            for digest, image in images.items()
            if digest in wanted
        }
        their_tags = [tag for image in held.values() for tag in image.tags if not is_keep_tag(tag)]
        movable: frozenset[str] = frozenset()
        if can_remove_images(policy):
            movable = ecr.movable(their_tags)
        return Stock(held, tags, _parents(children), policy, movable)

    def _children(self, indexes: Iterable[str]) -> dict[str, frozenset[str]]:
        """Only its manifest says what an index lists, and ECR counts reading that as a pull."""
        if not (digests := sorted(indexes)):
            return {}
        children = {}
        for digest, manifest in self._ecr.manifests(digests).items():
            if isinstance(manifest, SteadyEcsError):
                raise manifest
            if digest in digests:
                children[digest] = manifest.facts().children
        return children


def _possible_parents(
    uses: Sequence[Use], images: Mapping[str, StoredImage], tags: Mapping[str, str]
) -> set[str]:
    """The indexes that a running single-platform image may belong to. Usually there are none."""
    indexes = sorted(filter(_is_readable_index, images.values()), key=lambda image: image.pushed_at)
    found = set()
    for digest, tag in {(digest, use.tag) for use in uses for digest in use.digests}:
        image = images.get(digest)
        if image is None or image.is_index:
            continue
        if tag and tag in tags:
            found.add(tags[tag])
        if all(map(is_keep_tag, image.tags)):
            later = [index.digest for index in indexes if index.pushed_at >= image.pushed_at]
            found.update(later[:_LIKELY_PARENTS])
    return found


def _is_readable_index(image: StoredImage) -> bool:
    return image.is_index and image.archived_at is None


def _parents(children: Mapping[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    parents: dict[str, frozenset[str]] = {}
    for index, listed in children.items():
        parents |= {child: parents.get(child, frozenset()) | {index} for child in listed}
    return parents


def _outside_stock(context: Context, uses: Sequence[Use]) -> Stock:
    """Other registries cannot list their images, so each tag and digest is asked for."""
    secret = next((use.credentials for use in uses if use.credentials), None)
    login = context.login({"name": "", "repositoryCredentials": {"credentialsParameter": secret}})
    bare = replace(uses[0].image, tag=None, digest=None)
    tags: dict[str, str] = {}
    for tag in sorted({use.tag for use in uses if use.tag}):
        with suppress(ImageNotFoundError):
            tags[tag] = context.images.digest(replace(bare, tag=tag), login=login)
    present = set(tags.values())
    for digest in sorted({digest for use in uses for digest in use.digests} - present):
        with suppress(ImageNotFoundError):
            present.add(context.images.digest(replace(bare, digest=digest), login=login))
    doubted = {tags[use.tag] for use in uses if use.tag in tags and (use.digests & present) - {tags[use.tag]}}
    children = {
        digest: context.images.inspect(replace(bare, digest=digest), login=login).children
        for digest in doubted
    }
    return Stock(dict.fromkeys(present, Held()), tags, _parents(children))
