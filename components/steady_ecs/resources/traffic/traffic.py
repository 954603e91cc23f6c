"""Everything between clients and the tasks."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any

import pulumi
from pulumi import Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import RouteArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.rules import check_keys, refuse
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.traffic.load_balancer import LoadBalancer, owner_of
from steady_ecs.resources.traffic.network import Network
from steady_ecs.resources.traffic.route import Route
from steady_ecs.resources.traffic.route_checks import LAST_PRIORITY
from steady_ecs.resources.traffic.strategy import Strategy

_MOST_ROUTES = 5


class Traffic:
    def __init__(
        self, checker: Checker, args: ServiceArgs, strategy: Strategy, written_routes: Mapping[str, Any]
    ) -> None:
        self.own = LoadBalancer(checker, args) if "load_balancer" in args else None
        given: dict[str, RouteArgs] = dict(args.get("routes") or ({"default": {}} if self.own else {}))
        check_keys(given, "routes")
        if given and args.get("network_mode") == "none":
            refuse(args, ["load_balancer", "routes"], "tasks without a network take no traffic.")
        owners = {name: owner_of(written_routes.get(name, {}).get("listener")) for name in given}
        self.routes = {
            name: Route(checker, name, route, args, self.own, strategy.type, owners[name])
            for name, route in sorted(given.items())
        }
        if self.own:
            self.own.has_catch_all = any(
                route.kind == "application" and route.priority == LAST_PRIORITY
                for route in self.routes.values()
            )
        self.prerequisites: list[pulumi.Resource] = []
        self._strategy = strategy
        self._check()
        self._check_shared_priorities(checker)
        strategy.check_routes(self.routes)

    @property
    def most_alternates(self) -> int | None:
        """How many routes have an alternate target group. LastRun refuses to drop one, since it may be serving.

        None if every route whose target group we make has an alternate, since then none can have been dropped.
        """
        routes = self.routes.values()
        has_single = any(route.kind != "given" and not route.is_swapped for route in routes)
        return sum(route.is_swapped for route in routes) if has_single else None

    def create(self, scope: Scope, network: Network) -> dict[str, Any]:
        """Returns arguments of `aws.ecs.Service`."""
        if self.own:
            self.own.create(scope, network)
        for route in self.routes.values():
            route.create(scope, network)
            self.prerequisites += route.prerequisites
        if self.own:
            self.prerequisites += self.own.security_group_rules.values()
        role = None
        if shifted := [route for route in self.routes.values() if route.shifted_by_ecs]:
            groups = [arn for route in shifted for arn in route.group_arns]
            rules = [
                arn for route in shifted for arn in (route.rule_arn, route.args.get("test_listener_rule"))
            ]
            role = self._strategy.role_arn(scope, groups, [arn for arn in rules if arn is not None])
        attachments = [route.attachment(role) for route in self.routes.values()]
        return ({"load_balancers": attachments} if attachments else {}) | self._strategy.create_alarms(
            scope, self.routes
        )

    def publish(self, scope: Scope, rollout: pulumi.Resource) -> Output[str] | None:
        """Returns the service's address, if it has one that can be known."""
        if self.own:
            self.own.domain.create_record(scope, self.own.load_balancer, rollout)
            return self.own.url()
        shared = [route for route in self.routes.values() if route.kind == "shared"]
        return max(shared, key=lambda route: "hosts" in route.args).shared_url() if shared else None

    def _check(self) -> None:
        most = 1 if self._strategy.type == "code_deploy" else _MOST_ROUTES
        if len(self.routes) > most:
            raise InputError(
                f"has {len(self.routes)} routes, and this service can have {most}.", path="routes"
            )
        own = [route for route in self.routes.values() if route.kind in ("application", "network")]
        if self.own and not own:
            raise InputError(
                "no route uses it. Add one without listener and target_group.", path="load_balancer"
            )
        taken: dict[int | None, str] = {}
        for route in own:
            key = "listener_port" if route.kind == "network" else "priority"
            place = route.args.get("listener_port", route.priority)
            if taken.setdefault(place, route.name) != route.name:
                raise InputError(
                    f"route {taken[place]!r} also has {place}. Give each its own.", path=f"{route.path}.{key}"
                )

    def _check_shared_priorities(self, checker: Checker) -> None:
        shared = [route for route in self.routes.values() if route.kind == "shared" and route.priority]
        for first, second in itertools.combinations(shared, 2):
            if first.priority == second.priority:
                listeners = first.args["listener"], second.args["listener"]
                checker.when_known(partial(_check_other_listener, first, second), *listeners)


def _check_other_listener(first: Route, second: Route, listener: str, other: str) -> None:
    if listener == other:
        raise InputError(
            f"route {first.name!r} also has {first.priority}. Give each its own.",
            path=f"{second.path}.priority",
        )
