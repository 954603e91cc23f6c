"""The IAM statements that a task's references need, and no more."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from steady_ecs.model.identity import Arn
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.log_options import fluent_bit_options, router_creates_log_group

Statement = Mapping[str, Any]


def allow(
    actions: Sequence[str], resources: Iterable[str], condition: Mapping[str, Any] | None = None
) -> list[Statement]:
    listed = sorted(set(resources))
    limited = {"Condition": condition} if condition else {}
    return [{"Effect": "Allow", "Action": list(actions), "Resource": listed, **limited}] if listed else []


def document(statements: Sequence[Statement]) -> str:
    # IAM refuses a policy without a statement.
    nothing = {"Effect": "Deny", "Action": "none:None", "Resource": "*"}
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements) or [nothing]})


def trust(principal: str, account: str | None = None) -> str:
    statement: dict[str, Any] = {
        "Effect": "Allow",
        "Principal": {"Service": principal},
        "Action": "sts:AssumeRole",
    }
    if account:
        statement["Condition"] = {"StringEquals": {"aws:SourceAccount": account}}
    return document([statement])


def pull(images: Iterable[Reference]) -> list[Statement]:
    repositories = [image.ecr.arn for image in images if image.ecr]
    actions = ("ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer")
    # The token cannot be narrowed to a repository.
    return allow(actions, repositories) + allow(["ecr:GetAuthorizationToken"], ["*"] if repositories else [])


def write_logs(group_arns: Iterable[str]) -> list[Statement]:
    return allow(["logs:CreateLogStream", "logs:PutLogEvents"], (f"{arn}:log-stream:*" for arn in group_arns))


def read_secrets(references: Iterable[str], here: Arn) -> list[Statement]:
    """`references` are `valueFrom` values: ARNs, or names of parameters in the account and region of `here`."""
    parameters, secrets = [], []
    for reference in references:
        arn = Arn.parse(reference)
        if arn and arn.service == "secretsmanager":
            secret = ":".join(reference.split(":")[:7])  # Without a JSON key, stage or version.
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
    return allow([f"ssmmessages:{action}" for action in channels], ["*"])  # They cannot be narrowed.


def mount_efs(
    here: Arn, file_system: str, access_point: str | None, *, write: bool, root: bool
) -> list[Statement]:
    def arn(resource: str) -> str:
        return str(replace(here, service="elasticfilesystem", resource=resource))

    wanted = {"ClientMount": True, "ClientWrite": write, "ClientRootAccess": root}
    way_in = {"elasticfilesystem:AccessPointArn": arn(f"access-point/{access_point}")}
    return allow(
        [f"elasticfilesystem:{action}" for action, needed in wanted.items() if needed],
        [arn(f"file-system/{file_system}")],
        {"StringEquals": way_in} if access_point else None,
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
    """For a FireLens output with these options. One outside AWS needs none."""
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
    """For ECS. `rules` are listener rules, or the listeners of a network load balancer."""
    reads = ("DescribeListeners", "DescribeRules", "DescribeTargetGroups", "DescribeTargetHealth")
    return [
        *allow([f"elasticloadbalancing:{action}" for action in reads], ["*"]),  # They cannot be narrowed.
        *allow(
            ["elasticloadbalancing:DeregisterTargets", "elasticloadbalancing:RegisterTargets"], target_groups
        ),
        *allow(["elasticloadbalancing:ModifyRule"], (arn for arn in rules if ":listener-rule/" in arn)),
        *allow(["elasticloadbalancing:ModifyListener"], (arn for arn in rules if ":listener/" in arn)),
    ]
