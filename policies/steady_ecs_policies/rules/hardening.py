"""The ECS controls of AWS Security Hub that inputs can answer."""

from __future__ import annotations

import re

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


@rule("ecs-no-plain-secrets", "Secrets are not passed as plain variables.", TaskDefinition)
def no_plain_secrets(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        names = [n for n, value in container.environment if n is not UNKNOWN and _holds_secret(n, value)]
        if names:
            # A name that was mistyped as NAME=value holds the value too.
            listed = ", ".join(shown(name.partition("=")[0]) for name in names)
            yield Finding(
                f"seems to have a secret in {listed}, which anyone who may describe task definitions can "
                "read. Move it to `secrets`, from Parameter Store or Secrets Manager.",
                container.name,
            )


@rule("ecs-no-privileged", "No container is privileged.", TaskDefinition)
def no_privileged(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.privileged is True:
            yield Finding(
                "is privileged, so whoever breaks into it is root on the host. Remove `privileged`, and add "
                "only the capabilities that it needs in `linuxParameters`.",
                container.name,
            )


@rule("ecs-no-host-namespaces", "A task shares no namespace with its host.", TaskDefinition)
def no_host_namespaces(definition: TaskDefinition, _: Stack) -> Verdicts:
    for setting in definition.host_namespaces:
        instead = "awsvpc" if setting == "networkMode" else "task"
        yield Finding(
            f"sets `{setting}` to host, so its containers can reach the host's own processes. Use {instead}."
        )


@rule("ecs-no-public-ip", "Tasks get no public IP address.", Service, TaskSet)
def no_public_ip(resource: Service | TaskSet, _: Stack) -> Verdicts:
    if resource.placement.public_ip is True:
        yield Finding(
            "gives its tasks public addresses, so only a security group keeps the internet out. Turn off "
            "`assignPublicIp`, and pull images through a NAT gateway or VPC endpoints."
        )


@rule("ecs-logging", "Every container has a log driver.", TaskDefinition)
def logging(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.logs is False:
            yield Finding(
                "has no log driver, so the reason for a crash is lost with the task. Set `logConfiguration`.",
                container.name,
            )


@rule("ecs-read-only-root", "A Linux container's root file system is read-only.", TaskDefinition)
def read_only_root(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if definition.windows is False and container.read_only is False:
            yield Finding(
                "can write to its root file system, so an intruder can change its programs. Set "
                "`readonlyRootFilesystem`, and mount a volume where it must write.",
                container.name,
            )


@rule("ecs-non-root-user", "A container runs as neither root nor administrator.", TaskDefinition)
def non_root_user(definition: TaskDefinition, _: Stack) -> Verdicts:
    for container in definition.containers:
        if container.user is UNKNOWN:
            continue
        if container.user.partition(":")[0].lower() in ("", "root", "0", "containeradministrator"):
            yield Finding(
                "names no unprivileged user, so a flaw in it may hand over the whole container. Set `user`.",
                container.name,
            )


@rule("ecs-efs-encryption", "Traffic to EFS volumes is encrypted.", TaskDefinition)
def efs_encryption(definition: TaskDefinition, _: Stack) -> Verdicts:
    for volume in definition.unencrypted_volumes:
        yield Finding(
            f"mounts {shown(volume)} without TLS, so its files cross the network in the clear. "
            "Set `transitEncryption` to ENABLED."
        )


@rule(
    "ecs-platform-version",
    "A Fargate service runs the latest platform version.",
    Service,
    also_reads=(TaskDefinition,),
)
def platform_version(service: Service, stack: Stack) -> Verdicts:
    version = service.placement.platform_version
    if version not in _OLD_PLATFORMS:
        return
    # 1.0.0 is the oldest version for Linux and the latest for Windows.
    if version != "1.0.0" or any(each.windows is False for each in stack.task_definitions(service)):
        yield Finding(
            "is on an old Fargate platform, so it misses kernel and runtime fixes. "
            "Set `platformVersion` to LATEST."
        )


@rule("ecs-container-insights", "A cluster has Container Insights.", Cluster)
def container_insights(cluster: Cluster, _: Stack) -> Verdicts:
    if cluster.insights is False:
        yield Finding(
            "does not turn on Container Insights, so there are no task counts or task metrics to alarm on. "
            "Set `containerInsights` to enabled or enhanced."
        )


@rule("ecs-termination-protection", "Scaling in spares hosts that run tasks.", CapacityProvider)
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
)
def tagged(resource: Tagged, _: Stack) -> Verdicts:
    if resource.tagged is False:
        yield Finding(
            "has no tags, so neither its owner nor its cost can be traced. "
            "Set `tags`, or `defaultTags` on the provider."
        )
