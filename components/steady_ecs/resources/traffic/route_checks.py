"""The checks on how a route's arguments combine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import RouteArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.rules import refuse, within
from steady_ecs.text import shown

Kind = Literal["application", "network", "shared", "given"]
"""On the service's own load balancer of either type, on a given listener, or through a given target group."""

LAST_PRIORITY = 50_000
_MOST_CONDITION_VALUES = 5
_RULE_KEYS = ("hosts", "paths", "priority", "rule_args")
_GROUP_KEYS = ("health_check_path", "health_check_codes", "draining_seconds", "target_group_args")


def kind_of(args: RouteArgs, own: Kind | None, path: str) -> Kind:
    if "target_group" in args:
        refuse(args, ["listener", *_RULE_KEYS, *_GROUP_KEYS], "a given target_group is never modified.", path)
        return "given"
    refuse(args, ["listener_rule"], "only applies to a given target_group.", path)
    if "listener" in args:
        return "shared"
    if own is None:
        raise InputError("needs a listener or a target_group, or the service a load_balancer.", path=path)
    refuse(args, ["load_balancer_security_group"], "the service's own load balancer is admitted.", path)
    return own


def has_conditions(args: RouteArgs) -> bool:
    return bool(args.get("hosts") or args.get("paths") or args.get("rule_args", {}).get("conditions"))


def check_listening(checker: Checker, args: RouteArgs, kind: Kind, path: str) -> None:
    if kind == "network":
        refuse(args, _RULE_KEYS, "a network load balancer has no rules.", path)
        if "listener_port" not in args:
            raise InputError("is required on a network load balancer.", path=f"{path}.listener_port")
        within(checker, args["listener_port"], 1, 65535, f"{path}.listener_port")
        return
    refuse(args, ["listener_port"], "only applies to the service's own network load balancer.", path)
    if kind == "shared" and not has_conditions(args):
        raise InputError("needs hosts or paths, or it would take all of the listener's traffic.", path=path)
    if len(args.get("hosts", ())) + len(args.get("paths", ())) > _MOST_CONDITION_VALUES:
        raise InputError(f"a rule holds {_MOST_CONDITION_VALUES} hosts and paths in all.", path=path)
    within(checker, args.get("priority", 1), 1, LAST_PRIORITY, f"{path}.priority")
    for host in args.get("hosts", ()):
        checker.when_known(_check_host, f"{path}.hosts", host)
    for pattern in args.get("paths", ()):
        if isinstance(pattern, str) and not pattern.startswith(("/", "*")):
            raise InputError(f"{shown(pattern)} would never match. Start it with '/'.", path=f"{path}.paths")


def _check_host(path: str, host: str) -> None:
    if {":", "/"} & set(host):
        # A URL can hold a login.
        raise InputError(
            f"{shown(host.rpartition('@')[2])} is not a host name. Leave out the scheme, port and path, as in "
            "'www.example.com'. A path goes in paths.",
            path=path,
        )


def check_merged(
    checker: Checker, group_args: Mapping[str, Any], rule_args: Mapping[str, Any], path: str
) -> None:
    """Checks the types of the pass-through values that a route merges with its own."""
    where = f"{path}.target_group_args.health_check"
    checker.when_known(_check_dictionary, where, group_args.get("health_check", {}))
    for key in ("conditions", "actions"):
        checker.when_known(_check_list, f"{path}.rule_args.{key}", rule_args.get(key, []))


def _check_dictionary(path: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise InputError('expected a dictionary, as in {"interval": 20}.', path=path)


def _check_list(path: str, value: object) -> None:
    if not isinstance(value, list):
        raise InputError("expected a list. Write it as one, even if it has one item.", path=path)


def check_alternate(args: RouteArgs, kind: Kind, shifted_by_ecs: bool, path: str) -> None:
    alternate = args.get("alternate_target_group")
    if alternate is not None and (alternate is True) == (kind == "given"):
        raise InputError(
            "give both target groups, or let both be made.", path=f"{path}.alternate_target_group"
        )
    if not shifted_by_ecs:
        refuse(args, ["test_listener_rule"], "needs a strategy in which ECS moves traffic.", path)
    elif kind == "given":
        for key in sorted({"alternate_target_group", "listener_rule"} - args.keys()):
            raise InputError("is required for ECS to move a given group's traffic.", path=f"{path}.{key}")
