"""A service as DescribeServices shows it."""

from __future__ import annotations

from steady_ecs_sandbox.ecs.state import Deployment, Service, Task
from steady_ecs_sandbox.protocol import Json, pick

_ONLY_ON_DEPLOYMENTS = ("serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations")
_NOT_ON_SERVICES = (*_ONLY_ON_DEPLOYMENTS, "monitoring")
_LAUNCH = (
    "taskDefinition",
    "launchType",
    "capacityProviderStrategy",
    "platformFamily",
    "networkConfiguration",
)


def _counts(tasks: list[Task]) -> Json:
    return {
        "runningCount": sum(task.running for task in tasks),
        "pendingCount": sum(task.wanted and not task.running for task in tasks),
    }


def _requested(service: Service, deployment: Deployment) -> int:
    if service.deployments[:1] == [deployment]:
        return deployment.requested
    return sum(task.wanted for task in service.tasks_of(deployment))


def revision_summary(service: Service, deployment: Deployment) -> Json:
    counts = _counts(service.tasks_of(deployment))
    return {
        "arn": deployment.revision_arn,
        "requestedTaskCount": _requested(service, deployment),
        "runningTaskCount": counts["runningCount"],
        "pendingTaskCount": counts["pendingCount"],
    }


def _status(service: Service, deployment: Deployment) -> str:
    if deployment is service.deployments[0]:
        return "PRIMARY"
    tasks = service.tasks_of(deployment)
    return "DRAINING" if tasks and not any(task.wanted for task in tasks) else "ACTIVE"


def _common(service: Service, deployment: Deployment) -> Json:
    view = {
        "id": deployment.id,
        "status": _status(service, deployment),
        "createdAt": deployment.created_at,
        "updatedAt": deployment.updated_at,
        **pick(deployment.spec, *_LAUNCH),
        **_counts(service.tasks_of(deployment)),
    }
    if version := deployment.spec.get("platformVersion"):
        view["platformVersion"] = "1.4.0" if version == "LATEST" else version
    return view


def _deployment_view(service: Service, deployment: Deployment) -> Json:
    view = {
        **_common(service, deployment),
        **pick(deployment.spec, *_ONLY_ON_DEPLOYMENTS),
        "desiredCount": _requested(service, deployment),
        "failedTasks": deployment.failed_tasks,
    }
    if not any("loadBalancerName" in balancer for balancer in deployment.spec["loadBalancers"]):
        view.update(rolloutState=deployment.state, rolloutStateReason=deployment.reason)
    return view


def _task_set_view(service: Service, deployment: Deployment) -> Json:
    return {
        **_common(service, deployment),
        **pick(deployment.spec, "loadBalancers", "serviceRegistries"),
        "taskSetArn": f"{service.arn.replace(':service/', ':task-set/')}/{deployment.id}",
        "serviceArn": service.arn,
        "clusterArn": service.cluster.arn,
        "computedDesiredCount": _requested(service, deployment),
        "scale": {"value": 100.0, "unit": "PERCENT"},
        "stabilityStatus": "STEADY_STATE" if deployment.state == "COMPLETED" else "STABILIZING",
    }


def service_view(service: Service) -> Json:
    view = {
        **{name: value for name, value in service.fields.items() if name not in _NOT_ON_SERVICES},
        **_counts(service.tasks),
        "serviceArn": service.arn,
        "serviceName": service.name,
        "clusterArn": service.cluster.arn,
        "events": list(service.events),
        "deployments": [],
    }
    if service.controller != "ECS":
        view["taskSets"] = [_task_set_view(service, deployment) for deployment in service.deployments]
    elif service.deployments:
        view["deployments"] = [_deployment_view(service, deployment) for deployment in service.deployments]
        view["currentServiceDeployment"] = service.rollouts[-1].arn
        view["currentServiceRevisions"] = [revision_summary(service, d) for d in service.deployments]
    return view
