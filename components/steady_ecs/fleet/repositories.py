"""Reads, once each, the repositories that a scanned fleet takes its images from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.session import Aws
from steady_ecs.errors import (
    AccessDeniedError,
    ImageNotFoundError,
    RepositoryNotFoundError,
    SteadyEcsError,
)
from steady_ecs.fleet.model import Fleet, Gap, ImageView, Location, RepositoryView, Use
from steady_ecs.fleet.scan import Scanner
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_keep_tag
from steady_ecs.model.lifecycle import StoredImage, can_remove_images, evaluate
from steady_ecs.model.lifecycle_policy import Policy
from steady_ecs.rollout.context import Context

# An index is pushed moments after its children, so only the first few indexes after an image are read.
_LIKELY_PARENTS = 5


def read_repositories(
    scanner: Scanner,
    fleet: Fleet,
    now: datetime,
    *,
    beyond_ecr: bool = False,
    kept_indexes: bool = False,
    also: Iterable[EcrRepository] = (),
) -> Fleet:
    """The fleet with its repositories. `kept_indexes` also reads the children of every index with a keep-tag."""
    uses: dict[Location, dict[Use, None]] = {location: {} for location in also}
    for use in fleet.uses():
        if beyond_ecr or use.image.ecr:
            uses.setdefault(use.image.location, {})[use] = None
    readers = readers_of(scanner, fleet, uses)

    def read(location: Location) -> RepositoryView | Gap:
        needs = list(uses[location])
        subject = f"repository {needs[0].image.name if needs else getattr(location, 'arn', '')}"
        if not isinstance(location, EcrRepository):
            try:
                return _read_other_registry(Context(readers[location][0]), needs)
            except SteadyEcsError as error:
                fix = "Log in with `docker login`, or try again."
                return Gap(subject, str(error), is_essential=False, fix=fix)
        for aws in readers[location]:
            try:
                return _read_ecr(Ecr(aws, location), needs, now, kept_indexes)
            except RepositoryNotFoundError:
                return RepositoryView(exists=False)
            except AccessDeniedError as error:  # The next identity may be allowed.
                denial = str(error)
            except SteadyEcsError as error:
                return Gap(subject, str(error))
        return Gap(subject, denial)

    answers = dict(zip(uses, scanner.each("repositories read", read, list(uses)), strict=True))
    return replace(
        fleet,
        repositories={where: view for where, view in answers.items() if isinstance(view, RepositoryView)},
        gaps=[*fleet.gaps, *(gap for gap in answers.values() if isinstance(gap, Gap))],
    )


def readers_of(scanner: Scanner, fleet: Fleet, locations: Iterable[Location]) -> dict[Location, list[Aws]]:
    """The identities to try for each repository: its owner's, if that was scanned, then its users'."""
    anyone = {account: scanner.aws_of(account, region) for account, region in scanner.places}
    accounts: dict[Location, list[str]] = {
        one: [one.account] if isinstance(one, EcrRepository) and one.account in anyone else []
        for one in locations
    }
    for service in fleet.services:
        for location in {use.image.location for use in service.uses} & accounts.keys():
            accounts[location].append(service.id.account)
    return {
        where: [anyone[one] for one in dict.fromkeys(users or anyone)] for where, users in accounts.items()
    }


def _read_ecr(ecr: Ecr, uses: Sequence[Use], now: datetime, kept_indexes: bool) -> RepositoryView:
    listed = ecr.images(archived_too=True)
    policy = ecr.lifecycle_policy() or Policy()
    images = {image.digest: image for image in listed}
    named = {use.tag for use in uses}
    tags = {tag: image.digest for image in listed for tag in image.tags if tag in named}
    kept = {image.digest for image in listed if any(map(is_keep_tag, image.tags))}
    indexes = _possible_parents(uses, images, tags) | (kept if kept_indexes else set())
    children = _children(ecr, sorted(digest for digest in indexes if _is_readable_index(images[digest])))
    images |= {digest: replace(images[digest], children=children[digest]) for digest in children}
    due = evaluate(policy, images.values(), now)
    wanted = {digest for use in uses for digest in use.digests}.union(tags.values(), kept, children)
    views = {
        digest: ImageView(image.tags, image.pushed_at, image.archived_at is not None, due.get(digest))
        for digest, image in images.items()
        if digest in wanted
    }
    their_tags = [tag for image in views.values() for tag in image.tags if not is_keep_tag(tag)]
    movable = ecr.movable(their_tags) if can_remove_images(policy) else frozenset()
    return RepositoryView(views, tags, _parents(children), policy, movable)


def _children(ecr: Ecr, indexes: Sequence[str]) -> dict[str, frozenset[str]]:
    """What each index lists. Only its manifest says so, and ECR counts reading that as a pull."""
    children = {}
    for digest, manifest in ecr.manifests(indexes).items():
        if isinstance(manifest, SteadyEcsError):
            raise manifest
        if digest in indexes:
            children[digest] = manifest.facts().children
    return children


def _possible_parents(
    uses: Sequence[Use], images: Mapping[str, StoredImage], tags: Mapping[str, str]
) -> set[str]:
    """The indexes that a running single-platform image may belong to. Usually there are none."""
    indexes = sorted(filter(_is_readable_index, images.values()), key=lambda image: image.pushed_at)
    parents = set()
    for digest, tag in {(digest, use.tag) for use in uses for digest in use.digests}:
        image = images.get(digest)
        if image is None or image.is_index:
            continue
        if tag and tag in tags:
            parents.add(tags[tag])
        if all(map(is_keep_tag, image.tags)):
            later = [index.digest for index in indexes if index.pushed_at >= image.pushed_at]
            parents.update(later[:_LIKELY_PARENTS])
    return parents


def _is_readable_index(image: StoredImage) -> bool:
    return image.is_index and image.archived_at is None


def _parents(children: Mapping[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    parents: dict[str, frozenset[str]] = {}
    for index, listed in children.items():
        parents |= {child: parents.get(child, frozenset()) | {index} for child in listed}
    return parents


def _read_other_registry(context: Context, uses: Sequence[Use]) -> RepositoryView:
    """Other registries cannot list their images, so each tag and digest is asked for."""
    secret = next((use.credentials for use in uses if use.credentials), None)
    login = context.login_in(secret)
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
    return RepositoryView(dict.fromkeys(present, ImageView()), tags, _parents(children))
