"""The operations on services."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs import placement, rollouts, scheduler, tags, validation, views
from steady_ecs_sandbox.ecs.clusters import find_cluster
from steady_ecs_sandbox.ecs.definitions import runnable_definition
from steady_ecs_sandbox.ecs.state import Cluster, Service
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_NOT_FIELDS = ("cluster", "service", "serviceName", "clientToken", "tags", "role", "forceNewDeployment")


def look_up_service(cluster: Cluster, name: str) -> Service | None:
    service = cluster.services.get(name.rpartition("/")[2])
    return service if service and name in (service.name, service.arn) else None


def find_service(region: Region, params: Json, key: str = "service") -> Service:
    service = look_up_service(find_cluster(region, params), params[key])
    if service is None:
        raise AwsError("ServiceNotFoundException", "Service not found.")
    return service


def _default_configuration(daemon: bool) -> Json:
    return {
        "deploymentCircuitBreaker": {"enable": False, "rollback": False},
        "maximumPercent": 100 if daemon else 200,
        "minimumHealthyPercent": 0 if daemon else 100,
        "strategy": "ROLLING",
        "bakeTimeInMinutes": 0,
    }


def _merged(region: Region, fields: Json, params: Json) -> Json:
    """A copy with the request applied, so that a refusal changes nothing."""
    merged = {**fields, **{name: value for name, value in params.items() if name not in _NOT_FIELDS}}
    kept = fields["deploymentConfiguration"]
    if "deploymentConfiguration" in params and not region.world.unknowns.partial_configuration_merges:
        kept = _default_configuration(merged["schedulingStrategy"] == "DAEMON")
    configuration = merged["deploymentConfiguration"] = {**kept, **params.get("deploymentConfiguration", {})}
    configuration["deploymentCircuitBreaker"] = {
        "resetOnHealthyTask": True,
        "thresholdConfiguration": {"type": "BOUNDED_PERCENT", "value": 50},
        **configuration["deploymentCircuitBreaker"],
    }
    if network := merged.pop("networkConfiguration", {}).get("awsvpcConfiguration"):
        defaults = {"securityGroups": [], "assignPublicIp": "DISABLED"}
        merged["networkConfiguration"] = {"awsvpcConfiguration": {**defaults, **network}}
    if strategy := merged.pop("capacityProviderStrategy", None):
        merged["capacityProviderStrategy"] = [{"weight": 0, "base": 0, **item} for item in strategy]
        merged.pop("launchType", None)
    else:
        merged.setdefault("launchType", "EC2")
    if placement.on_fargate(merged):
        merged.setdefault("platformVersion", "LATEST")
        merged.setdefault("platformFamily", "Linux")
    elif "capacityProviderStrategy" in params:
        merged.pop("platformVersion", None)
        merged.pop("platformFamily", None)
    return merged


def _without_providers(service: Service) -> Json:
    """Where tasks go once an update has emptied the capacity provider strategy."""
    if service.first_launch_type:
        return {"launchType": service.first_launch_type}
    if service.region.world.unknowns.providers_imply_launch_type:
        return {"launchType": "FARGATE" if placement.on_fargate(service.fields) else "EC2"}
    if default := service.cluster.fields["defaultCapacityProviderStrategy"]:
        return {"capacityProviderStrategy": default}
    raise invalid(
        "No launch type to fall back to for empty capacity provider strategy. "
        "Your service was not created with a launch type."
    )


def _defaults(cluster: Cluster, params: Json) -> Json:
    region, daemon = cluster.region, params.get("schedulingStrategy") == "DAEMON"
    configuration = _default_configuration(daemon)
    maximum = params.get("deploymentConfiguration", {}).get("maximumPercent", configuration["maximumPercent"])
    linked_role = "aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS"
    return {
        "status": "ACTIVE",
        "createdAt": region.timeline.stamp(),
        "createdBy": f"arn:aws:iam::{region.account}:user/sandbox",
        "roleArn": params.get("role", f"arn:aws:iam::{region.account}:role/{linked_role}"),
        "desiredCount": 0,
        "schedulingStrategy": "REPLICA",
        "deploymentController": {"type": "ECS"},
        "deploymentConfiguration": configuration,
        "availabilityZoneRebalancing": "ENABLED" if maximum > 100 else "DISABLED",
        "capacityProviderStrategy": []
        if params.get("launchType")
        else cluster.fields["defaultCapacityProviderStrategy"],
        "loadBalancers": [],
        "serviceRegistries": [],
        "placementConstraints": [],
        "placementStrategy": [],
        "healthCheckGracePeriodSeconds": 0,
        "enableECSManagedTags": False,
        "enableExecuteCommand": False,
        "propagateTags": "NONE",
        "resourceManagementType": "CUSTOMER",
    }


def _answer(service: Service, before: Json | None) -> Json:
    service.stale_view, service.stale_reads = before, service.region.world.faults.ecs.stale_reads
    scheduler.wake(service)
    view = views.service_view(service)
    view.pop("currentServiceDeployment", None)  # No recorded reply to a write has it.
    return {"service": view}


def create_service(region: Region, params: Json) -> Json:
    cluster, name = find_cluster(region, params), params["serviceName"]
    if not re.fullmatch(r"[\w-]{1,255}", name, re.ASCII):
        raise invalid(
            "Invalid service name. Up to 255 letters, numbers, hyphens and underscores are allowed."
        )
    request = {key: value for key, value in params.items() if key != "tags"}  # A retry may change those.
    if len(params.get("clientToken", "")) > 36:
        raise invalid("idempotency token longer than 36.")
    if (existing := cluster.services.get(name)) and existing.fields["status"] != "INACTIVE":
        if existing.fields["status"] == "DRAINING":
            raise invalid("Unable to Start a service that is still Draining.")
        if params.get("clientToken") and existing.request == request:
            return {"service": views.service_view(existing)}
        raise invalid("Creation of service was not idempotent.")
    fields = _merged(region, _defaults(cluster, params), params)
    validation.check_settings(fields, params)
    definition = None
    if fields["deploymentController"]["type"] != "EXTERNAL":
        definition = runnable_definition(region, params.get("taskDefinition", ""))
        fields["taskDefinition"] = definition["taskDefinitionArn"]
        validation.check_revision(cluster, name, fields, definition)
        validation.check_exec_role(fields, definition, "service couldn't be created")
        if "desiredCount" not in params and fields["schedulingStrategy"] == "REPLICA":
            raise invalid("DesiredCount is missing")
    short = region.world.faults.ecs.short_service_arns
    if short and params.get("tags"):
        raise invalid(
            "The new ARN and resource ID format must be enabled to add tags to the service. "
            "Opt in to the new format and try again."
        )
    arn = region.arn("ecs", f"service/{name}" if short else f"service/{cluster.name}/{name}")
    region.tags[arn] = tags.checked(params.get("tags"))
    service = cluster.services[name] = Service(cluster, name, arn, fields, request)
    service.first_launch_type = fields.get("launchType")
    if service.is_daemon:
        fields["desiredCount"] = len(scheduler.daemon_hosts(service))
    if definition:
        rollouts.begin(service, definition, 0)
    answer = _answer(service, None)
    answer["service"]["tags"] = tags.listed(region, arn)
    return answer


def update_service(region: Region, params: Json) -> Json:
    service = find_service(region, params)
    if service.fields["status"] != "ACTIVE":
        raise AwsError("ServiceNotActiveException", "Service was not ACTIVE.")
    emptied = params.get("capacityProviderStrategy") == [] and placement.providers(service.fields)
    fields = _merged(region, service.fields, {**params, **(_without_providers(service) if emptied else {})})
    validation.check_strategy_change(service.fields, fields, params)
    validation.check_controller_allows(fields["deploymentController"]["type"], params)
    validation.check_settings(fields, params)
    definition = service.deployments[0].definition if service.deployments else None
    if params.get("taskDefinition"):
        definition = runnable_definition(region, params["taskDefinition"])
    if definition:
        fields["taskDefinition"] = definition["taskDefinitionArn"]
    changed = any(
        (fields.get(k) or None) != (service.fields.get(k) or None) for k in rollouts.STARTS_A_DEPLOYMENT
    )
    unknowns = region.world.unknowns
    resent = unknowns.unchanged_fields_deploy and any(k in params for k in rollouts.STARTS_A_DEPLOYMENT)
    deploys = changed or resent or params.get("forceNewDeployment")
    if deploys and definition:
        if not unknowns.inactive_revisions_deploy:
            runnable_definition(region, definition["taskDefinitionArn"])
        if "taskDefinition" in params and not unknowns.update_keeps_volumes:
            validation.check_volumes(params, definition)
        validation.check_revision(service.cluster, service.name, fields, definition)
    if definition:
        validation.check_exec_role(fields, definition, "service couldn't be updated")
    before = views.service_view(service) if region.world.faults.ecs.stale_reads else None
    count_before, service.fields = service.desired, fields
    if deploys and definition:
        rollouts.begin(service, definition, count_before)
    return _answer(service, before)


def delete_service(region: Region, params: Json) -> Json:
    service = find_service(region, params)
    if service.fields["status"] == "ACTIVE":
        if service.desired and not service.is_daemon and not params.get("force"):
            raise invalid("The service cannot be stopped while it is scaled above 0.")
        service.fields.update(status="DRAINING", desiredCount=0)
        service.stale_reads = 0
        rollouts.close(service, "STOPPED", "The service was deleted.")
        moto_backends.forget_autoscaler(region, f"service/{service.cluster.name}/{service.name}")
        scheduler.wake(service)
    return {"service": views.service_view(service)}


def describe_services(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    answer: Json = {"services": [], "failures": []}
    for name in batch(params, "services", 10):
        service, view = look_up_service(cluster, name), None
        if service and service.stale_reads and region.world.faults.ecs.stale_reads:
            service.stale_reads -= 1
            view = service.stale_view
        elif service:
            view = views.service_view(service)
        if view:
            answer["services"].append({**view, **tags.included(region, view["serviceArn"], params)})
        else:
            arn = name if name.startswith("arn:") else region.arn("ecs", f"service/{cluster.name}/{name}")
            answer["failures"].append({"arn": arn, "reason": "MISSING"})
    return answer


def list_services(region: Region, params: Json) -> Json:
    arns = [
        service.arn
        for service in find_cluster(region, params).services.values()
        if service.fields["status"] == "ACTIVE"
        and all(
            service.fields.get(k) == params[k] for k in ("launchType", "schedulingStrategy") if k in params
        )
    ]
    return page("serviceArns", arns, params, 10)


def describe_task_sets(region: Region, params: Json) -> Json:
    task_sets, names = (
        views.service_view(find_service(region, params)).get("taskSets", []),
        params.get("taskSets"),
    )
    return {
        "taskSets": [s for s in task_sets if not names or {s["id"], s["taskSetArn"]} & set(names)],
        "failures": [],
    }


OPERATIONS = (
    create_service,
    update_service,
    delete_service,
    describe_services,
    list_services,
    describe_task_sets,
)
