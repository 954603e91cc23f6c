"""One way from a load balancer to a container's port."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from operator import add
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import RouteArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.dynamic import RuleTargets
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import others_of, within
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.traffic import route_checks, shared_balancer
from steady_ecs.resources.traffic.load_balancer import PREFIX_LIMIT, LoadBalancer
from steady_ecs.resources.traffic.network import Network
from steady_ecs.resources.traffic.ports import choose_port
from steady_ecs.resources.traffic.route_checks import LAST_PRIORITY, Kind

CONTROLLERS = ("code_deploy", "external")
"""The strategies in which something other than ECS moves the traffic."""
_DRAINING_SECONDS = 30
_OWN_PRIORITY = 100
_GUEST_PRIORITIES = range(10_000, LAST_PRIORITY)
# ECS registers each task with its own port, so a target group's port is unused. A change would replace the group.
_NOMINAL_PORT = 80
_REPLACE_A_GROUP = ("name", "name_prefix", "protocol", "protocol_version", "ip_address_type")
_HEALTH_CHECK = {"interval": 10, "timeout": 5, "healthy_threshold": 2, "unhealthy_threshold": 3}


class Route:
    """A route's resources. Each is None if you gave your own, or the route needs none."""

    target_group: aws.lb.TargetGroup | None = None
    alternate_target_group: aws.lb.TargetGroup | None = None
    rule: aws.lb.ListenerRule | None = None

    def __init__(
        self,
        checker: Checker,
        name: str,
        args: RouteArgs,
        service: ServiceArgs,
        own: LoadBalancer | None,
        strategy_type: str,
        listener_owner: LoadBalancer | None,
    ) -> None:
        self.name, self.args, self._checker = name, args, checker
        self.path = path = f"routes.{name}"
        own_kind: Kind | None = None if own is None else "network" if own.is_network else "application"
        self.kind = route_checks.kind_of(args, own_kind, path)
        # The service's own load balancer, if this route is on it.
        self._own = own if self.kind == own_kind else None
        # AWS lets a target group be behind only one load balancer, so the old rule must go before a new one can
        # come. That interrupts requests, which every edit that replaces the service's own listener does anyway.
        self._deletes_rule_first = self._own is not None or service.get("replacement") == "stop_first"
        self.port = choose_port(service["containers"], args, path)
        self.is_swapped = strategy_type != "rolling" or "alternate_target_group" in args
        self.shifted_by_ecs = self.is_swapped and strategy_type not in CONTROLLERS
        # Another service's own load balancer, if `listener` is one of its listeners.
        self._listener_owner = listener_owner
        self.prerequisites: list[pulumi.Resource] = []
        route_checks.check_listening(checker, args, self.kind, path)
        route_checks.check_alternate(args, self.kind, self.shifted_by_ecs, path)
        draining = args.get("draining_seconds", _DRAINING_SECONDS)
        self._draining = within(checker, draining, 0, 3600, f"{path}.draining_seconds")
        ours: tuple[str, ...] = ("port", "target_type", "vpc_id", "deregistration_delay")
        if self.is_swapped:
            ours += ("name",)  # The two target groups cannot share a name.
        self._group_others = others_of(args, "target_group_args", aws.lb.TargetGroupArgs, path, *ours)
        ours = ("listener_arn", "priority")
        self._rule_others = others_of(args, "rule_args", aws.lb.ListenerRuleArgs, path, *ours)
        route_checks.check_merged(checker, self._group_others, self._rule_others, path)

    @property
    def priority(self) -> int | None:
        default = _OWN_PRIORITY if route_checks.has_conditions(self.args) else LAST_PRIORITY
        return self.args.get("priority", default if self.kind == "application" else None)

    @property
    def claims(self) -> list[Any]:
        """What no other route may have while this one exists: its hosts and paths, and its priority."""
        requests = self._where | {key: self.args.get(key) for key in ("hosts", "paths")}
        requests["conditions"] = self._rule_others.get("conditions")
        return [requests, *([self.priority_claim] if self.priority else [])]

    @property
    def priority_claim(self) -> dict[str, Any]:
        return self._where | {"priority": self.priority}

    @property
    def shared_place(self) -> list[Input[str]]:
        """The VPC and the ARN of the load balancer that has the route's `listener`."""
        return [self._balancer().vpc_id, self.balancer_arn()]

    @property
    def _where(self) -> dict[str, Any]:
        return {key: self.args.get(key) for key in ("listener", "listener_port", "target_group")}

    def targets(self, network: Network) -> dict[str, Any]:
        """The arguments whose change leaves requests with no target until the rollout has succeeded."""
        if self.kind == "given":
            return {}
        group = {key: self._group_others.get(key) for key in _REPLACE_A_GROUP}
        own = self._own.identity if self._own else None
        return {"group": group, "kind": self.kind, "by_address": network.is_awsvpc, "own": own}

    def create(self, scope: Scope, network: Network) -> None:
        args, self._scope = self.args, scope
        self.group_arns: list[Input[str]] = []
        """The target group, then the alternate if there is one."""
        self.rule_arn: Input[str] | None = args.get("listener_rule")
        if self.kind == "given":
            alternate = args.get("alternate_target_group", True)
            self.group_arns = [args["target_group"], *([] if alternate is True else [alternate])]
        else:
            self._create_groups(network)
            self._forward()
        self._open(network)

    def attachment(self, role_arn: Input[str] | None) -> dict[str, Any]:
        """An entry of `aws.ecs.Service`'s `load_balancers`."""
        attachment = {
            # Wait for the rule, because ECS refuses a target group that no load balancer forwards to.
            "target_group_arn": applied(lambda group, _rule: group, self.group_arns[0], self.rule_arn),
            "container_name": self.port.container,
            "container_port": self.port.number,
        }
        if self.shifted_by_ecs:
            attachment["advanced_configuration"] = {
                "alternate_target_group_arn": self.group_arns[1],
                "production_listener_rule": self.rule_arn,
                "test_listener_rule": self.args.get("test_listener_rule"),
                "role_arn": role_arn,
            }
        return attachment

    def balancer_arn(self) -> Input[str]:
        if self._own:
            return self._own.load_balancer.arn
        account = self._scope.account
        if self.kind == "shared":
            return shared_balancer.listener(account, self.args["listener"]).load_balancer_arn
        groups = [self.attachment(None)["target_group_arn"], *self.group_arns[1:]]
        found = [shared_balancer.target_group(account, arn).load_balancer_arns for arn in groups]
        return self._first(found, "the target group is behind no load balancer yet")

    def shared_url(self) -> Output[str]:
        listener = shared_balancer.listener(self._scope.account, self.args["listener"])
        hosts = [*self.args.get("hosts", ()), self._balancer().dns_name]
        return applied(_url, listener.protocol, listener.port, hosts)

    def _balancer(self) -> Output[aws.lb.GetLoadBalancerResult]:
        return shared_balancer.load_balancer(self._scope.account, self.balancer_arn())

    def _first(self, lists: Sequence[Output[Any]], problem: str) -> Input[str]:
        def first(known: list[list[str]]) -> str:
            if found := [item for items in known for item in items or ()]:
                return min(found)
            raise InputError(
                f"{problem}. Give load_balancer_security_group: the group to admit, or False.", path=self.path
            )

        return self._checker.when_known(first, lists)

    def _create_groups(self, network: Network) -> None:
        args, scope, is_tcp = self.args, self._scope, self.kind == "network"
        check: dict[str, Any] = {**_HEALTH_CHECK, "protocol": "TCP"}
        if not is_tcp or args.keys() & {"health_check_path", "health_check_codes"}:
            check |= {
                "protocol": "HTTP" if is_tcp else self._group_others.get("protocol", "HTTP"),
                "path": args.get("health_check_path", "/"),
                "matcher": args.get("health_check_codes", "200-399"),
            }
        given = self._group_others.get("health_check", {})
        arguments = {
            "protocol": "TCP" if is_tcp else "HTTP",
            **scope.named(self._group_others, PREFIX_LIMIT),
            "port": _NOMINAL_PORT,
            "target_type": "ip" if network.is_awsvpc else "instance",
            "vpc_id": self._own.vpc_id if self._own else self._balancer().vpc_id,
            "deregistration_delay": self._draining,
            "health_check": self._checker.when_known(lambda known: check | known, given),
        }
        options = scope.named_options(self._group_others)
        self.target_group = aws.lb.TargetGroup(scope.child(self.name), **arguments, opts=options)
        self.group_arns.append(self.target_group.arn)
        if self.is_swapped:
            name = scope.child(self.name, "alternate")
            self.alternate_target_group = aws.lb.TargetGroup(name, **arguments, opts=options)
            self.group_arns.append(self.alternate_target_group.arn)

    def _forward(self) -> None:
        args, scope, own = self.args, self._scope, self._own
        action: dict[str, Any] = {"type": "forward", "target_group_arn": self.group_arns[0]}
        if own and self.kind == "network":
            self.rule_arn = own.listen(args["listener_port"], action, swapped=self.is_swapped).arn
            return
        if self.shifted_by_ecs:
            weighted = [{"arn": arn, "weight": w} for arn, w in zip(self.group_arns, (100, 0), strict=True)]
            action = {"type": "forward", "forward": {"target_groups": weighted}}
        others = scope.tagged(self._rule_others)
        others["conditions"] = self._checker.when_known(add, self._conditions(), others.get("conditions", []))
        others["actions"] = self._checker.when_known(add, others.get("actions", []), [action])
        self.rule = aws.lb.ListenerRule(
            scope.child(self.name),
            listener_arn=own.listeners[own.web_port].arn if own else args["listener"],
            priority=self.priority or self._before_catch_all(),
            **others,
            opts=scope.options(
                ignore_changes=["actions"] if self.is_swapped else [],
                delete_before_replace=self._deletes_rule_first or None,
            ),
        )
        self.rule_arn = self.rule.arn
        if self.shifted_by_ecs:
            inputs = {"rule": self.rule.arn, "target_groups": self.group_arns}
            self.prerequisites.append(RuleTargets(scope, scope.child(self.name), inputs))

    def _before_catch_all(self) -> int | None:
        """A priority before the catch-all route of the service that owns the listener, if it has one.

        Given no priority, pulumi-aws puts a rule last, where the catch-all would take all of its requests.
        """
        if not (self._listener_owner and self._listener_owner.has_catch_all):
            return None
        # A hash of the route's name, so that the priority stays when other services come and go.
        return _GUEST_PRIORITIES[zlib.crc32(self._scope.child(self.name).encode()) % len(_GUEST_PRIORITIES)]

    def _conditions(self) -> list[dict[str, Any]]:
        if not route_checks.has_conditions(self.args):
            return [{"path_pattern": {"values": ["/*"]}}]
        given = {"host_header": self.args.get("hosts"), "path_pattern": self.args.get("paths")}
        return [{field: {"values": values}} for field, values in given.items() if values]

    def _open(self, network: Network) -> None:
        if self._own:
            self._own.reach(self._scope, "load-balancer", network, self.port)
            network.admit("load-balancer", self._own.source_group, self.port)
            return
        source = self.args.get("load_balancer_security_group")
        if self._listener_owner and source is not False:
            self._listener_owner.reach(self._scope, f"routes/{self.name}", network, self.port)
        if source is False or network.security_group is None:
            return
        if source is None:
            # A load balancer's traffic comes from all of its groups, so admitting one is enough.
            groups = [self._balancer().security_groups]
            source = self._first(groups, "the load balancer has no security group")
        # If AWS refuses the listener rule, the old firewall rule must not have been replaced yet.
        network.admit(f"routes/{self.name}", source, self.port, after=[self.rule] if self.rule else [])


def _url(protocol: str, port: int, hosts: list[str]) -> str:
    host = next(host for host in hosts if not {"*", "?"} & set(host))
    usual = (protocol, int(port)) in (("HTTP", 80), ("HTTPS", 443))
    return f"{protocol.lower()}://{host}{'' if usual else f':{int(port)}'}"
