"""A role that an AWS service acts in on the ECS service's behalf."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi_aws as aws
from pulumi import Output

from steady_ecs.resources import grants
from steady_ecs.resources.parts.common import Scope, others_of

_PREFIX_LIMIT = 38


def role_others(args: Mapping[str, Any], key: str, path: str) -> dict[str, Any]:
    return others_of(args, key, aws.iam.RoleArgs, path)


class ServiceRole:
    def __init__(
        self,
        scope: Scope,
        keys: Sequence[str],
        trust: Output[str] | str,
        statements: Output[list[grants.Statement]],
        others: Mapping[str, Any],
    ) -> None:
        name = scope.child(*keys)
        arguments: dict[str, Any] = {"assume_role_policy": trust, **scope.named(others, _PREFIX_LIMIT, *keys)}
        self.role = aws.iam.Role(name, **arguments, opts=scope.options())
        self.policy = aws.iam.RolePolicy(
            name,
            name="steady-ecs",
            role=self.role.name,
            policy=statements.apply(grants.document),
            opts=scope.options(),
        )
        self.arn: Output[str] = Output.all(self.role.arn, self.policy.id).apply(lambda known: str(known[0]))
        """The role's ARN. It resolves only once the role has its policy."""
