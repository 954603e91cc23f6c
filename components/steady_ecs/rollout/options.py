"""How a rollout is carried out. `Service` takes each field as an argument of the same name, unless it says not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from steady_ecs.errors import InputError
from steady_ecs.model.revision import Definition, containers_of
from steady_ecs.text import suggest

Wait = Literal["none", "serving", "complete"]
DEFAULT_TIMEOUT = 20 * 60


@dataclass(frozen=True)
class OneOff:
    """A command that runs once, in a task of its own."""

    command: Sequence[str]
    container: str | None = None
    """May be left out if the task has one container, or one with a port."""
    timeout: float = 3600

    def container_in(self, definition: Definition) -> str:
        containers = containers_of(definition)
        if self.container in containers:
            return self.container
        if self.container:
            raise InputError(
                f"the task has no container {self.container!r}. {suggest(self.container, containers)}"
            )
        candidates = [
            name for name, found in containers.items() if len(containers) == 1 or found.get("portMappings")
        ]
        if len(candidates) != 1:
            raise InputError(f"say which container runs the command. {suggest('', containers)}")
        return candidates[0]


@dataclass(frozen=True)
class RolloutOptions:
    wait: Wait = "complete"
    timeout: float = DEFAULT_TIMEOUT
    max_failed_tasks: int | None = None
    before_rollout: OneOff | None = None
    """Runs on the new revision before the service is touched."""
    keep_images: bool = True
    despite_hold: bool = field(default=False, metadata={"argument": False})
    """Only for `rollback`, which is what an incident needs."""

    @classmethod
    def argument_names(cls) -> list[str]:
        return [option.name for option in fields(cls) if option.metadata.get("argument", True)]

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> RolloutOptions:
        """From a `Service`'s arguments, or from the Rollout's inputs in Pulumi state, which hold the same."""
        given = {name: arguments[name] for name in cls.argument_names() if arguments.get(name) is not None}
        if "before_rollout" in given:
            given["before_rollout"] = OneOff(**given["before_rollout"])
        return cls(**given)
