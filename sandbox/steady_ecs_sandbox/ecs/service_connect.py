"""What ECS refuses in a Service Connect configuration."""

from __future__ import annotations

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs.state import Cluster, Definition
from steady_ecs_sandbox.protocol import Json, invalid


def check(cluster: Cluster, name: str, fields: Json, definition: Definition) -> None:
    """`name` and `fields` are those of the service as it would be."""
    configuration = fields.get("serviceConnectConfiguration", {})
    ports = {p.get("name"): p for c in definition["containerDefinitions"] for p in c["portMappings"]}
    for endpoint in configuration.get("services", []):
        if endpoint["portName"] not in ports:
            raise invalid(f"portName({endpoint['portName']}) does not refer to any named PortMapping.")
        per_request = endpoint.get("timeout", {}).get("perRequestTimeoutSeconds")
        if per_request is not None and not ports[endpoint["portName"]].get("appProtocol"):
            raise invalid(f"Per request timeout {per_request} can't be set for tcp application.")
        if len(endpoint.get("clientAliases", [])) > 1:
            raise invalid("A Service Connect service can have at most one client alias.")
    if not configuration.get("enabled"):
        return
    namespace, wanted = _endpoints(cluster, fields)
    if not namespace:
        raise invalid("Namespace is missing: name one, or give the cluster a default.")
    taken = moto_backends.cloud_map_services(cluster.region, namespace)
    for neighbour in cluster.region.clusters.values():
        for other in neighbour.services.values():
            if other.fields["status"] != "INACTIVE" and (neighbour, other.name) != (cluster, name):
                where, names = _endpoints(neighbour, other.fields)
                taken |= names if where == namespace else set()
    if wanted & taken:
        raise invalid(f"SC service is already used by {namespace}")


def _endpoints(cluster: Cluster, fields: Json) -> tuple[str, set[str]]:
    """A service's namespace, and the discovery names that it holds there."""
    configuration = fields.get("serviceConnectConfiguration", {})
    default = cluster.fields.get("serviceConnectDefaults", {}).get("namespace", "")
    endpoints = configuration.get("services", []) if configuration.get("enabled") else []
    return (
        moto_backends.namespace_arn(cluster.region, configuration.get("namespace") or default),
        {endpoint.get("discoveryName") or endpoint["portName"] for endpoint in endpoints},
    )
