"""What CreateService refuses, whether an argument or a pass-through sets the field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model.checks import port_problems
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.outputs import is_deferred
from steady_ecs.resources.base.rules import check_among, field_of, refuse
from steady_ecs.resources.container.checks import CheckedContainer
from steady_ecs.resources.service.fields import ServiceFields

_PATH = "service_args"


def check_service(
    checker: Checker,
    args: ServiceArgs,
    fields: ServiceFields,
    containers: list[Input[CheckedContainer]],
    volumes: Any,
) -> None:
    """`volumes` are the task's, as `aws.ecs.TaskDefinition` takes them."""
    given = args.get("service_args", {})
    launch_type = args.get("launch_type", "FARGATE")
    if launch_type == "EXTERNAL":
        why = "tasks on an external host are not reachable from the VPC."
        refuse(args, ["load_balancer", "routes", "cloud_map", "service_connect"], why)
    for key in sorted(given):
        checker.when_known(_check_field, launch_type, fields, key, given[key])
    maximum = fields.values.get("deployment_maximum_percent", 100)
    checker.when_known(_check_rebalancing, given.get("availability_zone_rebalancing"), maximum)
    for balancer in _entries(given.get("load_balancers")):
        target = {key: field_of(balancer, key) for key in ("containerName", "containerPort")}
        if all(value is not None for value in target.values()):
            checker.when_known(_check_target, containers, target)
    for name, endpoint in args.get("service_connect", {}).get("endpoints", {}).items():
        path = f"service_connect.endpoints.{name}.endpoint_args"
        timeout = field_of(endpoint.get("endpoint_args"), "timeout")
        checker.when_known(_check_endpoint, path, containers, name, timeout)
    connect = given.get("service_connect_configuration")
    for endpoint in _entries(field_of(connect, "services")):
        name, timeout = field_of(endpoint, "port_name"), field_of(endpoint, "timeout")
        path = f"{_PATH}.service_connect_configuration"
        checker.when_known(_check_endpoint, path, containers, name, timeout)
    if fields.controller != "EXTERNAL":
        _check_volumes(checker, volumes, given.get("volume_configuration"))


def _entries(value: Any) -> list[Any]:
    """The items of a list that are not themselves Outputs."""
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


def _check_field(launch_type: str, fields: ServiceFields, key: str, value: Any) -> None:
    path = f"{_PATH}.{key}"
    if not value:
        return
    if key in ("placement_constraints", "ordered_placement_strategies") and launch_type == "FARGATE":
        raise InputError("Fargate has no hosts to choose from. Leave it out.", path=path)
    if key == "ordered_placement_strategies" and fields.is_daemon:
        raise InputError("a daemon runs one task on each host. Leave it out.", path=path)
    if key == "platform_version" and launch_type in ("EC2", "EXTERNAL"):
        raise InputError("only Fargate has platform versions. Leave it out.", path=path)
    if (
        key in ("alarms", "deployment_circuit_breaker")
        and fields.controller != "ECS"
        and field_of(value, "enable")
    ):
        raise InputError("needs ECS to run the deployments. Leave it out.", path=path)
    if (
        key == "load_balancers"
        and launch_type == "FARGATE"
        and any(field_of(one, "elb_name") for one in value)
    ):
        raise InputError("Fargate does not support a Classic Load Balancer. Give a target group.", path=path)


def _check_rebalancing(rebalancing: str | None, maximum: int) -> None:
    if rebalancing == "ENABLED" and maximum <= 100:
        raise InputError(
            "needs room for an extra task. Raise maximum_percent above 100, or leave it out.",
            path=f"{_PATH}.availability_zone_rebalancing",
        )


def _check_target(containers: list[CheckedContainer], target: Mapping[str, Any]) -> None:
    definitions = [container.definition for container in containers]
    # The port may lie in a range, which `port_problems` does not read. ECS checks it then.
    if not any("containerPortRange" in port for one in containers for port in one.entries("portMappings")):
        for problem in port_problems({"containerDefinitions": definitions}, [target]):
            raise InputError(problem, path=f"{_PATH}.load_balancers")


def _check_endpoint(path: str, containers: list[CheckedContainer], name: str, timeout: Any) -> None:
    ports = {
        port["name"]: port for one in containers for port in one.entries("portMappings") if "name" in port
    }
    check_among("port named", name, ports, path)
    if field_of(timeout, "per_request_timeout_seconds") is not None and not ports[name].get("appProtocol"):
        raise InputError(
            f"port {name!r} is plain TCP, which has no requests to time. Leave out per_request_timeout_seconds, "
            "or give the port an app_protocol.",
            path=path,
        )


def _check_volumes(checker: Checker, volumes: Any, configuration: Any) -> None:
    def check(flags: list[list[Any]], configured: str | None) -> None:
        at_launch = [name for name, flag in flags if flag]
        path = f"{_PATH}.volume_configuration"
        if configured is not None:
            check_among("volume with configure_at_launch named", configured, at_launch, path)
        for name in set(at_launch) - {configured}:
            raise InputError(f"is required for volume {name!r}, which is configured at launch.", path=path)

    if not any(map(is_deferred, [volumes, configuration, *(volumes if isinstance(volumes, list) else [])])):
        flags = [[field_of(one, "name"), field_of(one, "configure_at_launch")] for one in _entries(volumes)]
        checker.when_known(check, flags, field_of(configuration, "name"))
