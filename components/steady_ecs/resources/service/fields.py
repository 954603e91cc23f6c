"""Splits a service's fields between `aws.ecs.Service` and the Rollout."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.aws.shapes import in_api_shape
from steady_ecs.errors import InputError
from steady_ecs.model.capacity import MOST_TASKS
from steady_ecs.model.capacity_providers import Change, check_strategy, strategy_for
from steady_ecs.model.checks import deadlock_problem
from steady_ecs.model.fields import SERVICE
from steady_ecs.model.strategy import KEY as STRATEGY_KEY
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import MUST_BE_PLAIN, Checker, passed_through
from steady_ecs.resources.base.draft import replayable
from steady_ecs.resources.base.field_rules import Launch, check_field, copied_arguments, path_of, refusals
from steady_ecs.resources.base.outputs import applied, detached, is_deferred, is_pending
from steady_ecs.resources.base.provider_fields import check_arguments
from steady_ecs.resources.base.rules import check_range, refuse
from steady_ecs.resources.service.strategy_fields import strategy_in_api_shape

_STRATEGY = "capacity_provider_strategies"
# A change to any of these starts a deployment, so the Rollout sends them with the revision, in one call. Otherwise
# one edit would make two deployments, and a load balancer's new port would reach ECS before the revision that has
# it. Only the capacity providers are changed by `aws.ecs.Service`: `model.capacity_providers` says why.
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

# The Rollout owns these too, where ECS runs the deployments. pulumi-aws cannot remove a service's last hook or
# alarm, and would have a service's first, empty deployments sit through them.
_STRATEGY_FIELDS = {"deployment_configuration": "deploymentConfiguration", "alarms": "alarms"}

_LAUNCH_FIELDS = (
    "capacity_provider_strategies",
    "launch_type",
    "network_configuration",
    "placement_constraints",
    "platform_version",
    "volume_configuration",
)
# Fields that these arguments set once their resources exist. `service_args` may not set them too.
_SET_LATER = {
    "load_balancers": {"load_balancer", "routes"},
    "service_connect_configuration": {"service_connect"},
    "service_registries": {"cloud_map"},
}
_GRACE = "health_check_grace_period_seconds"
_GRACE_SECONDS = 60
# pulumi-aws leaves these as they are when the code drops them, so their defaults are then sent instead.
_RESETS = {
    _GRACE: 0,
    "propagate_tags": "NONE",
}
_OWN_ARGUMENTS = {
    **refusals(SERVICE),
    "network_configuration": "use the arguments subnets, security_groups and assign_public_ip instead.",
    "region": "give the component an aws.Provider for that region instead.",
    "task_definition": "is made from the argument containers. Leave it out.",
    "force_new_deployment": "would deploy on every update, even of a tag. Leave it out: a change deploys by itself.",
    "triggers": "does nothing without force_new_deployment. Put the value in a container's environment instead.",
    "wait_for_steady_state": "would wait on the wrong deployment. Use the argument wait instead.",
    "sigint_rollback": "needs wait_for_steady_state. Leave it out.",
}


class ServiceFields:
    """Holds the service's fields in `values`, under the names that `aws.ecs.Service` gives them."""

    def __init__(
        self, checker: Checker, args: ServiceArgs, chosen: Mapping[str, Any], counts: Input[list[int]] | None
    ) -> None:
        """`chosen` are the fields that other arguments have set so far. `counts` is an autoscaler's range."""
        self._checker = checker
        self._launch_type = launch_type = args.get("launch_type", "FARGATE")
        self._strategy_path = "strategy" if "strategy" in args else "service_args.deployment_configuration"
        self._capacity: dict[str, Any] = {}
        """The fields that take the place of the declared ones after a change of capacity providers."""
        given = passed_through(
            args.get("service_args", {}),
            aws.ecs.ServiceArgs,
            _OWN_ARGUMENTS,
            "service_args",
            _ROLLOUT_FIELDS | _STRATEGY_FIELDS,
        )
        later = [field for field, arguments in _SET_LATER.items() if args.keys() & arguments]
        refuse(given, [*chosen, *later], "another argument sets it too.", "service_args")
        check_arguments(
            {key: chosen[key] for key in chosen if key not in _ROLLOUT_FIELDS | _STRATEGY_FIELDS},
            aws.ecs.ServiceArgs,
            "",
        )
        given |= {**chosen, **copied_arguments(args, SERVICE, given, "service_args")}
        launch = Launch(launch_type == "FARGATE", args.get("network_mode", "awsvpc"))
        for field in SERVICE:
            if field.provider_name in given and not field.converted:
                key, path = field.provider_name, path_of(field, args, "service_args")
                given[key] = checker.when_known(check_field, launch, field, path, given[key])
        self.is_daemon = _plain(given, "scheduling_strategy") == "DAEMON"
        controller = _plain(given, "deployment_controller") or {}
        if not isinstance(controller, Mapping):
            raise InputError(
                'expected a dictionary, as in {"type": "CODE_DEPLOY"}.',
                path="service_args.deployment_controller",
            )
        self.controller = controller.get("type", "ECS")
        if self.is_daemon and (
            launch_type in ("FARGATE", "MANAGED_INSTANCES") or args.keys() & {"desired_count", "scaling"}
        ):
            raise InputError(
                "a daemon needs launch_type 'EC2', and has no desired_count or scaling.",
                path="service_args",
            )
        if launch_type == "MANAGED_INSTANCES" and _STRATEGY not in given:
            raise InputError(
                "is required: ECS reaches Managed Instances only through a capacity provider. "
                'Name yours, as in [{"name": "managed"}].',
                path="capacity_providers",
            )
        strategy = checker.when_known(_as_strategy, given.get(_STRATEGY))
        if _STRATEGY not in chosen:
            checker.when_known(check_strategy, f"service_args.{_STRATEGY}", strategy)
        self.wanted_capacity = {"launch_type": launch_type, "strategy": strategy}
        self._resets: dict[str, Any] = {}
        self.values = self._defaults(args, given, counts) | given
        self.rollout_settings()  # Only to find mistakes before anything is registered.

    @property
    def can_start_empty(self) -> bool:
        return not self.is_daemon and self.controller != "CODE_DEPLOY"

    @property
    def ignored(self) -> list[str]:
        """The properties of `aws.ecs.Service` that it must not change once the service exists."""
        fields = [
            name for key, name in _ROLLOUT_FIELDS.items() if key != _STRATEGY or self.controller != "ECS"
        ]
        return ["taskDefinition", "desiredCount", *fields, *self._strategy_fields.values()]

    @property
    def _strategy_fields(self) -> Mapping[str, str]:
        return _STRATEGY_FIELDS if self.controller == "ECS" else {}

    @property
    def resource_arguments(self) -> dict[str, Any]:
        """What `aws.ecs.Service` is given."""
        # With an external controller, only task sets may say how tasks are launched.
        left_out = (
            (*_ROLLOUT_FIELDS, "launch_type") if self.controller == "EXTERNAL" else self._strategy_fields
        )
        merged = self._resets | self.values | self._capacity
        fields = {key: value for key, value in merged.items() if key not in left_out}
        if "service_connect_configuration" in fields:
            fields["service_connect_configuration"] = _without_timeouts(
                fields["service_connect_configuration"]
            )
        return fields

    def capacity(self, where: Mapping[str, Any]) -> dict[str, Any] | None:
        """LastRun's input `capacity`. `where` holds the cluster and the service's name."""
        if self.controller != "ECS":
            return None
        others = {
            key: value for key, value in self.values.items() if key not in _ROLLOUT_FIELDS | _STRATEGY_FIELDS
        }
        return self.wanted_capacity | {"other_fields": self._checker.when_known(_hashed, {**others, **where})}

    def limits(self) -> dict[str, Any]:
        """What decides whether a deployment can make progress, as DescribeServices shows it."""
        return {
            "deploymentController": {"type": self.controller},
            "schedulingStrategy": "DAEMON" if self.is_daemon else "REPLICA",
            "deploymentConfiguration": {
                "minimumHealthyPercent": self.values["deployment_minimum_healthy_percent"],
                "maximumPercent": self.values.get("deployment_maximum_percent", 100),
            },
        }

    @property
    def lingering(self) -> list[str]:
        """For LastRun to remember: the fields that pulumi-aws would not reset if the code dropped them."""
        return [key for key in _RESETS if key in self.values]

    def reset_dropped(self, dropped: Output[list[str]]) -> None:
        """Sends ECS's default for each field that an earlier update set, and that the code has since dropped."""
        if self.controller == "ECS":
            self._resets = {
                key: dropped.apply(partial(_reset_value, key)) for key in _RESETS if key not in self.values
            }

    def apply_capacity_change(self, capacity_change: Output[Change | None]) -> None:
        """Sets the fields that carry out what LastRun decided about the capacity providers."""
        if self.controller != "ECS":
            return
        change = detached(capacity_change)  # None if there is no change, in a preview too.
        self._capacity["force_new_deployment"] = change.apply(
            lambda known: (known and known["force"]) or None
        )
        if "launch_type" in self.values:
            self._capacity["launch_type"] = change.apply(
                lambda known: None if known and known["providers_removed"] else self._launch_type
            )
            self._capacity[_STRATEGY] = change.apply(self._fallback_strategy)

    def _fallback_strategy(self, change: Change | None) -> list[dict[str, Any]] | None:
        strategy = strategy_for(
            {"launch_type": self._launch_type, "strategy": [], "other_fields": ""}, change
        )
        return [
            {"capacity_provider": item["capacityProvider"], "weight": item["weight"], "base": item["base"]}
            for item in strategy
        ] or None

    def launch(self) -> Input[dict[str, Any]]:
        """RunTask's arguments for a task like the service's. Volumes are still in the service's form."""
        fields = {key: self.values[key] for key in _LAUNCH_FIELDS if self.values.get(key) is not None}
        return self._checker.when_known(_as_settings, fields, "CreateServiceRequest")

    def rollout_settings(self) -> Input[dict[str, Any]]:
        """The fields that the Rollout owns, as UpdateService takes them."""
        keys = {*_ROLLOUT_FIELDS, *self._strategy_fields}
        owned = {key: value for key, value in (self.values | self._capacity).items() if key in keys}
        return replayable(self._checker, partial(_as_settings, strategy_path=self._strategy_path), owned)

    def _defaults(
        self, args: ServiceArgs, given: Mapping[str, Any], counts: Input[list[int]] | None
    ) -> dict[str, Any]:
        stops_first = self.is_daemon or args.get("singleton")
        minimum = args.get("minimum_healthy_percent", 0 if stops_first else 100)
        maximum = args.get("maximum_percent", 100 if stops_first else 200)
        rolls = self.controller == "ECS" and not self.is_daemon
        count = args.get("desired_count", 1) if rolls else 0
        reach = counts if rolls and counts is not None else [count, count]
        if self.is_daemon:
            minimum = self._checker.when_known(_daemon_minimum, minimum)
        defaults: dict[str, Any] = {
            "deployment_minimum_healthy_percent": self._checker.when_known(
                _checked_minimum, reach, minimum, maximum
            ),
        }
        if _STRATEGY not in given:
            defaults["launch_type"] = self._launch_type
        if not self.is_daemon:
            defaults["deployment_maximum_percent"] = maximum
        if rolls:
            # Rebalancing needs room for an extra task. ECS does not turn it off by itself when the room goes.
            defaults["availability_zone_rebalancing"] = self._checker.when_known(
                lambda known: "DISABLED" if known <= 100 else None, maximum
            )
        if self.controller == "ECS":
            defaults["deployment_circuit_breaker"] = {"enable": True, "rollback": True}
        if "load_balancers" in given or args.get("routes") or "load_balancer" in args:
            defaults[_GRACE] = _GRACE_SECONDS
        return defaults


def _reset_value(key: str, dropped: list[str]) -> Any:
    return _RESETS[key] if key in dropped else None


def _plain(given: Mapping[str, Any], key: str) -> Any:
    if is_pending(given.get(key)):
        raise InputError(MUST_BE_PLAIN, path=f"service_args.{key}")
    return given.get(key)


def _as_strategy(given: Any) -> list[dict[str, Any]]:
    return list(_as_settings({_STRATEGY: given}).get("capacityProviderStrategy", []))


def _hashed(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True, default=vars).encode()).hexdigest()


def _without_timeouts(value: Any) -> Any:
    """A Service Connect configuration without its endpoints' timeouts, which the Rollout then sets.

    pulumi-aws sends 0 for a timeout that was left out. That turns it off, and ECS refuses it on a TCP endpoint.
    """
    if is_deferred(value):
        return applied(_without_timeouts, value)
    if isinstance(value, Mapping):
        return {key: _without_timeouts(item) for key, item in value.items() if key != "timeout"}
    return [_without_timeouts(item) for item in value] if isinstance(value, list) else value


def _daemon_minimum(minimum: int) -> int:
    """Refuses 100, which pulumi-aws would silently leave out for a daemon."""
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
    if least > MOST_TASKS:
        raise InputError(
            f"{least} is more than the {MOST_TASKS} tasks that a service can have.", path="desired_count"
        )
    check_range(0, 100, "minimum_healthy_percent", minimum)
    if maximum < 100:
        raise InputError(f"{maximum} is out of range. Use 100 or more.", path="maximum_percent")
    if problem := deadlock_problem(range(least, most + 1), minimum, maximum):
        raise InputError(problem, path="maximum_percent")
    return minimum


def _as_settings(
    fields: Mapping[str, Any], shape: str = "UpdateServiceRequest", strategy_path: str = "strategy"
) -> dict[str, Any]:
    apart = ("network_configuration", *_STRATEGY_FIELDS)
    others = {key: value for key, value in fields.items() if key not in apart and value is not None}
    settings = in_api_shape(others, shape, path="service_args") if others else {}
    if network := fields.get("network_configuration"):
        vpc = {
            "subnets": network["subnets"],
            "securityGroups": network["security_groups"],
            "assignPublicIp": "ENABLED" if network["assign_public_ip"] else "DISABLED",
        }
        settings["networkConfiguration"] = {"awsvpcConfiguration": vpc}
    if strategy := strategy_in_api_shape(
        fields.get("deployment_configuration"), fields.get("alarms"), strategy_path
    ):
        settings[STRATEGY_KEY] = strategy
    return settings
