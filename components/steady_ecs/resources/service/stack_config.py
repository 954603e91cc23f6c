"""Services that are declared in stack config instead of Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi
import yaml

from steady_ecs.model.fields import CONTAINER, OVERRIDES, SERVICE, TASK, free_text_arguments
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mistakes import run_error
from steady_ecs.resources.service.service import Service
from steady_ecs.text import shown

# Pulumi says that a config object holds a secret, but not where, so all of these are then marked secret.
_MAY_BE_SECRET = (
    *(("containers", "*", *path) for path in free_text_arguments(CONTAINER)),
    *(("before_rollout", *path) for path in free_text_arguments(OVERRIDES)),
    *(("scheduled_tasks", "*", *path) for path in free_text_arguments(OVERRIDES)),
    *free_text_arguments(TASK),
    *free_text_arguments(SERVICE),
    ("containers", "*", "container_args", "*"),
    ("routes", "*", "rule_args", "actions"),
    ("routes", "*", "rule_args", "conditions"),
)


def services_from_config(
    key: str = "services", *, opts: pulumi.ResourceOptions | None = None
) -> dict[str, Service]:
    """One `Service` for each entry of a config object, whose keys are those of `ServiceArgs`."""
    config = pulumi.Config()
    full_key = config.full_key(key)
    try:
        declared = config.get_object(key)
    except pulumi.ConfigTypeError:
        declared = None
    if not isinstance(declared, Mapping) or not declared:
        raise run_error(
            f"Config {full_key!r} must map each service's name to its arguments. "
            f"Add it to Pulumi.{pulumi.get_stack()}.yaml."
        )
    checked, has_secret = {}, pulumi.runtime.is_config_secret(full_key)
    for name, arguments in declared.items():
        if not isinstance(arguments, Mapping):
            raise run_error(f"Service {shown(name)}: expected a dictionary of arguments.")
        checked[name] = Checker("Service", name).arguments(ServiceArgs, arguments, hide=has_secret)
    if has_secret:
        stored = _in_stack_file(full_key)
        _refuse_secret_tags(stored, full_key)
        for name, arguments in checked.items():
            for container, own in arguments["containers"].items():
                _mark_passwords(own.get("secrets", {}), _at(stored, name, "containers", container, "secrets"))
        for path in _MAY_BE_SECRET:
            _mark_secret(checked, ["*", *path])
    return {name: Service(name, opts=opts, **arguments) for name, arguments in checked.items()}


def _in_stack_file(key: str) -> Any:
    """The config value as the stack's file has it, where each secret is written `{secure: ...}`."""
    name = f"Pulumi.{pulumi.get_stack()}.yaml"
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / name).is_file():
            config = (yaml.safe_load((directory / name).read_bytes()) or {}).get("config") or {}
            return config.get(key, config.get(key.partition(":")[2]))
    return None


def _refuse_secret_tags(stored: Any, path: str) -> None:
    for key, value in stored.items() if isinstance(stored, Mapping) else ():
        if (
            path.endswith(".tags")
            and path.count(".") > 1
            and isinstance(value, Mapping)
            and "secure" in value
        ):
            raise run_error(
                f"Config {path}.{key} is a secret, which the AWS provider would store as plain text in "
                "`tagsAll`. Remove it, or set it without --secret."
            )
        _refuse_secret_tags(value, f"{path}.{key}")


def _at(stored: Any, *path: str) -> Any:
    for key in path:
        stored = stored.get(key) if isinstance(stored, Mapping) else None
    return stored


def _mark_passwords(sources: Any, stored: Any) -> None:
    """Marks each of a container's `secrets` that may be a password instead of a place, so that it is refused.

    The stack's file says which values are secret. Where it does not have one, only a parameter's path is trusted.
    """
    for key, source in sources.items():
        written = _at(stored, key)
        if isinstance(source, dict):
            _mark_passwords(source, written)
        elif isinstance(written, Mapping) or (written is None and not source.startswith("/")):
            sources[key] = pulumi.Output.secret(source)


def _mark_secret(arguments: Any, path: Sequence[str]) -> None:
    step, rest = path[0], path[1:]
    for key in list(arguments) if step == "*" else arguments.keys() & {step}:
        if rest or (step == "*" and isinstance(arguments[key], Mapping)):
            _mark_secret(arguments[key], rest or ["*"])
        else:
            arguments[key] = pulumi.Output.secret(arguments[key])
