"""Chooses which of several services `rollback` takes back, and keeps those that run one image together."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from steady_ecs.errors import NotFoundError, RefusedError, SteadyEcsError
from steady_ecs.model.names import RELEASE_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Revision, image_if_valid, tagged_image
from steady_ecs.pipeline.rollback import NoEarlierReleaseError, RollbackPlanner
from steady_ecs.pipeline.together import all_or_none
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live


def rollback_planners(
    context: Context, lives: Sequence[Live], *, to: str | None, leaving: str | None, note: str
) -> list[RollbackPlanner]:
    planners = all_or_none(lambda live: RollbackPlanner(context, live, note), lives)
    if len(planners) > 1 and to is None and leaving is None:
        going = _on_newest_release(context, planners)
    else:
        going = [planner for planner in planners if leaving is None or planner.runs(leaving)]

    problems: dict[RollbackPlanner, SteadyEcsError] = {}

    def choose(planner: RollbackPlanner) -> None:
        try:
            planner.choose(to, is_sure=leaving is not None, leaving=leaving, is_alone=len(planners) == 1)
        except (NoEarlierReleaseError, NotFoundError) as error:
            problems[planner] = error

    all_or_none(choose, going)
    leaders = [planner for planner in going if planner not in problems]
    others = [planner for planner in planners if planner not in leaders]
    named = next((leader for leader in leaders if to and leader.goes_to_revision(to)), None)
    if named:
        for planner in problems:
            planner.join(named)
    # Histories differ: a service may have joined later, skipped a release or had one of its own.
    for leader, planner in itertools.permutations([*leaders, *others], 2):
        if to is None or planner not in leaders:
            planner.follow(leader)

    def leave_out(planner: RollbackPlanner) -> None:
        if planner not in problems:
            planner.stay(f"it does not run {leaving}" if leaving else "it is not on the newest release")
        elif named or (to is None and any(map(planner.shares_image_with, leaders))):
            planner.stay("it has no part in what is taken back")
        else:
            raise problems[planner]

    staying = [planner for planner in others if not planner.has_target]
    all_or_none(leave_out, staying)
    _refuse_to_split(planners)
    going = [planner for planner in planners if planner not in staying]
    if len(going) > 1:
        names = " ".join(sorted(f"{one.live.service.id}@{one.live.deployment_id}" for one in going))
        for planner in going:
            planner.tags[RELEASE_TAG] = hashlib.sha256(names.encode()).hexdigest()[:16]
    return planners


def _refuse_to_split(planners: Sequence[RollbackPlanner]) -> None:
    for one, other in itertools.combinations(planners, 2):
        if not (ends := one.parting_from(other)):
            continue
        # Nothing may stand in the way of stopping a rollout.
        if one.live.coming or other.live.coming:
            one.note(f"the services may end split, with {ends}. Check with `steady-ecs status`")
            continue
        raise RefusedError(
            f"this would split services that run one image: it leaves {ends}. No service was changed. "
            "Give --to the revision of one of them (`steady-ecs status` lists them), and the others follow it."
        )


@dataclass(frozen=True)
class _Version:
    """What tells that two services are on the same release."""

    id: str | None
    digests: frozenset[str]
    tags: frozenset[str]

    @classmethod
    def of(cls, revision: Revision, digests: dict[str, str], containers: Sequence[str]) -> _Version:
        images = [
            tagged_image(revision.containers[name]) for name in containers if name in revision.containers
        ]
        pinned = {
            name: image.digest
            for name, found in revision.containers.items()
            if (image := image_if_valid(found))
        }
        known = (digests.get(name) or pinned.get(name) for name in containers)
        tags = frozenset(image.tag for image in images if image and image.tag not in (None, "latest"))
        return cls(
            revision.tags.get(RELEASE_TAG), frozenset(filter(None, known)), frozenset(filter(None, tags))
        )

    def matches(self, other: _Version) -> bool:
        if self.id and self.id == other.id:
            return True
        return bool(self.digests & other.digests or (self.tags & other.tags and not (self.id and other.id)))


def _on_newest_release(context: Context, planners: Sequence[RollbackPlanner]) -> list[RollbackPlanner]:
    arrivals = dict(zip(planners, all_or_none(RollbackPlanner.arrival, planners), strict=True))
    known = {planner: arrival for planner, arrival in arrivals.items() if arrival}
    if not known:
        raise RefusedError(
            "none of the services has a release that the pipeline owns, so there is none to take back."
        )

    def when(planner: RollbackPlanner) -> datetime:
        return known[planner].at

    leader = max(known, key=when)
    newest = known[leader]
    # An image that the newest release left alone is no part of it, even if it has the same tag.
    kept = {digest for name, digest in newest.digests.items() if name not in newest.changed}
    versions = {
        planner: _Version.of(
            arrival.revision,
            dict(arrival.digests),
            [name for name in planner.containers if arrival.digests.get(name) not in kept],
        )
        for planner, arrival in known.items()
    }
    # A rollback that was interrupted is finished, not followed by another.
    if left := newest.revision.tags.get(ROLLBACK_TAG):
        bad = _Version.of(context.ecs.revision(left), {}, newest.changed)
        if behind := [one for one in known if one is not leader and versions[one].matches(bad)]:
            return behind + [one for one in known if one.live.coming and one not in behind]
    version = _Version.of(newest.revision, dict(newest.digests), newest.changed)
    return sorted((one for one in known if one is leader or versions[one].matches(version)), key=when)
