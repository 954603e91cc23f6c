"""Clusters, their capacity providers and their hosts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecs import placement, tags
from steady_ecs_sandbox.ecs.state import Cluster, Host
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page, pick

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_SETTABLE = (
    "settings",
    "configuration",
    "capacityProviders",
    "defaultCapacityProviderStrategy",
    "serviceConnectDefaults",
)


def _look_up(region: Region, name: str) -> Cluster | None:
    cluster = region.clusters.get(name.rpartition("/")[2])
    return cluster if cluster and name in (cluster.name, cluster.arn) else None


def find_cluster(region: Region, params: Json) -> Cluster:
    name = params.get("cluster") or "default"
    if name.startswith("arn:") and name.split(":")[4:5] != [region.account]:
        raise invalid("Identifier is for another account. The account ID must match the caller's.")
    cluster = _look_up(region, name)
    if cluster is None or cluster.fields["status"] != "ACTIVE":
        raise AwsError("ClusterNotFoundException", "Cluster not found.")
    return cluster


def _view(cluster: Cluster) -> Json:
    return {
        **cluster.fields,
        "clusterName": cluster.name,
        "clusterArn": cluster.arn,
        "registeredContainerInstancesCount": len(cluster.hosts),
        "runningTasksCount": sum(task.running for task in cluster.tasks.values()),
        "pendingTasksCount": sum(task.wanted and not task.running for task in cluster.tasks.values()),
        "activeServicesCount": sum(s.fields["status"] == "ACTIVE" for s in cluster.services.values()),
    }


def create_cluster(region: Region, params: Json) -> Json:
    name = params.get("clusterName", "default")
    cluster = region.clusters.get(name)
    if cluster is None or cluster.fields["status"] != "ACTIVE":
        arn = region.arn("ecs", f"cluster/{name}")
        region.tags[arn] = tags.checked(params.get("tags"))
        fields = {
            "status": "ACTIVE",
            "settings": [{"name": "containerInsights", "value": "disabled"}],
            "capacityProviders": [],
            "defaultCapacityProviderStrategy": [],
            **pick(params, *_SETTABLE),
        }
        cluster = region.clusters[name] = Cluster(region, name, arn, fields)
    return {"cluster": _view(cluster)}


def update_cluster(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    cluster.fields.update(pick(params, *_SETTABLE))
    return {"cluster": _view(cluster)}


def update_cluster_settings(region: Region, params: Json) -> Json:
    return update_cluster(region, params)


def put_cluster_capacity_providers(region: Region, params: Json) -> Json:
    return update_cluster(region, params)


def delete_cluster(region: Region, params: Json) -> Json:
    cluster = find_cluster(region, params)
    if _view(cluster)["activeServicesCount"]:
        message = "The Cluster cannot be deleted while Services are active."
        raise AwsError("ClusterContainsServicesException", message)
    if any("stoppedAt" not in task.fields for task in cluster.tasks.values()):
        raise AwsError(
            "ClusterContainsTasksException", "The Cluster cannot be deleted while Tasks are active."
        )
    cluster.fields["status"] = "INACTIVE"
    return {"cluster": _view(cluster)}


def describe_clusters(region: Region, params: Json) -> Json:
    found = {name: _look_up(region, name) for name in params.get("clusters") or ["default"]}
    unasked: Json = {} if "SETTINGS" in params.get("include", []) else {"settings": []}
    return {
        "clusters": [
            {**_view(c), **tags.included(region, c.arn, params), **unasked} for c in found.values() if c
        ],
        "failures": [{"arn": name, "reason": "MISSING"} for name, c in found.items() if not c],
    }


def list_clusters(region: Region, params: Json) -> Json:
    arns = [cluster.arn for cluster in region.clusters.values() if cluster.fields["status"] == "ACTIVE"]
    return page("clusterArns", arns, params, 100)


def create_capacity_provider(region: Region, params: Json) -> Json:
    arn = region.arn("ecs", f"capacity-provider/{params['name']}")
    region.tags[arn] = tags.checked(params.pop("tags", None))
    kind = "MANAGED_INSTANCES" if "managedInstancesProvider" in params else "EC2_AUTOSCALING"
    if kind == "MANAGED_INSTANCES":
        if "cluster" not in params:
            raise invalid("A Managed Instances capacity provider needs a cluster.")
        find_cluster(region, params).fields["capacityProviders"].append(params["name"])
    region.capacity_providers[arn] = {**params, "capacityProviderArn": arn, "status": "ACTIVE", "type": kind}
    return {"capacityProvider": region.capacity_providers[arn]}


def describe_capacity_providers(region: Region, params: Json) -> Json:
    names = params.get("capacityProviders")
    found = [
        {**provider, **tags.included(region, arn, params)}
        for arn, provider in region.capacity_providers.items()
        if not names or arn in names or provider["name"] in names
    ]
    return {"capacityProviders": found, "failures": []}


def delete_capacity_provider(region: Region, params: Json) -> Json:
    arn = region.arn("ecs", f"capacity-provider/{params['capacityProvider'].rpartition('/')[2]}")
    if arn not in region.capacity_providers:
        raise AwsError("ClientException", "The specified capacity provider does not exist.")
    return {"capacityProvider": region.capacity_providers.pop(arn)}


def list_container_instances(region: Region, params: Json) -> Json:
    return page(
        "containerInstanceArns", [host.arn for host in find_cluster(region, params).hosts], params, 100
    )


def _host_view(host: Host) -> Json:
    def resources(cpu: int, memory: int) -> list[Json]:
        return [
            {"name": n, "type": "INTEGER", "integerValue": v} for n, v in (("CPU", cpu), ("MEMORY", memory))
        ]

    return {
        "containerInstanceArn": host.arn,
        "ec2InstanceId": host.instance_id,
        "status": "ACTIVE",
        "agentConnected": True,
        "runningTasksCount": sum(task.running for task in host.tasks),
        "registeredResources": resources(host.cpu, host.memory),
        "remainingResources": resources(placement.free(host, "cpu"), placement.free(host, "memory")),
        "attributes": [{"name": name, "value": value} for name, value in host.attributes.items()],
    }


def describe_container_instances(region: Region, params: Json) -> Json:
    hosts = {host.arn.rpartition("/")[2]: host for host in find_cluster(region, params).hosts}
    found = {name: hosts.get(name.rpartition("/")[2]) for name in batch(params, "containerInstances", 100)}
    return {
        "containerInstances": [_host_view(host) for host in found.values() if host],
        "failures": [{"arn": name, "reason": "MISSING"} for name, host in found.items() if not host],
    }


OPERATIONS = (
    create_cluster,
    update_cluster,
    update_cluster_settings,
    put_cluster_capacity_providers,
    delete_cluster,
    describe_clusters,
    list_clusters,
    create_capacity_provider,
    describe_capacity_providers,
    delete_capacity_provider,
    list_container_instances,
    describe_container_instances,
)
