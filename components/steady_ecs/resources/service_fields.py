"""Splits a service's fields between `aws.ecs.Service` and the Rollout."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pulumi_aws as aws
from pulumi import Input

from steady_ecs.aws.shapes import in_api_shape
from steady_ecs.errors import InputError
from steady_ecs.model.checks import deadlock_problem
from steady_ecs.model.names import HOLD_TAG
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.inputs import Checker, passed_through
from steady_ecs.resources.outputs import is_pending
from steady_ecs.resources.parts.common import refuse

# Each of these starts a deployment. They go out with the revision, in one call, or one change would make
# two deployments and a new port would reach ECS before its revision.
_ROLLOUT_FIELDS = {
    "capacity_provider_strategies": "capacityProviderStrategies",
    "load_balancers": "loadBalancers",
    "network_configuration": "networkConfiguration",
    "platform_version": "platformVersion",
    "service_connect_configuration": "serviceConnectConfiguration",
    "service_registries": "serviceRegistries",
    "volume_configuration": "volumeConfiguration",
    "vpc_lattice_configurations": "vpcLatticeConfigurations",
}
IGNORED_BY_PULUMI = ("taskDefinition", "desiredCount", f'tags["{HOLD_TAG}"]', *_ROLLOUT_FIELDS.values())

_LAUNCH_FIELDS = (
    "capacity_provider_strategies",
    "launch_type",
    "network_configuration",
    "placement_constraints",
    "platform_version",
)
# Parts set these only once their resources exist.
_SET_LATER = {
    "load_balancers": {"load_balancer", "routes"},
    "service_connect_configuration": {"service_connect"},
    "service_registries": {"cloud_map"},
}
_GRACE_SECONDS = 60
_OWN_ARGUMENTS = {
    **{
        key: f"use the argument {key} instead." for key in ("cluster", "desired_count", "launch_type", "tags")
    },
    "name": "use the argument service_name instead.",
    "deployment_maximum_percent": "use the argument maximum_percent instead.",
    "deployment_minimum_healthy_percent": "use the argument minimum_healthy_percent instead.",
    "network_configuration": "use the arguments subnets, security_groups and assign_public_ip instead.",
    "region": "give the component an aws.Provider for that region instead.",
    "task_definition": "is made from the argument containers. Leave it out.",
    "force_new_deployment": "would deploy on every update, even of a tag. Leave it out: a change deploys by itself.",
    "triggers": "does nothing without force_new_deployment. Put the value in a container's environment instead.",
    "wait_for_steady_state": "would wait on the wrong deployment. Use the argument wait instead.",
    "sigint_rollback": "needs wait_for_steady_state. Leave it out.",
}


class ServiceFields:
    """`values` are arguments of `aws.ecs.Service`."""

    def __init__(
        self, checker: Checker, args: ServiceArgs, chosen: Mapping[str, Any], counts: Input[list[int]] | None
    ) -> None:
        """`chosen` are the fields that parts have set so far. `counts` is an autoscaler's range."""
        self._checker, self._counts = checker, counts
        launch_type = args.get("launch_type", "FARGATE")
        with checker.reporting():
            given = passed_through(
                args.get("service_args", {}), aws.ecs.ServiceArgs, _OWN_ARGUMENTS, "service_args"
            )
            later = [field for field, arguments in _SET_LATER.items() if args.keys() & arguments]
            refuse(given, [*chosen, *later], "another argument sets it too.", "service_args")
            given |= chosen
            self.is_daemon = _plain(given, "scheduling_strategy") == "DAEMON"
            controller = _plain(given, "deployment_controller") or {}
            if not isinstance(controller, Mapping):
                raise InputError(
                    'expected a dictionary, as in {"type": "CODE_DEPLOY"}.',
                    path="service_args.deployment_controller",
                )
            self.controller = controller.get("type", "ECS")
            if self.is_daemon and (launch_type == "FARGATE" or args.keys() & {"desired_count", "scaling"}):
                raise InputError(
                    "a daemon needs launch_type 'EC2', and has no desired_count or scaling.",
                    path="service_args",
                )
        self.values = self._defaults(args, launch_type, given) | given
        self.rollout_settings()

    @property
    def can_start_empty(self) -> bool:
        return not self.is_daemon and self.controller != "CODE_DEPLOY"

    @property
    def at_creation(self) -> dict[str, Any]:
        """An external controller's task sets hold how tasks are launched, and its service may not."""
        left_out = (*_ROLLOUT_FIELDS, "launch_type") if self.controller == "EXTERNAL" else ()
        return {key: value for key, value in self.values.items() if key not in left_out}

    def launch(self) -> Input[dict[str, Any]]:
        """How to run a task like the service's, in the shape that RunTask takes."""
        fields = {key: self.values[key] for key in _LAUNCH_FIELDS if self.values.get(key) is not None}
        return self._checker.when_known(_as_settings, fields, "RunTaskRequest")

    def rollout_settings(self) -> Input[dict[str, Any]]:
        """In the shape that UpdateService takes."""
        owned = {
            key: value for key, value in self.values.items() if key in _ROLLOUT_FIELDS and value is not None
        }
        return self._checker.when_known(_as_settings, owned)

    def _defaults(self, args: ServiceArgs, launch_type: str, given: Mapping[str, Any]) -> dict[str, Any]:
        stops_first = self.is_daemon or args.get("singleton")
        minimum = args.get("minimum_healthy_percent", 0 if stops_first else 100)
        maximum = args.get("maximum_percent", 100 if stops_first else 200)
        rolls = self.controller == "ECS" and not self.is_daemon
        count = args.get("desired_count", 1) if rolls else 0
        counts = self._counts if rolls and self._counts is not None else [count, count]
        if self.is_daemon:
            minimum = self._checker.when_known(_daemon_minimum, minimum)
        defaults: dict[str, Any] = {
            "deployment_minimum_healthy_percent": self._checker.when_known(
                _checked_minimum, counts, minimum, maximum
            ),
        }
        if "capacity_provider_strategies" not in given:
            defaults["launch_type"] = launch_type
        if not self.is_daemon:
            defaults["deployment_maximum_percent"] = maximum
        if rolls:
            # ECS refuses rebalancing without room for an extra task, and keeps its old value unless told.
            defaults["availability_zone_rebalancing"] = self._checker.when_known(
                lambda known: "DISABLED" if known <= 100 else None, maximum
            )
        if self.controller == "ECS":
            defaults["deployment_circuit_breaker"] = {"enable": True, "rollback": True}
        if "load_balancers" in given or args.get("routes") or "load_balancer" in args:
            defaults["health_check_grace_period_seconds"] = _GRACE_SECONDS
        return defaults


def _plain(given: Mapping[str, Any], key: str) -> Any:
    if is_pending(given.get(key)):
        raise InputError(
            "must be a plain value, not an Output: it decides which resources exist.",
            path=f"service_args.{key}",
        )
    return given.get(key)


def _daemon_minimum(minimum: int) -> int:
    """The provider would drop 100 without a word. Less can only hang on few hosts, which policies judge."""
    if minimum == 100:
        raise InputError(
            "a daemon stops a host's task before it starts the next, so at 100 a deployment would never move. "
            "Lower it, or leave it out.",
            path="minimum_healthy_percent",
        )
    return minimum


def _checked_minimum(counts: list[int], minimum: int, maximum: int) -> int:
    least, most = counts
    if least < 0:
        raise InputError(f"{least} is not a number of tasks. Use 0 or more.", path="desired_count")
    if not 0 <= minimum <= 100:
        raise InputError(f"{minimum} is out of range. Use 0 to 100.", path="minimum_healthy_percent")
    if maximum < 100:
        raise InputError(f"{maximum} is out of range. Use 100 or more.", path="maximum_percent")
    if problem := deadlock_problem(range(least, most + 1), minimum, maximum):
        raise InputError(problem, path="maximum_percent")
    return minimum


def _as_settings(fields: Mapping[str, Any], shape: str = "UpdateServiceRequest") -> dict[str, Any]:
    others = {key: value for key, value in fields.items() if key != "network_configuration"}
    settings = in_api_shape(others, shape, path="service_args") if others else {}
    if network := fields.get("network_configuration"):
        vpc = {
            "subnets": network["subnets"],
            "securityGroups": network["security_groups"],
            "assignPublicIp": "ENABLED" if network["assign_public_ip"] else "DISABLED",
        }
        settings["networkConfiguration"] = {"awsvpcConfiguration": vpc}
    return settings
