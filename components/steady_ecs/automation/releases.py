"""One service's part of a promotion. This is called in the target stack's own environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from steady_ecs.automation.results import Move
from steady_ecs.automation.state import Record
from steady_ecs.errors import ImageNotFoundError, RefusedError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.pipeline import deploy
from steady_ecs.pipeline.changes import Changes
from steady_ecs.providers.run import context_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.outcome import Outcome
from steady_ecs.rollout.read import read_live
from steady_ecs.rollout.writer import refuse_if_held


@dataclass(frozen=True)
class Release:
    record: Record
    moves: Sequence[Move]
    note: str

    @property
    def images(self) -> Mapping[str, str]:
        """Those that the pipeline owns."""
        return {move.container: move.image for move in self.moves if not move.config_key}


def rehearse(releases: Sequence[Release]) -> None:
    """Raises what would stop any of the releases from starting, and writes nothing."""
    for release in releases:
        context, live = _open(release)
        for move in release.moves:
            _require_image(context, live, move)
            if move.config_key and move.digest not in live.running(move.container):
                refuse_if_held(live.service)
        if release.images:
            changes, options = Changes(release.images, note=release.note), _options(release.record)
            deploy.Deploy(context, [(live, changes)], options).dry_run()


def ship(release: Release) -> Outcome:
    context, live = _open(release)
    changes = Changes(release.images, note=release.note)
    return deploy.Deploy(context, [(live, changes)], _options(release.record)).run().deciding


def _open(release: Release) -> tuple[Context, Live]:
    place = release.record.places[0]
    context = context_of(place, writing=True)
    return context, read_live(context.ecs, place["cluster"], place["service_name"])


def _require_image(context: Context, live: Live, move: Move) -> None:
    container = live.released.get(move.container, {"name": move.container})
    try:
        context.digest(container, parse_reference(move.image))
    except ImageNotFoundError as error:
        raise RefusedError(
            f"{move.service}/{move.container} cannot be promoted: {error} Copy the image there with its digest "
            "unchanged, for instance by ECR replication or `crane copy`."
        ) from None


def _options(record: Record) -> RolloutOptions:
    """The service's own deadline and migration. It always waits: the next service depends on the verdict."""
    return replace(RolloutOptions.from_arguments(record.rollout), wait="complete")
