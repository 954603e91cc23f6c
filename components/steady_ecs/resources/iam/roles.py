"""A task's roles: made with narrow grants, or given by the user and left alone."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.model.identity import Arn
from steady_ecs.model.log_options import creates_log_group
from steady_ecs.model.revision import Container, secrets_of
from steady_ecs.resources.base.account import Account
from steady_ecs.resources.base.mistakes import run_error
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.iam import autonaming, grants, guardduty
from steady_ecs.text import harmless, shown

# A role's inline policies share 10,240 characters, and must have room for the old one and the new.
_LARGEST_INLINE_POLICY = grants.LARGEST_INLINE_POLICIES // 2
_MOST_SECRETS_FOR_INLINE_POLICIES = 25
_USUAL_ARN, _USUAL_GRANTS = 120, 1200
_LARGEST_WHOLE_STATEMENT = 2000
_POLICY_TYPE = "aws:iam/rolePolicy:RolePolicy"


def policies_can_overlap() -> bool:
    """Whether Pulumi creates a role's new policy before it deletes the old one."""
    return not autonaming.deletes_first(_POLICY_TYPE)


def outgrows_inline_policy(written: Any, secret_count: int = 0) -> bool:
    """Judged from the arguments that go into the policy, because its text is an Output and comes too late."""
    text = json.dumps(written, default=lambda _output: "x" * _USUAL_ARN, skipkeys=True)
    # A secret's name becomes an ARN.
    size = grants.size_of(text) + secret_count * _USUAL_ARN // 4 + _USUAL_GRANTS
    return secret_count > _MOST_SECRETS_FOR_INLINE_POLICIES or size > _LARGEST_INLINE_POLICY


class TaskRole:
    """A task role or an execution role. It has a `role` and `grants` only if they were made here."""

    def __init__(
        self,
        scope: Scope,
        kind: Literal["task", "execution"],
        given: Input[str] | Literal[False] | None,
        statements: Sequence[Input[Sequence[Any]]],
        *,
        is_large: bool,
        may_be_secret: bool,
    ) -> None:
        self.role: aws.iam.Role | None = None
        self.grants: list[pulumi.Resource] = []
        self.arn: Input[str] | None = None if given is False else given
        if isinstance(given, str) and not given.startswith("arn:"):
            self.arn = _arn_of(scope.account, given)
        if given is not None:
            return
        name = f"{scope.name}-{kind}"
        trust = scope.account.id.apply(lambda account: grants.trust("ecs-tasks.amazonaws.com", account))
        # A refresh reads the role's policies back into the role, with any secret that they hold.
        hidden = ["inlinePolicies"] if may_be_secret else None
        options = scope.options(protect=None, additional_secret_outputs=hidden)
        self.role = aws.iam.Role(name, assume_role_policy=trust, tags=scope.tags, opts=options)
        self.arn = self.role.arn
        if statements:
            self._grant(scope, name, applied(lambda *groups: list(chain(*groups)), *statements), is_large)

    def _grant(self, scope: Scope, name: str, statements: Output[Any], is_large: bool) -> None:
        """A changed policy is replaced, not updated.

        The old one then lasts until the rollout has succeeded, so that going back can still start tasks.
        """
        assert self.role is not None
        replacing = ["policy"] if policies_can_overlap() else []
        options = scope.options(replace_on_changes=replacing)
        if not (is_large and replacing):
            document = statements.apply(partial(_inline_document, name, scope.parent, bool(replacing)))
            self.grants = [aws.iam.RolePolicy(name, role=self.role.name, policy=document, opts=options)]
            return
        # Without this option, pulumi-aws would detach the old policy before it attaches the new one.
        attaching = options.merge(pulumi.ResourceOptions(delete_before_replace=False))
        for half in (0, 1):
            document = statements.apply(partial(_half, half)).apply(
                partial(_document, name, grants.LARGEST_POLICY)
            )
            policy = aws.iam.Policy(f"{name}-{half + 1}", policy=document, tags=scope.tags, opts=options)
            self.grants.append(
                aws.iam.RolePolicyAttachment(
                    f"{name}-{half + 1}", role=self.role.name, policy_arn=policy.arn, opts=attaching
                )
            )


def _inline_document(
    role: str, parent: pulumi.Resource, overlaps: bool, statements: Sequence[grants.Statement]
) -> str:
    text = _document(role, grants.LARGEST_INLINE_POLICIES, statements)
    if overlaps and (size := grants.size_of(text)) > _LARGEST_INLINE_POLICY:
        pulumi.log.warn(
            harmless(
                f"The policy of the role {shown(role)} takes {size} characters, so IAM may have no room for the old "
                "one and the new during an edit. Give its statements as a plain list, with Outputs only for single "
                "ARNs: steady-ecs then sees their size, and uses managed policies."
            ),
            parent,
        )
    return text


def _document(role: str, largest: int, statements: Sequence[grants.Statement]) -> str:
    text = grants.document(statements)
    if (size := grants.size_of(text)) > largest:
        raise run_error(
            f"A policy of the role {shown(role)} would take {size} characters, and IAM allows {largest}. Give a "
            "role of your own as task_role or execution_role, whose policy names its resources with wildcards."
        )
    return text


def _half(half: int, statements: Sequence[grants.Statement]) -> list[grants.Statement]:
    """The statements of one of two managed policies that together say the same."""
    halves: tuple[list[grants.Statement], list[grants.Statement]] = ([], [])
    for statement in sorted(statements, key=lambda one: _size([one]), reverse=True):
        resources = statement.get("Resource")
        if (
            isinstance(resources, list)
            and len(resources) > 1
            and _size([statement]) > _LARGEST_WHOLE_STATEMENT
        ):
            for index, own in enumerate(halves):
                own.append({**statement, "Resource": resources[index::2]})
        else:
            min(halves, key=_size).append(statement)
    return halves[half]


def _size(statements: Sequence[grants.Statement]) -> int:
    return grants.size_of(json.dumps(statements))


def _arn_of(account: Account, name: str) -> Input[str]:
    """ECS takes a role's name, but pulumi-aws only its ARN, which holds the role's path."""

    def look_up(here: Arn) -> str:
        problem = (
            f"The role {shown(name)} could not be found in account {here.account}. "
            "If this stack creates it, give its ARN."
        )
        found = account.look_up(aws.iam.get_role, problem, name=name)
        return found.arn or grants.role_arn(here, name)

    return account.here.apply(look_up)


def execution_statements(
    here: Arn,
    containers: Sequence[Container],
    images: Sequence[str],
    kms_keys: Sequence[str],
    on_fargate: bool = True,
) -> list[grants.Statement]:
    """What ECS needs to start these containers: their images, log groups, secrets and environment files."""
    repositories = grants.repositories_of(images)
    agent = guardduty.agent_repositories(here) if on_fargate else []
    secrets, groups, files = [], [], []
    for container in containers:
        log = container.get("logConfiguration", {})
        secrets += [secret["valueFrom"] for secret in secrets_of(container)]
        secrets += container.get("repositoryCredentials", {}).values()
        files += [file["value"] for file in container.get("environmentFiles", [])]
        if group := log.get("options", {}).get("awslogs-group"):
            region = log["options"].get("awslogs-region", here.region)
            arn = str(replace(here, service="logs", region=region, resource=f"log-group:{group}"))
            groups.append((arn, creates_log_group(log["options"])))
    return [
        *grants.pull([*repositories, *agent]),
        *grants.allow([grants.IMPORT_FROM_UPSTREAM], repositories),
        *grants.create_caches(repositories),
        *grants.write_logs(arn for arn, _ in groups),
        *grants.allow(["logs:CreateLogGroup"], (f"{arn}:*" for arn, creates in groups if creates)),
        *grants.read_secrets(secrets, here),
        *grants.allow(["kms:Decrypt"], kms_keys),
        *grants.allow(["s3:GetObject"], files),
        *grants.allow(["s3:GetBucketLocation"], (file.partition("/")[0] for file in files)),
    ]
