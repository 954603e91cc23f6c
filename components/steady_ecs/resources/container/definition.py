"""From a container's arguments to its definition in ECS's JSON. Nothing here sees an Output.

It takes two steps, `without_image` and `with_image`, because the execution role's grants come from the first, and
must not wait for the image's digest.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.shapes import in_api_shape
from steady_ecs.errors import InputError
from steady_ecs.model.fields import CONTAINER, HEALTH_CHECK, PORT, in_api_names
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import IMAGE_VARIABLE, LABEL_PREFIX, OWNERSHIP_LABEL
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Container, set_image, set_variables
from steady_ecs.model.secret_fields import paths_of
from steady_ecs.resources.base.rules import check_name
from steady_ecs.resources.base.secret_arguments import SecretArguments
from steady_ecs.resources.container import ecs_exec, firelens
from steady_ecs.resources.container.secrets import checked_source
from steady_ecs.resources.container.volumes import mounts_of
from steady_ecs.text import shown

MAX_CONTAINERS = 10

_ARGUMENT_ONLY = {field.name: field.argument for field in CONTAINER if field.argument_only}


def check_names(containers: Mapping[str, Any]) -> None:
    if not containers:
        raise InputError(
            'is empty. Give at least one, as in {"app": {"image": "nginx:1.27"}}.', path="containers"
        )
    if len(containers) > MAX_CONTAINERS:
        raise InputError(
            f"has {len(containers)} containers, and ECS allows {MAX_CONTAINERS}.", path="containers"
        )
    for name in containers:
        check_name(name, "containers")


def definition(name: str, args: Mapping[str, Any]) -> Container:
    """What the container's own arguments say, apart from the image. `secrets` are already ARNs or names."""
    path = f"containers.{name}"
    _check_variables(
        args.get("environment", {}), args.get("secrets", {}), args.get("docker_labels", {}), path
    )
    for option, source in args.get("firelens", {}).get("secrets", {}).items():
        checked_source(source, f"{path}.firelens.secrets.{option}")
    passed = _passed_through(args.get("container_args", {}), f"{path}.container_args")
    _check_version_consistency(passed, args.get("image_mode"), path)
    container: Container = (
        {"name": name, "essential": True} | in_api_names(args, CONTAINER) | _converted(args)
    )
    set_variables(container, args.get("environment", {}))
    for field in sorted(container.keys() & passed.keys()):
        raise InputError(
            "is set by another argument too. Keep one; in a loaded file's result, edit this one.",
            path=f"{path}.container_args.{field}",
        )
    if ports := _ports(args, path) + passed.pop("portMappings", []):
        container["portMappings"] = ports
    container |= passed
    # ECS sorts links, and sets a log router's user. The AWS provider would take either for drift.
    if "links" in container:
        container["links"] = sorted(container["links"])
    return {"user": "0"} | container if "firelensConfiguration" in container else container


def without_image(
    name: str,
    args: Mapping[str, Any],
    log_group: str | None,
    region: str | None,
    exec_platform: str | None = None,
) -> Container:
    """`definition`, with the task's default logging. Give the task's platform if it allows ECS Exec."""
    container = definition(name, args)
    if exec_platform is not None:
        container = ecs_exec.prepared(container, exec_platform)
    if log_group is None:
        return container
    options = {"awslogs-group": log_group, "awslogs-region": region, "awslogs-stream-prefix": "ecs"}
    return {"logConfiguration": {"logDriver": "awslogs", "options": options}} | container


def with_image(container: Container, args: Mapping[str, Any], reference: str, digest: str) -> Container:
    """The image is pinned to `digest`, unless that is empty."""
    result, image = dict(container), parse_reference(reference)
    pinned = image.pinned(digest, keep_tag=args.get("pin_with_tag", False)) if digest else reference
    set_image(result, pinned, tagged=image.tagged)
    return result | ({"versionConsistency": "disabled"} if args.get("image_mode") == "floating" else {})


def with_ownership(
    container: Container,
    args: Mapping[str, Any],
    reference: str,
    secrets: SecretArguments,
    migration: Mapping[str, Any] | None,
    *,
    keep_images: bool,
) -> Container:
    """The container for a service's template, with the label that the `steady-ecs` command reads."""
    mode = args.get("image_mode", "follow")
    # Older versions of the command refuse a migration with an unknown key, so `secret_words` is stored outside it.
    migration = dict(migration or {})
    secret_words = migration.pop("secret_words", ())
    ownership = Ownership(
        image=mode,
        env=tuple(sorted(args.get("pipeline_env", ()))),
        fields=tuple(sorted(args.get("pipeline_fields", ()))),
        start=reference if mode == "pipeline" else None,
        hidden=secrets.variables,
        hidden_fields=paths_of(container, secrets.texts),
        hidden_words=tuple(secret_words),
        fixed=mode != "pipeline" and "@" in reference,
        no_keep_tags=not keep_images,
        before_rollout=migration or None,
    )
    return container | {"dockerLabels": container["dockerLabels"] | {OWNERSHIP_LABEL: ownership.to_label()}}


def _check_variables(
    variables: Mapping[str, str], secrets: Mapping[str, str], labels: Mapping[str, str], path: str
) -> None:
    for argument, names in (("environment", variables), ("secrets", secrets)):
        if any(not name.strip() for name in names):
            raise InputError("a variable has no name.", path=f"{path}.{argument}")
        if IMAGE_VARIABLE in names:
            raise InputError(
                f"{IMAGE_VARIABLE} is set by steady-ecs. Use another name.", path=f"{path}.{argument}"
            )
    for name in variables.keys() & secrets.keys():
        raise InputError(
            f"{shown(name)} is also in environment. Keep one of the two.", path=f"{path}.secrets"
        )
    for label in labels:
        if label.startswith(LABEL_PREFIX):
            raise InputError(
                f"{shown(label)} is reserved for steady-ecs. Use another prefix.",
                path=f"{path}.docker_labels",
            )


def _check_version_consistency(others: Mapping[str, Any], mode: str | None, path: str) -> None:
    given, where = others.get("versionConsistency"), f"{path}.container_args.versionConsistency"
    if given == "disabled" and mode is None:
        raise InputError(
            "has no effect on a pinned image. For each task to pull the tag anew, use the argument "
            "image_mode='floating' instead. To keep the field as it is, give another image_mode.",
            path=where,
        )
    if given == "enabled" and mode == "floating":
        raise InputError("contradicts image_mode 'floating'. Leave out one of the two.", path=where)


def _converted(args: Mapping[str, Any]) -> dict[str, Any]:
    """The fields whose arguments have a form of their own, apart from variables and ports."""
    credentials = args.get("repository_credentials")
    fields = {
        "secrets": [
            {"name": name, "valueFrom": source} for name, source in sorted(args.get("secrets", {}).items())
        ],
        "repositoryCredentials": {"credentialsParameter": credentials} if credentials else None,
        "healthCheck": _health_check(args["health_check"]) if args.get("health_check") else None,
        "dependsOn": [
            {"containerName": name, "condition": condition}
            for name, condition in sorted(args.get("depends_on", {}).items())
        ],
        "mountPoints": [
            {
                "containerPath": path,
                "sourceVolume": mount["volume"],
                "readOnly": mount.get("read_only", False),
            }
            for path, mount in mounts_of(args).items()
        ],
    }
    given = {field: value for field, value in fields.items() if value not in (None, [])}
    return given | firelens.container_fields(args)


def _health_check(check: Mapping[str, Any]) -> dict[str, Any]:
    command = check["command"]
    if isinstance(command, str):
        command = ["CMD-SHELL", command]
    elif not command or command[0] not in ("CMD", "CMD-SHELL", "NONE"):
        command = ["CMD", *command]
    return {"command": command} | in_api_names(check, HEALTH_CHECK)


def _ports(args: Mapping[str, Any], path: str) -> list[dict[str, Any]]:
    given = {f"{path}.port": args["port"]} if "port" in args else {}
    given |= {f"{path}.ports[{index}]": port for index, port in enumerate(args.get("ports", []))}
    mappings = []
    for where, port in given.items():
        options = port if isinstance(port, Mapping) else {"port": port}
        if not 1 <= options["port"] <= 65535:
            raise InputError(f"{options['port']} is not a port. Use 1 to 65535.", path=where)
        mappings.append(in_api_names(options, PORT))
    return mappings


def _passed_through(given: Mapping[str, Any], path: str) -> dict[str, Any]:
    fields = in_api_shape(given, "ContainerDefinition", path=path) if given else {}
    for field in fields.keys() & _ARGUMENT_ONLY.keys():
        raise InputError(f"use the argument {_ARGUMENT_ONLY[field]} instead.", path=f"{path}.{field}")
    return fields
