"""The operations on service deployments and service revisions."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs import rollouts, scheduler, stages, views
from steady_ecs_sandbox.ecs.services import find_service
from steady_ecs_sandbox.ecs.state import Rollout, Service
from steady_ecs_sandbox.images import Reference
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page, pick, present

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

HISTORY_SECONDS = 90 * 24 * 3600


def _owner(region: Region, arn: str) -> Service | None:
    parts = arn.split("/")
    cluster = region.clusters.get(parts[1]) if len(parts) == 4 else None
    return cluster.services.get(parts[2]) if cluster else None


def _remembered(service: Service) -> list[Rollout]:
    """Those of the last 90 days, and one that is still under way. Their revisions last as long as the service."""
    since, under_way = service.region.timeline.now - HISTORY_SECONDS, rollouts.current(service)
    return [rollout for rollout in service.rollouts if rollout.began_at >= since or rollout is under_way]


def _rollout(service: Service, arn: str) -> Rollout | None:
    return next((rollout for rollout in _remembered(service) if rollout.arn == arn), None)


def _identity(service: Service) -> Json:
    return {"serviceArn": service.arn, "clusterArn": service.cluster.arn}


def list_service_deployments(region: Region, params: Json) -> Json:
    if params["service"].startswith("arn:") and params["service"].count("/") == 2:
        params.setdefault("cluster", params["service"].split("/")[1])
    service, window = find_service(region, params), params.get("createdAt", {})
    briefs = [
        {
            **_identity(service),
            **pick(rollout.fields, "status", "statusReason", "createdAt", "startedAt", "finishedAt"),
            "serviceDeploymentArn": rollout.arn,
            "targetServiceRevisionArn": rollout.target.revision_arn,
        }
        for rollout in reversed(_remembered(service) if service.controller == "ECS" else [])
        if rollout.status in (params.get("status") or [rollout.status])
        and window.get("after", 0) <= rollout.fields["createdAt"] <= window.get("before", inf)
    ]
    return page("serviceDeployments", briefs, params, 20)


def _monitor_status(rollout: Rollout, *, enabled: bool, triggered: bool) -> str:
    if triggered or not enabled:
        return "TRIGGERED" if triggered else "DISABLED"
    return "MONITORING" if rollout.status == "IN_PROGRESS" else "MONITORING_COMPLETE"


def _rollout_view(service: Service, arn: str) -> Json | None:
    rollout = _rollout(service, arn)
    if rollout is None:
        return None
    breaker = rollout.configuration["deploymentCircuitBreaker"].get("enable", False)
    watched, triggered = rollout.watched_alarms, rollout.triggered_alarms
    return {
        **_identity(service),
        **rollout.fields,
        "serviceDeploymentArn": arn,
        "deploymentConfiguration": rollout.configuration,
        "lifecycleHookDetails": rollout.hooks,
        "targetServiceRevision": views.revision_summary(service, rollout.target),
        "sourceServiceRevisions": [views.revision_summary(service, source) for source in rollout.sources],
        "deploymentCircuitBreaker": {
            "status": _monitor_status(rollout, enabled=breaker, triggered=rollout.breaker_tripped),
            "failureCount": rollout.target.failed_tasks,
            "threshold": rollouts.breaker_threshold(service),
        },
        "alarms": {
            "status": _monitor_status(rollout, enabled=bool(watched), triggered=bool(triggered)),
            "alarmNames": watched,
            "triggeredAlarmNames": triggered,
        },
    }


def _revision_view(service: Service, arn: str) -> Json | None:
    revision = service.revisions.get(arn)
    if revision is None:
        return None
    images = [
        present(
            containerName=container["name"],
            image=container["image"],
            imageDigest=revision.digests.get(container["name"]) or Reference.parse(container["image"]).digest,
        )
        for container in revision.definition["containerDefinitions"]
    ]
    # A revision that an update made lacks its images at first.
    fresh = revision is not service.rollouts[0].target and service.region.timeline.now < revision.earliest_end
    return {
        **_identity(service),
        **revision.spec,
        "serviceRevisionArn": arn,
        "createdAt": revision.created_at,
        "guardDutyEnabled": bool(service.region.world.faults.ecs.guardduty),
        **present(containerImages=None if fresh else images),
    }


def _describe(region: Region, arns: list[str], key: str, view: Callable[[Service, str], Json | None]) -> Json:
    found = {arn: view(service, arn) if (service := _owner(region, arn)) else None for arn in arns}
    return {
        key: [item for item in found.values() if item],
        "failures": [{"arn": arn, "reason": "MISSING"} for arn in arns if not found[arn]],
    }


def describe_service_deployments(region: Region, params: Json) -> Json:
    return _describe(region, batch(params, "serviceDeploymentArns", 20), "serviceDeployments", _rollout_view)


def describe_service_revisions(region: Region, params: Json) -> Json:
    arns = params["serviceRevisionArns"]
    if len(arns) > 20:
        raise invalid("Service Revision ARN count cannot exceed 20")
    if not arns or not all(arn.startswith("arn:") for arn in arns):
        raise invalid("The Service ARN provided is invalid.")
    form = re.escape(region.arn("ecs", "service-revision/")) + r"[^/]+/[^/]+/\d+"
    if not all(re.fullmatch(form, arn) for arn in arns):
        raise invalid("The ServiceRevision ARN is invalid.")
    (cluster, name), *others = {tuple(arn.split("/")[1:3]) for arn in arns}
    if others:
        raise invalid(
            "Cross service requests are not allowed. All requested service revisions must be for a single service"
        )
    service = find_service(region, {"cluster": cluster, "service": name})
    if service.fields["status"] == "INACTIVE":
        raise invalid("Cannot call DescribeServiceRevisions for a service that is INACTIVE")
    if any(arns.count(arn) > 1 for arn in arns if arn in service.revisions):
        raise AwsError("ServerException", "Service Unavailable. Please try again later.", 500)
    return _describe(region, arns, "serviceRevisions", _revision_view)


def _find_rollout(region: Region, arn: str) -> tuple[Service, Rollout]:
    service = _owner(region, arn)
    rollout = _rollout(service, arn) if service else None
    if service is None or rollout is None:
        raise AwsError("ServiceDeploymentNotFoundException", "The service deployment could not be found.")
    return service, rollout


def continue_service_deployment(region: Region, params: Json) -> Json:
    service, rollout = _find_rollout(region, params["serviceDeploymentArn"])
    if not re.fullmatch(r"ecs-pause-[\w-]{43}", params["hookId"]):
        raise invalid("Invalid hookId: hookId must follow the format: ecs-{hookType}-{id}")
    hook = next((one for one in stages.waiting_hooks(rollout) if one["hookId"] == params["hookId"]), None)
    if hook is None:
        raise invalid("The lifecycle hook is not awaiting action.")
    action = params.get("action", "CONTINUE")
    rollouts.end_pause(service, hook, "SUCCEEDED" if action == "CONTINUE" else "FAILED", action)
    scheduler.wake(service)
    return {"serviceDeploymentArn": rollout.arn}


def stop_service_deployment(region: Region, params: Json) -> Json:
    arn = params["serviceDeploymentArn"]
    service, rollout = _find_rollout(region, arn)
    if rollout is not rollouts.current(service):
        raise AwsError(
            "ConflictException", f"The service deployment is {rollout.status} and cannot be stopped."
        )
    if rollout.status == "IN_PROGRESS":
        roll_back = params.get("stopType", "ROLLBACK") == "ROLLBACK"
        rollouts.fail(service, "stopped by the user", roll_back=roll_back, by="ECS deployment")
        scheduler.wake(service)
    return {"serviceDeploymentArn": arn}


OPERATIONS = (
    list_service_deployments,
    describe_service_deployments,
    describe_service_revisions,
    stop_service_deployment,
    continue_service_deployment,
)
