"""The metrics that an autoscaler can hold at a target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mocks import or_stand_in
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_among, refuse, within
from steady_ecs.resources.traffic.route import Route
from steady_ecs.text import suggest

_UTILIZATION = {"cpu": "ECSServiceAverageCPUUtilization", "memory": "ECSServiceAverageMemoryUtilization"}
_MOST = 10**9


class Metrics:
    def __init__(self, checker: Checker, service: ServiceArgs, routes: Mapping[str, Route]) -> None:
        args: Mapping[str, Any] = service["scaling"]
        self._targets: dict[str, Input[float]] = {
            key: within(checker, args[key], 1, _MOST if key == "requests" else 100, f"scaling.{key}")
            for key in (*_UTILIZATION, "requests")
            if key in args
        }
        if "cpu" in args and not _reserves_cpu(service):
            raise InputError("needs cpu on the task or a container to measure against.", path="scaling.cpu")
        if "requests" in args:
            self._route = _counted_route(args.get("route"), routes)
        else:
            refuse(args, ["route"], "only applies to requests.", "scaling")
        if queue := args.get("queue"):
            path = "scaling.queue.messages_per_task"
            self._targets["queue"] = within(checker, queue["messages_per_task"], 0.01, _MOST, path)
            self._queue = Output.from_input(queue["name"]).apply(_queue_name)

    def specifications(self, cluster: Input[str], service: Input[str]) -> dict[str, dict[str, Any]]:
        """By policy, as fields of `target_tracking_scaling_policy_configuration`."""
        return {
            name: {"target_value": target, **self._metric(name, cluster, service)}
            for name, target in self._targets.items()
        }

    def _metric(self, name: str, cluster: Input[str], service: Input[str]) -> dict[str, Any]:
        if name == "queue":
            return {"customized_metric_specification": {"metrics": self._backlog(cluster, service)}}
        metric: dict[str, Any] = {
            "predefined_metric_type": _UTILIZATION.get(name, "ALBRequestCountPerTarget")
        }
        if name == "requests":
            balancer = or_stand_in(self._route.balancer_arn(), "mock")
            group = or_stand_in(self._route.group_arns[0], "mock")
            metric["resource_label"] = applied(_resource_label, balancer, group)
        return {"predefined_metric_specification": metric}

    def _backlog(self, cluster: Input[str], service: Input[str]) -> list[dict[str, Any]]:
        queue, tasks = {"QueueName": self._queue}, {"ClusterName": cluster, "ServiceName": service}
        # With no task, any message must lift the value over the target, or the service would never start.
        expression = Output.from_input(self._targets["queue"]).apply(
            lambda target: (
                "IF(FILL(tasks, 0) > 0, (waiting + taken) / FILL(tasks, 1), "
                f"IF(waiting > 0, waiting + {target}, 0))"
            )
        )
        return [
            _series("waiting", "AWS/SQS", "ApproximateNumberOfMessagesVisible", "Average", queue),
            _series("taken", "AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "Average", queue),
            # Each task reports once a minute, so the number of samples counts the tasks without Container Insights.
            _series("tasks", "AWS/ECS", "MemoryUtilization", "SampleCount", tasks),
            {"id": "backlog", "label": "Messages per task", "expression": expression, "return_data": True},
        ]


def _series(key: str, namespace: str, name: str, stat: str, where: Mapping[str, Any]) -> dict[str, Any]:
    dimensions = [{"name": dimension, "value": value} for dimension, value in where.items()]
    metric = {"namespace": namespace, "metric_name": name, "dimensions": dimensions}
    return {"id": key, "metric_stat": {"metric": metric, "stat": stat}, "return_data": False}


def _resource_label(balancer_arn: str, group_arn: str) -> str:
    return f"{balancer_arn.partition(':loadbalancer/')[2]}/{group_arn.rpartition(':')[2]}"


def _queue_name(name_arn_or_url: str) -> str:
    return name_arn_or_url.rpartition("/")[2].rpartition(":")[2]


def _reserves_cpu(service: ServiceArgs) -> bool:
    on_fargate = service.get("launch_type", "FARGATE") == "FARGATE"
    return on_fargate or "cpu" in service or any("cpu" in given for given in service["containers"].values())


def _counted_route(name: str | None, routes: Mapping[str, Route]) -> Route:
    path = "scaling.requests"
    if not routes:
        raise InputError("there are no requests to count. Add routes or a load_balancer.", path=path)
    if name is None and len(routes) > 1:
        raise InputError(f"say which route's requests count. {suggest('', routes)}", path="scaling.route")
    name = next(iter(routes)) if name is None else name
    check_among("route", name, routes, "scaling.route")
    if routes[name].kind == "network":
        raise InputError("a network load balancer counts no requests. Scale on cpu instead.", path=path)
    if routes[name].is_swapped:
        raise InputError(
            "requests are counted for one target group, and this strategy swaps two. Scale on cpu instead.",
            path=path,
        )
    return routes[name]
