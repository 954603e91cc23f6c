"""From a task definition or a described service to the components' arguments that give the same one."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from steady_ecs.adopt import field_names
from steady_ecs.errors import InputError
from steady_ecs.model import fargate
from steady_ecs.model.fields import CONTAINER, PORT, TASK, Field, copied, snake_case
from steady_ecs.model.names import IMAGE_VARIABLE, LABEL_PREFIX
from steady_ecs.model.revision import Container, Definition, floats, image_if_valid, labels_of, users_own
from steady_ecs.model.service import ServiceView
from steady_ecs.text import shown, suggest

Arguments = dict[str, Any]


ROLES = {"task_role": "taskRoleArn", "execution_role": "executionRoleArn"}

# A task definition that is compatible with several of these gets the one that is listed first here.
_LAUNCH_TYPES = ("FARGATE", "EC2", "EXTERNAL", "MANAGED_INSTANCES")
_NETWORK_MODES = ("awsvpc", "bridge", "host", "none")
_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})\s*([a-z]*)\s*", re.ASCII)
_UNITS = {"cpu": {"": 1, "vcpu": 1024}, "memory": {"": 1, "mb": 1, "mib": 1, "gb": 1024, "gib": 1024}}
_TASK_ARGUMENTS = {
    "containerDefinitions",
    "cpu",
    "executionRoleArn",
    "family",
    "memory",
    "networkMode",
    "taskRoleArn",
}
# Fields of a service that have arguments of their own, or are read-only.
_NOT_PASSED_THROUGH = frozenset(
    {
        *("clusterArn", "desiredCount", "launchType", "networkConfiguration", "serviceName", "tags"),
        *("createdAt", "createdBy", "currentServiceDeployment", "currentServiceRevisions", "deployments"),
        *("events", "pendingCount", "platformFamily", "resourceManagementType", "roleArn", "runningCount"),
        *("serviceArn", "status", "taskDefinition", "taskSets"),
    }
)
# What `Service` gives when it is told nothing.
_DEFAULTS = {
    "deployment_circuit_breaker": {"enable": True, "rollback": True},
    "deployment_controller": {"type": "ECS"},
    "enable_ecs_managed_tags": False,
    "enable_execute_command": False,
    "platform_version": "LATEST",
    "propagate_tags": "NONE",
    "scheduling_strategy": "REPLICA",
}
# ECS reports these though nobody set them.
_BREAKER_DEFAULTS = (
    ("resetOnHealthyTask", True),
    ("thresholdConfiguration", {"type": "BOUNDED_PERCENT", "value": 50}),
)


def task_arguments(
    definition: Definition,
    *,
    launch_type: str | None = None,
    pipeline: Collection[str] = (),
    pipeline_env: Sequence[str] = (),
) -> Arguments:
    """The arguments that give this task definition, with each default that would add to it switched off.

    `pipeline_env` applies to each container in `pipeline`.
    """
    compatible = definition.get("requiresCompatibilities") or []
    launch_type = launch_type or next((t for t in _LAUNCH_TYPES if t in compatible), "EC2")
    network_mode = _network_mode(definition)
    arguments: Arguments = {"family": definition["family"]} if definition.get("family") else {}
    arguments |= {"launch_type": launch_type, "network_mode": network_mode}
    for key in _UNITS:
        if definition.get(key):
            arguments[key] = _size(definition[key], key)
        elif launch_type == "FARGATE":
            raise InputError("is missing, and Fargate needs it. Add it.", path=key)
    arguments |= {
        **{argument: definition.get(field) or False for argument, field in ROLES.items()},
        "log_group": False,
        "containers": _containers(definition, network_mode, pipeline, pipeline_env),
    }
    others = _other_task_fields(definition)
    arguments |= take_arguments(others, TASK)
    if launch_type == "FARGATE" and (storage := others.pop("ephemeral_storage", None)):
        arguments["ephemeral_storage"] = storage["size_in_gib"]
    others["requires_compatibilities"] = compatible
    if compatible == [launch_type]:
        del others["requires_compatibilities"]
    return arguments | ({"task_definition_args": others} if others else {})


def take_arguments(passed: Arguments, table: Sequence[Field]) -> Arguments:
    """Removes from these arguments of pulumi-aws the ones that have an argument of ours, and returns those."""
    return {
        field.argument: passed.pop(field.provider_name)
        for field in copied(table)
        if field.provider_name in passed
    }


def by_name(entries: Sequence[Mapping[str, Any]], path: str, name: str, value: str) -> dict[str, Any]:
    """A list of name and value pairs as a dictionary. A name with two values is refused."""
    found: dict[str, Any] = {}
    for index, entry in enumerate(entries):
        if not any(entry.values()):  # The console's empty row.
            continue
        if not entry.get(name):
            raise InputError("is missing.", path=f"{path}[{index}].{name}")
        if found.setdefault(entry[name], entry.get(value, "")) != entry.get(value, ""):
            raise InputError(f"{shown(entry[name])} is given twice. Keep one.", path=f"{path}[{index}]")
    return found


def _network_mode(definition: Definition) -> str:
    mode = definition.get("networkMode")
    system = (definition.get("runtimePlatform") or {}).get("operatingSystemFamily", "")
    if not mode and system.startswith("WINDOWS"):
        return "default"  # NAT: Windows has no bridge mode.
    if mode and mode not in _NETWORK_MODES:
        raise InputError(
            f"{shown(mode)} is not a mode of ECS's API. {suggest(mode, _NETWORK_MODES)}", path="networkMode"
        )
    return mode or "bridge"


def _size(text: str, key: str) -> int:
    match = _SIZE.fullmatch(text.lower())
    size = Decimal(match[1]) * _UNITS[key].get(match[2], 0) if match else Decimal(0)
    if not size or size != int(size):
        example = "1 vCPU" if key == "cpu" else "1 GB"
        raise InputError(f"{shown(text)} is not a size. Write it as '1024' or {example!r}.", path=key)
    return int(size)


def _other_task_fields(definition: Definition) -> Arguments:
    lost: list[str] = []
    given = {key: value for key, value in definition.items() if key not in _TASK_ARGUMENTS}
    others: Arguments = field_names.translate(given, field_names.TASK, lost)
    if lost:
        raise InputError(
            "pulumi-aws has no argument for this, so it would be lost. Remove it to go on without it.",
            path=", ".join(lost),
        )
    return others


def _containers(
    definition: Definition, network_mode: str, pipeline: Collection[str], pipeline_env: Sequence[str]
) -> dict[str, Arguments]:
    found: dict[str, Arguments] = {}
    for index, container in enumerate(definition.get("containerDefinitions") or []):
        path = f"containerDefinitions[{index}]"
        for key in ("name", "image"):
            if not container.get(key):
                raise InputError("is missing.", path=f"{path}.{key}")
        if (name := container["name"]) in found:
            raise InputError(f"{shown(name)} is given twice. Rename one.", path=f"{path}.name")
        found[name] = _image(container, name in pipeline, path)
        if name in pipeline and pipeline_env:
            found[name]["pipeline_env"] = list(pipeline_env)
        found[name] |= _container(container, network_mode, path)
        if container.get("versionConsistency") == "disabled" and found[name]["image_mode"] != "floating":
            found[name].setdefault("container_args", {})["versionConsistency"] = "disabled"
    if not found:
        raise InputError("is missing or empty. A task needs a container.", path="containerDefinitions")
    for name in pipeline:
        if name not in found:
            raise InputError(f"there is no container {shown(name)}. {suggest(name, found)}", path="pipeline")
    if pipeline_env and not pipeline:
        raise InputError("applies to the pipeline's containers, and none was named.", path="pipeline_env")
    return found


def _image(container: Container, is_pipelines: bool, path: str) -> Arguments:
    consistency = container.get("versionConsistency") or "enabled"
    if consistency not in ("enabled", "disabled"):
        raise InputError("must be 'enabled' or 'disabled'.", path=f"{path}.versionConsistency")
    arguments: Arguments = {"image": container["image"]}
    if is_pipelines or floats(container):
        return arguments | {"image_mode": "pipeline" if is_pipelines else "floating"}
    if consistency == "disabled":  # The image has a digest.
        arguments["image_mode"] = "locked"
    image = image_if_valid(container)
    return arguments | ({"pin_with_tag": True} if image and image.tag and image.digest else {})


def _container(container: Container, network_mode: str, path: str) -> Arguments:
    rest = {key: value for key, value in container.items() if value not in (None, "", [], {})}
    for key in ("name", "image", "versionConsistency", "dockerLabels"):
        rest.pop(key, None)
    for key in ("cpu", "memory", "memoryReservation"):
        if rest.get(key) == 0:  # ECS shows 0 for a size that was left out.
            del rest[key]
    for index, requirement in enumerate(rest.get("resourceRequirements", [])):
        if requirement.get("sharingStrategy"):  # The provider passes containers through its own, older types.
            raise InputError(
                "the AWS provider drops this field. Remove it to go on without it.",
                path=f"{path}.resourceRequirements[{index}].sharingStrategy",
            )
    arguments: Arguments = {} if rest.pop("essential", True) else {"essential": False}
    arguments |= {field.argument: rest.pop(field.name) for field in copied(CONTAINER) if field.name in rest}
    variables = by_name(rest.pop("environment", []), f"{path}.environment", "name", "value")
    variables.pop(IMAGE_VARIABLE, None)
    secrets = by_name(rest.pop("secrets", []), f"{path}.secrets", "name", "valueFrom")
    if in_both := variables.keys() & secrets.keys():
        raise InputError(
            f"{shown(min(in_both))} is also in environment. Keep one of the two.", path=f"{path}.secrets"
        )
    mappings = [mapping for mapping in rest.pop("portMappings", []) if mapping]
    if network_mode == "awsvpc":
        _check_awsvpc_ports(mappings, f"{path}.portMappings")
    port_fields = {field.name for field in PORT}
    if not all(mapping.get("containerPort") and mapping.keys() <= port_fields for mapping in mappings):
        rest["portMappings"] = mappings
    elif mappings:
        arguments["ports"] = [_port(mapping, network_mode) for mapping in mappings]
    # `health_check` would put CMD before any other first word, so such a check is passed through as written.
    if rest.get("healthCheck", {}).get("command", [])[:1] in (["CMD"], ["CMD-SHELL"]):
        arguments["health_check"] = {snake_case(key): value for key, value in rest.pop("healthCheck").items()}
    optional = {
        "environment": dict(sorted(variables.items())),
        "secrets": dict(sorted(secrets.items())),
        "docker_labels": {k: v for k, v in labels_of(container).items() if not k.startswith(LABEL_PREFIX)},
        "repository_credentials": rest.pop("repositoryCredentials", {}).get("credentialsParameter"),
        "container_args": rest,
    }
    return arguments | {key: value for key, value in optional.items() if value}


def _check_awsvpc_ports(mappings: Sequence[Mapping[str, Any]], path: str) -> None:
    for index, mapping in enumerate(mappings):
        if mapping.get("hostPort", 0) not in (0, mapping.get("containerPort")):
            raise InputError(
                "differs from containerPort, which ECS refuses with awsvpc networking. Leave it out.",
                path=f"{path}[{index}].hostPort",
            )


def _port(mapping: Mapping[str, Any], network_mode: str) -> int | Arguments:
    """A port mapping without what ECS fills in, so that the port can be changed in one place."""
    implied = {"protocol": "tcp"}
    if network_mode in ("awsvpc", "host"):
        implied["hostPort"] = mapping["containerPort"]
    port = {
        field.argument: value
        for field in PORT
        if (value := mapping.get(field.name)) and value != implied.get(field.name)
    }
    return int(port["port"]) if len(port) == 1 else port


def launch_type_of(service: ServiceView, definition: Definition) -> str:
    strategy = service.described.get("capacityProviderStrategy") or []
    if any(item["capacityProvider"] in fargate.PROVIDERS for item in strategy):
        return "FARGATE"
    if not strategy:
        return str(service.described.get("launchType", "EC2"))
    # A provider's name does not tell its kind. Where the revision allows both, either gives the same service.
    compatible = definition.get("requiresCompatibilities") or []
    return "MANAGED_INSTANCES" if "MANAGED_INSTANCES" in compatible and "EC2" not in compatible else "EC2"


def service_arguments(service: ServiceView) -> Arguments:
    arguments: Arguments = {}
    if vpc := service.described.get("networkConfiguration", {}).get("awsvpcConfiguration"):
        arguments |= {"subnets": vpc["subnets"], "security_groups": vpc.get("securityGroups", [])}
        if vpc.get("assignPublicIp") == "ENABLED":
            arguments["assign_public_ip"] = True
    if not service.is_daemon:
        arguments["desired_count"] = service.desired_count
    names = "minimum_healthy_percent", "maximum_percent"
    for name, percent, default in zip(names, service.percentages, service.default_percentages, strict=True):
        if percent != default:
            arguments[name] = percent
    tags = users_own(service.tags)
    return arguments | ({"tags": tags} if tags else {})


def passed_through(service: ServiceView, on_deployment: Mapping[str, Any], lost: list[str]) -> Arguments:
    """The service's `service_args`. The fields that pulumi-aws cannot carry are added to `lost`.

    `on_deployment` holds the settings that ECS shows only on a deployment.
    """
    fields = {key: value for key, value in service.described.items() if key not in _NOT_PASSED_THROUGH}
    fields.update(on_deployment)
    strategy = {key: value for key, value in service.configuration.items() if not key.endswith("Percent")}
    fields |= {key: strategy.pop(key, None) for key in ("alarms", "deploymentCircuitBreaker")}
    fields["deploymentConfiguration"] = _strategy(strategy)
    if service.controller == "ECS":
        breaker = {"enable": False, "rollback": False} | (fields["deploymentCircuitBreaker"] or {})
        fields["deploymentCircuitBreaker"] = {
            key: value for key, value in breaker.items() if (key, value) not in _BREAKER_DEFAULTS
        }
    # Behind a load balancer, 0 must be written out, because `Service` defaults to 60 there.
    grace = fields.get("healthCheckGracePeriodSeconds", 0)
    fields["healthCheckGracePeriodSeconds"] = grace if grace or fields.get("loadBalancers") else None
    if fields["alarms"] and not fields["alarms"].get("alarmNames"):
        del fields["alarms"]
    found = field_names.translate(dict(sorted(fields.items())), field_names.SERVICE, lost)
    return {key: value for key, value in found.items() if key not in _DEFAULTS or value != _DEFAULTS[key]}


def _strategy(configuration: dict[str, Any]) -> dict[str, Any]:
    if all(pair in (("strategy", "ROLLING"), ("bakeTimeInMinutes", 0)) for pair in configuration.items()):
        return {}
    hooks = [
        hook | ({"hookDetails": json.dumps(hook["hookDetails"])} if hook.get("hookDetails") else {})
        for hook in configuration.get("lifecycleHooks", [])
    ]
    return configuration | {"lifecycleHooks": hooks}
