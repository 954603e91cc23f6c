"""Whether services that are released together run different releases. Nothing here writes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.model.ownership import pipeline_containers
from steady_ecs.model.revision import Revision, image_if_valid, short_image, tagged_image
from steady_ecs.pipeline.history import releases
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import find_managed
from steady_ecs.threads import each

_RELEASES_TO_LOOK_BACK = 5


def may_be_split(lives: Sequence[Live]) -> bool:
    """Makes no call. If it is false, `split_of` would find only a tag that has moved."""
    named = defaultdict(set)
    for live in lives:
        for image in filter(None, map(image_if_valid, live.released.values())):
            named[image.location].add(image.version)
    return any(len(versions) > 1 for versions in named.values()) or len(set(map(_release_id, lives))) > 1


def split_of(context: Context, lives: Sequence[Live]) -> list[str]:
    """Lines that say which services run what. Empty if they are on one release."""

    def released_by_pipeline(live: Live) -> list[str]:
        with suppress(RefusedError):
            if managed := find_managed(context, live.service):
                return [name for name in pipeline_containers(managed.owners) if name in live.released]
        return list(live.released)

    owned = each(released_by_pipeline, lives)
    return split(lives, owned) or list(_left_behind(context, list(zip(lives, owned, strict=True))))


def split(lives: Sequence[Live], owned: Sequence[Sequence[str]]) -> list[str]:
    """A line for each repository whose image differs between the services. `owned` names the pipeline's containers."""
    running: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    names: dict[str, str] = {}
    for live, containers in zip(lives, owned, strict=True):
        for name in containers:
            image = image_if_valid(live.released[name]) if name in live.released else None
            if image and (digest := live.digest(name)):
                running[image.location][digest].append(live.service.id.name)
                names[digest] = short_image(live.released[name])
    return [
        "; ".join(f"{names[digest]} on {', '.join(services)}" for digest, services in by_digest.items())
        for by_digest in running.values()
        if len(by_digest) > 1
    ]


def _left_behind(context: Context, members: Sequence[tuple[Live, list[str]]]) -> Iterator[str]:
    """With a repository for each service, digests cannot be compared.

    A service is then behind if it missed a joint release, and still runs a tag that one which took part has left.
    """
    for ahead, containers in members:
        tags = _tags(ahead.revision, containers)
        others = [
            (live, names)
            for live, names in members
            if names and _release_id(live) != _release_id(ahead) and not tags & _tags(live.revision, names)
        ]
        if not (_release_id(ahead) and containers and others):
            continue
        left: set[str] = set()
        with suppress(AccessDeniedError):
            for release in itertools.islice(releases(context.ecs, ahead.service), _RELEASES_TO_LOOK_BACK):
                left |= _tags(release.revision, containers)
        if any(left & _tags(live.revision, names) for live, names in others):
            yield "; ".join(
                f"{short_image(live.released[names[0]])} on {live.service.id.name}"
                for live, names in members
                if names
            )
            return


def _release_id(live: Live) -> str | None:
    return live.revision.tags.get(RELEASE_TAG) if live.revision else None


def _tags(revision: Revision | None, names: Iterable[str]) -> set[str]:
    containers = revision.containers if revision else {}
    images = (tagged_image(containers[name]) for name in names if name in containers)
    return {image.tag for image in images if image and image.tag}
