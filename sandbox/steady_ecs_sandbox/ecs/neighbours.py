"""Where other AWS services touch ECS: target health, auto scaling, alarms and CodeDeploy."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape

from steady_ecs_sandbox import (
    alarms,
    autoscaling,
    iam_quotas,
    log_search,
    moto_backends,
    namespaces,
    parameters,
    step_functions,
    target_groups,
)
from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.ecs import execute, rollouts, scheduler, validation
from steady_ecs_sandbox.ecs.definitions import runnable_definition
from steady_ecs_sandbox.ecs.state import Service
from steady_ecs_sandbox.protocol import AwsError, Json, Response, json_response

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def around_moto(region: Region, call: Call, request: Any) -> Response:
    if call.is_a("elbv2:DescribeTargetHealth") and (answer := _target_health(region, call)):
        return answer
    if call.service == "application-autoscaling":
        return autoscaling.answer(region, call, request)
    if call.is_a("elbv2:CreateLoadBalancer"):
        with moto_backends.balancer_arns(is_network=call.params.get("Type") == "network"):
            response = moto_backends.dispatch(request)
        for balancer in moto_backends.backend("elbv2", region.account, region.name).load_balancers.values():
            balancer.scheme = balancer.scheme or "internet-facing"  # Moto has no default.
        return response
    if call.is_a("logs:FilterLogEvents"):
        return json_response(log_search.filter_log_events(region, call.params))
    if call.is_a("logs:GetLogEvents") and (empty := log_search.empty_first_page(region, call.params)):
        return json_response(empty)
    if call.is_a("logs:ListTagsForResource"):
        _check_log_group_arn(region, call.params["resourceArn"])
    if call.is_a("servicediscovery:ListNamespaces"):
        return json_response(namespaces.list_namespaces(call.params, request))
    if call.service == "elbv2":
        target_groups.check(region, call)
    if call.service == "iam":
        iam_quotas.check(region, call)
    if call.is_a("ssm:StartSession"):
        return json_response(execute.start_session(region, call.params))
    if call.service == "ssm":
        return parameters.answer(region, call, request)
    if call.service == "states":
        return step_functions.answer(call, request)
    if call.service == "cloudwatch":
        for service in region.world.services():
            if rollouts.current(service):
                scheduler.wake(service)
        alarms.evaluate(region)
        response = moto_backends.dispatch(request)
        alarms.check(region, call)
        return response
    return moto_backends.dispatch(request)


def _check_log_group_arn(region: Region, arn: str) -> None:
    """DescribeLogGroups gives an ARN that ends in `:*`, which the calls on tags refuse."""
    if arn.endswith("*"):
        raise AwsError("ValidationException", "Invalid resourceArn")
    name = arn.partition(":log-group:")[2]
    if name and moto_backends.log_group(region.account, region.name, name) is None:
        raise AwsError("ResourceNotFoundException", "The specified resource does not exist.")


def _target_health(region: Region, call: Call) -> Response | None:
    asked = {value for key, value in call.params.items() if key.endswith(".Id")}
    members = [
        f"<member><Target><Id>{target.id}</Id><Port>{target.port}</Port></Target>"
        f"<HealthCheckPort>{target.port}</HealthCheckPort><TargetHealth>"
        + "".join(f"<{key}>{escape(value)}</{key}>" for key, value in target.health.items())
        + "</TargetHealth></member>"
        for service in region.world.services()
        for task in service.tasks
        for target in task.targets
        if target.group_arn == call.params.get("TargetGroupArn") and (not asked or target.id in asked)
    ]
    body = (
        "<DescribeTargetHealthResponse><DescribeTargetHealthResult><TargetHealthDescriptions>"
        f"{''.join(members)}</TargetHealthDescriptions></DescribeTargetHealthResult></DescribeTargetHealthResponse>"
    )
    return Response(200, {"Content-Type": "text/xml"}, body.encode()) if members else None


def replace_task_set(
    service: Service, task_definition: str, target_group_arn: str | None, settings: Json
) -> None:
    """Start a new task set, and move the listeners to its target group."""
    if service.controller == "ECS":
        raise ValueError(f"service {service.name} has the ECS controller: use UpdateService")
    region = service.region
    definition = runnable_definition(region, task_definition)
    fields = {**service.fields, **settings, "taskDefinition": definition["taskDefinitionArn"]}
    if service.controller == "CODE_DEPLOY":
        validation.check_revision(service.cluster, service.name, fields, definition)
    if target_group_arn:
        first, *others = fields["loadBalancers"]
        for action in moto_backends.listener_actions(region):
            swapped = json.dumps(action.data).replace(first["targetGroupArn"], target_group_arn)
            vars(action).update(vars(type(action)(json.loads(swapped))))
        fields["loadBalancers"] = [{**first, "targetGroupArn": target_group_arn}, *others]
    service.fields = fields
    rollouts.begin(service, definition, service.desired)
    scheduler.wake(service)
