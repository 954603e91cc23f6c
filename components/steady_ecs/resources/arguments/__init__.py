"""The arguments of `Service` and `TaskDefinition`. The same keys work in the ready stack's config.

A key without `Input` decides which resources exist, so it cannot be an Output.
"""

from steady_ecs.resources.arguments.capacity import (
    CapacityProviderArgs,
    PlacementArgs,
    PlacementStrategyArgs,
    QueueArgs,
    ScalingArgs,
    ScalingScheduleArgs,
)
from steady_ecs.resources.arguments.service import OneOffArgs, ScheduledTaskArgs, ServiceArgs, StrategyArgs
from steady_ecs.resources.arguments.task import (
    Condition,
    ContainerArgs,
    EfsArgs,
    FireLensArgs,
    HealthCheckArgs,
    LogRouterArgs,
    MountArgs,
    PortArgs,
    RegistryLoginArgs,
    SecretArgs,
    TaskDefinitionArgs,
    VolumeArgs,
)
from steady_ecs.resources.arguments.traffic import (
    CloudMapArgs,
    DomainArgs,
    EndpointArgs,
    LoadBalancerArgs,
    RouteArgs,
    ServiceConnectArgs,
)
from steady_ecs.resources.arguments.values import StringMap, Strings

__all__ = [
    "CapacityProviderArgs",
    "CloudMapArgs",
    "Condition",
    "ContainerArgs",
    "DomainArgs",
    "EfsArgs",
    "EndpointArgs",
    "FireLensArgs",
    "HealthCheckArgs",
    "LoadBalancerArgs",
    "LogRouterArgs",
    "MountArgs",
    "OneOffArgs",
    "PlacementArgs",
    "PlacementStrategyArgs",
    "PortArgs",
    "QueueArgs",
    "RegistryLoginArgs",
    "RouteArgs",
    "ScalingArgs",
    "ScalingScheduleArgs",
    "ScheduledTaskArgs",
    "SecretArgs",
    "ServiceArgs",
    "ServiceConnectArgs",
    "StrategyArgs",
    "StringMap",
    "Strings",
    "TaskDefinitionArgs",
    "VolumeArgs",
]
