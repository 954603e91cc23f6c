"""How ECS moves a listener rule between a service's two target groups."""

from __future__ import annotations

from typing import Any

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs.state import Deployment, Service
from steady_ecs_sandbox.protocol import Json


def _pair(balancer: Json) -> tuple[str, str]:
    return balancer["targetGroupArn"], balancer["advancedConfiguration"]["alternateTargetGroupArn"]


def _shifted(deployment: Deployment) -> list[Json]:
    return [found for found in deployment.spec.get("loadBalancers", []) if "advancedConfiguration" in found]


def _forwarding(service: Service, rule: str | None) -> list[Any]:
    return [
        found for found in moto_backends.listener_actions(service.region, rule) if found.type == "forward"
    ]


def shares(service: Service, balancer: Json) -> dict[str, float]:
    """What part of a route's production traffic each of its target groups gets."""
    if "advancedConfiguration" not in balancer:
        return {balancer["targetGroupArn"]: 1} if "targetGroupArn" in balancer else {}
    weights = {
        entry["TargetGroupArn"]: int(entry.get("Weight", 1))
        for action in _forwarding(service, balancer["advancedConfiguration"].get("productionListenerRule"))
        for entry in action.data.get("ForwardConfig", {}).get("TargetGroups") or [action.data]
    }
    return {arn: weights.get(arn, 0) / (sum(weights.values()) or 1) for arn in _pair(balancer)}


def _serving(service: Service, balancer: Json) -> str:
    return max(_pair(balancer), key=shares(service, balancer).__getitem__)


def uses_network_balancer(service: Service, deployment: Deployment) -> bool:
    listeners = {one["advancedConfiguration"].get("productionListenerRule") for one in _shifted(deployment)}
    return bool(listeners and listeners & moto_backends.network_listeners(service.region))


def choose_groups(service: Service, deployment: Deployment) -> None:
    """New tasks join the group that has no traffic, unless the deployment is a rolling one."""
    rolls = service.configuration.get("strategy") == "ROLLING"
    for balancer in _shifted(deployment):
        serving, (first, second) = _serving(service, balancer), _pair(balancer)
        deployment.groups[first] = serving if rolls else second if serving == first else first


def _show_serving_first(service: Service, balancer: Json, serving: str) -> None:
    idle = next(arn for arn in _pair(balancer) if arn != serving)
    advanced = {**balancer["advancedConfiguration"], "alternateTargetGroupArn": idle}
    swapped = {**balancer, "targetGroupArn": serving, "advancedConfiguration": advanced}
    service.fields["loadBalancers"] = [
        swapped if one.get("targetGroupArn") in (serving, idle) else one
        for one in service.fields["loadBalancers"]
    ]


def send_to(service: Service, deployment: Deployment, percent: float = 100) -> None:
    deployment.has_had_traffic = True
    for balancer in _shifted(deployment):
        chosen = deployment.groups[balancer["targetGroupArn"]]
        if percent == 100 and service.region.world.unknowns.blue_green_swaps_groups:
            _show_serving_first(service, balancer, chosen)
        _weigh(
            service, balancer, balancer["advancedConfiguration"]["productionListenerRule"], chosen, percent
        )
    send_tests_to(service, deployment)


def send_tests_to(service: Service, deployment: Deployment) -> None:
    for balancer in _shifted(deployment):
        if rule := balancer["advancedConfiguration"].get("testListenerRule"):
            _weigh(service, balancer, rule, deployment.groups[balancer["targetGroupArn"]], 100)


def _weigh(service: Service, balancer: Json, rule: str, chosen: str, percent: float) -> None:
    """A weight is a whole number below 1,000."""
    whole = 100 if percent == int(percent) else 999
    weight = max(1, round(percent * whole / 100))
    for action in _forwarding(service, rule):
        data = {key: value for key, value in action.data.items() if key != "TargetGroupArn"}
        if ":listener-rule/" in rule or percent < 100:
            weighted = [
                {"TargetGroupArn": arn, "Weight": weight if arn == chosen else whole - weight}
                for arn in _pair(balancer)
            ]
            data["ForwardConfig"] = {**data.get("ForwardConfig", {}), "TargetGroups": weighted}
        else:
            data.pop("ForwardConfig", None)
            data["TargetGroupArn"] = chosen
        action.__dict__ = vars(type(action)(data))
