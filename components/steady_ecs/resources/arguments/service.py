"""The arguments of `Service`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from pulumi import Input

from steady_ecs.resources.arguments.capacity import CapacityProviderArgs, PlacementArgs, ScalingArgs
from steady_ecs.resources.arguments.task import TaskDefinitionArgs
from steady_ecs.resources.arguments.traffic import (
    CloudMapArgs,
    LoadBalancerArgs,
    RouteArgs,
    ServiceConnectArgs,
)
from steady_ecs.resources.arguments.values import StringMap, Strings
from steady_ecs.rollout.options import Wait


class StrategyArgs(TypedDict, total=False):
    type: Literal["rolling", "blue_green", "canary", "linear", "code_deploy", "external"]
    """With the last two, something else starts each deployment. Default: "rolling"."""
    bake_minutes: Input[int]
    """How long a deployment can still roll back once it has all traffic. Default: 5; 0 if rolling without alarms."""
    step_percent: Input[float]
    """The traffic that a step moves. Default: 5 for "canary", 10 for "linear"."""
    step_minutes: Input[int]
    """The wait after a step. Default: 10 for "canary", 6 for "linear"."""
    max_error_percent: Input[float]
    """Roll a deployment back if more than this share of a minute's requests gets a 5xx answer. Default: no limit."""
    min_requests: Input[int]
    """A minute with fewer requests to a target group does not count for `max_error_percent`. Default: 10."""
    pause: bool
    """The new tasks wait with no production traffic, for `--verify` or `steady-ecs continue`. Default: False."""
    alarms: Sequence[Input[str]]
    """Names of CloudWatch alarms that roll a deployment back. Default: none."""
    lifecycle_hooks: Sequence[Mapping[str, Any]]
    """As in `aws.ecs.Service`'s `deployment_configuration`. Default: none."""
    role: Input[str]
    """The ARN of the role in which ECS moves traffic, left unmodified. Default: a new role for these routes."""
    role_args: Mapping[str, Any]
    """Any other argument of the new `aws.iam.Role`. Default: none."""


class ScheduledTaskArgs(TypedDict, total=False):
    schedule: Required[Input[str]]
    """Such as "rate(1 hour)" or "cron(0 3 * * ? *)"."""
    command: Required[Strings]
    container: str
    """Default: the only container, the pipeline's only one, or the only one with a port."""
    environment: StringMap
    """Variables to add or override. Default: none."""
    cpu: Input[int]
    """Default: the service's, or on Fargate the least that goes with `memory`."""
    memory: Input[int]
    """MiB, for the task and the command's container. Default: the service's, or on Fargate the least for `cpu`."""
    capacity_providers: Sequence[CapacityProviderArgs]
    """Default: the service's capacity."""
    timezone: Input[str]
    """Default: "UTC"."""
    timeout: Input[int]
    """The task is stopped after this many seconds. Default: 3600."""
    schedule_args: Mapping[str, Any]
    """Any other argument of `aws.scheduler.Schedule`, such as `state`. Default: none."""
    state_machine_args: Mapping[str, Any]
    """Any other argument of `aws.sfn.StateMachine`. Default: none."""
    role_args: Mapping[str, Any]
    """Any other argument of the two new `aws.iam.Role`s. Default: none."""


class OneOffArgs(TypedDict, total=False):
    command: Required[Strings]
    when: Literal["update", "release"]
    """With "release", it runs for each new image, also in `deploy`. Default: "update", for each revision of `up`."""
    container: str
    """Default: the only container, the pipeline's only one, or the only one with a port."""
    environment: StringMap
    """Variables to add or override. Default: none."""
    cpu: Input[int]
    """Default: the service's, or on Fargate the least that goes with `memory`."""
    memory: Input[int]
    """MiB, for the task and the command's container. Default: the service's, or on Fargate the least for `cpu`."""
    capacity_providers: Sequence[CapacityProviderArgs]
    """Default: the service's capacity."""
    timeout: Input[int]
    """Default: 3600 seconds."""


class ServiceArgs(TaskDefinitionArgs, total=False):
    cluster: Required[Input[str]]
    """A name or an ARN."""
    service_name: Input[str]
    """Its name in ECS. A new one replaces the service. Default: "<project>-<stack>-<name>"."""
    application: Input[str]
    """Services of a cluster that share this name are released together. Default: none."""
    replacement: Literal["stop_first", "start_first"]
    """With "start_first", a new name or cluster serves before the old service is deleted. "stop_first" accepts
    downtime. Default: an edit that needs either is refused."""
    subnets: Strings
    """Needed with awsvpc networking. Default, with `assign_public_ip` only: the default VPC's."""
    vpc_id: Input[str]
    """For the new security groups and target groups. Default: looked up from the first subnet."""
    security_groups: Strings
    """Ids, which are left unmodified. Default: a new group that admits only `routes` and `clients`."""
    assign_public_ip: bool
    """Lets tasks in a public subnet pull images without a NAT gateway. Default: False."""
    desired_count: Input[int]
    """An autoscaler's count always wins. Default: start one task, then leave the count alone."""
    minimum_healthy_percent: Input[int]
    """Of the count, what must stay healthy in a deployment. Default: 100, or 0 with `daemon` or `singleton`."""
    maximum_percent: Input[int]
    """Of the count, what may run in a deployment. Default: 200, or 100 with `singleton`."""
    health_check_grace: Input[int]
    """Seconds in which ECS ignores a new task's failed health checks. Default: 60 behind a load balancer, or else 0."""
    load_balancer: LoadBalancerArgs
    """A load balancer of the service's own. Default: none."""
    routes: Mapping[str, RouteArgs]
    """By name; at most 5. Default: with `load_balancer`, one called "default" to the only port; otherwise none."""
    service_connect: ServiceConnectArgs
    """Calls between services, through ECS's proxy. Default: none."""
    cloud_map: CloudMapArgs
    """A DNS name for the tasks. Default: none."""
    scaling: ScalingArgs
    """An autoscaler, which then owns the count. Default: none."""
    capacity_providers: Sequence[CapacityProviderArgs]
    """Such as Fargate Spot. Default: the `launch_type`'s own capacity."""
    placement: PlacementArgs
    """On EC2. Default: any host."""
    daemon: bool
    """One task on each host. Default: False."""
    singleton: bool
    """One task, which a deployment stops before it starts the next. Default: False."""
    strategy: StrategyArgs
    """How traffic moves to a new revision, and the alarms that roll it back. Default: a rolling deployment."""
    ecs_exec: bool
    """Allow `aws ecs execute-command`. Default: False."""
    scheduled_tasks: Mapping[str, ScheduledTaskArgs]
    """Commands to run on the service's release, by name. Default: none."""
    wait: Wait
    """Until the deployment is "complete" (default), until the new tasks are "serving", or "none"."""
    timeout: Input[int]
    """Seconds until a rollout is stopped and rolled back, not counting a strategy's bake times. Default: 1200."""
    max_failed_tasks: Input[int]
    """Roll back when this many tasks have failed. Default: 2, or a quarter of the count if that is more."""
    stable_for: Input[int]
    """Seconds for which the new tasks must then keep running, or be rolled back. Default: 0."""
    before_rollout: OneOffArgs
    """A command, such as a migration, that must succeed on the new revision first. Default: none."""
    import_existing: bool
    """Take over the running service of this name instead of creating it. Default: False."""
    service_args: Mapping[str, Any]
    """Any other argument of `aws.ecs.Service`. Default: none."""
