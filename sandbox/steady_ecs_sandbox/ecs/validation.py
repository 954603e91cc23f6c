"""What CreateService and UpdateService refuse."""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs import placement, service_connect
from steady_ecs_sandbox.ecs.state import Cluster, Definition
from steady_ecs_sandbox.protocol import Json, invalid

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_CONTROLLER_OWNS = {
    "taskDefinition": "task definition",
    "networkConfiguration": "network parameters",
    "platformVersion": "platform version",
    "loadBalancers": "load balancers",
    "forceNewDeployment": "by forcing a new deployment",
}
_STRATEGY_RANGES = {
    "bakeTimeInMinutes": (0, 1440),
    "canaryPercent": (0.1, 100),
    "canaryBakeTimeInMinutes": (0, 1440),
    "stepPercent": (3, 100),
    "stepBakeTimeInMinutes": (0, 1440),
}


def check_controller_allows(controller: str, params: Json) -> None:
    if controller == "ECS":
        return
    for name, words in _CONTROLLER_OWNS.items():
        if params.get(name):
            advice = (
                "Use AWS CodeDeploy to trigger a new deployment."
                if controller == "CODE_DEPLOY"
                else "Use a task set."
            )
            raise invalid(
                f"Unable to update {words} on services with a {controller} deployment controller. {advice}"
            )
    if controller == "EXTERNAL" and "deploymentConfiguration" in params:
        raise invalid("Unable to update the deployment configuration with an EXTERNAL deployment controller.")


def check_settings(fields: Json, params: Json) -> None:
    configuration, controller = fields["deploymentConfiguration"], fields["deploymentController"]["type"]
    if not 0 <= fields["desiredCount"] <= 5000:
        raise invalid("desiredCount must be between 0 and 5000.")
    if not 0 <= configuration["minimumHealthyPercent"] <= 100 <= configuration["maximumPercent"]:
        raise invalid("minimumHealthyPercent must be 0 to 100, and maximumPercent at least 100.")
    _check_strategy_ranges(configuration)
    _check_hooks(configuration)
    threshold = configuration["deploymentCircuitBreaker"]["thresholdConfiguration"]
    if threshold["type"] not in ("COUNT", "BOUNDED_PERCENT", "UNBOUNDED_PERCENT"):
        raise invalid("Invalid deployment circuit breaker threshold type.")
    if threshold["value"] < 1 or (threshold["type"] != "COUNT" and threshold["value"] > 100):
        raise invalid("Invalid deployment circuit breaker threshold value.")
    if placement.on_fargate(fields) and (fields["placementConstraints"] or fields["placementStrategy"]):
        raise invalid("Placement constraints and strategies are not supported with FARGATE launch type.")
    if params.get("platformVersion") and fields.get("launchType") == "EC2":
        raise invalid("The platform version must be null when specifying an EC2 launch type.")
    if fields["availabilityZoneRebalancing"] == "ENABLED" and configuration["maximumPercent"] <= 100:
        raise invalid("Availability Zone Rebalancing does not support maximumPercent <= 100 %.")
    if controller != "ECS" and any(
        configuration.get(k, {}).get("enable") for k in ("alarms", "deploymentCircuitBreaker")
    ):
        raise invalid("The deployment circuit breaker and alarms need the ECS deployment controller.")
    if params.get("launchType") and params.get("capacityProviderStrategy"):
        raise invalid("Specifying both a launch type and capacity provider strategy is not supported.")
    if fields["schedulingStrategy"] == "DAEMON":
        if placement.on_fargate(fields) or controller != "ECS":
            raise invalid("The DAEMON scheduling strategy needs the EC2 launch type and the ECS controller.")
        if (
            params.get("desiredCount")
            or fields["placementStrategy"]
            or configuration["maximumPercent"] != 100
        ):
            raise invalid(
                "The daemon scheduling strategy does not support a desired count, a placement strategy or a "
                "maximumPercent other than 100."
            )


def _check_strategy_ranges(configuration: Json) -> None:
    steps = configuration.get("canaryConfiguration", {}) | configuration.get("linearConfiguration", {})
    for key, (least, most) in _STRATEGY_RANGES.items():
        if not least <= (configuration | steps).get(key, least) <= most:
            raise invalid(f"{key} must be between {least} and {most}.")


def _check_hooks(configuration: Json) -> None:
    hooks = configuration.get("lifecycleHooks", [])
    pauses = [hook for hook in hooks if hook.get("targetType") == "PAUSE"]
    if max(len(pauses), len(hooks) - len(pauses)) > 10:
        raise invalid("A service can have at most 10 pause hooks and 10 Lambda hooks.")
    if pauses and configuration.get("strategy") == "ROLLING":
        raise invalid("Pause hooks are not supported with the ROLLING deployment strategy.")
    for hook in hooks:
        if not hook.get("lifecycleStages"):
            raise invalid("A lifecycle hook needs lifecycleStages.")
        if (hook in pauses) == ("hookTargetArn" in hook):
            raise invalid("A Lambda hook needs a hookTargetArn, and a pause hook takes none.")
        if hook in pauses and {"TEST_TRAFFIC_SHIFT", "PRODUCTION_TRAFFIC_SHIFT"} & set(
            hook["lifecycleStages"]
        ):
            raise invalid("A pause hook cannot be configured at a stage that shifts traffic.")
        if not 1 <= hook.get("timeoutConfiguration", {}).get("timeoutInMinutes", 1) <= 20160:
            raise invalid("timeoutInMinutes must be between 1 and 20160.")


def check_strategy_change(old: Json, new: Json, params: Json) -> None:
    before, after = (
        sorted(f.get("capacityProviderStrategy", []), key=itemgetter("capacityProvider")) for f in (old, new)
    )
    if before != after and not params.get("forceNewDeployment"):
        raise invalid(
            "When switching from launch type to capacity provider strategy on an existing service, or making a "
            "change to a capacity provider strategy on a service that is already using one, you must force a "
            "new deployment."
        )


def check_volumes(spec: Json, definition: Definition) -> None:
    wanted = {volume["name"] for volume in definition["volumes"] if volume.get("configuredAtLaunch")}
    given = {volume["name"] for volume in spec.get("volumeConfigurations", [])}
    if given - wanted:
        raise invalid(
            "Volume configuration provided but no matching configuredAtLaunch volume found in task definition."
        )
    if wanted - given:
        raise invalid(
            "Task definition has configuredAtLaunch volume but no volume configuration provided at runtime."
        )


def _check_capacity(cluster: Cluster, spec: Json) -> None:
    strategy, names = spec.get("capacityProviderStrategy", []), placement.providers(spec)
    if spec.get("launchType") == "MANAGED_INSTANCES":
        raise invalid(
            "To use Managed Instances, specify a capacity provider strategy and omit the launch type."
        )
    if spec.get("launchType") and strategy:
        raise invalid("Specifying both a launch type and capacity provider strategy is not supported.")
    if not set(names) <= set(cluster.fields["capacityProviders"]):
        raise invalid(
            "The specified capacity provider strategy cannot contain a capacity provider that is not associated "
            "with the cluster. Associate the capacity provider with the cluster or specify a valid capacity "
            "provider and try again."
        )
    if len({name.startswith("FARGATE") for name in names}) > 1:
        raise invalid("A capacity provider strategy cannot mix Fargate with other capacity providers.")
    if sum(bool(item.get("base")) for item in strategy) > 1:
        raise invalid("Only one capacity provider in a strategy can have a base.")
    if len(strategy) > 1 and not any(item.get("weight") for item in strategy):
        raise invalid("At least one capacity provider in a strategy must have a weight above zero.")


def check_launch(cluster: Cluster, spec: Json, definition: Definition) -> None:
    """What a service and RunTask both need in order to start this definition."""
    _check_capacity(cluster, spec)
    check_volumes(spec, definition)
    awsvpc = definition.get("networkMode") == "awsvpc"
    if (launch_type := placement.launch_type(cluster, spec)) not in definition["compatibilities"]:
        raise invalid(f"Task definition does not support launch_type {launch_type}.")
    network = spec.get("networkConfiguration", {}).get("awsvpcConfiguration")
    if awsvpc and not (network and network.get("subnets")):
        raise invalid("Network Configuration must be provided when networkMode 'awsvpc' is specified.")
    if network and not awsvpc:
        raise invalid("Network Configuration is not valid for the given networkMode of this task definition.")


def check_exec_role(spec: Json, definition: Definition, failed: str) -> None:
    if spec.get("enableExecuteCommand") and not definition.get("taskRoleArn"):
        raise invalid(
            f"The {failed} because a valid taskRoleArn is not being used. "
            "Specify a valid task role in your task definition and try again."
        )


def check_revision(cluster: Cluster, service: str, fields: Json, definition: Definition) -> None:
    check_launch(cluster, fields, definition)
    containers = {container["name"]: container for container in definition["containerDefinitions"]}
    for balancer in fields["loadBalancers"]:
        name, port = balancer.get("containerName"), balancer.get("containerPort")
        if name not in containers:
            raise invalid(f"The container {name} does not exist in the task definition.")
        if all(mapping.get("containerPort") != port for mapping in containers[name]["portMappings"]):
            raise invalid(f"The container {name} did not have a container port {port} defined.")
        if arn := balancer.get("targetGroupArn"):
            _check_target_group(cluster.region, arn, definition, _alternate_of(balancer))
    service_connect.check(cluster, service, fields, definition)


def _alternate_of(balancer: Json) -> str | None:
    alternate: str | None = balancer.get("advancedConfiguration", {}).get("alternateTargetGroupArn")
    return alternate


def _check_target_group(region: Region, arn: str, definition: Definition, alternate: str | None) -> None:
    group, mode = moto_backends.target_group(region, arn), definition.get("networkMode", "bridge")
    if group is None:
        raise invalid(
            f"Unable to assume role and validate the specified targetGroupArn {arn}: it does not exist."
        )
    actions = str([action.data for action in moto_backends.listener_actions(region)])
    if arn not in actions and not (alternate and alternate in actions):
        raise invalid(
            f"The target group with targetGroupArn {arn} does not have an associated load balancer."
        )
    if (group.target_type == "ip") != (mode == "awsvpc"):
        raise invalid(
            f"The target group {arn} has target type {group.target_type}, which is incompatible with "
            f"the {mode} network mode specified in the task definition."
        )
