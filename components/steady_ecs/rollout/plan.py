"""What a caller wants from a rollout."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.revision import Definition, containers_of, floats, image_if_valid
from steady_ecs.model.settings import Settings
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.one_off import OneOff

Wait = Literal["none", "serving", "complete"]
DEFAULT_TIMEOUT = 20 * 60


@dataclass(frozen=True)
class Intent:
    definition: Definition
    differences: Sequence[Difference]
    """Between the live revision and `definition`. With none, no revision is registered."""
    tags: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    """Only those that must change."""
    count: int | None = None
    """None leaves the count alone."""
    force: bool = False
    """Deploy even if nothing differs, and let tags resolve afresh."""
    secrets: frozenset[str] = frozenset()
    """Values to mask in containers' logs."""
    notes: tuple[str, ...] = ()

    @property
    def starts_deployment(self) -> bool:
        return bool(self.differences or self.settings or self.force)


Planner = Callable[[Live], Intent]
"""Called again whenever the service has changed, so that a rollout builds on the latest release."""


@dataclass(frozen=True)
class RolloutOptions:
    wait: Wait = "complete"
    timeout: float = DEFAULT_TIMEOUT
    max_failed_tasks: int | None = None
    before: OneOff | None = None
    """Runs on the new revision before the service is touched."""
    despite_hold: bool = False


def differences_from(context: Context, live: Live, wanted: Definition) -> list[Difference]:
    """A container that runs the wanted digest under another spelling is no difference."""
    if live.revision is None:
        return [Difference("revision", "none has completed yet")]
    same_image = []
    for name, container in containers_of(wanted).items():
        current = live.released.get(name)
        if current is None or current["image"] == container["image"]:
            continue
        have, want = image_if_valid(current), image_if_valid(container)
        if not (have and want and have.same_repository(want)):
            continue
        if want.digest is None or floats(current):
            same = have.version == want.version
        else:
            running = live.running(name)
            same = bool(running) and all(
                context.is_among(container, want.digest, frozenset({d})) for d in running
            )
        if same:
            same_image.append(name)
    return differences(live.revision.definition, wanted, same_image=same_image)
