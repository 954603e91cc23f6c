"""Reads a summary of each service in a cluster. A healthy service costs one call. Nothing here writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from steady_ecs.aws.ecs import SERVICES_PER_CALL, batches
from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.frozen import frozen
from steady_ecs.model.application import members_among
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.model.revision import has_another_tools_image, image_if_valid, short_image
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.lookup import service_arns
from steady_ecs.pipeline.standing import Standing, standing_of
from steady_ecs.pipeline.status import split_of
from steady_ecs.pipeline.trouble import diagnosis_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import live_of, with_digests
from steady_ecs.threads import each

_THREADS = 16


@frozen
class Summary(Standing):
    images: Mapping[str, str]
    """In short, by container. Those with a port come first."""
    error: str | None
    """Why some of this could not be read."""

    @property
    def is_unwell(self) -> bool:
        return self.diagnosis is not None or (self.running < self.desired and self.rollout is None)


@frozen
class Overview:
    cluster: str
    services: Sequence[Summary]
    split: Mapping[str, Sequence[str]]
    """By application, for those whose services run different releases."""


def read_overview(context: Context, cluster: str) -> Overview:
    arns = service_arns(context.ecs, cluster)
    described = each(partial(context.ecs.services, cluster), list(batches(arns, SERVICES_PER_CALL)), _THREADS)
    services = sorted(
        (one for batch in described for one in batch if one.is_active), key=lambda one: one.id.name
    )
    read = each(partial(_read, context), services, _THREADS)
    lives = {live.service.id: live for live, _ in read}
    applications = list(dict.fromkeys(one.application for one in services if one.application))
    members = [
        [lives[one.id] for one in members_among(services, application)] for application in applications
    ]
    splits = zip(applications, each(partial(_split, context), members, _THREADS), strict=True)
    split = {application: lines for application, lines in splits if lines}
    return Overview(short_name(cluster), [summary for _, summary in read], split)


def _read(context: Context, service: ServiceView) -> tuple[Live, Summary]:
    live, diagnosis, problem = Live(service), None, None
    try:
        live = live_of(context.ecs, service, digests=False)
        diagnosis = diagnosis_of(context, live, with_log=False)
    except SteadyEcsError as error:
        problem = str(error)
    names = sorted(live.released, key=lambda name: not live.released[name].get("portMappings"))
    images = {name: short_image(live.released[name]) for name in names}
    return live, Summary(**vars(standing_of(live, diagnosis)), images=images, error=problem)


def _split(context: Context, lives: Sequence[Live]) -> list[str]:
    if not _may_be_split(lives):
        return []
    try:
        return split_of(context, [with_digests(context.ecs, live) for live in lives])
    except RemoteError as error:
        return [f"its images differ, and whether they should is unknown. {error}"]


def _may_be_split(lives: Sequence[Live]) -> bool:
    """A first test that makes no call. It misses only services that run one tag at different digests."""
    named = defaultdict(set)
    for live in lives:
        for image in filter(None, map(image_if_valid, live.released.values())):
            named[image.location].add(image.version)
    revisions = (live.revision for live in lives if live.revision)
    ids = {None if has_another_tools_image(one) else one.tags.get(RELEASE_TAG) for one in revisions}
    return any(len(versions) > 1 for versions in named.values()) or len(ids) > 1
