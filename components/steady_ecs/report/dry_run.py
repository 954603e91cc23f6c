"""What a rollout would do to one service."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from steady_ecs.frozen import frozen
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId
from steady_ecs.report.outcome import ImageMoves, image_lines


@frozen
class DryRun:
    service: ServiceId
    step: str
    differences: tuple[Difference, ...]
    digests: Mapping[str, str]
    notes: tuple[str, ...]
    images: ImageMoves

    @property
    def headline(self) -> str:
        otherwise = "would follow the deployment" if self.step == "resume" else "nothing to deploy"
        return "would change" if self.differences else otherwise

    def lines(self, *, in_short: bool = False) -> list[str]:
        changes = besides_images(self.images, self.differences) if in_short else map(str, self.differences)
        return [*image_lines(self.images), *changes, *(f"Note: {note}" for note in self.notes)]


def besides_images(moved: Iterable[str], differences: Iterable[Difference]) -> list[str]:
    """Without the images of the `moved` containers, which have a shorter line of their own."""
    images = {f"containers.{name}.image" for name in moved}
    return [str(difference) for difference in differences if difference.field not in images]
