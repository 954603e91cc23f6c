"""Task scale-in protection."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs import scheduler
from steady_ecs_sandbox.ecs.clusters import find_cluster
from steady_ecs_sandbox.ecs.state import Service, Task
from steady_ecs_sandbox.protocol import Json, batch, invalid, present

if TYPE_CHECKING:
    from collections.abc import Callable

    from steady_ecs_sandbox.world import Region


def _for_each(region: Region, params: Json, most: int, act: Callable[[Task, Service], str | None]) -> Json:
    """`act` returns the reason for which it failed."""
    cluster = find_cluster(region, params)
    answer: Json = {"protectedTasks": [], "failures": []}
    for name in batch(params, "tasks", most):
        task = cluster.tasks.get(name.rpartition("/")[2])
        reason = "MISSING" if task is None else act(task, task.service) if task.service else "TASK_NOT_VALID"
        if task is None or reason:
            answer["failures"].append({"arn": name, "reason": reason})
            continue
        ends = region.timeline.stamp() + task.protected_until - region.timeline.now
        view = {"taskArn": task.fields["taskArn"], "protectionEnabled": task.protected}
        answer["protectedTasks"].append(present(**view, expirationDate=ends if task.protected else None))
    return answer


def update_task_protection(region: Region, params: Json) -> Json:
    minutes = params.get("expiresInMinutes", 120)
    if not 1 <= minutes <= 2880:
        raise invalid("expiresInMinutes must be between 1 and 2880.")
    seconds = 60 * minutes if params["protectionEnabled"] else 0

    def protect(task: Task, service: Service) -> str | None:
        if seconds and sum(other.protected or other is task for other in service.tasks) > service.desired:
            return "DEPLOYMENT_BLOCKED"
        task.protected_until = region.timeline.now + seconds
        scheduler.wake(service, seconds + scheduler.REACTION_SECONDS)
        return None

    return _for_each(region, params, 10, protect)


def get_task_protection(region: Region, params: Json) -> Json:
    return _for_each(region, params, 100, lambda *_: None)


OPERATIONS = (update_task_protection, get_task_protection)
