"""Finds a listener rule or a security group rule by what AWS lets only one rule have, and frees that for another."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.paging import listed
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError

LAST_PRIORITY = 50_000


@dataclass(frozen=True)
class ListenerRule:
    listener: str
    target_group: str
    priority: int | None = None
    """None if the AWS provider chooses one. The rule is then known by its target group."""

    def find(self, aws: Aws) -> str | None:
        """The rule's ARN."""
        return next((rule["RuleArn"] for rule in self._rules(aws) if self._is(rule)), None)

    def make_room(self, aws: Aws, arn: str) -> None:
        """Gives the rule the next free priority, where it goes on serving until its successor comes before it."""
        if self.priority is None:
            return
        taken = {rule["Priority"] for rule in self._rules(aws)}
        later, earlier = range(self.priority + 1, LAST_PRIORITY + 1), range(self.priority - 1, 0, -1)
        free = next(priority for priority in (*later, *earlier) if str(priority) not in taken)
        moves = [{"RuleArn": arn, "Priority": free}]
        aws.call(f"change the priority of rule {arn}", "elbv2", "set_rule_priorities", RulePriorities=moves)

    def _is(self, rule: Mapping[str, Any]) -> bool:
        if self.priority is None:
            return any(
                one["TargetGroupArn"] == self.target_group for one in lookups.targets_of(rule["Actions"])
            )
        return bool(rule["Priority"] == str(self.priority))

    def _rules(self, aws: Aws) -> list[Mapping[str, Any]]:
        """Empty if the listener has been deleted."""
        read = partial(aws.call, f"read the rules of {self.listener}", "elbv2", "describe_rules")
        try:
            return list(listed(partial(read, ListenerArn=self.listener), "Rules", "Marker", "NextMarker"))
        except RemoteError as error:
            if error.code != "ListenerNotFound":
                raise
            return []


@dataclass(frozen=True)
class SecurityGroupRule:
    group: str
    direction: str
    """Either "ingress" or "egress"."""
    peer: str
    """A security group or an IPv4 range."""
    ports: list[int]
    """The first and the last TCP port."""

    def find(self, aws: Aws) -> str | None:
        """The rule's id."""
        read = partial(aws.call, f"read the rules of {self.group}", "ec2", "describe_security_group_rules")
        of_group = partial(read, Filters=[{"Name": "group-id", "Values": [self.group]}])
        rules = listed(of_group, "SecurityGroupRules", "NextToken")
        return next((rule["SecurityGroupRuleId"] for rule in rules if self._is(rule)), None)

    def make_room(self, aws: Aws, rule_id: str) -> None:
        """Revokes the rule, because no other rule allows exactly the same. Open connections are not interrupted."""
        aws.call(
            f"revoke rule {rule_id}",
            "ec2",
            f"revoke_security_group_{self.direction}",
            GroupId=self.group,
            SecurityGroupRuleIds=[rule_id],
        )

    def _is(self, rule: Mapping[str, Any]) -> bool:
        # A group of another account is written `account/id` in the code.
        peer = rule.get("ReferencedGroupInfo", {}).get("GroupId") or rule.get("CidrIpv4")
        found = rule["IsEgress"], rule["IpProtocol"], [rule.get("FromPort"), rule.get("ToPort")], peer
        return found == (self.direction == "egress", "tcp", self.ports, re.sub(r"^\d+/", "", self.peer))
