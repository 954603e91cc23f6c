"""A command that runs once, and the container that it runs in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Literal

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.model.revision import Container, Definition, containers_of
from steady_ecs.text import suggest

RESTART_SECONDS = 300
"""How long a container must have run for ECS to restart it, unless its policy says otherwise."""


@frozen
class OneOff:
    """A command that runs once, in a task of its own."""

    command: Sequence[str]
    container: str | None = None
    timeout: float = 3600
    when: Literal["update", "release"] = "update"
    """Before a rollout: for every new revision, or only for a new image."""
    cpu: int | None = None
    memory: int | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    secret_variables: Sequence[str] = ()
    """Those of `environment` whose values are masked in its output."""
    secret_words: Sequence[int] = ()
    """The positions of the words of `command` that are masked in its output."""
    capacity_providers: Sequence[Mapping[str, Any]] = ()
    """Each with `name`, and perhaps `weight` and `base`. Default: the service's capacity."""

    @property
    def secrets(self) -> frozenset[str]:
        """The values to mask in its output."""
        variables = [self.environment[name] for name in self.secret_variables]
        return frozenset([*variables, *(self.command[index] for index in self.secret_words)])

    def container_in(self, definition: Definition, pipelines: Sequence[str] = ()) -> str:
        return choose_container(containers_of(definition), self.container, pipelines)


def choose_container(containers: Mapping[str, Container], named: str | None, pipelines: Sequence[str]) -> str:
    """Where a command runs. Default: the only container, the pipeline's only one, or the only one with a port."""
    if named:
        if named not in containers:
            raise InputError(f"the task has no container {named!r}. {suggest(named, containers)}")
        return named
    of_pipeline = [name for name in pipelines if name in containers]
    with_ports = [name for name, found in containers.items() if found.get("portMappings")]
    for candidates in (list(containers), of_pipeline, with_ports):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"say which container runs the command. {suggest('', containers)}")


def without_restarts(definition: Definition, container: str) -> Definition:
    """A restart policy would repeat the command, after exit code 0 too, and no override can turn it off."""
    containers = [
        {key: value for key, value in one.items() if (one["name"], key) != (container, "restartPolicy")}
        for one in definition["containerDefinitions"]
    ]
    return {**definition, "containerDefinitions": containers}
