"""Where tasks run, and how many may run at once: capacity providers, placement, daemons and singletons."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model import fargate
from steady_ecs.model.capacity_providers import check_strategy
from steady_ecs.resources.arguments import CapacityProviderArgs, PlacementArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.rules import refuse, within
from steady_ecs.text import shown, suggest

_MOST_CONSTRAINTS = 10
_MOST_STRATEGIES = 5


def placement_fields(checker: Checker, args: ServiceArgs) -> dict[str, Any]:
    """Arguments of `aws.ecs.Service`."""
    fields: dict[str, Any] = {}
    launch_type = args.get("launch_type", "FARGATE")
    if launch_type == "FARGATE":
        refuse(args, ["placement"], "Fargate has no hosts to choose from.")
    if args.get("daemon"):
        _check_daemon(args, launch_type)
        fields["scheduling_strategy"] = "DAEMON"
    if args.get("singleton"):
        _check_singleton(checker, args)
    if "capacity_providers" in args:
        fields["capacity_provider_strategies"] = capacity_strategy(
            checker, launch_type, args["capacity_providers"], "capacity_providers"
        )
    return fields | _placement(args.get("placement", {}))


def capacity_strategy(
    checker: Checker, launch_type: str, given: Sequence[CapacityProviderArgs], path: str
) -> Input[list[dict[str, Any]]]:
    providers = [_provider(checker, f"{path}[{index}]", one) for index, one in enumerate(given)]
    return checker.when_known(_checked_providers, launch_type, path, providers)


def _check_daemon(args: ServiceArgs, launch_type: str) -> None:
    if launch_type == "FARGATE":
        raise InputError("Fargate has no hosts to run on. Set launch_type 'EC2'.", path="daemon")
    if launch_type == "MANAGED_INSTANCES":
        raise InputError("Managed Instances run no daemon services. Set launch_type 'EC2'.", path="daemon")
    why = "a daemon runs one task on each host."
    refuse(args, ["desired_count", "scaling", "maximum_percent", "capacity_providers"], why)
    refuse(args.get("placement", {}), ["strategies", "distinct_hosts"], why, "placement")
    _check_rolls(args, "daemon")
    if args.get("singleton"):
        raise InputError(f"{why} Leave it out.", path="singleton")


def _check_singleton(checker: Checker, args: ServiceArgs) -> None:
    why = "a singleton stops its one task before it starts the next."
    refuse(args, ["scaling", "minimum_healthy_percent", "maximum_percent"], why)
    _check_rolls(args, "singleton")
    within(checker, args.get("desired_count", 1), 0, 1, "desired_count")


def _check_rolls(args: ServiceArgs, kind: str) -> None:
    if args.get("strategy", {}).get("type", "rolling") != "rolling":
        raise InputError(f"a {kind} cannot run two revisions at once. Use 'rolling'.", path="strategy.type")


def _provider(checker: Checker, path: str, given: CapacityProviderArgs) -> dict[str, Any]:
    return {
        "capacity_provider": given["name"],
        "weight": within(checker, given.get("weight", 1), 0, 1000, f"{path}.weight"),
        "base": within(checker, given.get("base", 0), 0, 100_000, f"{path}.base"),
    }


def _checked_providers(launch_type: str, path: str, providers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not providers:
        raise InputError("is empty. Name a provider, or leave it out.", path=path)
    for name in (provider["capacity_provider"] for provider in providers):
        if (name in fargate.PROVIDERS) != (launch_type == "FARGATE"):
            needed = "'FARGATE'" if name in fargate.PROVIDERS else "'EC2' or 'MANAGED_INSTANCES'"
            hint = f" {suggest(name, fargate.PROVIDERS)}" if launch_type == "FARGATE" else ""
            raise InputError(f"{shown(name)} needs launch_type {needed}.{hint}", path=path)
    check_strategy(
        path, [{**provider, "capacityProvider": provider["capacity_provider"]} for provider in providers]
    )
    return providers


def _placement(given: PlacementArgs) -> dict[str, Any]:
    constraints: list[Mapping[str, Any]] = [
        {"type": "memberOf", "expression": expression} for expression in given.get("constraints", [])
    ]
    if given.get("distinct_hosts"):
        constraints.append({"type": "distinctInstance"})
    strategies = given.get("strategies", [])
    if len(constraints) > _MOST_CONSTRAINTS or len(strategies) > _MOST_STRATEGIES:
        raise InputError(
            f"ECS allows {_MOST_CONSTRAINTS} constraints and {_MOST_STRATEGIES} strategies.", path="placement"
        )
    for index, strategy in enumerate(strategies):
        kind, field, path = strategy["type"], strategy.get("field"), f"placement.strategies[{index}]"
        if kind == "random":
            refuse(strategy, ["field"], "'random' takes no field.", path)
        elif kind == "binpack" and field not in ("cpu", "memory"):
            raise InputError("'binpack' needs the field 'cpu' or 'memory'.", path=path)
        elif not field:
            raise InputError("'spread' needs a field, such as 'instanceId'.", path=path)
    fields = {"placement_constraints": constraints, "ordered_placement_strategies": strategies}
    return {key: value for key, value in fields.items() if value}
