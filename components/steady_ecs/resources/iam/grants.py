"""The IAM statements that a task's references need, and no more."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from steady_ecs.model.identity import Arn
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.log_options import fluent_bit_options, router_creates_log_group
from steady_ecs.model.needs import whole_secret

Statement = Mapping[str, Any]

_FREE_FORM = ("options", "hookDetails", "hook_details")


def allow(
    actions: Sequence[str], resources: Iterable[str], condition: Mapping[str, Any] | None = None
) -> list[Statement]:
    """One statement, or none if there is no resource. Under mocks, an ARN may be None."""
    listed = sorted(set(filter(None, resources)))
    limited = {"Condition": condition} if condition else {}
    return [{"Effect": "Allow", "Action": list(actions), "Resource": listed, **limited}] if listed else []


def size_of(document: str) -> int:
    """As IAM counts it, without white space."""
    return len("".join(document.split()))


def document(statements: Sequence[Statement]) -> str:
    # IAM refuses a policy without a statement. This one grants nothing: every caller may ask who it is.
    nothing = allow(["sts:GetCallerIdentity"], ["*"])
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements) or nothing})


def trust(principal: str, account: str | None = None) -> str:
    statement: dict[str, Any] = {
        "Effect": "Allow",
        "Principal": {"Service": principal},
        "Action": "sts:AssumeRole",
    }
    if account:
        statement["Condition"] = {"StringEquals": {"aws:SourceAccount": account}}
    return document([statement])


def iam_arn(here: Arn, resource: str) -> str:
    return str(replace(here, service="iam", region="", resource=resource))


def role_arn(here: Arn, name_or_arn: str) -> str:
    return name_or_arn if Arn.parse(name_or_arn) else iam_arn(here, f"role/{name_or_arn}")


def repositories_of(images: Iterable[str]) -> list[str]:
    """The ARNs of the private ECR repositories that hold these images."""
    return [found.arn for image in images if (found := parse_reference(image).ecr)]


def pull(repositories: Sequence[str]) -> list[Statement]:
    actions = ("ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer")
    # IAM cannot limit GetAuthorizationToken to a repository.
    return allow(actions, repositories) + allow(["ecr:GetAuthorizationToken"], ["*"] if repositories else [])


LARGEST_POLICY, LARGEST_INLINE_POLICIES = 6144, 10240
"""IAM's limits for a managed policy, and for a role's inline policies together."""
IMPORT_FROM_UPSTREAM = "ecr:BatchImportUpstreamImage"
"""Lets a pull fill a pull-through cache.

A repository's name does not show whether it is a cache, so all get this grant. On the others it has no effect.
"""


def create_caches(repositories: Iterable[str]) -> list[Statement]:
    """The first pull through a cache creates the repository, whose name starts with the rule's prefix."""
    return allow(["ecr:CreateRepository"], (arn for arn in repositories if "/" in arn.partition("/")[2]))


def pass_roles(task_roles: Iterable[str], infrastructure_roles: Iterable[str]) -> list[Statement]:
    """Tasks assume `task_roles`. ECS itself assumes `infrastructure_roles`, as when it attaches an EBS volume."""
    return [
        statement
        for roles, service in ((task_roles, "ecs-tasks"), (infrastructure_roles, "ecs"))
        for statement in allow(
            ["iam:PassRole"], roles, {"StringEquals": {"iam:PassedToService": f"{service}.amazonaws.com"}}
        )
    ]


def infrastructure_roles(settings: Any) -> list[str]:
    """The roles in a service's settings: for volumes, traffic shifting, hooks, TLS and VPC Lattice."""
    if isinstance(settings, Mapping):
        own = [settings[key] for key in ("roleArn", "role_arn") if isinstance(settings.get(key), str)]
        # A role in a log driver's options or a hook's details is only text to ECS.
        nested = [value for key, value in settings.items() if key not in _FREE_FORM]
        return [*own, *infrastructure_roles(nested)]
    if isinstance(settings, list):
        return [role for item in settings for role in infrastructure_roles(item)]
    return []


def write_logs(group_arns: Iterable[str]) -> list[Statement]:
    return allow(["logs:CreateLogStream", "logs:PutLogEvents"], (f"{arn}:log-stream:*" for arn in group_arns))


def read_secrets(references: Iterable[str], here: Arn) -> list[Statement]:
    """Lets ECS read secrets. `references` are `valueFrom` values: ARNs, or names of parameters in `here`."""
    parameters, secrets = [], []
    for reference in references:
        arn = Arn.parse(reference)
        if arn and arn.service == "secretsmanager":
            secret = whole_secret(reference)
            has_random_suffix = re.search(r"-[A-Za-z0-9]{6}$", secret)
            secrets += [secret] if has_random_suffix else [secret, f"{secret}-??????"]
        else:
            arn = arn or Arn(
                here.partition, "ssm", here.region, here.account, f"parameter/{reference.removeprefix('/')}"
            )
            parameters.append(":".join(str(arn).split(":")[:6]))
    return allow(["ssm:GetParameters"], parameters) + allow(["secretsmanager:GetSecretValue"], secrets)


def open_exec_sessions() -> list[Statement]:
    channels = ("CreateControlChannel", "CreateDataChannel", "OpenControlChannel", "OpenDataChannel")
    return allow([f"ssmmessages:{action}" for action in channels], ["*"])  # IAM cannot limit these.


def mount_efs(
    here: Arn, file_system: str, access_point: str | None, *, write: bool, root: bool
) -> list[Statement]:
    def arn(resource: str) -> str:
        return str(replace(here, service="elasticfilesystem", resource=resource))

    wanted = {"ClientMount": True, "ClientWrite": write, "ClientRootAccess": root}
    through_access_point = {"elasticfilesystem:AccessPointArn": arn(f"access-point/{access_point}")}
    return allow(
        [f"elasticfilesystem:{action}" for action, needed in wanted.items() if needed],
        [arn(f"file-system/{file_system}")],
        {"StringEquals": through_access_point} if access_point else None,
    )


_WRITE_LOGS = ("logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents")
_FIREHOSE = ("delivery_stream", "firehose", "deliverystream/{}", ("firehose:PutRecordBatch",))
_KINESIS = ("stream", "kinesis", "stream/{}", ("kinesis:PutRecords",))
_CLOUDWATCH = ("log_group_name", "logs", "log-group:{}:*", _WRITE_LOGS)
# By Fluent Bit's name for an output: the option that names its destination, that thing's ARN, and the actions.
_LOG_OUTPUTS: dict[str, tuple[str, str, str, tuple[str, ...]]] = {
    "cloudwatch": _CLOUDWATCH,
    "cloudwatch_logs": _CLOUDWATCH,
    "firehose": _FIREHOSE,
    "kinesis_firehose": _FIREHOSE,
    "kinesis": _KINESIS,
    "kinesis_streams": _KINESIS,
    "s3": ("bucket", "s3", "{}/*", ("s3:PutObject",)),
}


def route_logs(here: Arn, given: Mapping[str, str]) -> list[Statement]:
    """Lets a FireLens output with these options write its logs. An output outside AWS needs no grant."""
    options = fluent_bit_options(given)
    output = _LOG_OUTPUTS.get(options.get("name", "").lower())
    if output is None or output[0] not in options:
        return []
    if "role_arn" in options:
        return allow(["sts:AssumeRole"], [options["role_arn"]])
    option, service, resource, actions = output
    if router_creates_log_group(options):
        actions += ("logs:CreateLogGroup",)
    if "log_retention_days" in options:
        actions += ("logs:PutRetentionPolicy",)
    name = re.sub(r"\$\([^)]*\)|\$\{[^}]*\}", "*", options[option])  # The router fills these in.
    where = ("", "") if service == "s3" else (options.get("region", here.region), here.account)
    return allow(actions, [str(Arn(here.partition, service, *where, resource.format(name)))])


def shift_traffic(target_groups: Sequence[str], rules: Sequence[str]) -> list[Statement]:
    """Lets ECS move traffic between target groups. `rules` are listener rules, or a network balancer's listeners."""
    rules = list(filter(None, rules))
    reads = ("DescribeListeners", "DescribeRules", "DescribeTargetGroups", "DescribeTargetHealth")
    return [
        *allow([f"elasticloadbalancing:{action}" for action in reads], ["*"]),  # IAM cannot limit these.
        *allow(
            ["elasticloadbalancing:DeregisterTargets", "elasticloadbalancing:RegisterTargets"], target_groups
        ),
        *allow(["elasticloadbalancing:ModifyRule"], (arn for arn in rules if ":listener-rule/" in arn)),
        *allow(["elasticloadbalancing:ModifyListener"], (arn for arn in rules if ":listener/" in arn)),
    ]
