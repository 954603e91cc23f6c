"""What a migration and a scheduled task share: a command with its own container, size, variables and capacity."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.one_off import choose_container
from steady_ecs.model.overrides import task_overrides
from steady_ecs.resources.arguments import OneOffArgs, ScheduledTaskArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.rules import check_among, check_at_least
from steady_ecs.resources.base.secret_arguments import SecretArguments, secrets_in
from steady_ecs.resources.capacity.placement import capacity_strategy
from steady_ecs.resources.task.size import Sizes, TaskSize, task_size


class Command:
    """Checks the arguments. Each attribute but `container` may be an Output."""

    def __init__(
        self,
        checker: Checker,
        path: str,
        args: OneOffArgs | ScheduledTaskArgs,
        service: ServiceArgs,
        task: TaskSize,
    ) -> None:
        self.container = _container(args.get("container"), service["containers"], f"{path}.container")
        self.size: Any = {}
        """`cpu` and `memory`, where the command has its own."""
        if asked := {key: value for key, value in args.items() if key in ("cpu", "memory")}:
            choose = partial(_size, path, task.launch_type, self.container)
            self.size = checker.when_known(choose, asked, task.on_windows, task.chosen, task.containers)
        self.overrides = checker.when_known(
            _overrides,
            path,
            self.container,
            args["command"],
            args.get("environment", {}),
            self.size,
            task.containers,
        )
        """As RunTask takes them."""
        self.strategy = None
        """As `aws.ecs.Service` takes it. None leaves the service's capacity."""
        if "capacity_providers" in args:
            self.strategy = capacity_strategy(
                checker, task.launch_type, args["capacity_providers"], f"{path}.capacity_providers"
            )


def before_rollout(checker: Checker, service: ServiceArgs, task: TaskSize) -> Any:
    """The argument in the shape of `rollout.options.OneOff`, or None. It is a secret if any part of it is."""
    if "before_rollout" not in service:
        return None
    args = service["before_rollout"]
    command = Command(checker, "before_rollout", args, service, task)

    def one_off(given: dict[str, Any], size: dict[str, int], secret: SecretArguments, *_checks: Any) -> Any:
        check_at_least(1, "before_rollout.timeout", given.get("timeout", 1))
        marks = {
            "secret_variables": list(secret.variables),
            "secret_words": [index for index, word in enumerate(given["command"]) if word in secret.texts],
        }
        return given | size | {key: found for key, found in marks.items() if found}

    return checker.when_known(
        one_off, args, command.size, secrets_in(args), command.overrides, command.strategy
    )


def for_template(service: ServiceArgs, one_off: Any) -> Any:
    """What the template records: all of a migration that `deploy` must run, and of any other only that it exists."""
    if "before_rollout" not in service:
        return None
    return one_off if service["before_rollout"].get("when") == "release" else {"when": "update"}


def _container(named: str | None, containers: Mapping[str, Any], path: str) -> str:
    if named is not None:
        check_among("container", named, containers, path)
    with_ports = {
        name: {"portMappings": "port" in given or given.get("ports")} for name, given in containers.items()
    }
    pipelines = [name for name, given in containers.items() if given.get("image_mode") == "pipeline"]
    try:
        return choose_container(with_ports, named, pipelines)
    except InputError as error:
        raise InputError(error.problem, path=path) from None


def _size(
    path: str,
    launch_type: str,
    container: str,
    asked: Mapping[str, int],
    on_windows: bool,
    usual: Mapping[str, str | None],
    containers: Sizes,
) -> dict[str, int]:
    """If only cpu or memory is given, the other stays the service's, or is chosen anew if Fargate lacks the pair."""
    for key, value in asked.items():
        check_at_least(1, f"{path}.{key}", value)
    if "memory" in asked:  # `task_overrides` raises the container's own limit to match.
        unlimited = {key: value for key, value in containers[container].items() if key != "memory"}
        containers = {**containers, container: unlimited}

    def checked(size: Mapping[str, int]) -> dict[str, int]:
        found = task_size(launch_type, on_windows, size.get("cpu"), size.get("memory"), containers)
        return {key: int(value) for key, value in found.items() if value is not None}

    try:
        try:
            return checked({key: int(value) for key, value in usual.items() if value} | dict(asked))
        except InputError:
            if launch_type != "FARGATE":
                raise
            return checked(asked)
    except InputError as error:
        if error.path in ("cpu", "memory"):
            raise InputError(error.problem, path=f"{path}.{error.path}") from None
        raise InputError(f"the containers do not fit in this size. {error}", path=path) from None


def _overrides(
    path: str,
    container: str,
    command: list[str],
    environment: Mapping[str, str],
    size: Mapping[str, int],
    containers: Sizes,
) -> dict[str, Any]:
    if "" in environment:
        raise InputError("a variable has no name.", path=f"{path}.environment")
    definition = {"name": container, **containers[container]}
    return task_overrides(definition, command, environment, size.get("cpu"), size.get("memory"), path)
