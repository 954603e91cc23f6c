"""What a task needs before its containers start: secrets, log groups and images."""

from __future__ import annotations

import re
from dataclasses import replace

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecr import pull_through
from steady_ecs_sandbox.ecr.state import HOST
from steady_ecs_sandbox.ecs import logs, placement
from steady_ecs_sandbox.ecs.state import Container, Task
from steady_ecs_sandbox.images import BEHAVIOURS, Behaviour, Reference, digest_of
from steady_ecs_sandbox.protocol import Json
from steady_ecs_sandbox.world import World

GUARDDUTY = "aws-guardduty-agent"


class StartError(Exception):
    """Its text is the task's stop reason."""


def override_of(task: Task, container: Container) -> Json:
    overrides = task.fields["overrides"].get("containerOverrides", [])
    return next((override for override in overrides if override.get("name") == container.fields["name"]), {})


def is_guardduty(container: Container) -> bool:
    return f"/{GUARDDUTY}-fargate:" in container.fields["image"]


def prepare(task: Task, container: Container) -> None:
    """Raises StartError if the container cannot start."""
    region, faults = task.cluster.region, task.cluster.region.world.faults.ecs
    if is_guardduty(container):
        if faults.guardduty == "denied":
            raise _denied(task, container.fields["image"])
        return
    for failure in faults.start_failures:
        if failure.times != 0 and failure.image in container.fields["image"]:
            failure.times = failure.times and failure.times - 1
            raise StartError(failure.reason) if failure.reason else _denied(task, container.fields["image"])
    for secret in container.definition.get("secrets", []):
        if not moto_backends.secret_exists(region, source := secret["valueFrom"]):
            detail = (
                f"unable to retrieve secret from asm: failed to fetch secret {source} from secrets manager: "
                "ResourceNotFoundException: Secrets Manager can't find the specified secret."
                if ":secretsmanager:" in source
                else f"unable to retrieve secrets from ssm: invalid ssm parameters: {source}"
            )
            raise StartError(
                "ResourceInitializationError: unable to pull secrets or registry auth: "
                f"execution resource retrieval failed: {detail}"
            )
    if problem := logs.start_problem(task, container):
        raise StartError(problem)
    digest = _pull(task, container)
    if not region.world.faults.ecs.no_digests:
        container.fields["imageDigest"] = digest
    container.behaviour = _configured(
        task, container, region.world.images.behaviours.get(digest, Behaviour())
    )
    if task.host and task.host.instance_id in region.world.faults.ecs.bad_hosts:
        raise StartError("CannotStartContainerError: Error response from daemon: no space left on device")


def _cannot_pull(detail: str) -> StartError:
    return StartError(f"CannotPullContainerError: pull image manifest has been retried 5 time(s): {detail}")


def _denied(task: Task, image: str) -> StartError:
    reference, account = Reference.parse(image), task.cluster.region.account
    host, _, name = reference.repository.partition("/")
    if task.host is None:
        return StartError(
            "CannotPullContainerError: pull image manifest has been retried 1 time(s): failed to resolve ref "
            f"{image}: unexpected status from HEAD request to https://{host}/v2/{name}/manifests/"
            f"{reference.digest or reference.tag}: 403 Forbidden"
        )
    role = task.definition.get("executionRoleArn", "ecsInstanceRole").rpartition("/")[2]
    return StartError(
        "CannotPullContainerError: The task can\u2019t pull the image. Check that the role has the permissions "
        "to pull images from the registry. Error response from daemon: pull access denied for "
        f"{reference.repository}, repository does not exist or may require 'docker login': denied: User: "
        f"arn:aws:sts::{account}:assumed-role/{role}/{task.id} is not authorized to perform: "
        f"ecr:BatchGetImage on resource: {task.cluster.region.arn('ecr', f'repository/{name}')} because no "
        "identity-based policy allows the ecr:BatchGetImage action"
    )


def _pull(task: Task, container: Container) -> str:
    world, host = task.cluster.region.world, task.host
    name, image = container.fields["name"], container.fields["image"]
    reference = Reference.parse(image)
    if host and host.instance_id in world.faults.ecs.stale_hosts:
        cached = host.cache.get(image)
        if not reference.digest:
            cached = world.faults.ecs.stale_hosts[host.instance_id] or cached
        if not cached:
            raise _cannot_pull(f"failed to resolve ref {image}: i/o timeout")
        return cached
    consistent = task.deployment and container.definition.get("versionConsistency") != "disabled"
    held = task.deployment.digests if task.deployment and consistent else {}
    digest = _resolve(world, reference._replace(digest=reference.digest or held.get(name)))
    architecture = host.architecture if host else placement.architecture(task.definition)
    if architecture not in world.images.architectures.get(digest, {architecture}):
        raise _cannot_pull(
            f"image Manifest does not contain descriptor matching platform 'linux/{architecture}'"
        )
    held[name] = digest
    if host:
        host.cache[image] = digest
    return digest


def _resolve(world: World, reference: Reference) -> str:
    host, _, name = reference.repository.partition("/")
    asked = reference.repository + (f"@{reference.digest}" if reference.digest else f":{reference.tag}")
    if match := HOST.fullmatch(host):
        registry = world.region(match[1], match[2])
        repository = registry.repositories.get(name)
        image = repository.find(reference.tag, reference.digest) if repository else None
        image = image or pull_through.pull(registry, name, reference.tag, reference.digest)
        if image and not image.archived_at:
            image.pulled_at = world.timeline.stamp()
            return image.digest
    elif host != world.registry.host:
        # Other registries are never contacted.
        return reference.digest or digest_of(asked.encode())
    elif world.registry.down:
        raise _cannot_pull(f"failed to resolve ref {asked}: unexpected status: 503 Service Unavailable")
    elif manifest := world.registry.find(name, reference.digest or reference.tag or ""):
        return manifest.digest
    raise _cannot_pull(f"failed to resolve ref {asked}: {asked}: not found")


def _configured(task: Task, container: Container, behaviour: Behaviour) -> Behaviour:
    """A variable or a command can change what the image does."""
    override = override_of(task, container)
    listed = [*container.definition["environment"], *override.get("environment", [])]
    variables = {variable.get("name"): variable.get("value", "") for variable in listed}
    if variables.get("SANDBOX_BEHAVIOUR") in BEHAVIOURS:
        behaviour = Behaviour.named(variables["SANDBOX_BEHAVIOUR"])
    command = " ".join(override.get("command") or container.definition.get("command", []))
    if match := re.search(r"^false$|\bexit ([1-9]\d*)$", command):
        behaviour = replace(Behaviour.named("crash"), exit_code=int(match[1] or 1))
    return behaviour
