"""The arguments that say where a service runs, and with how many tasks."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from pulumi import Input


class CapacityProviderArgs(TypedDict, total=False):
    name: Required[Input[str]]
    """Either "FARGATE", "FARGATE_SPOT" or one of your own. The cluster must have it."""
    weight: Input[int]
    """Its share of the tasks beyond the base. Default: 1."""
    base: Input[int]
    """How many tasks it runs first. Only one provider can have a base. Default: 0."""


class PlacementStrategyArgs(TypedDict, total=False):
    type: Required[Literal["spread", "binpack", "random"]]
    field: str
    """Spread over "instanceId" or "attribute:NAME"; pack by "cpu" or "memory". Default: none."""


class PlacementArgs(TypedDict, total=False):
    constraints: Sequence[Input[str]]
    """Cluster queries that a host must match, such as "attribute:tier == web". Default: any host."""
    distinct_hosts: bool
    """At most one task on a host. Default: False."""
    strategies: Sequence[PlacementStrategyArgs]
    """In order. Default: ECS spreads tasks over zones."""


class QueueArgs(TypedDict, total=False):
    name: Required[Input[str]]
    """An SQS queue's name, ARN or URL."""
    messages_per_task: Required[Input[float]]
    """The backlog to hold for each task, counting messages in flight."""


class ScalingScheduleArgs(TypedDict, total=False):
    """The range that it sets lasts until another schedule sets one."""

    schedule: Required[Input[str]]
    """Such as "cron(0 8 ? * MON-FRI *)"."""
    timezone: Input[str]
    """Default: "UTC"."""
    min: Input[int]
    """Default: the `min` of `scaling`, or this schedule's `max` if that is less."""
    max: Input[int]
    """Default: the `max` of `scaling`, or this schedule's `min` if that is more."""
    action_args: Mapping[str, Any]
    """Any other argument of `aws.appautoscaling.ScheduledAction`. Default: none."""


class ScalingArgs(TypedDict, total=False):
    min: Input[int]
    """The fewest tasks, and the count that a new service starts with. Default: 1."""
    max: Required[Input[int]]
    cpu: Input[float]
    """The average use to hold, in percent. Default: not scaled on."""
    memory: Input[float]
    """The average use to hold, in percent. Default: not scaled on."""
    requests: Input[float]
    """The requests a minute to hold for each task. Default: not scaled on."""
    route: str
    """Whose requests count. Default: the only route."""
    queue: QueueArgs
    """Default: not scaled on."""
    schedules: Mapping[str, ScalingScheduleArgs]
    """By name. Default: none."""
    scale_in_cooldown: Input[int]
    """Default: 300 seconds."""
    scale_out_cooldown: Input[int]
    """Default: 60 seconds."""
    target_args: Mapping[str, Any]
    """Any other argument of `aws.appautoscaling.Target`. Default: none."""
    policy_args: Mapping[str, Any]
    """Any other field of each policy's `target_tracking_scaling_policy_configuration`. Default: none."""
