"""Keeps an older build from silently replacing a newer one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from steady_ecs.aws.ecr import Ecr
from steady_ecs.errors import SteadyEcsError, SupersededError
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.names import SEQUENCE_TAG
from steady_ecs.model.revision import Revision, image_if_valid, short_image
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live


def sequence_of(revision: Revision | None) -> int | None:
    value = revision.tags.get(SEQUENCE_TAG, "") if revision else ""
    return int(value) if value.isdecimal() else None


@dataclass(frozen=True)
class Order:
    context: Context
    first: Live
    """The service as the deploy began."""
    sequence: int | None
    references: Mapping[str, Reference]
    digests: Mapping[str, str]

    def check(self, live: Live) -> list[str]:
        """Raises SupersededError if `live` is the newer build. Returns notes on what is replaced in doubt."""
        release, theirs = live.revision, sequence_of(live.revision)
        if release is None or not release.is_release:
            return []
        if self.sequence is not None and theirs is not None:
            if self.sequence < theirs:
                raise SupersededError(
                    f"{release.name} has sequence {theirs}, and this build has {self.sequence}, so it was left alone",
                    "Nothing is needed. To deploy the older build on purpose, leave --sequence out.",
                )
            if theirs != sequence_of(self.first.revision):
                return []
        notes = []
        for name, ours in self.digests.items():
            landed = live.digest(name)
            if landed is None or landed == ours or landed in self.first.running(name):
                continue
            image = short_image(live.released[name])
            their_push = self._pushed_at(image_if_valid(live.released[name]), landed)
            our_push = self._pushed_at(self.references[name], ours)
            if their_push is None or our_push is None:
                notes.append(
                    f"it replaces {image}, which was released meanwhile. Which was pushed later is unknown"
                )
            elif their_push > our_push:
                raise SupersededError(
                    f"{image}, which was pushed later, was released meanwhile as {release.name}, so it was left alone",
                    "Nothing is needed. To deploy the older image on purpose, run this again.",
                )
        return notes

    def _pushed_at(self, image: Reference | None, digest: str) -> datetime | None:
        """Only private ECR says."""
        with suppress(SteadyEcsError):
            if image and image.ecr:
                return Ecr(self.context.aws, image.ecr).describe([digest])[0].pushed_at
        return None
