"""The requests that users send through a load balancer, and how many of them the tasks answer with an error."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs import traffic
from steady_ecs_sandbox.ecs.state import Rate, Service

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def record(service: Service) -> None:
    """Notes what each target group gets from now on. A group with no healthy target gets nothing."""
    region, rates = service.region, {}
    for balancer in service.fields["loadBalancers"]:
        for group, share in traffic.shares(service, balancer).items():
            failing = [
                max(container.behaviour.error_percent for container in task.containers) / 100
                for task in service.tasks
                for target in task.targets
                if target.group_arn == group and target.health["State"] == "healthy"
            ]
            if failing and share:
                requests = share * region.world.requests_per_minute
                rates[group] = Rate(requests, requests * sum(failing) / len(failing))
    if rates != (service.rates[-1][1] if service.rates else {}):
        service.rates.append((region.timeline.now, rates))


def counted(region: Region, group: str, start: float, end: float) -> Rate:
    """The requests and errors of a target group between two times."""
    requests = errors = 0.0
    for service in (one for cluster in region.clusters.values() for one in cluster.services.values()):
        for (since, rates), (until, _) in pairwise([*service.rates, (end, {})]):
            minutes = max(0.0, min(until, end) - max(since, start)) / 60
            if group in rates:
                requests += rates[group].requests * minutes
                errors += rates[group].errors * minutes
    return Rate(round(requests), round(errors))
