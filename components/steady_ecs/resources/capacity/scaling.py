"""An autoscaler, which owns the service's count.

`up` keeps a range that a schedule has set, unless `min` or `max` has changed in the code.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pulumi_aws as aws
from pulumi import Input, Output, Resource

from steady_ecs.errors import InputError
from steady_ecs.model.capacity import MOST_TASKS
from steady_ecs.model.identity import short_name
from steady_ecs.resources.arguments import ScalingScheduleArgs, ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.dynamic import Rollout, ScalingRange
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_keys, others_of, refuse, within
from steady_ecs.resources.base.schedules import checked_schedule, checked_timezone
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.capacity import scaling_metrics
from steady_ecs.resources.traffic.route import Route

# The arguments that tie a policy or a schedule to its target.
_TIED = ("resource_id", "scalable_dimension", "service_namespace")


class Scaling:
    target: aws.appautoscaling.Target

    def __init__(self, checker: Checker, service: ServiceArgs, routes: Mapping[str, Route]) -> None:
        self._args = args = service["scaling"]
        self.policies: dict[str, aws.appautoscaling.Policy] = {}
        """By "cpu", "memory", "requests" and "queue"."""
        self.scheduled_actions: dict[str, aws.appautoscaling.ScheduledAction] = {}
        refuse(service, ["desired_count"], "the autoscaler owns the count, and starts with scaling.min.")
        self._range = checker.when_known(_range, "scaling", args.get("min", 1), args["max"])
        self.start_count = checker.when_known(lambda known: known[0], self._range)
        check_keys(args.get("schedules", {}), "scaling.schedules")
        self._schedules = {
            name: self._schedule(checker, given, f"scaling.schedules.{name}")
            for name, given in args.get("schedules", {}).items()
        }
        ranges = [self._range, *(limits for limits, _ in self._schedules.values())]
        self.reach: Input[list[int]] = checker.when_known(_widest, ranges)
        """The least and the most tasks that the service can be scaled to."""
        self._metrics = scaling_metrics.Metrics(checker, service, routes)
        ours = (*_TIED, "min_capacity", "max_capacity")
        self._target_others = others_of(args, "target_args", aws.appautoscaling.TargetArgs, "scaling", *ours)
        shape = aws.appautoscaling.PolicyTargetTrackingScalingPolicyConfigurationArgs
        metric_keys = ("target_value", "predefined_metric_specification", "customized_metric_specification")
        self._tracking = {
            key: within(checker, given, 0, 86400, f"scaling.{key}")
            for key, given in (
                ("scale_in_cooldown", args.get("scale_in_cooldown", 300)),
                ("scale_out_cooldown", args.get("scale_out_cooldown", 60)),
            )
        } | others_of(args, "policy_args", shape, "scaling", *metric_keys)

    def create(self, scope: Scope, service: aws.ecs.Service, rollout: Rollout) -> None:
        cluster = service.cluster.apply(short_name)
        declared = _capacities(self._range, rollout)
        self.target = aws.appautoscaling.Target(
            scope.name,
            # ECS deletes the autoscaler with its service. Using the service's outputs makes Pulumi replace both.
            resource_id=Output.concat("service/", cluster, "/", service.name),
            scalable_dimension="ecs:service:DesiredCount",
            service_namespace="ecs",
            **scope.tagged(declared | self._target_others),
            opts=scope.options(ignore_changes=["minCapacity", "maxCapacity"] if self._schedules else []),
        )
        tied: dict[str, Any] = {key: getattr(self.target, key) for key in _TIED}
        # AWS refuses a write to a target while another is pending, and the provider does not try again. So each waits
        # for all before it, which keeps those that are deleted together in turn too.
        earlier: list[Resource] = []
        if self._schedules:
            limits = {"min": declared["min_capacity"], "max": declared["max_capacity"]}
            earlier.append(
                ScalingRange(scope, scope.name, {"resource_id": self.target.resource_id, **limits})
            )
        for name, metric in self._metrics.specifications(cluster, service.name).items():
            tracking: Any = self._tracking | metric
            self.policies[name] = aws.appautoscaling.Policy(
                scope.child(name),
                name=name,
                policy_type="TargetTrackingScaling",
                target_tracking_scaling_policy_configuration=tracking,
                **tied,
                opts=scope.options(depends_on=list(earlier)),
            )
            earlier.append(self.policies[name])
        for name, (scheduled, arguments) in self._schedules.items():
            action: Any = _capacities(scheduled, rollout)
            self.scheduled_actions[name] = aws.appautoscaling.ScheduledAction(
                scope.child(name),
                scalable_target_action=action,
                **{"name": name} | tied | arguments,
                opts=scope.options(depends_on=list(earlier)),
            )
            earlier.append(self.scheduled_actions[name])

    def _schedule(
        self, checker: Checker, given: ScalingScheduleArgs, path: str
    ) -> tuple[Input[list[int]], dict[str, Any]]:
        shape, ours = aws.appautoscaling.ScheduledActionArgs, (*_TIED, "scalable_target_action")
        arguments = {
            "schedule": checker.when_known(checked_schedule, f"{path}.schedule", given["schedule"]),
            "timezone": checker.when_known(
                checked_timezone, f"{path}.timezone", given.get("timezone", "UTC")
            ),
            **others_of(given, "action_args", shape, path, *ours),
        }
        limits = checker.when_known(_scheduled, path, self._range, given.get("min"), given.get("max"))
        return limits, arguments


def _range(path: str, least: int, most: int) -> list[int]:
    if not 0 <= least <= most <= MOST_TASKS:
        raise InputError(
            f"min {least} and max {most} are no range. Use 0 <= min <= max <= {MOST_TASKS}.", path=path
        )
    return [least, most]


def _scheduled(path: str, usual: list[int], least: int | None, most: int | None) -> list[int]:
    if most is None:
        most = max(usual[1], least or 0)
    return _range(path, min(usual[0], most) if least is None else least, most)


def _widest(ranges: list[list[int]]) -> list[int]:
    return [min(least for least, _ in ranges), max(most for _, most in ranges)]


def _capacities(limits: Input[list[int]], rollout: Rollout) -> dict[str, Any]:
    """The target's range. The minimum is 0 until the first release, or tasks would start without an image."""
    return {
        "min_capacity": applied(
            lambda known, waits: 0 if waits else known[0], limits, rollout.awaiting_image
        ),
        "max_capacity": applied(lambda known: known[1], limits),
    }
