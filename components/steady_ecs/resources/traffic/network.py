"""A service's subnets and security groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import ServiceArgs, Strings
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.outputs import applied, is_deferred
from steady_ecs.resources.base.rules import refuse
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.traffic.ports import Port

_MOST_SUBNETS = 16
_MOST_GROUPS = 5
_NFS_PORT = 2049
_DYNAMIC_PORTS = (32768, 65535)


class Network:
    """Without awsvpc networking, tasks use their host's subnet and security groups, and nothing is made."""

    def __init__(self, checker: Checker, args: ServiceArgs, network_mode: str, written_groups: Any) -> None:
        """`written_groups` is `security_groups` as the user gave it. `group_identity` needs its original Outputs."""
        self.security_group: aws.ec2.SecurityGroup | None = None
        self.configuration: dict[str, Any] | None = None
        """As `aws.ecs.Service` takes it."""
        self.group_id: Output[Any] | None = None
        """The tasks' first security group, made or given. None if they have none of their own."""
        self.rules: dict[str, pulumi.CustomResource] = {}
        self.claims: dict[str, list[Any]] = {}
        """The rules that each argument makes, so that `Replacement` can refuse to rename a route, client or volume.

        Pulumi would create the renamed rule before it deletes the old one, and AWS refuses a duplicate.
        """
        self._checker, self._args = checker, args
        self._admitted: dict[int, dict[str, Input[str]]] = {}
        self._mode = network_mode
        self.is_awsvpc = network_mode == "awsvpc"
        self.group_identity = self._group_identity(written_groups)
        """Equal for services that a load balancer reaches through the same egress rule."""
        self._mount_target_groups = {
            name: volume["efs"]["security_group"]
            for name, volume in sorted(args.get("volumes", {}).items())
            if "security_group" in volume.get("efs", {})
        }
        self._check()
        self._groups: Any = args.get("security_groups")
        self.may_lack_group = is_deferred(self._groups)
        """Whether `group_id` can resolve to None."""
        if self._groups is not None:
            checked = checker.when_known(self._checked_groups, self._groups)
            self._groups = checked if self.may_lack_group else self._groups
        self._subnets = checker.when_known(_checked_subnets, args["subnets"]) if "subnets" in args else None

    def create(self, scope: Scope) -> None:
        self._scope = scope
        if not self.is_awsvpc:
            return
        args, account = self._args, scope.account
        self.subnets: Strings = account.default_subnets if self._subnets is None else self._subnets
        groups = self._groups
        if groups is None:
            self.security_group = aws.ec2.SecurityGroup(
                scope.name,
                vpc_id=self.vpc_id(self.subnets),
                tags=scope.tags,
                opts=scope.options(protect=None),
            )
            # Rules are resources of their own, so that users can add theirs.
            self.rules[scope.name] = aws.vpc.SecurityGroupEgressRule(
                scope.name,
                security_group_id=self.security_group.id,
                description="Registries, AWS APIs and whatever the task calls",
                ip_protocol="-1",
                cidr_ipv4="0.0.0.0/0",
                tags=scope.tags,
                opts=scope.options(),
            )
            groups = [self.security_group.id]
        if groups != []:
            self.group_id = applied(lambda known: known[0] if known else None, groups)
        self.configuration = {
            "subnets": self.subnets,
            "security_groups": groups,
            "assign_public_ip": args.get("assign_public_ip", False),
        }
        self._reach_file_systems()

    def vpc_id(self, subnets: Strings) -> Input[str]:
        if "vpc_id" in self._args:
            return self._args["vpc_id"]
        return applied(lambda known: self._scope.account.vpc_of(known[0]), subnets)

    def reached_at(self, port: Port) -> tuple[int, int]:
        """The range of ports on which a container's port appears to the network."""
        if self._mode != "bridge":
            return port.number, port.number
        return (port.host_port, port.host_port) if port.host_port else _DYNAMIC_PORTS

    def admit(
        self, key: str, source_group: Input[str], port: Port, after: Sequence[pulumi.Resource] = ()
    ) -> None:
        """Lets `source_group` reach a port of the tasks, unless their security groups were given.

        The port is in the rule's name, so a new port gets a new rule. Pulumi deletes the old one only after a
        successful rollout, so the old tasks stay reachable.
        """
        earlier = self._admitted.setdefault(port.number, {})
        if self.security_group is None:
            return
        if key in earlier:
            self._checker.when_known(_check_same, key, port.number, source_group, earlier[key])
            return
        # The rule does not wait for this check. If it did, a preview would show the rule as replaced whenever
        # one of the earlier groups is unknown.
        self._checker.when_known(_check_new, key, port.number, source_group, {**earlier})
        earlier[key] = source_group
        self.claims.setdefault(key.replace("/", "."), []).append({"from": source_group, "port": port.number})
        name = self._scope.child(key, port.number)
        self._admit(name, self.security_group.id, source_group, port.number, after)

    def _group_identity(self, written_groups: Any) -> object:
        if not self.is_awsvpc or written_groups in ([], ()):
            return "the VPC's range"
        if written_groups is None:  # The service makes a group of its own.
            return self
        # An Output's value is not known yet, so only the very same Output counts as the same group.
        return written_groups[0] if isinstance(written_groups, list | tuple) else written_groups

    def _reach_file_systems(self) -> None:
        opened: dict[str, Input[str]] = {}
        for volume, group in self._mount_target_groups.items():
            if self.group_id is not None and group not in opened.values():
                # Two Outputs may turn out to be one group.
                self._checker.when_known(_check_not_opened, volume, group, {**opened})
                opened[volume] = group
                self.claims[f"volumes.{volume}"] = [{"to": group}]
                self._admit(self._scope.child("volumes", volume), group, self.group_id, _NFS_PORT)

    def _admit(
        self,
        name: str,
        group: Input[str],
        source_group: Input[str],
        port: int,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        self.rules[name] = aws.vpc.SecurityGroupIngressRule(
            name,
            security_group_id=group,
            referenced_security_group_id=source_group,
            description="Managed by steady-ecs",
            ip_protocol="tcp",
            from_port=port,
            to_port=port,
            tags=self._scope.tags,
            opts=self._scope.options(
                replace_on_changes=["referencedSecurityGroupId"], depends_on=list(after)
            ),
        )

    def _check(self) -> None:
        args = self._args
        if not self.is_awsvpc:
            for name in self._mount_target_groups:
                raise InputError(
                    "the tasks use their host's security group. Admit that one yourself.",
                    path=f"volumes.{name}.efs.security_group",
                )
            refuse(
                args,
                ["subnets", "security_groups", "assign_public_ip"],
                "only applies to network_mode 'awsvpc'.",
            )
        elif args.get("assign_public_ip") and args.get("launch_type", "FARGATE") != "FARGATE":
            raise InputError(
                "only Fargate tasks can have a public IP. Leave it out.", path="assign_public_ip"
            )
        elif "subnets" not in args and not args.get("assign_public_ip"):
            raise InputError(
                "is required. To try things out in the default VPC, set assign_public_ip instead.",
                path="subnets",
            )

    def _checked_groups(self, groups: list[str]) -> list[str]:
        if len(groups) > _MOST_GROUPS:
            raise InputError(
                f"has {len(groups)} groups, and ECS allows {_MOST_GROUPS}.", path="security_groups"
            )
        for name in () if groups else self._mount_target_groups:
            raise InputError(
                "security_groups is empty, so the tasks have no group to admit. Leave out one of the two.",
                path=f"volumes.{name}.efs.security_group",
            )
        return groups


def _check_same(key: str, port: int, group: str, earlier: str) -> None:
    if group != earlier:
        raise InputError(
            f"names two security groups for port {port}, in service_connect and in cloud_map. Give one another name.",
            path=key.replace("/", "."),
        )


def _check_new(key: str, port: int, group: str, earlier: dict[str, str]) -> None:
    for other in earlier:
        if earlier[other] == group:
            is_route = key.startswith("routes/")
            fix = "Set its load_balancer_security_group to False." if is_route else "Leave it out."
            raise InputError(
                f"{other.replace('/', '.')} already opens port {port} to the same security group, and AWS "
                f"refuses a rule twice. {fix}",
                path=key.replace("/", "."),
            )


def _check_not_opened(volume: str, group: str, opened: dict[str, str]) -> None:
    for other in opened:
        if opened[other] == group:
            raise InputError(
                f"volume {other!r} already opens this group to the tasks, and AWS refuses a rule twice. "
                "Leave it out.",
                path=f"volumes.{volume}.efs.security_group",
            )


def _checked_subnets(subnets: list[str]) -> list[str]:
    if not 1 <= len(subnets) <= _MOST_SUBNETS:
        raise InputError(f"has {len(subnets)} subnets. Give 1 to {_MOST_SUBNETS}.", path="subnets")
    return subnets
