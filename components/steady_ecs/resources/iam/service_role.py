"""A role that an AWS service, such as Step Functions, assumes on the ECS service's behalf."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi_aws as aws
from pulumi import Output

from steady_ecs.resources.base.mocks import arn_or_stand_in
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import others_of
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.iam import grants
from steady_ecs.resources.iam.roles import policies_can_overlap

_PREFIX_LIMIT = 38


def role_others(args: Mapping[str, Any], path: str) -> dict[str, Any]:
    return others_of(args, "role_args", aws.iam.RoleArgs, path)


class ServiceRole:
    def __init__(
        self,
        scope: Scope,
        keys: Sequence[str],
        trust: Output[str] | str,
        statements: Output[list[grants.Statement]],
        others: Mapping[str, Any],
        *,
        serves_rollout: bool = False,
    ) -> None:
        """With `serves_rollout`, a grant that the code drops lasts until the rollout has succeeded."""
        name = scope.child(*keys)
        arguments: dict[str, Any] = {"assume_role_policy": trust, **scope.named(others, _PREFIX_LIMIT, *keys)}
        self.role = aws.iam.Role(name, **arguments, opts=scope.named_options(others))
        overlaps = serves_rollout and policies_can_overlap()
        self.policy = aws.iam.RolePolicy(
            name,
            name=None if overlaps else "steady-ecs",
            name_prefix="steady-ecs-" if overlaps else None,
            role=self.role.name,
            policy=statements.apply(grants.document),
            opts=scope.options(replace_on_changes=["policy"] if overlaps else []),
        )
        arn = arn_or_stand_in(self.role.arn, scope.account.here, "iam", "role/{}", name)
        self.arn: Output[str] = applied(lambda known, _: str(known), arn, self.policy.id)
        """The role's ARN. It resolves only once the role has its policy."""
