"""Look-ups of what a task depends on. None of them reads a secret's value.

These APIs are eventually consistent, so one answer of "missing" proves nothing about something that was just made.
A look-up that finds nothing is repeated until `deadline`, on the Aws's clock. The default is `deadline_for_new`;
give several look-ups the same one so that they wait only once, or 0 to look once at what is known to be old.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from steady_ecs.aws.paging import listed
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.identity import Arn, short_name
from steady_ecs.model.needs import Dependency, Kind, whole_secret

T = TypeVar("T")

# Callers skip a check whose look-up fails, so a look-up is not worth a long wait.
_RETRY_FOR = 5
_SECONDS_TO_APPEAR = 12
_SECONDS_BETWEEN_LOOKS = 2


def deadline_for_new(aws: Aws) -> float:
    """When whatever exists now should have appeared."""
    return aws.clock.monotonic() + _SECONDS_TO_APPEAR


def until_found(aws: Aws, look: Callable[[], T], deadline: float | None = None) -> T:
    """Repeat `look` until it gives something true or the deadline has passed, and return its last answer."""
    deadline = deadline_for_new(aws) if deadline is None else deadline
    while not (found := look()) and aws.clock.monotonic() < deadline:
        aws.clock.sleep(_SECONDS_BETWEEN_LOOKS)
    return found


def exists(aws: Aws, dependency: Dependency, *, deadline: float) -> bool:
    match dependency.kind:
        case Kind.LOG_GROUP:
            return log_group_exists(aws, dependency.name, dependency.region, deadline=deadline)
        case Kind.SECRET:
            return secret_exists(aws, dependency.name, dependency.account, deadline=deadline)
        case Kind.ROLE:
            return role(aws, dependency.name, deadline=deadline) is not None
        case Kind.TARGET_GROUP:
            return target_group(aws, dependency.name, deadline=deadline) is not None


def role(aws: Aws, name_or_arn: str, *, deadline: float | None = None) -> Mapping[str, Any] | None:
    name = short_name(name_or_arn)

    def look() -> Mapping[str, Any] | None:
        return _call(aws, f"role {name}", "iam", "get_role", "NoSuchEntity", RoleName=name).get("Role")

    return until_found(aws, look, deadline)


def secret_exists(aws: Aws, value_from: str, account: str, *, deadline: float | None = None) -> bool:
    """`value_from` is as a task definition has it: an ARN, or the name of an SSM parameter."""
    arn = Arn.parse(value_from)
    if arn and arn.service == "secretsmanager":
        return until_found(aws, lambda: _is_live_secret(aws, whole_secret(value_from), arn.region), deadline)
    if arn and arn.account != account:
        raise RemoteError(f"Could not look up {value_from}: it is in another account.")
    name = (arn.resource.removeprefix("parameter") if arn else value_from).partition(":")[0]
    if name.startswith("/aws/"):
        raise RemoteError(f"Could not look up {value_from}: AWS's own parameters cannot be listed.")
    return until_found(aws, lambda: _is_listed_parameter(aws, name, arn.region if arn else None), deadline)


def log_group_exists(aws: Aws, name: str, region: str | None, *, deadline: float | None = None) -> bool:
    def look() -> bool:
        # Groups come in order of name, so an exact match is on the first page.
        reply = _call(
            aws, f"log group {name}", "logs", "describe_log_groups", region=region, logGroupNamePrefix=name
        )
        return any(group["logGroupName"] == name for group in reply["logGroups"])

    return until_found(aws, look, deadline)


def log_groups_under(aws: Aws, prefix: str) -> dict[str, str]:
    """The ARN of each group by its name."""
    call = partial(
        _call, aws, f"log groups {prefix}*", "logs", "describe_log_groups", logGroupNamePrefix=prefix
    )
    return {group["logGroupName"]: group["arn"].removesuffix(":*") for group in listed(call, "logGroups")}


def log_group_tags(aws: Aws, arn: str) -> dict[str, str]:
    reply = _call(aws, arn, "logs", "list_tags_for_resource", "ResourceNotFoundException", resourceArn=arn)
    return dict(reply.get("tags", {}))


def target_group(aws: Aws, arn: str, *, deadline: float | None = None) -> Mapping[str, Any] | None:
    def look() -> Mapping[str, Any] | None:
        reply = _call(
            aws, arn, "elbv2", "describe_target_groups", "TargetGroupNotFound", TargetGroupArns=[arn]
        )
        return next(iter(reply.get("TargetGroups", [])), None)

    return until_found(aws, look, deadline)


def deregistration_delay(aws: Aws, arn: str) -> int:
    """A target group's, in seconds."""
    reply = _call(aws, arn, "elbv2", "describe_target_group_attributes", TargetGroupArn=arn)
    attributes = {one["Key"]: one["Value"] for one in reply["Attributes"]}
    return int(attributes.get("deregistration_delay.timeout_seconds", 300))


def cluster(aws: Aws, name_or_arn: str, *, deadline: float | None = None) -> Mapping[str, Any] | None:
    def look() -> Mapping[str, Any] | None:
        reply = _call(
            aws, f"cluster {short_name(name_or_arn)}", "ecs", "describe_clusters", clusters=[name_or_arn]
        )
        # A deleted cluster is still described for a while.
        return next(
            (found for found in reply["clusters"] if found["status"] in ("ACTIVE", "PROVISIONING")), None
        )

    return until_found(aws, look, deadline)


def namespace_exists(aws: Aws, name_or_arn: str, *, deadline: float | None = None) -> bool:
    """A Cloud Map namespace of this account, or one that is shared with it."""
    call = partial(_call, aws, f"namespace {name_or_arn}", "servicediscovery", "list_namespaces")

    def look() -> bool:
        for one in listed(call, "Namespaces", "NextToken"):
            http_name = one.get("Properties", {}).get("HttpProperties", {}).get("HttpName")
            if name_or_arn in (one.get("Arn"), one.get("Name"), http_name):
                return True
        return False

    return until_found(aws, look, deadline)


def vpcs_of(
    aws: Aws, subnets: Sequence[str], groups: Sequence[str], *, deadline: float | None = None
) -> dict[str, str]:
    """The VPC of each subnet and security group that exists. A filter, unlike a list of ids, allows missing ones."""
    vpcs: dict[str, str] = {}

    def look() -> bool:
        for operation, name, items, key, ids in (
            ("describe_subnets", "subnet-id", "Subnets", "SubnetId", subnets),
            ("describe_security_groups", "group-id", "SecurityGroups", "GroupId", groups),
        ):
            if missing := [one for one in ids if one not in vpcs]:
                filters = [{"Name": name, "Values": missing}]
                reply = _call(aws, ", ".join(missing), "ec2", operation, Filters=filters)
                vpcs.update({found[key]: found["VpcId"] for found in reply[items]})
        return vpcs.keys() >= {*subnets, *groups}

    until_found(aws, look, deadline)
    return vpcs


def target_health(aws: Aws, arn: str) -> list[Mapping[str, Any]]:
    reply = _call(aws, "the targets' health", "elbv2", "describe_target_health", TargetGroupArn=arn)
    return list(reply["TargetHealthDescriptions"])


def scalable_target(aws: Aws, cluster: str, service: str) -> Mapping[str, Any] | None:
    """The service's autoscaler, if it has one."""
    query: dict[str, Any] = {"ServiceNamespace": "ecs", "ResourceIds": [f"service/{cluster}/{service}"]}
    # A rollout cannot skip this look-up, so it gets the caller's whole time for retries.
    reply = aws.call(
        "look up the autoscaler", "application-autoscaling", "describe_scalable_targets", **query
    )
    return next(iter(reply["ScalableTargets"]), None)


def forwarded_to(aws: Aws, arn: str) -> list[str]:
    """The target groups that a listener rule, or a listener's default rule, gives any traffic."""
    if ":listener-rule/" in arn:
        actions = _call(aws, arn, "elbv2", "describe_rules", RuleArns=[arn])["Rules"][0]["Actions"]
    else:
        reply = _call(aws, arn, "elbv2", "describe_listeners", ListenerArns=[arn])
        actions = reply["Listeners"][0]["DefaultActions"]
    return groups_with_traffic(actions)


def groups_with_traffic(actions: Sequence[Mapping[str, Any]]) -> list[str]:
    return [one["TargetGroupArn"] for one in targets_of(actions) if one.get("Weight", 1)]


def targets_of(actions: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Each `TargetGroupArn` that a rule's actions forward to, with its `Weight` if it has one."""
    forwards = (action for action in actions if action["Type"] == "forward")
    return [
        one for action in forwards for one in action.get("ForwardConfig", {}).get("TargetGroups") or [action]
    ]


def _is_live_secret(aws: Aws, arn: str, region: str) -> bool:
    missing = "ResourceNotFoundException"
    reply = _call(aws, arn, "secretsmanager", "describe_secret", missing, region=region, SecretId=arn)
    return bool(reply) and "DeletedDate" not in reply


def _is_listed_parameter(aws: Aws, name: str, region: str | None) -> bool:
    # An ARN does not show whether a name of one level starts with a slash.
    spellings = {name, name.removeprefix("/")} if name.count("/") == 1 else {name}
    query: dict[str, Any] = {
        "ParameterFilters": [{"Key": "Name", "Option": "Equals", "Values": sorted(spellings)}]
    }
    # A bare word may be the secret itself, given by mistake.
    shown = name if name.startswith("/") else "a parameter"
    call = partial(_call, aws, shown, "ssm", "describe_parameters", region=region, **query)
    return any(listed(call, "Parameters", "NextToken"))


def _call(
    aws: Aws, thing: str, service: str, operation: str, missing: str = "", **arguments: Any
) -> dict[str, Any]:
    """AWS's reply, which is empty if AWS answers with the error code `missing`."""
    try:
        return aws.retrying_at_most(_RETRY_FOR).call(f"look up {thing}", service, operation, **arguments)
    except RemoteError as error:
        if missing and error.code == missing:
            return {}
        raise
