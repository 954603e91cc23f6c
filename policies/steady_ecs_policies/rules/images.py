"""Rules on whether the image that runs is the intended one, and can be pulled again."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pulumi_policy import Severity

from steady_ecs.errors import InputError
from steady_ecs.model import keep_tags, lifecycle
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.lifecycle_policy import Policy, parse_policy
from steady_ecs.text import shown
from steady_ecs_policies.model import (
    Container,
    Host,
    LifecyclePolicy,
    Repository,
    Resource,
    Service,
    TaskDefinition,
    TaskSet,
)
from steady_ecs_policies.rule import Finding, Undecided, Verdicts, rule
from steady_ecs_policies.stack import Stack
from steady_ecs_policies.tags import matches_only_attachments
from steady_ecs_policies.values import UNKNOWN

_MOVES = "so the same revision can start different code tomorrow"
_PIN = "Pin it as repository@sha256:<digest>, as `steady_ecs.Service` and `steady_ecs.Image` do"
_FOLLOW = '`"image_mode": "follow"`'

# The agent's variable, in a shell or PowerShell script, and Bottlerocket's setting.
_PULL_BEHAVIOR = re.compile(r"""(?:ECS_IMAGE_PULL_BEHAVIOR|image-pull-behavior)["'\\\s=,:]+([\w$-]+)""")
_JOINS_CLUSTER = re.compile(r"ECS_CLUSTER|Initialize-ECSAgent|\[settings\.ecs\]")


@rule(
    "ecs-pinned-images",
    "An image is pinned by digest, or its tag is immutable in a repository of this stack.",
    TaskDefinition,
    mandatory=True,
    also_reads=(Repository, Service, TaskSet),
    severity=Severity.HIGH,
    steps="Name the image as repository@sha256:<digest>, or take it from a repository of this stack whose "
    "tags are immutable. In a steady-ecs component, every `image_mode` but 'floating' pins it.",
)
def pinned_images(definition: TaskDefinition, stack: Stack) -> Verdicts:
    if definition.unreadable:
        yield Finding(
            "has container definitions that cannot be read, so no image can be checked. "
            "Give a JSON list of container objects, of at most 1 MiB."
        )
    if definition.partly_unknown:
        yield Undecided("the container definitions")
    for container in definition.containers:
        if container.image is None:
            yield Finding(f"has no valid image reference, so no task can start. {_PIN}.", container.name)
        elif container.image is UNKNOWN:
            yield Undecided(f"the image of {shown(container.name)}", container.name)
        elif definition.steady and container.pipeline_owned:
            continue  # The template keeps a tag only while the repository is empty, and then no task starts.
        elif not container.image.digest:
            yield from _judge_tag(container.name, container.image, definition, stack)


def _judge_tag(container: str, image: Reference, definition: TaskDefinition, stack: Stack) -> Verdicts:
    repository = stack.repository(image.ecr) if image.ecr else None
    pin = f"Give it {_FOLLOW}" if definition.made_by else _PIN
    if image.ecr is None:
        yield Finding(f"runs a tag that its registry can move, {_MOVES}. {pin}.", container)
    elif repository is None:
        # The repository may still be declared. A revision does no harm until a service runs it.
        if stack.complete or stack.is_deployed(definition):
            yield Finding(
                f"runs a tag of a repository that this stack has not declared, {_MOVES}. {pin}; or, if the "
                "repository is in this stack, build the image's name from its URL output.",
                container,
            )
    elif repository is UNKNOWN or (moves := repository.lets_move(image.version)) is UNKNOWN:
        yield Undecided(f"whether the tag of {shown(container)} can move", container)
    elif moves:
        yield Finding(
            f"runs a tag that repository {shown(repository.name)} lets move, {_MOVES}. {pin}; or make the "
            "tag immutable.",
            container,
        )


@rule(
    "ecr-lifecycle-keeps-images",
    "No lifecycle rule can expire or archive an image that a service runs.",
    Service,
    TaskSet,
    mandatory=True,
    also_reads=(LifecyclePolicy, Repository, TaskDefinition),
    severity=Severity.HIGH,
    steps="Narrow the lifecycle rule so that it cannot select what runs. Or use a `steady_ecs.Repository`, "
    "whose first rule spares the images that a `steady_ecs.Service` has tagged.",
)
def lifecycle_keeps_images(service: Service | TaskSet, stack: Stack) -> Verdicts:
    for definition in stack.task_definitions(service):
        for container in definition.containers:
            image = container.image
            if not isinstance(image, Reference) or image.ecr is None:
                continue
            if repository := stack.repository_or_assumed(image.ecr):
                yield from _judge_lifecycle(service, container, image, repository, stack)


def _judge_lifecycle(
    service: Service | TaskSet, container: Container, image: Reference, repository: Repository, stack: Stack
) -> Verdicts:
    declared = [(each, each.text) for each in stack.lifecycle_policies(repository)]
    for owner, text in [(repository, repository.lifecycle), *declared]:
        where = f"the lifecycle policy in {shown(owner.name)}"
        if text is UNKNOWN:
            yield Undecided(where, container.name)
            continue
        try:
            policy = parse_policy(text or None)
        except InputError:
            problem = f"depends on {where}, which is not valid and so cannot be shown to be safe. Correct it."
            yield Finding(problem, container.name, owner)
            continue
        kept = isinstance(service, Service) and service.keeps_images and not container.follows_tag
        if kept and lifecycle.is_shielded(policy):
            continue
        states = _tags_with_keep_tag(policy) if kept else _possible_tags(policy, container, image, repository)
        if threat := next(filter(None, (lifecycle.threat(policy, tags) for tags in states)), None):
            yield Finding(
                f"can lose its image to {threat} of {where}, and then no task can be replaced or added. "
                + (_keep_and_shield(service, container, policy) or _lifecycle_fix(image, owner)),
                container.name,
                owner,
            )


def _tags_of_each_rule(policy: Policy) -> Iterator[list[str]]:
    """Tags to try for an image whose own are unknown: a set for each rule, and one that only '*' matches."""
    for each in policy.rules:
        if each.tag_status == "tagged":
            patterns = (*each.patterns, *(f"{prefix}*" for prefix in each.prefixes))
            if not any(map(matches_only_attachments, patterns)):
                # '~' is in no tag, so it matches no rule by accident.
                yield [pattern.replace("*", "~") for pattern in patterns]
    yield ["~"]


def _tags_with_keep_tag(policy: Policy) -> Iterator[list[str]]:
    return ([*tags, f"{keep_tags.PREFIX}~"] for tags in _tags_of_each_rule(policy))


def _possible_tags(
    policy: Policy, container: Container, image: Reference, repository: Repository
) -> Iterator[list[str]]:
    if image.tagged is None:
        yield []
        yield from _tags_of_each_rule(policy)
        return
    tag = image.tag or "latest"
    yield [tag]
    # ECS stays on the digest that it first resolved, which is left untagged when the tag moves on.
    if repository.lets_move(tag) is True and (image.digest or not container.follows_tag):
        yield []


def _keep_and_shield(service: Service | TaskSet, container: Container, policy: Policy) -> str:
    """What a `steady_ecs.Service` lacks for its keep-tags to protect the image. Empty for anything else."""
    if not (isinstance(service, Service) and service.steady):
        return ""
    lacking = {
        "Set `keep_images=True`.": not service.keeps_images,
        f"Give the container {_FOLLOW}.": container.follows_tag,
        f"Put first a rule for the tag prefix {keep_tags.PREFIX!r} with a count of {lifecycle.SHIELD_COUNT}, as "
        "`steady_ecs.Repository` does.": not lifecycle.is_shielded(policy),
    }
    return " ".join(filter(lacking.get, lacking))


def _lifecycle_fix(image: Reference, owner: Resource) -> str:
    fix = "Narrow the rule, or shield what runs with `steady_ecs.Repository` and the keep-tags of `steady_ecs.Service`."
    if owner.made_by == "Repository":
        fix = "Narrow `retention` or `lifecycle_rules`, or shield what runs with the keep-tags of `steady_ecs.Service`."
    if image.tagged is None:
        fix += " A digest alone may have any tags or none: repository:tag@sha256:<digest> says which."
    return fix


@rule(
    "ecs-image-pull-behavior",
    "An EC2 host never starts a stale image from its cache.",
    Host,
    severity=Severity.MEDIUM,
    steps="Set ECS_IMAGE_PULL_BEHAVIOR=always in the ECS agent's configuration, in the host's user data.",
)
def image_pull_behavior(host: Host, _: Stack) -> Verdicts:
    script = "\n".join(line for line in host.user_data.splitlines() if not line.lstrip().startswith("#"))
    settings = _PULL_BEHAVIOR.findall(script)
    behavior = settings[-1] if settings else "default" if _JOINS_CLUSTER.search(script) else None
    fix = "Set ECS_IMAGE_PULL_BEHAVIOR=always."
    if behavior in ("once", "prefer-cached"):
        yield Finding(f"prefers cached images, so a host can run old code under a tag that has moved. {fix}")
    elif behavior == "default":
        yield Finding(
            f"lets a host fall back on its cache when a pull fails, so it can run old code unnoticed. {fix}"
        )
