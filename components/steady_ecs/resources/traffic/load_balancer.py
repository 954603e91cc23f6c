"""A load balancer of the service's own, with its listeners and its security group."""

from __future__ import annotations

import ipaddress
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import ServiceArgs, Strings
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mocks import MOCK_HOST, or_stand_in
from steady_ecs.resources.base.rules import others_of, refuse
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.traffic.domain import Domain
from steady_ecs.resources.traffic.network import Network
from steady_ecs.resources.traffic.ports import Port
from steady_ecs.text import shown

PREFIX_LIMIT = 6
_PATH = "load_balancer"
_TLS_POLICY = "ELBSecurityPolicy-TLS13-1-2-Res-2021-06"
_NOT_FOUND = {
    "type": "fixed-response",
    "fixed_response": {"content_type": "text/plain", "status_code": "404"},
}
_TO_HTTPS = {"type": "redirect", "redirect": {"protocol": "HTTPS", "port": "443", "status_code": "HTTP_301"}}


# This program's load balancers, by the `id()` of each listener's `arn` Output. Whether another service needs an
# egress rule must be decided before any ARN is known, so the Output itself is the key.
_by_listener: weakref.WeakValueDictionary[int, LoadBalancer] = weakref.WeakValueDictionary()


def owner_of(listener_arn: object) -> LoadBalancer | None:
    """The load balancer of this program whose listener has exactly this Output as its `arn`."""
    return _by_listener.get(id(listener_arn))


class LoadBalancer:
    load_balancer: aws.lb.LoadBalancer
    security_group: aws.ec2.SecurityGroup | None = None

    def __init__(self, checker: Checker, service: ServiceArgs) -> None:
        self._args = args = service["load_balancer"]
        self.is_network = args.get("type") == "network"
        self.domain = Domain(args, _PATH)
        self.listeners: dict[int, aws.lb.Listener] = {}
        """By port."""
        self.security_group_rules: dict[str, pulumi.CustomResource] = {}
        self.has_catch_all = False
        """Whether a route without conditions has the last priority."""
        self._reached: set[tuple[object, int]] = set()
        self._check(service)
        subnets = args.get("subnets", service.get("subnets"))
        self._subnets = None if subnets is None else checker.when_known(self._checked, subnets)
        self._groups = (
            checker.when_known(_checked_groups, args["security_groups"])
            if "security_groups" in args
            else None
        )
        ours = ("internal", "load_balancer_type", "security_groups", "subnets")
        self._others = others_of(args, "load_balancer_args", aws.lb.LoadBalancerArgs, _PATH, *ours)
        ours = ("load_balancer_arn", "port", "protocol", "certificate_arn")
        self._listener_others = others_of(args, "listener_args", aws.lb.ListenerArgs, _PATH, *ours)
        self._redirect_others = others_of(args, "redirect_listener_args", aws.lb.ListenerArgs, _PATH, *ours)
        ours = ("vpc_id", "ingress", "egress", "name_prefix")
        self._group_others = others_of(args, "security_group_args", aws.ec2.SecurityGroupArgs, _PATH, *ours)

    @property
    def web_port(self) -> int:
        return 443 if self.domain.has_certificate else 80

    @property
    def identity(self) -> dict[str, Any]:
        """The arguments whose change replaces the load balancer, or the listener that serves."""
        names = {key: self._others.get(key) for key in ("name", "name_prefix")}
        return {
            "internal": self._args.get("internal", False),
            "port": self.is_network or self.web_port,
            **names,
        }

    def create(self, scope: Scope, network: Network) -> None:
        args, self._scope = self._args, scope
        subnets = network.subnets if self._subnets is None else self._subnets
        self.vpc_id = network.vpc_id(subnets)
        groups: Strings | None = self._groups
        if groups is None:
            self.security_group = aws.ec2.SecurityGroup(
                scope.child("load-balancer"),
                vpc_id=self.vpc_id,
                **scope.named(self._group_others, 100, "load-balancer"),
                opts=scope.named_options(self._group_others),
            )
            groups = [self.security_group.id]
        self.source_group: Output[str] = Output.from_input(groups).apply(lambda known: known[0])
        defaults = (
            {"enable_cross_zone_load_balancing": True}
            if self.is_network
            else {"drop_invalid_header_fields": True}
        )
        self.load_balancer = aws.lb.LoadBalancer(
            scope.name,
            load_balancer_type=args.get("type", "application"),
            internal=args.get("internal", False),
            subnets=subnets,
            security_groups=groups,
            **scope.named(defaults | self._others, PREFIX_LIMIT),
            opts=scope.named_options(self._others, protect=None),
        )
        self.domain.create_certificate(scope)
        if self.is_network:
            return
        self.listen(self.web_port, _NOT_FOUND)
        if self.domain.has_certificate and args.get("redirect_http", True):
            self._listener(80, {"protocol": "HTTP", "default_actions": [_TO_HTTPS]} | self._redirect_others)

    def listen(self, port: int, action: Mapping[str, Any], *, swapped: bool = False) -> aws.lb.Listener:
        plain, secure = ("TCP", "TLS") if self.is_network else ("HTTP", "HTTPS")
        arguments: dict[str, Any] = {"protocol": plain, "default_actions": [action]}
        if self.domain.has_certificate:
            certificate = self.domain.certificate_arn
            arguments |= {"protocol": secure, "certificate_arn": certificate, "ssl_policy": _TLS_POLICY}
        return self._listener(port, arguments | self._listener_others, ["defaultActions"] if swapped else [])

    def reach(self, scope: Scope, key: str, network: Network, port: Port) -> None:
        """Lets this load balancer connect to a port of the tasks of `scope`.

        The port is in the rule's name, so the rule for an old port is deleted only after the rollout.
        """
        first, last = network.reached_at(port)
        # AWS refuses the same rule twice, and services can share a security group or the hosts.
        destination = (network.group_identity, first)
        if self.security_group is None or destination in self._reached:
            return
        self._reached.add(destination)
        name = scope.child(key, "to", first)
        rule = aws.vpc.SecurityGroupEgressRule(
            name,
            security_group_id=self.security_group.id,
            description="To the tasks",
            ip_protocol="tcp",
            from_port=first,
            to_port=last,
            referenced_security_group_id=network.group_id,
            cidr_ipv4=self._range_without_group(network),
            tags=scope.tags,
            opts=scope.options(replace_on_changes=["referencedSecurityGroupId"]),
        )
        (self.security_group_rules if scope is self._scope else network.rules)[name] = rule

    def _range_without_group(self, network: Network) -> Input[str] | None:
        """Tasks that have no security group of their own are reached by the VPC's range."""
        if network.group_id is None:
            return self._vpc_range()
        if not network.may_lack_group:
            return None
        found: Output[Any] = network.group_id.apply(lambda group: None if group else self._vpc_range())
        return found

    def url(self) -> Output[str]:
        host = self._args.get("domain", or_stand_in(self.load_balancer.dns_name, MOCK_HOST))
        secure = self.domain.has_certificate
        if self.is_network:
            return Output.concat("tls://" if secure else "tcp://", host, f":{min(self.listeners)}")
        return Output.concat("https://" if secure else "http://", host)

    def _listener(self, port: int, arguments: dict[str, Any], ignored: Sequence[str] = ()) -> aws.lb.Listener:
        scope = self._scope
        self.listeners[port] = aws.lb.Listener(
            scope.child(port),
            load_balancer_arn=self.load_balancer.arn,
            port=port,
            **scope.tagged(arguments),
            # A network listener names the target group, which cannot be behind two load balancers at once.
            opts=scope.options(ignore_changes=list(ignored), delete_before_replace=self.is_network or None),
        )
        _by_listener[id(self.listeners[port].arn)] = self
        if self.security_group:
            default = ["vpc"] if self._args.get("internal") else ["0.0.0.0/0"]
            for cidr in self._args.get("allowed_cidrs", default):
                self._open(self.security_group, port, cidr)
        return self.listeners[port]

    def _open(self, group: aws.ec2.SecurityGroup, port: int, cidr: str) -> None:
        name = self._scope.child("load-balancer", port, cidr.replace(":", "."))
        source: dict[str, Any] = {
            "cidr_ipv6" if ":" in cidr else "cidr_ipv4": self._vpc_range() if cidr == "vpc" else cidr
        }
        self.security_group_rules[name] = aws.vpc.SecurityGroupIngressRule(
            name,
            security_group_id=group.id,
            description="Clients",
            ip_protocol="tcp",
            from_port=port,
            to_port=port,
            **source,
            tags=self._scope.tags,
            opts=self._scope.options(),
        )

    def _vpc_range(self) -> Output[str]:
        return aws.ec2.get_vpc_output(id=self.vpc_id, opts=self._scope.account.invoke_options).cidr_block

    def _check(self, service: ServiceArgs) -> None:
        args = self._args
        can_share = args.get("internal") or service.get("assign_public_ip")
        if "subnets" not in args and not (can_share and service.get("network_mode", "awsvpc") == "awsvpc"):
            raise InputError(
                "is required. Give public subnets, or private ones with internal.", path=f"{_PATH}.subnets"
            )
        if "security_groups" in args:
            why = "given security_groups are never modified."
            refuse(args, ["allowed_cidrs", "security_group_args"], why, _PATH)
        if self.is_network or not self.domain.has_certificate:
            why = "only applies to an application load balancer with a certificate."
            refuse(args, ["redirect_http", "redirect_listener_args"], why, _PATH)
        cidrs = args.get("allowed_cidrs", [])
        for cidr in cidrs:
            if not _is_range(cidr) or cidrs.count(cidr) > 1:
                raise InputError(
                    f"{shown(cidr)} is repeated, or is not a range such as 10.0.0.0/16.",
                    path=f"{_PATH}.allowed_cidrs",
                )

    def _checked(self, subnets: list[str]) -> list[str]:
        least = 1 if self.is_network else 2
        if len(subnets) < least:
            raise InputError(f"needs at least {least}, each in its own zone.", path=f"{_PATH}.subnets")
        return subnets


def _checked_groups(groups: list[str]) -> list[str]:
    if not groups:
        raise InputError(
            "is empty, so the tasks would have no group to admit. Give one, or leave it out.",
            path=f"{_PATH}.security_groups",
        )
    return groups


def _is_range(text: str) -> bool:
    try:
        return "/" in text and bool(ipaddress.ip_network(text))
    except ValueError:
        return False
