"""The parts that a service's arguments ask for, made in the order that they need each other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.capacity.placement import placement_fields
from steady_ecs.resources.capacity.scaling import Scaling
from steady_ecs.resources.jobs.one_off import before_rollout
from steady_ecs.resources.jobs.scheduled_tasks import scheduled_tasks
from steady_ecs.resources.task.size import TaskSize
from steady_ecs.resources.traffic.discovery import CloudMap, ServiceConnect
from steady_ecs.resources.traffic.network import Network
from steady_ecs.resources.traffic.strategy import Strategy
from steady_ecs.resources.traffic.traffic import Traffic


class Parts:
    def __init__(
        self, checker: Checker, args: ServiceArgs, written: Mapping[str, Any], size: TaskSize
    ) -> None:
        """`written` is `args` as the user gave them. Checking replaces each Output, and routes need the originals."""
        self.strategy = Strategy(checker, args)
        self.fields = placement_fields(checker, args) | self.strategy.fields
        """The arguments of `aws.ecs.Service` that need no other resource."""
        self.traffic = Traffic(checker, args, self.strategy, written.get("routes") or {})
        self.service_connect = ServiceConnect(args) if "service_connect" in args else None
        self.cloud_map = CloudMap(args) if "cloud_map" in args else None
        self.scaling = Scaling(checker, args, self.traffic.routes) if "scaling" in args else None
        self.scheduled_tasks = scheduled_tasks(checker, args, size)
        self.before_rollout = before_rollout(checker, args, size)
        if args.get("ecs_exec"):
            if args.get("task_role") is False:
                raise InputError("needs a task role. Leave out task_role=False.", path="ecs_exec")
            self.fields["enable_execute_command"] = True

    def connect(self, scope: Scope, network: Network) -> dict[str, Any]:
        """Makes what the ECS service is attached to, and returns the arguments that attach it."""
        network.create(scope)
        fields = {"network_configuration": network.configuration} | self.traffic.create(scope, network)
        if self.service_connect:
            fields |= self.service_connect.create(network)
        if self.cloud_map:
            fields |= self.cloud_map.create(scope, network)
        return fields
