"""What RegisterTaskDefinition refuses in a task as a whole. Each check runs as soon as its values are known."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model.fields import TASK, Field
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.resources.arguments import ContainerArgs, TaskDefinitionArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.field_rules import NOT_ON_FARGATE, check_field, path_of
from steady_ecs.resources.base.outputs import is_deferred, is_pending
from steady_ecs.resources.base.rules import check_among, field_of
from steady_ecs.resources.base.tags import check_tags
from steady_ecs.resources.container import checks as container_checks
from steady_ecs.resources.container import definition as containers
from steady_ecs.resources.container.checks import CheckedContainer, TaskFacts

_NETWORK_MODES = {
    "FARGATE": ("Fargate", ("awsvpc",)),
    "MANAGED_INSTANCES": ("Managed Instances", ("awsvpc", "host")),
    "EXTERNAL": ("An external host", ("bridge", "host", "none", "default")),
}
# These often hold an Output that a preview lacks. The checks do not read their values, so need not wait for them.
_UNCHECKED = ("command", "entry_point", "image", "registry_login", "repository_credentials")
_ONLY_NAMES_CHECKED = ("docker_labels", "environment", "secrets")
_STATEMENT_KEYS = (("Effect",), ("Action", "NotAction"), ("Resource", "NotResource"))


def check_arguments(args: TaskDefinitionArgs, launch_type: str, network_mode: str) -> None:
    """The checks that need no Output."""
    label, modes = _NETWORK_MODES.get(launch_type, ("", (network_mode,)))
    if network_mode not in modes:
        raise InputError(
            f"{label} has no {network_mode!r} mode. Use {' or '.join(map(repr, modes[:2]))}, or launch_type 'EC2'.",
            path="network_mode",
        )
    for given, extra in (
        ("task_role", "task_role_statements"),
        ("execution_role", "execution_role_statements"),
        ("log_group", "log_retention_days"),
    ):
        if given in args and extra in args:
            raise InputError(f"a given {given} is never modified. Leave out one of the two.", path=extra)
    if args.get("execution_role") is False:
        _check_needs_no_role(args, launch_type)


def _check_statements(checker: Checker, path: str, given: Any) -> None:
    """Takes a list or one statement. It reads only keys, so it does not wait for the Outputs inside a statement."""
    if is_deferred(given):
        checker.when_known(_check_statements, checker, path, given)
    elif isinstance(given, list):
        for index, statement in enumerate(given):
            _check_statements(checker, f"{path}[{index}]", statement)
    elif missing := [keys[0] for keys in _STATEMENT_KEYS if all(given.get(key) is None for key in keys)]:
        raise InputError(
            f"lacks {' and '.join(missing)}. Write it in IAM's JSON form, not in that of get_policy_document: "
            '{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": [arn]}.',
            path=path,
        )


def check_task(
    checker: Checker, args: TaskDefinitionArgs, fields: Mapping[str, Any], network_mode: str
) -> list[Input[CheckedContainer]]:
    """Checks `fields`, the arguments of `aws.ecs.TaskDefinition`, and the containers, which it returns."""
    for key in ("task_role_statements", "execution_role_statements"):
        _check_statements(checker, key, args.get(key, []))
    required = fields["requires_compatibilities"]
    on_fargate = (
        args.get("launch_type", "FARGATE") == "FARGATE" if is_pending(required) else "FARGATE" in required
    )
    task = TaskFacts(on_fargate, network_mode, _volume_names(fields.get("volumes")))
    declared = [
        checker.when_known(_checked_container, task, name, list(given), _checked_part(given))
        for name, given in args["containers"].items()
    ]
    checker.when_known(container_checks.check_together, task, declared)
    for field in TASK:
        if field.provider_name in fields and field.name != "volumes":
            path = path_of(field, args, "task_definition_args")
            checker.when_known(_check_field, task, field, path, fields[field.provider_name])
    checker.when_known(_check_pid_mode, task, fields.get("pid_mode"))
    checker.when_known(_check_proxy, task, list(args["containers"]), fields.get("proxy_configuration"))
    volumes = fields.get("volumes")
    path = "volumes" if args.get("volumes") else "task_definition_args.volumes"
    for volume in volumes if isinstance(volumes, list) else ():
        checker.when_known(_check_volume, task, path, volume)
    if task.volumes and len(set(task.volumes)) < len(task.volumes):
        raise InputError("two volumes have the same name. Give each its own.", path=path)
    check_tags(checker, args.get("tags", {}))
    return declared


def _checked_part(given: ContainerArgs) -> dict[str, Any]:
    """The container's arguments without the values that no check reads."""
    kept: dict[str, Any] = {key: value for key, value in given.items() if key not in _UNCHECKED}
    for key in _ONLY_NAMES_CHECKED:
        if isinstance(named := kept.pop(key, None), Mapping):
            kept[key] = dict.fromkeys(named, "")
    if "firelens" in kept:
        kept["firelens"] = {}
    if is_pending(kept.get("health_check", {}).get("command")):
        kept["health_check"] = {**kept["health_check"], "command": "true"}
    return kept


def _checked_container(
    task: TaskFacts, name: str, keys: list[str], known: Mapping[str, Any]
) -> CheckedContainer:
    container = CheckedContainer(containers.definition(name, known), keys)
    container_checks.check_one(task, container)
    return container


def _volume_names(volumes: Any) -> list[str] | None:
    if volumes is None:
        return []
    names = [field_of(volume, "name") for volume in volumes] if isinstance(volumes, list) else [None]
    return [str(name) for name in names] if all(isinstance(name, str) for name in names) else None


def _check_field(task: TaskFacts, field: Field, path: str, value: Any) -> None:
    if field.name == "ephemeralStorage" and value:
        if not task.on_fargate:
            raise InputError("only Fargate tasks have a disk of their own. Leave it out.", path=path)
        if not isinstance(value := field_of(value, "size_in_gib"), int | float):
            raise InputError(
                "needs a number in size_in_gib. Use the argument ephemeral_storage instead.", path=path
            )
    check_field(task, field, path, value)


def _check_pid_mode(task: TaskFacts, mode: str | None) -> None:
    if task.on_fargate and mode == "host":
        raise InputError(NOT_ON_FARGATE, path="task_definition_args.pid_mode")


def _check_proxy(task: TaskFacts, containers: Collection[str], proxy: Any) -> None:
    path = "task_definition_args.proxy_configuration"
    if proxy:
        if task.network_mode != "awsvpc":
            raise InputError("needs network_mode 'awsvpc'.", path=path)
        check_among("container", str(field_of(proxy, "container_name")), containers, path)


def _check_volume(task: TaskFacts, path: str, volume: Any) -> None:
    path = f"{path}.{field_of(volume, 'name')}"
    for key in ("host_path", "docker_volume_configuration"):
        if task.on_fargate and field_of(volume, key):
            raise InputError(NOT_ON_FARGATE, path=f"{path}.{key}")
    efs, path = field_of(volume, "efs_volume_configuration"), f"{path}.efs_volume_configuration"
    access = field_of(efs, "authorization_config")
    access_point = field_of(access, "access_point_id")
    encrypts = (
        access_point or field_of(access, "iam") == "ENABLED" or field_of(efs, "transit_encryption_port")
    )
    if encrypts and field_of(efs, "transit_encryption") != "ENABLED":
        raise InputError("IAM, an access point and a port each need transit_encryption 'ENABLED'.", path=path)
    if access_point and field_of(efs, "root_directory") not in (None, "", "/"):
        raise InputError("an access point has its own root. Leave out root_directory.", path=path)


def _check_needs_no_role(args: TaskDefinitionArgs, launch_type: str) -> None:
    for name, container in args["containers"].items():
        logging = field_of(container.get("container_args"), "log_configuration")
        to_log_group = args.get("log_group") is not False and logging is None and "firelens" not in container
        driver = field_of(logging, "log_driver")
        needs = {
            "read its secrets": bool(container.get("secrets")),
            "log in to its registry": "repository_credentials" in container,
            "write its logs from Fargate": launch_type == "FARGATE" and (to_log_group or driver == "awslogs"),
        }
        for purpose, is_needed in needs.items():
            if is_needed:
                raise _needs_role(name, purpose)


def check_pulls_without_role(images: Mapping[str, str]) -> None:
    for name, image in images.items():
        if parse_reference(image).ecr:
            raise _needs_role(name, "pull from ECR on Fargate")


def _needs_role(container: str, purpose: str) -> InputError:
    return InputError(
        f"container {container!r} needs one to {purpose}. Give a role's ARN, or leave it out.",
        path="execution_role",
    )
