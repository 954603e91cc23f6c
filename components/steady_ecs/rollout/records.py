"""Reads ECS's history of a service's deployments. A record there has more than the service's own description."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView

Record = Mapping[str, Any]
"""A service deployment, as ECS lists or describes it."""


def own_deployments(ecs: Ecs, service: ServiceView, *statuses: str) -> list[Record]:
    """Newest first. ECS also lists those of a deleted service of the same name, which are left out."""
    records = ecs.service_deployments(service.id, *statuses) if service.controller == "ECS" else []
    return [record for record in records if record["createdAt"] >= service.described["createdAt"]]


def deployment_id_of(record: Record) -> str:
    return f"ecs-svc/{short_name(record['targetServiceRevisionArn'])}"


def revision_of_record(ecs: Ecs, record: Record) -> str:
    for revision in ecs.service_revisions([record["targetServiceRevisionArn"]]):
        return str(revision["taskDefinition"])
    raise RemoteError(f"ECS lists deployment {deployment_id_of(record)} but does not describe its revision.")


def record_arn(ecs: Ecs, service: ServiceView, deployment_id: str | None) -> str | None:
    """The ARN of that deployment's record, or of the newest if there is no id. ECS may list it a little late."""
    for record in ecs.service_deployments(service.id):
        if deployment_id in (None, deployment_id_of(record)):
            return str(record["serviceDeploymentArn"])
    return None


def read_record(ecs: Ecs, arn: str | None) -> Record | None:
    if arn is None:
        return None
    reply = ecs.call("read the deployment", "describe_service_deployments", serviceDeploymentArns=[arn])
    return next(iter(reply["serviceDeployments"]), None)


def began_since(record: Record, service: ServiceView) -> bool:
    """Whether the record is of a deployment that is newer than what `service` shows."""
    primary = service.primary
    is_known = service.deployment(deployment_id_of(record)) is not None
    return primary is not None and not is_known and record["createdAt"] >= primary.updated_at
