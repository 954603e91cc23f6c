"""The Pulumi program that takes over a running service."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from steady_ecs.adopt import to_arguments
from steady_ecs.adopt.bounds import shortened
from steady_ecs.adopt.codegen import Call, Commented, service_program
from steady_ecs.adopt.likely_secrets import Secrets
from steady_ecs.adopt.to_arguments import Arguments
from steady_ecs.aws import lookups
from steady_ecs.errors import InputError, RefusedError, RemoteError
from steady_ecs.model.checks import deadlock_problem
from steady_ecs.model.diff import differences
from steady_ecs.model.fields import SERVICE
from steady_ecs.model.hold import check_can_tag
from steady_ecs.model.identity import Arn
from steady_ecs.model.names import TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.ownership import Ownership, take_pipeline_fields
from steady_ecs.model.revision import (
    Definition,
    Revision,
    containers_of,
    image_of,
    set_variables,
    users_own,
    variables_of,
)
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import settings_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import read_live
from steady_ecs.text import shown

_SERVICE_TYPE = "aws:ecs/service:Service::"


@dataclass(frozen=True)
class Adoption:
    program: str
    notes: tuple[str, ...]
    config_commands: tuple[str, ...]
    """Shell commands that put the program's secrets into the stack's config."""


def adopt(
    context: Context,
    live: Live,
    *,
    pipeline: Collection[str] = (),
    pipeline_env: Sequence[str] = (),
    urn: str | None = None,
    profile: str | None = None,
) -> Adoption:
    """Writes the program, and changes nothing. `urn` names the service in the stack, if it is there already."""
    if urn is not None and not (urn.startswith("urn:pulumi:") and _SERVICE_TYPE in urn):
        raise InputError(
            f"{shown(urn)} is not the URN of an aws.ecs.Service. See `pulumi stack --show-urns`."
        )
    service, revision = live.service, _adoptable_revision(live)
    secrets = Secrets(
        service.id.name, ["--region", service.id.region, *(["--profile", profile] if profile else [])]
    )
    task = _task_arguments(live, revision, secrets, pipeline, pipeline_env)
    task |= {key: _role_arn(context, service, task[key]) for key in to_arguments.ROLES if task[key]}
    _refuse_other_rollout(live, revision, pipeline, pipeline_env)
    notes = [*_notes(service, revision), *_lock_images(live, task["containers"])]
    arguments: Arguments = {"cluster": service.described["clusterArn"], "service_name": service.id.name}
    if urn is None:
        arguments["import_existing"] = Commented(True, "Remove this after the first `pulumi up`.")
    else:
        arguments["cluster"] = Commented(
            arguments["cluster"], "If the old resource had the cluster's name here, write the name."
        )
        arguments["opts"] = Call("moved_from", urn)
    arguments |= to_arguments.service_arguments(service) | task
    others = _service_args(service, secrets, notes)
    arguments |= to_arguments.take_arguments(others, SERVICE)
    if others:
        arguments["service_args"] = others
    if _is_autoscaled(context, service, notes):
        arguments["desired_count"] = Commented(service.desired_count, "The autoscaler's count always wins.")
    program = service_program(service.id.name, arguments, reads_config=bool(secrets.commands))
    return Adoption(program, tuple(map(shortened, notes)), tuple(secrets.commands.values()))


def claim(
    context: Context, cluster: str, name: str, template_family: str, others: Mapping[str, str] | None = None
) -> None:
    """Give the service the tags that `Service` declares, so that the import finds no difference."""
    service = read_live(context.ecs, cluster, name).service
    check_can_tag(service.arn, "be imported")
    if (other := service.tags.get(TEMPLATE_TAG, template_family)) != template_family:
        raise RefusedError(
            f"{service.id} is already managed by steady-ecs, with the template {shown(other)}. "
            f"Take it out of that stack and remove its tag {TEMPLATE_TAG}, then run this again."
        )
    context.ecs.tag(
        f"tag service {service.id}", service.arn, {TEMPLATE_TAG: template_family, **(others or {})}
    )


def _refusal(service: ServiceView, reason: str) -> RefusedError:
    return RefusedError(f"{service.id} cannot be adopted as it is: {shortened(reason)}")


def _adoptable_revision(live: Live) -> Revision:
    service, revision = live.service, live.release
    if service.controller == "EXTERNAL":
        raise _refusal(
            service, "an external controller keeps its settings in task sets, which cannot be imported."
        )
    if service.described.get("resourceManagementType") == "ECS":
        raise _refusal(service, "ECS manages it in Express Mode, and would go on changing it.")
    check_can_tag(service.arn, "be adopted")
    if revision is None:
        raise _refusal(service, "none of its deployments has completed. Run this again when one has.")
    if revision.family.endswith(TEMPLATE_SUFFIX):
        raise _refusal(
            service, f"its family ends in {TEMPLATE_SUFFIX!r}, which is reserved. Deploy it in another."
        )
    count = service.desired_count
    is_replica = service.controller == "ECS" and not service.is_daemon
    if is_replica and (problem := deadlock_problem(range(count, count + 1), *service.percentages)):
        raise _refusal(service, problem)
    return revision


def _task_arguments(
    live: Live, revision: Revision, secrets: Secrets, pipeline: Collection[str], pipeline_env: Sequence[str]
) -> Arguments:
    service = live.service
    source = ["describe-task-definition", "--task-definition", revision.arn]
    hidden = secrets.hide(_without_repeated_variables(revision), source, "taskDefinition")
    launch_type = to_arguments.launch_type_of(service, revision.definition)
    try:
        for container in revision.containers.values():
            image_of(container)
        task = to_arguments.task_arguments(
            hidden, launch_type=launch_type, pipeline=pipeline, pipeline_env=pipeline_env
        )
    except InputError as error:
        if error.path.startswith("pipeline"):
            raise InputError(error.problem, path=f"--{error.path.replace('_', '-')}") from None
        raise _refusal(service, f"in {revision.name}, {error}") from None
    if not revision.definition.get("networkMode"):
        task["network_mode"] = "default"  # The hosts may run Windows, which the revision need not say.
    usual = {"launch_type": "FARGATE", "network_mode": "awsvpc"}
    return {key: value for key, value in task.items() if key not in usual or usual[key] != value}


def _without_repeated_variables(revision: Revision) -> Definition:
    """ECS registers a variable twice without complaint, and a container has only one value for it."""
    definition = revision.copy()
    for container in containers_of(definition).values():
        set_variables(container, variables_of(container))
    return definition


def _role_arn(context: Context, service: ServiceView, role: str) -> str:
    """The ARN of a role that the revision may give by name."""
    if Arn.parse(role):
        return role
    found = lookups.role(context.aws, role, deadline=0)
    if found is None:
        raise _refusal(service, f"its role {shown(role)} does not exist, so no new task can start.")
    return str(found["Arn"])


def _refuse_other_rollout(
    live: Live, revision: Revision, pipeline: Collection[str], pipeline_env: Sequence[str]
) -> None:
    """Refuses during a deployment that changes more than the pipeline owns: `up` would undo or repeat it."""
    service, primary = live.service, live.service.primary
    if primary is None or primary.id == live.deployment_id:
        return
    coming = live.coming
    if coming is None or coming.revision is None:
        raise _refusal(
            service, f"deployment {primary.id} failed and was not rolled back. Deploy a good revision."
        )
    expected = revision.copy()
    for name, container in containers_of(expected).items():
        if name in pipeline and name in coming.released:
            take_pipeline_fields(container, coming.released[name], Ownership("pipeline", tuple(pipeline_env)))
    changed = [found.field for found in differences(expected, coming.revision.definition)]
    if changed or coming.revision.arn == revision.arn:
        what = ", ".join(changed) or "the service's settings or its images"
        raise _refusal(
            service,
            f"deployment {primary.id} is changing {what}, which the program would own. "
            "Run this again when it has ended.",
        )


def _lock_images(live: Live, containers: dict[str, Arguments]) -> Iterator[str]:
    """Locks each container without a mode to the digest that it runs, in place. Yields notes."""
    for name, arguments in containers.items():
        if arguments.get("image_mode") == "floating":
            yield f"{name} has versionConsistency disabled, so it stays floating: to lock it is to deploy it."
        if "image_mode" in arguments:
            continue
        running = live.running(name)
        if len(running) > 1:
            raise _refusal(
                live.service,
                f"its tasks run {len(running)} different images as {name}, so there is none to lock. "
                "Force a new deployment, or give that container to the pipeline.",
            )
        image = arguments.pop("image")
        if not running:
            yield (
                f"ECS reports no digest for {name}. The first `pulumi up` locks what {image} names then, "
                "and deploys that."
            )
        elif "@" not in image:
            yield (
                f"{name} is locked to what runs, but the live revision names {image} until steady-ecs next "
                "deploys. Another tool's deployment before then resolves that tag again."
            )
            image = Commented(image, f"Runs {live.digest(name)}")
        containers[name] = {"image": image, "image_mode": "locked", **arguments}


def _service_args(service: ServiceView, secrets: Secrets, notes: list[str]) -> Arguments:
    source = ["describe-services", "--cluster", service.id.cluster, "--services", service.id.name]
    settings = {key: value for key, value in settings_of(service).items() if key not in service.described}
    lost: list[str] = []
    found = to_arguments.passed_through(
        service, secrets.hide(settings, source, "services[0].deployments[0]"), lost
    )
    notes += [
        f"pulumi-aws has no argument for {path}. A later change to the service may reset it." for path in lost
    ]
    return found


def _is_autoscaled(context: Context, service: ServiceView, notes: list[str]) -> bool:
    try:
        scaled = lookups.scalable_target(context.aws, service.id.cluster, service.id.name) is not None
    except RemoteError as error:
        notes.append(f"Whether an autoscaler sets the count is unknown. {error}")
        return False
    if scaled:
        notes.append("The autoscaler and its policies are not part of the program, and stay as they are.")
    return scaled


def _notes(service: ServiceView, revision: Revision) -> Iterator[str]:
    if stack := service.tags.get("aws:cloudformation:stack-name"):
        yield (
            f"CloudFormation stack {stack} manages this service. First give the service and its task definition "
            "DeletionPolicy: Retain, update that stack, then remove both from it. Do not delete that stack: the "
            "service goes on using its roles, log group, security groups, target groups and listener rules. "
            "Retain those too, or move the program to its own first."
        )
    if "copilot-application" in service.tags:
        yield (
            "Copilot made this service. `copilot svc delete` deletes its roles and routes, and if it is the last one "
            "to use them, the environment's load balancer, NAT gateways and EFS file system too. Copilot's stacks "
            "retain nothing, so move the program to resources of its own before you delete them."
        )
    if TEMPLATE_TAG in service.tags:
        yield "A steady-ecs stack already manages this service, or did. Two stacks must not."
    if service.hold is not None:
        yield f"The service is on hold, and stays so: {service.hold}"
    if not revision.active:
        yield f"{revision.name} is deregistered. It goes on running, and the next change registers a new revision."
    for name, container in revision.containers.items():
        last = variables_of(container)
        entries = filter(None, container.get("environment") or [])
        if repeated := sorted(
            {each["name"] for each in entries if each.get("value", "") != last[each["name"]]}
        ):
            yield f"{name} has several values for {', '.join(repeated)}. The program keeps the last of each."
    tags = users_own(service.tags)
    if other := sorted(key for key, value in revision.user_tags.items() if tags.get(key) != value):
        yield (
            f"Later revisions get the service's tags, not these of {revision.name}: {', '.join(other)}. "
            "To keep them, add them to `tags` after the first `pulumi up`."
        )
    role = service.described.get("roleArn", "")
    if role and "/aws-service-role/" not in role:
        yield f"The service keeps its load balancer role {role}. A replacement would use ECS's service-linked role."
