"""How a rollout is carried out. `Service` takes each field as an argument of the same name, unless it says not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, Literal

from steady_ecs.frozen import frozen
from steady_ecs.model.one_off import OneOff

Wait = Literal["none", "serving", "complete"]
DEFAULT_TIMEOUT = 20 * 60


@frozen
class RolloutOptions:
    wait: Wait = "complete"
    timeout: float = DEFAULT_TIMEOUT
    max_failed_tasks: int | None = None
    before_rollout: OneOff | None = None
    """Callers pass this command on in `Goal.migrations`."""
    keep_images: bool = True
    stable_for: float = 0
    """How many seconds the new tasks must then run without a failure."""
    despite_hold: bool = field(default=False, metadata={"argument": False})
    """For `rollback` and `scale`, which an incident needs."""
    observes: bool = field(default=False, metadata={"argument": False})
    """It is somebody else's rollout, which is followed and never taken back."""
    waits_at_pause: bool = field(default=False, metadata={"argument": False})
    """For `up`, which cannot end halfway. It waits until somebody else has ended the pause."""

    @classmethod
    def argument_names(cls) -> list[str]:
        return [option.name for option in fields(cls) if option.metadata.get("argument", True)]

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> RolloutOptions:
        """From a `Service`'s arguments, or from the Rollout's inputs in Pulumi state, which hold the same."""
        given = {name: arguments[name] for name in cls.argument_names() if arguments.get(name) is not None}
        if "before_rollout" in given:
            given["before_rollout"] = OneOff(**given["before_rollout"])
        return cls(**given, waits_at_pause=True)
