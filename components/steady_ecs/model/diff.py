"""Whether two task definitions would run the same thing, and where they differ."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import IMAGE_VARIABLE, LABEL_PREFIX
from steady_ecs.model.one_off import RESTART_SECONDS
from steady_ecs.model.revision import (
    Container,
    Definition,
    containers_of,
    is_placeholder,
    labels_of,
    variables_of,
)
from steady_ecs.text import printable

# In these, an empty string is a value and order matters.
_VERBATIM = frozenset({"command", "entryPoint", "environment", "dockerLabels", "options", "secrets"})
# Sets. ECS is known to reorder links, portMappings, requiresCompatibilities and volumesFrom.
_UNORDERED = frozenset(
    {
        "add",
        "dependsOn",
        "drop",
        "links",
        "mountPoints",
        "placementConstraints",
        "permissions",
        "portMappings",
        "properties",
        "requiresCompatibilities",
        "resourceRequirements",
        "secretOptions",
        "ulimits",
        "volumesFrom",
    }
)
# Any other text may hold a secret, so only its field is named.
_SAFE_TO_SHOW = frozenset(
    {
        "cpu",
        "executionRoleArn",
        "family",
        "image",
        "memory",
        "networkMode",
        "taskRoleArn",
        "versionConsistency",
    }
)
HEALTH_CHECK_DEFAULTS = {"interval": 30, "timeout": 5, "retries": 3}
_RESTART_DEFAULTS = {"restartAttemptPeriod": RESTART_SECONDS}


@frozen
class Difference:
    field: str
    change: str
    """Safe to print: never the value of a variable, a label or a command."""

    def __str__(self) -> str:
        return printable(f"{self.field}: {self.change}")


def differences(
    live: Definition, wanted: Definition, *, same_image: Collection[str] = ()
) -> list[Difference]:
    """The fields that differ, apart from what ECS fills in, drops or reorders.

    `same_image` names containers that are known to run the wanted digest under another spelling.
    """
    before, after = _comparable(live), _comparable(wanted)
    for name in same_image:
        before["containers"][name]["image"] = after["containers"][name]["image"]
    return list(_compare(before, after, (), secret=False))


def without_empties(value: Any, key: str = "") -> Any:
    """`value` with its sets sorted, and without null, false, "", [] and {}, which all mean absent."""
    if key in _VERBATIM:
        return value
    if isinstance(value, Mapping):
        pruned = {name: without_empties(item, name) for name, item in value.items()}
        return {name: item for name, item in pruned.items() if not _is_empty(item)}
    if isinstance(value, list):
        items = [item for item in map(without_empties, value) if not _is_empty(item)]
        return (
            sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if key in _UNORDERED else items
        )
    return value


def _is_empty(value: Any) -> bool:
    return value is None or value is False or value in ("", [], {})


def _comparable(definition: Definition) -> dict[str, Any]:
    task = {key: value for key, value in definition.items() if key != "containerDefinitions"}
    task["networkMode"] = task.get("networkMode") or "bridge"
    volumes = {volume["name"]: _comparable_volume(volume) for volume in task.pop("volumes", None) or []}
    if proxy := task.get("proxyConfiguration"):
        properties = [entry for entry in proxy.get("properties") or [] if entry.get("value")]
        task["proxyConfiguration"] = proxy | {
            "type": proxy.get("type") or "APPMESH",
            "properties": properties,
        }
    for role in ("taskRoleArn", "executionRoleArn"):
        task[role] = short_name(task.get(role) or "")
    task["runtimePlatform"] = {
        key: value
        for key, value in (task.get("runtimePlatform") or {}).items()
        if value not in ("LINUX", "X86_64")
    }
    containers = {
        name: without_empties(_comparable_container(container, task["networkMode"]))
        for name, container in containers_of(definition).items()
    }
    # Added afterwards, or a volume called "secrets" would be treated like that field.
    return {**without_empties(task), "containers": containers, "volumes": volumes}


def _comparable_container(container: Container, network_mode: str) -> Container:
    variables = variables_of(container)
    variables.pop(IMAGE_VARIABLE, None)
    check, restart = container.get("healthCheck"), container.get("restartPolicy") or {}
    return container | {
        **{key: container.get(key) or None for key in ("cpu", "memory", "memoryReservation")},
        # ECS sets this on a log router.
        "user": container.get("user") or ("0" if container.get("firelensConfiguration") else None),
        "restartPolicy": _RESTART_DEFAULTS | without_empties(restart) if restart.get("enabled") else None,
        "essential": "yes" if container.get("essential", True) else "no",
        "versionConsistency": container.get("versionConsistency") or "enabled",
        "placeholder": is_placeholder(container),
        "environment": variables,
        "secrets": {entry["name"]: entry["valueFrom"] for entry in container.get("secrets") or []},
        "dockerLabels": {k: v for k, v in labels_of(container).items() if not k.startswith(LABEL_PREFIX)},
        "healthCheck": check
        and HEALTH_CHECK_DEFAULTS | {key: value for key, value in check.items() if value},
        "portMappings": [
            _comparable_port(port, network_mode) for port in container.get("portMappings") or [] if port
        ],
    }


def _comparable_port(port: Mapping[str, Any], network_mode: str) -> dict[str, Any]:
    implied = port.get("containerPort") if network_mode in ("awsvpc", "host") else None
    return {**port, "protocol": port.get("protocol") or "tcp", "hostPort": port.get("hostPort") or implied}


def _comparable_volume(volume: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(without_empties(volume))
    for kind in ("efsVolumeConfiguration", "s3filesVolumeConfiguration"):
        if mount := result.get(kind):
            access = {
                key: value
                for key, value in mount.get("authorizationConfig", {}).items()
                if value != "DISABLED"
            }
            given = mount | {"authorizationConfig": access}
            result[kind] = {"rootDirectory": "/"} | {
                key: value for key, value in given.items() if value and value != "DISABLED"
            }
    if docker := volume.get("dockerVolumeConfiguration"):
        result["dockerVolumeConfiguration"] = {"driver": "local", "scope": "task"} | without_empties(docker)
    return result


def _compare(before: Any, after: Any, path: tuple[str, ...], *, secret: bool) -> Iterator[Difference]:
    if before == after:
        return
    key = path[-1] if path else ""
    is_whole_item = len(path) == 2 and path[0] in ("containers", "volumes")
    one_sided = before is None or after is None
    if all(isinstance(side, dict | None) for side in (before, after)) and not (is_whole_item and one_sided):
        before, after = before or {}, after or {}
        secret = secret or (key in _VERBATIM and not is_whole_item)
        for name in sorted(before.keys() | after.keys()):
            yield from _compare(before.get(name), after.get(name), (*path, name), secret=secret)
    elif not secret and all(_can_show(key, side) for side in (before, after)):
        yield Difference(".".join(path), f"{_show(before)} -> {_show(after)}")
    elif one_sided:
        yield Difference(".".join(path), "added" if before is None else "removed")
    else:
        yield Difference(".".join(path), "changed")


def _can_show(key: str, value: Any) -> bool:
    return isinstance(value, int | None) or (isinstance(value, str) and key in _SAFE_TO_SHOW)


def _show(value: Any) -> str:
    return "unset" if value is None else str(value)
