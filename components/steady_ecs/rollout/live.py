"""What a service last completed. Never its family's newest revision, which may be the one that just failed."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import NotFoundError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import Container, Revision, image_if_valid
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.rollout.verification import digests_by_container


@dataclass(frozen=True)
class Live:
    ecs: Ecs
    service: ServiceView
    revision: Revision | None
    """None if no deployment has completed, other than on the template."""
    deployment_id: str | None = None

    @property
    def release(self) -> Revision | None:
        """The revision, unless it is only a placeholder."""
        return self.revision if self.revision and self.revision.is_release else None

    @property
    def released(self) -> dict[str, Container]:
        return self.revision.released if self.revision else {}

    def at(self, revision: str, deployment_id: str) -> Live:
        """The same service, as if that deployment had completed."""
        if self.revision and self.revision.arn == revision:
            return Live(self.ecs, self.service, self.revision, deployment_id)
        found = self.ecs.revision(revision)
        return Live(self.ecs, self.service, None if found.is_template else found, deployment_id)

    def running(self, container: str) -> frozenset[str]:
        """The digests that the container runs: none if unknown, several if its tasks disagree."""
        image = image_if_valid(self.released[container]) if container in self.released else None
        if image is None:
            return frozenset()
        return (
            frozenset({image.digest}) if image.digest else self._reported_digests.get(container, frozenset())
        )

    @cached_property
    def _reported_digests(self) -> dict[str, frozenset[str]]:
        assert self.revision is not None
        tasks = [
            task
            for task in (self.ecs.running_tasks(self.service.id) if self.service.is_active else [])
            if task["taskDefinitionArn"] == self.revision.arn and task.get("lastStatus") == "RUNNING"
        ]
        deployment = self.service.deployment(self.deployment_id or "")
        reported = digests_by_container(
            [task for task in tasks if not deployment or deployment.started(task)]
        )
        if reported.keys() >= self.released.keys():
            return reported
        return self._recorded_digests() | reported

    def _recorded_digests(self) -> dict[str, frozenset[str]]:
        """What ECS holds the deployment's later tasks to. It outlasts the tasks."""
        service = self.service.id
        prefix = self.service.arn.rpartition(":")[0]
        arn = f"{prefix}:service-revision/{service.cluster}/{service.name}/{short_name(self.deployment_id or '')}"
        with suppress(RemoteError):
            return {
                image["containerName"]: frozenset({image["imageDigest"]})
                for revision in self.ecs.service_revisions([arn])
                for image in revision.get("containerImages", [])
                if image.get("imageDigest")
            }
        return {}


def read_live(ecs: Ecs, cluster: str, name: str) -> Live:
    service = ecs.service(cluster, name)
    if service is None or not service.is_active:
        raise NotFoundError(f"service {short_name(cluster)}/{name} does not exist in {ecs.aws.region}.")
    return live_of(ecs, service)


def live_of(ecs: Ecs, service: ServiceView) -> Live:
    unknown = Live(ecs, service, None)
    if completed := service.last_completed:
        return unknown.at(completed.revision, completed.id)
    for record in own_deployments(ecs, service, "SUCCESSFUL"):
        return unknown.at(revision_of_record(ecs, record), deployment_id_of(record))
    return unknown


def own_deployments(ecs: Ecs, service: ServiceView, *statuses: str) -> list[Mapping[str, Any]]:
    """Newest first. ECS also lists those of a deleted service of the same name, which are left out."""
    records = ecs.service_deployments(service.id, *statuses) if service.controller == "ECS" else []
    return [record for record in records if record["createdAt"] >= service.described["createdAt"]]


def deployment_id_of(record: Mapping[str, Any]) -> str:
    return f"ecs-svc/{short_name(record['targetServiceRevisionArn'])}"


def revision_of_record(ecs: Ecs, record: Mapping[str, Any]) -> str:
    for revision in ecs.service_revisions([record["targetServiceRevisionArn"]]):
        return str(revision["taskDefinition"])
    raise RemoteError(f"ECS lists deployment {deployment_id_of(record)} but does not describe its revision.")


def describe_deployment(ecs: Ecs, deployment: Deployment) -> str:
    """Names whoever registered its revision, which is the nearest that ECS has to a deployer."""
    author = None
    with suppress(RemoteError, NotFoundError):
        author = ecs.revision(deployment.revision).registered_by
    by = f", registered by {author}" if author else ""
    return f"deployment {deployment.id} of {short_name(deployment.revision)}{by}"
