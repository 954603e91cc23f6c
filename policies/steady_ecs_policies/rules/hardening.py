"""The ECS controls of AWS Security Hub that inputs can answer."""

from __future__ import annotations

import json
import re

from steady_ecs.model.fields import snake_case
from steady_ecs.text import shown
from steady_ecs_policies.model import (
    CapacityProvider,
    Cluster,
    PublicRepository,
    Service,
    Tagged,
    TaskDefinition,
    TaskSet,
)
from steady_ecs_policies.rule import Finding, Verdicts, rule
from steady_ecs_policies.stack import Stack
from steady_ecs_policies.values import UNKNOWN, Maybe

_ALWAYS_SECRET = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "ECS_ENGINE_AUTH_DATA")
# Anchored at the end: DB_PASSWORD holds a secret, but DB_PASSWORD_FILE and TOKEN_TTL do not.
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|token|credentials?|[_.-]pass|[_.-]pwd"
    r"|(?:api|access|private|secret|license|signing|encryption)[_.-]?key|secret_key_base)$",
    re.IGNORECASE,
)
_NOT_A_SECRET = re.compile(r"$|(?:true|false|0|1)$|arn:|/", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"://[^/\s:@]{0,256}:[^/\s@]{1,256}@|PRIVATE KEY-----|\bAKIA[0-9A-Z]{16}\b")
_OLD_PLATFORMS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")


def _holds_secret(name: str, value: Maybe[str]) -> bool:
    if name in _ALWAYS_SECRET:
        return True
    if value is UNKNOWN:
        return bool(_SECRET_NAME.search(name))
    return bool(_SECRET_VALUE.search(value) or (_SECRET_NAME.search(name) and not _NOT_A_SECRET.match(value)))


@rule(
    "ecs-no-plain-secrets",
    "Secrets are not passed as plain variables.",
    TaskDefinition,
    controls=("ECS.8",),
    steps="Store the value in Parameter Store or Secrets Manager, and move the variable from the container's "
    "`environment` to its `secrets`.",
)
def no_plain_secrets(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        names = [n for n, value in container.environment if n is not UNKNOWN and _holds_secret(n, value)]
        if names:
            # A name that was mistyped as NAME=value holds the value too.
            names = [name.partition("=")[0] for name in names]
            fix = "Move it to `secrets`, from Parameter Store or Secrets Manager."
            if definition.made_by:
                sources = json.dumps(dict.fromkeys(names, "/your/parameter"))
                fix = (
                    f'Take it out of `environment`, and give the container `"secrets": {sources}`, with your '
                    f"SSM parameter's name or your secret's ARN.{_needs_role(definition)}"
                )
            yield Finding(
                f"seems to have a secret in {', '.join(map(shown, names))}, which anyone who may describe task "
                f"definitions can read. {fix}",
                container.name,
            )


def _needs_role(definition: TaskDefinition) -> str:
    """The end of advice to a component, which ECS can follow only with an execution role."""
    return (
        " Leave out `execution_role`, because that needs one." if definition.execution_role is False else ""
    )


@rule(
    "ecs-no-privileged",
    "No container is privileged.",
    TaskDefinition,
    controls=("ECS.4",),
    steps="Remove `privileged`, and add only the capabilities that the container needs in `linuxParameters`. "
    "In a steady-ecs component both are in the container's `container_args`.",
)
def no_privileged(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.privileged is True:
            fix = "Remove `privileged`, and add only the capabilities that it needs in `linuxParameters`."
            if definition.made_by:
                fix = (
                    'Give it `"container_args": {"privileged": False}`, and add there only the capabilities that '
                    "it needs, under linuxParameters."
                )
            yield Finding(
                f"is privileged, so whoever breaks into it is root on the host. {fix}",
                container.name,
            )


@rule(
    "ecs-no-host-namespaces",
    "A task shares no namespace with its host.",
    TaskDefinition,
    controls=("ECS.3", "ECS.17"),
    steps="Set none of `networkMode`, `pidMode` and `ipcMode` to host. In a steady-ecs component the first is "
    "`network_mode`, and the others are in `task_definition_args`.",
)
def no_host_namespaces(definition: TaskDefinition, _: Stack) -> Verdicts:
    for setting in definition.host_namespaces:
        name = snake_case(setting) if definition.made_by else setting
        yield Finding(
            f"sets `{name}` to host, so its containers can reach the host's own processes. "
            + _own_namespace(definition, setting)
        )


def _own_namespace(definition: TaskDefinition, setting: str) -> str:
    if not definition.made_by:
        return "Use awsvpc." if setting == "networkMode" else "Use task."
    if setting != "networkMode":
        return f'Set `task_definition_args={{"{snake_case(setting)}": "task"}}`.'
    if not definition.managed_instances:
        return 'Set `network_mode="bridge"`.'  # An external host has no awsvpc.
    return 'Set `network_mode="awsvpc"`' + (", and give `subnets`." if definition.steady else ".")


@rule(
    "ecs-no-public-ip",
    "Tasks get no public IP address.",
    Service,
    TaskSet,
    controls=("ECS.2", "ECS.16"),
    steps="Run the tasks in subnets that reach a NAT gateway or VPC endpoints, and turn off `assignPublicIp`. "
    "In a `steady_ecs.Service` it is `assign_public_ip`.",
)
def no_public_ip(resource: Service | TaskSet, _: Stack) -> Verdicts:
    if resource.placement.public_ip is True:
        fix = "Turn off `assignPublicIp`, and pull images through a NAT gateway or VPC endpoints."
        if isinstance(resource, Service) and resource.made_by:
            fix = (
                "Set `assign_public_ip=False`, and give `subnets` that reach a NAT gateway or VPC endpoints."
            )
        yield Finding(
            f"gives its tasks public addresses, so only a security group keeps the internet out. {fix}"
        )


@rule(
    "ecs-logging",
    "Every container has a log driver.",
    TaskDefinition,
    controls=("ECS.9",),
    steps="Give each container a `logConfiguration`. A steady-ecs component does so unless its `log_group` is "
    "False.",
)
def logging(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.logs is False:
            fix = "Set `logConfiguration`."
            if definition.made_by:
                fix = f"Leave out `log_group`, and the component makes one.{_needs_role(definition)}"
            yield Finding(
                f"has no log driver, so the reason for a crash is lost with the task. {fix}",
                container.name,
            )


@rule(
    "ecs-read-only-root",
    "A Linux container's root file system is read-only.",
    TaskDefinition,
    controls=("ECS.5",),
    steps="Mount a volume wherever the container writes, and set `readonlyRootFilesystem`. In a steady-ecs "
    "component it goes in the container's `container_args`.",
)
def read_only_root(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if definition.windows is False and container.read_only is False:
            fix = "Set `readonlyRootFilesystem`, and mount a volume where it must write."
            if definition.made_by:
                fix = 'Give it `"container_args": {"readonlyRootFilesystem": True}`, and `mounts` where it must write.'
            # `ecs_exec` is a setting of the service, which comes later. It shows here as an init process.
            if definition.steady and container.init_process:
                fix += " Leave out `ecs_exec`, whose agent must write there."
            yield Finding(
                f"can write to its root file system, so an intruder can change its programs. {fix}",
                container.name,
            )


@rule(
    "ecs-non-root-user",
    "A container runs as neither root nor administrator.",
    TaskDefinition,
    controls=("ECS.20", "ECS.21"),
    steps="Set each container's `user` to one without privileges. In a steady-ecs component it goes in the "
    "container's `container_args`.",
)
def non_root_user(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.user is UNKNOWN:
            continue
        if container.user.partition(":")[0].lower() in ("", "root", "0", "containeradministrator"):
            fix = "Set `user`."
            if definition.made_by:
                user = "ContainerUser" if definition.windows is True else "1000"
                fix = f'Give it `"container_args": {{"user": "{user}"}}`, or another user that its image can run as.'
            yield Finding(
                f"names no unprivileged user, so a flaw in it may hand over the whole container. {fix}",
                container.name,
            )


@rule(
    "ecs-efs-encryption",
    "Traffic to EFS volumes is encrypted.",
    TaskDefinition,
    controls=("ECS.18",),
    steps="Set `transitEncryption` to ENABLED on each EFS volume. The argument `volumes` of a steady-ecs "
    "component always does.",
)
def efs_encryption(definition: TaskDefinition, _: Stack) -> Verdicts:
    fix = "Set `transitEncryption` to ENABLED."
    if definition.made_by:  # The argument `volumes` always encrypts, so this volume was passed through.
        fix = (
            'In `task_definition_args`, give its efs_volume_configuration `"transit_encryption": "ENABLED"`.'
        )
    for volume in definition.unencrypted_volumes:
        yield Finding(
            f"mounts {shown(volume)} without TLS, so its files cross the network in the clear. {fix}"
        )


@rule(
    "ecs-platform-version",
    "A Fargate service runs the latest platform version.",
    Service,
    also_reads=(TaskDefinition,),
    controls=("ECS.10",),
    steps="Set `platformVersion` to LATEST, or leave it out. In a `steady_ecs.Service` it is in "
    "`service_args`.",
)
def platform_version(service: Service, stack: Stack) -> Verdicts:
    version = service.placement.platform_version
    if version not in _OLD_PLATFORMS:
        return
    # 1.0.0 is the oldest version for Linux and the latest for Windows.
    if version != "1.0.0" or any(each.windows is False for each in stack.task_definitions(service)):
        fix = (
            '`service_args={"platform_version": "LATEST"}`'
            if service.made_by
            else "`platformVersion` to LATEST"
        )
        yield Finding(f"is on an old Fargate platform, so it misses kernel and runtime fixes. Set {fix}.")


@rule(
    "ecs-container-insights",
    "A cluster has Container Insights.",
    Cluster,
    controls=("ECS.12",),
    steps="Set the cluster's setting `containerInsights` to enabled or enhanced.",
)
def container_insights(cluster: Cluster, _: Stack) -> Verdicts:
    if cluster.insights is False:
        yield Finding(
            "does not turn on Container Insights, so there are no task counts or task metrics to alarm on. "
            "Set `containerInsights` to enabled or enhanced."
        )


@rule(
    "ecs-termination-protection",
    "Scaling in spares hosts that run tasks.",
    CapacityProvider,
    controls=("ECS.19",),
    steps="Protect the Auto Scaling group's instances from scale-in. Then turn on the capacity provider's "
    "managed scaling, and set `managedTerminationProtection` to ENABLED.",
)
def termination_protection(provider: CapacityProvider, _: Stack) -> Verdicts:
    if provider.protects_instances is False:
        yield Finding(
            "lets its Auto Scaling group terminate hosts that run tasks, so scaling in can drop requests. "
            "Set `managedTerminationProtection` to ENABLED, with managed scaling."
        )


@rule(
    "ecs-tagged",
    "Services, clusters, task definitions and public repositories have tags.",
    Service,
    Cluster,
    TaskDefinition,
    PublicRepository,
    controls=("ECS.13", "ECS.14", "ECS.15", "ECR.4"),
    steps="Set `tags` on the resource or component, or `defaultTags` on the provider.",
)
def tagged(resource: Tagged, _: Stack) -> Verdicts:
    if resource.tagged is False:
        fix = "Set `tags`, or `defaultTags` on the provider."
        if resource.made_by:
            fix = 'Set `tags={"team": "yours"}`, or default tags on the provider.'
        yield Finding(f"has no tags, so neither its owner nor its cost can be traced. {fix}")
