"""What one look at a service says about one deployment."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from steady_ecs.frozen import frozen
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.report.outcome import Cause
from steady_ecs.rollout.failures import Obstacle, TaskFailure, failure_limit


class DeploymentState(Enum):
    UNDER_WAY = auto()
    PAUSED = auto()
    """It waits at a pause hook. Only a `Watcher` can tell, because the service does not show it."""
    COMPLETE = auto()
    FAILING = auto()
    """It is still the primary deployment, and should be taken back."""
    ROLLING_BACK = auto()
    SUPERSEDED = auto()
    DELETED = auto()


@frozen
class Watch:
    deployment: Deployment
    """Our deployment, as ECS first showed it."""
    earlier: frozenset[str] = frozenset()
    """The ids of the deployments that came before it."""
    fallback: str | None = None
    """The revision that a rollback returns to."""
    max_failed_tasks: int | None = None
    count: int | None = None
    """The service's desired count, as ECS first showed it."""
    must_serve: bool = False
    """The deployment completed with no tasks, which proves nothing. Its tasks must be seen serving."""
    has_failed: bool = False
    """Too many of its tasks have failed. It is kept here because ECS soon drops a failed deployment from its list."""
    may_lag: bool = True
    """Our write is so recent that another count than `count` may be a stale read, and not someone's change."""


def judge(
    watch: Watch,
    service: ServiceView,
    failures: Sequence[TaskFailure] = (),
    obstacles: Sequence[Obstacle] = (),
) -> DeploymentState:
    if not service.is_active:
        return DeploymentState.DELETED
    ours, primary = service.deployment(watch.deployment.id), service.primary
    if primary is None:
        return DeploymentState.UNDER_WAY
    if ours is not primary:
        return _judge_displaced(watch, ours, primary)
    if is_stale(watch, service):
        return DeploymentState.UNDER_WAY
    # With a count of 0, ECS completes the deployment although its tasks have only failed.
    if _counted(failures) and not service.desired_count:
        return DeploymentState.FAILING
    if is_settled(service) and not (watch.must_serve and service.desired_count):
        return DeploymentState.COMPLETE
    if (
        primary.state == "FAILED"
        or any(obstacle.permanent for obstacle in obstacles)
        or are_too_many(failures, watch, service)
    ):
        return DeploymentState.FAILING
    return DeploymentState.UNDER_WAY


def are_too_many(failures: Sequence[TaskFailure], watch: Watch, service: ServiceView) -> bool:
    counted, limit = _counted(failures), failure_limit(service.desired_count, watch.max_failed_tasks)
    return len(counted) >= limit or any(failure.permanent for failure in counted)


def _counted(failures: Sequence[TaskFailure]) -> list[TaskFailure]:
    """A capacity provider stops a task that found no host, and may add one for the next."""
    return [failure for failure in failures if failure.cause is not Cause.NO_CAPACITY]


def is_stale(watch: Watch, service: ServiceView) -> bool:
    """Whether our deployment is shown as it was before our update."""
    ours, began = service.deployment(watch.deployment.id), watch.deployment.updated_at
    # A change of count need not touch the deployment at once, so a stale read can have the same time.
    has_old_count = watch.may_lag and watch.count not in (None, service.desired_count)
    return ours is not None and (ours.updated_at < began or (ours.updated_at == began and has_old_count))


def is_settled(service: ServiceView) -> bool:
    """COMPLETED alone is not enough: early success criteria grant it while old tasks still run."""
    primary = service.primary
    if primary is None or primary.state != "COMPLETED" or primary.running < service.desired_count:
        return False
    others = [other for other in service.deployments if other is not primary]
    return service.controller != "ECS" or not any(other.running for other in others)


def is_alone(service: ServiceView) -> bool:
    """Whether a rising count would start only tasks of the primary deployment. A failed one starts none."""
    return all(
        found.state == ("COMPLETED" if found.is_primary else "FAILED") for found in service.deployments
    )


def _judge_displaced(watch: Watch, ours: Deployment | None, primary: Deployment) -> DeploymentState:
    began = watch.deployment.created_at
    if primary.id in watch.earlier or primary.created_at < began:
        # An old primary is either a stale read or a rollback, which can begin and end between two polls.
        moved_since = ours is not None or primary.updated_at > began
        return DeploymentState.ROLLING_BACK if moved_since else DeploymentState.UNDER_WAY
    we_failed = watch.has_failed or (ours is not None and ours.state == "FAILED")
    if primary.revision == watch.fallback and (we_failed or primary.mentions_rollback):
        return DeploymentState.ROLLING_BACK
    return DeploymentState.SUPERSEDED
