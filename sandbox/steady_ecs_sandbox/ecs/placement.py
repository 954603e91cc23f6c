"""Where a task can run."""

from __future__ import annotations

import re
from collections import Counter
from math import inf

from steady_ecs_sandbox.ecs.state import Cluster, Definition, Host
from steady_ecs_sandbox.protocol import Json

_COMPARISON = re.compile(r"attribute:(\S+)\s*(==|!=|=~)\s*(\S+)")


NO_FARGATE_CAPACITY = (
    "Capacity is unavailable at this time. Please try again later or in a different availability zone"
)
NO_HOSTS = "No Container Instances were found in your {}."
_OBJECTIONS = {
    "RESOURCE:PORTS": "is already using a port required by your task",
    "RESOURCE:MEMORY": "has insufficient memory available",
    "RESOURCE:CPU": "has insufficient CPU units available",
}
"""How a service's event words each reason that RunTask gives."""


class PlacementError(Exception):
    """No place for a task. `reason` is as RunTask gives it, and `host` is the closest match."""

    def __init__(self, reason: str, host: Host | None = None) -> None:
        super().__init__(reason)
        self.reason, self.host = reason, host

    @property
    def event(self) -> str:
        unmet = "was unable to place a task because no container instance met all of its requirements."
        if self.host:
            objection = _OBJECTIONS.get(self.reason, f'encountered error "{self.reason}"')
            closest = self.host.arn.rpartition("/")[2]
            return (
                f"{unmet} The closest matching (container-instance {closest}) {objection}. "
                "For more information, see the Troubleshooting section of the Amazon ECS Developer Guide."
            )
        if self.reason == NO_FARGATE_CAPACITY:
            return f"was unable to place a task. Reason: {self.reason}."
        return f"{unmet} Reason: {self.reason}"


def providers(spec: Json) -> list[str]:
    return [item["capacityProvider"] for item in spec.get("capacityProviderStrategy", [])]


def on_fargate(spec: Json) -> bool:
    return spec.get("launchType") == "FARGATE" or any(name.startswith("FARGATE") for name in providers(spec))


def launch_type(cluster: Cluster, spec: Json) -> str:
    """What the tasks report, also when capacity providers place them."""
    known = cluster.region.capacity_providers.values()
    if any(one["type"] == "MANAGED_INSTANCES" and one["name"] in providers(spec) for one in known):
        return "MANAGED_INSTANCES"
    return "FARGATE" if on_fargate(spec) else str(spec.get("launchType", "EC2"))


def next_provider(cluster: Cluster, spec: Json) -> str | None:
    """The provider whose turn it is in the task's group: first the base is filled, then weights decide."""
    strategy = spec.get("capacityProviderStrategy", [])
    if len(strategy) < 2:
        return next(iter(providers(spec)), None)
    peers = (
        t for t in cluster.tasks.values() if t.wanted and t.fields.get("startedBy") == spec.get("startedBy")
    )
    placed = Counter(
        t.fields.get("capacityProviderName") for t in peers if t.fields["group"] == spec["group"]
    )

    def load(item: Json) -> float:
        above_base: int = placed[item["capacityProvider"]] - item.get("base", 0)
        return -1 if above_base < 0 else (above_base + 1) / item["weight"] if item.get("weight") else inf

    return str(min(strategy, key=load)["capacityProvider"])


def architecture(definition: Definition) -> str:
    return "arm64" if definition.get("runtimePlatform", {}).get("cpuArchitecture") == "ARM64" else "amd64"


def add_host(cluster: Cluster, cpu: int, memory: int, architecture: str, attributes: dict[str, str]) -> Host:
    region = cluster.region
    arn = region.arn("ecs", f"container-instance/{cluster.name}/{region.world.new_id()}")
    built_in = {
        "ecs.os-type": "linux",
        "ecs.cpu-architecture": "arm64" if architecture == "arm64" else "x86_64",
        "ecs.instance-type": "m7g.xlarge" if architecture == "arm64" else "m5.xlarge",
        "ecs.availability-zone": region.name + "abc"[len(cluster.hosts) % 3],
    }
    host = Host(f"i-{region.world.new_id(17)}", arn, cpu, memory, architecture, {**built_in, **attributes})
    cluster.hosts.append(host)
    return host


def needs(definition: Definition, resource: str) -> int:
    containers = definition["containerDefinitions"]
    summed = sum(c.get(f"{resource}Reservation") or c.get(resource, 0) for c in containers)
    return int(definition.get(resource, summed))


def free(host: Host, resource: str) -> int:
    return int(getattr(host, resource)) - sum(needs(task.definition, resource) for task in host.tasks)


def _host_ports(definition: Definition) -> set[int]:
    if definition.get("networkMode") == "awsvpc":
        return set()
    return {m.get("hostPort", 0) for c in definition["containerDefinitions"] for m in c["portMappings"]} - {0}


def is_member(host: Host, constraints: list[Json]) -> bool:
    """Expressions other than one comparison of an attribute match every host."""
    for constraint in constraints:
        if match := _COMPARISON.fullmatch(constraint.get("expression", "").strip()):
            name, operator, wanted = match.groups()
            value = host.attributes.get(name, "")
            equal = bool(re.fullmatch(wanted, value)) if operator == "=~" else value == wanted
            if equal == (operator == "!="):
                return False
    return True


def _objection(host: Host, definition: Definition, constraints: list[Json], group: str) -> str | None:
    if not is_member(host, constraints):
        return "MemberOf placement constraint unsatisfied."
    distinct = any(constraint.get("type") == "distinctInstance" for constraint in constraints)
    if distinct and any(task.fields["group"] == group for task in host.tasks):
        return "DistinctInstance placement constraint unsatisfied."
    if any(_host_ports(definition) & _host_ports(task.definition) for task in host.tasks):
        return "RESOURCE:PORTS"
    for resource in ("memory", "cpu"):
        if needs(definition, resource) > free(host, resource):
            return f"RESOURCE:{resource.upper()}"
    return None


def choose(
    cluster: Cluster, definition: Definition, spec: Json, group: str, hosts: list[Host] | None = None
) -> Host | None:
    """The host for a task, or None for Fargate. Hosts take turns."""
    faults, kind = cluster.region.world.faults.ecs, launch_type(cluster, spec)
    hosts = [host for host in (cluster.hosts if hosts is None else hosts) if not host.managed]
    if faults.unplaceable:
        faults.unplaceable -= 1
        if kind == "EC2" and hosts:
            raise PlacementError("RESOURCE:MEMORY", hosts[0])
        raise PlacementError(NO_FARGATE_CAPACITY)
    if faults.no_capacity:
        raise PlacementError(NO_FARGATE_CAPACITY)
    if kind == "FARGATE":
        return None
    if kind == "MANAGED_INSTANCES":
        host = add_host(
            cluster, needs(definition, "cpu"), needs(definition, "memory"), architecture(definition), {}
        )
        host.managed = True
        return host
    constraints = [*spec.get("placementConstraints", []), *definition["placementConstraints"]]
    error = PlacementError(NO_HOSTS.format("capacity provider" if providers(spec) else "cluster"))
    for host in sorted(hosts, key=lambda host: host.launches):
        objection = _objection(host, definition, constraints, group)
        if objection is None:
            return host
        error = PlacementError(objection, host)
    raise error
