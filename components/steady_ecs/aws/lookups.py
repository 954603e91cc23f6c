"""Look-ups of what a task depends on. None of them reads a secret's value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.identity import Arn, short_name


def _look_up(
    aws: Aws,
    service: str,
    operation: str,
    thing: str,
    missing: str = "",
    region: str | None = None,
    **arguments: Any,
) -> Any:
    method = getattr(aws.client(service, region), operation)
    try:
        return aws.patiently(f"look up {thing}", lambda: method(**arguments), patience=5)
    except RemoteError as error:
        if missing and error.code == missing:
            return None
        raise


def role(aws: Aws, name_or_arn: str) -> Mapping[str, Any] | None:
    name = short_name(name_or_arn)
    reply = _look_up(aws, "iam", "get_role", f"role {name}", "NoSuchEntity", RoleName=name)
    return reply and dict(reply["Role"])


def secret_exists(aws: Aws, value_from: str, account: str) -> bool:
    """`value_from` as a task definition has it: an ARN, or the name of an SSM parameter."""
    arn = Arn.parse(value_from)
    if arn and arn.service == "secretsmanager":
        secret = ":".join(value_from.split(":")[:7])  # Without a JSON key, stage or version.
        missing = "ResourceNotFoundException"
        reply = _look_up(aws, arn.service, "describe_secret", secret, missing, arn.region, SecretId=secret)
        return reply is not None and "DeletedDate" not in reply
    if arn and arn.account != account:
        raise RemoteError(f"Could not look up {value_from}: it is in another account.")
    name = (arn.resource.removeprefix("parameter") if arn else value_from).partition(":")[0]
    if name.startswith("/aws/"):
        raise RemoteError(f"Could not look up {value_from}: AWS's own parameters cannot be listed.")
    # An ARN does not show whether a name of one level starts with a slash.
    spellings = {name, name.removeprefix("/")} if name.count("/") == 1 else {name}
    query: dict[str, Any] = {
        "ParameterFilters": [{"Key": "Name", "Option": "Equals", "Values": sorted(spellings)}]
    }
    while True:
        page = _look_up(aws, "ssm", "describe_parameters", name, region=arn.region if arn else None, **query)
        if page["Parameters"] or not page.get("NextToken"):
            return bool(page["Parameters"])
        query["NextToken"] = page["NextToken"]


def log_group_exists(aws: Aws, name: str, region: str | None) -> bool:
    # Groups come in order of name, so an exact match is the first.
    reply = _look_up(
        aws, "logs", "describe_log_groups", f"log group {name}", "", region, logGroupNamePrefix=name
    )
    return any(group["logGroupName"] == name for group in reply["logGroups"])


def target_group(aws: Aws, arn: str) -> Mapping[str, Any] | None:
    reply = _look_up(
        aws, "elbv2", "describe_target_groups", arn, "TargetGroupNotFound", TargetGroupArns=[arn]
    )
    return reply and dict(reply["TargetGroups"][0])


def target_health(aws: Aws, arn: str) -> list[Mapping[str, Any]]:
    reply = _look_up(aws, "elbv2", "describe_target_health", "the targets' health", TargetGroupArn=arn)
    return list(reply["TargetHealthDescriptions"])


def scaling_range(aws: Aws, cluster: str, service: str) -> range | None:
    """The counts that an autoscaler may choose, if the service has one."""
    query: dict[str, Any] = {"ServiceNamespace": "ecs", "ResourceIds": [f"service/{cluster}/{service}"]}
    reply = _look_up(aws, "application-autoscaling", "describe_scalable_targets", "the autoscaler", **query)
    targets = reply["ScalableTargets"]
    return range(targets[0]["MinCapacity"], targets[0]["MaxCapacity"] + 1) if targets else None
