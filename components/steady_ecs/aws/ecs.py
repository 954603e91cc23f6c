"""The ECS calls that we make, with paging and batching."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from steady_ecs.aws.paging import listed, pages
from steady_ecs.aws.session import Aws
from steady_ecs.aws.unknown_fields import registrable
from steady_ecs.errors import NotFoundError, RemoteError
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.revision import Definition, Revision
from steady_ecs.model.service import ServiceView

Task = Mapping[str, Any]
T = TypeVar("T")

PAGE = 100
SERVICES_PER_CALL = 10


def batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    for start in range(0, len(items), size):
        yield list(items[start : start + size])


def _pairs(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in tags.items()]


class Ecs:
    """ECS in the Aws's own region, under its limits on retries and rates."""

    def __init__(self, aws: Aws) -> None:
        self.aws = aws

    def call(self, purpose: str, operation: str, **arguments: Any) -> dict[str, Any]:
        return self.aws.call(purpose, "ecs", operation, **arguments)

    def pages(self, purpose: str, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
        return listed(partial(self.call, purpose, operation, maxResults=PAGE, **arguments), key)

    def cluster_names(self) -> list[str]:
        return sorted(
            {short_name(arn) for arn in self.pages("list the clusters", "list_clusters", "clusterArns")}
        )

    def service_arns(self, cluster: str) -> list[str]:
        """Each once, even if the cluster changes between two pages."""
        purpose = f"list the services of cluster {short_name(cluster)}"
        return list(dict.fromkeys(self.pages(purpose, "list_services", "serviceArns", cluster=cluster)))

    def all_services(self, cluster: str) -> list[ServiceView]:
        """Empty if the cluster does not exist. An update may be about to create it."""
        try:
            return self.services(cluster, sorted(self.service_arns(cluster)))
        except RemoteError as error:
            if error.code == "ClusterNotFoundException":
                return []
            raise

    def service(self, cluster: str, name: str) -> ServiceView | None:
        """The service, or None if ECS says that there is none. One deleted lately is still returned."""
        return next(iter(self.services(cluster, [name])), None)

    def active_service(self, cluster: str, name: str) -> ServiceView | None:
        found = self.service(cluster, name)
        return found if found and found.is_active else None

    def services(self, cluster: str, names: Sequence[str]) -> list[ServiceView]:
        found: list[ServiceView] = []
        for batch in batches(names, SERVICES_PER_CALL):
            purpose = f"read service {short_name(cluster)}/{', '.join(map(short_name, batch))}"
            try:
                reply = self.call(
                    purpose, "describe_services", cluster=cluster, services=batch, include=["TAGS"]
                )
            except RemoteError as error:
                if error.code == "ClusterNotFoundException":
                    return []
                raise
            for failure in reply.get("failures", []):
                if failure.get("reason") != "MISSING":
                    raise RemoteError(f"Could not {purpose}: ECS answered {failure.get('reason')}.")
            found += map(ServiceView, reply["services"])
        return found

    def update_service(
        self, service: ServiceId, *, before_retry: Callable[[], None] | None = None, **changes: Any
    ) -> ServiceView:
        """Change a service. `before_retry` runs just before each further attempt, and may raise to call it off."""
        where = {"cluster": service.cluster, "service": service.name}
        reply = self.call(
            f"update service {service}", "update_service", before_retry=before_retry, **where, **changes
        )
        return ServiceView(reply["service"])

    def revision(self, name_or_arn: str) -> Revision:
        """Read a task definition. A bare family gives its newest active revision, which may not be running."""
        name = short_name(name_or_arn)
        try:
            reply = self.call(
                f"read task definition {name}",
                "describe_task_definition",
                taskDefinition=name_or_arn,
                include=["TAGS"],
            )
        except RemoteError as error:
            # This call has no error type for "not found".
            if error.code == "ClientException" and "unable to describe task definition" in str(error).lower():
                raise NotFoundError(f"ECS has no task definition {name}.") from None
            raise
        return self._revision(reply)

    def revision_if_any(self, name_or_arn: str) -> Revision | None:
        try:
            return self.revision(name_or_arn)
        except NotFoundError:
            return None

    def newest_revision(self, family: str) -> Revision | None:
        return self.revision_if_any(family)

    def active_revisions(self, family: str) -> Iterator[str]:
        """The ARNs of a family's active revisions, newest first."""
        purpose = f"list the revisions of {family}"
        return self.pages(
            purpose, "list_task_definitions", "taskDefinitionArns", familyPrefix=family, sort="DESC"
        )

    def register(self, definition: Definition, tags: Mapping[str, str]) -> Revision:
        pairs = _pairs(tags)
        # ECS refuses an empty list of tags.
        arguments = {**definition, "tags": pairs} if pairs else definition
        reply = self.call(
            f"register a revision of {definition['family']}", "register_task_definition", **arguments
        )
        return self._revision(reply | {"tags": pairs})

    def tag(self, purpose: str, arn: str, tags: Mapping[str, str]) -> None:
        self.call(purpose, "tag_resource", resourceArn=arn, tags=_pairs(tags))

    def untag(self, purpose: str, arn: str, *keys: str) -> None:
        self.call(purpose, "untag_resource", resourceArn=arn, tagKeys=list(keys))

    def task_arns(self, service: ServiceId, status: str) -> list[str]:
        purpose = f"list the tasks of {service}"
        filters = {"cluster": service.cluster, "serviceName": service.name, "desiredStatus": status}
        return list(self.pages(purpose, "list_tasks", "taskArns", **filters))

    def stopped_task_page(self, service: ServiceId, token: str | None) -> tuple[list[str], str | None]:
        filters = {"cluster": service.cluster, "serviceName": service.name, "desiredStatus": "STOPPED"}
        paging = {"maxResults": PAGE, **({"nextToken": token} if token else {})}
        reply = self.call(f"list the stopped tasks of {service}", "list_tasks", **filters, **paging)
        return reply["taskArns"], reply.get("nextToken")

    def stopped_tasks_of_family(self, cluster: str, family: str) -> Iterator[str]:
        filters = {"cluster": cluster, "family": family, "desiredStatus": "STOPPED"}
        return self.pages(f"list the stopped tasks of {family}", "list_tasks", "taskArns", **filters)

    def tasks(self, cluster: str, arns: Sequence[str]) -> list[Task]:
        return [
            task
            for batch in batches(arns, PAGE)
            for task in self.call("read tasks", "describe_tasks", cluster=cluster, tasks=batch)["tasks"]
        ]

    def running_tasks(self, service: ServiceId) -> list[Task]:
        return self.tasks(service.cluster, self.task_arns(service, "RUNNING"))

    def tasks_started_by(self, service: ServiceId, deployment: str) -> list[Task]:
        # This filter cannot be combined with the service's name.
        purpose = f"list the tasks of {deployment}"
        arns = self.pages(purpose, "list_tasks", "taskArns", cluster=service.cluster, startedBy=deployment)
        return self.tasks(service.cluster, list(arns))

    def service_deployments(self, service: ServiceId, *statuses: str) -> list[Mapping[str, Any]]:
        """Up to a page of the service's history, newest first."""
        filters = {"status": list(statuses)} if statuses else {}
        return next(self._deployment_pages(service, **filters))

    def all_service_deployments(self, service: ServiceId) -> Iterator[Mapping[str, Any]]:
        """Those of the last 90 days, newest first. A page is read when it is reached."""
        for page in self._deployment_pages(service):
            yield from page

    def _deployment_pages(self, service: ServiceId, **filters: Any) -> Iterator[list[Mapping[str, Any]]]:
        purpose = f"list the deployments of {service}"
        filters |= {"cluster": service.cluster, "service": service.name}
        call = partial(self.call, purpose, "list_service_deployments", maxResults=PAGE, **filters)
        for page in pages(call):
            yield sorted(page["serviceDeployments"], key=lambda record: record["createdAt"], reverse=True)

    def service_revisions(self, arns: Sequence[str]) -> list[Mapping[str, Any]]:
        """Describe service revisions. Those of a deleted service cannot be read, and are left out."""
        # ECS refuses a call that spans services, and answers a repeated ARN with a server error.
        by_service: dict[str, list[str]] = defaultdict(list)
        for arn in dict.fromkeys(arns):
            by_service[arn.rpartition("/")[0]].append(arn)
        return [
            revision
            for of_one_service in by_service.values()
            for batch in batches(of_one_service, 20)
            for revision in self._service_revisions(batch)
        ]

    def _service_revisions(self, arns: list[str]) -> list[Mapping[str, Any]]:
        try:
            reply = self.call(
                "read service revisions", "describe_service_revisions", serviceRevisionArns=arns
            )
        except RemoteError as error:
            is_inactive = error.code == "InvalidParameterException" and "that is INACTIVE" in str(error)
            if is_inactive or error.code in ("ServiceNotFoundException", "ClusterNotFoundException"):
                return []
            raise
        return list(reply.get("serviceRevisions", []))

    def roll_back(self, service_deployment: str) -> None:
        arguments = {"serviceDeploymentArn": service_deployment, "stopType": "ROLLBACK"}
        self.call("stop the deployment", "stop_service_deployment", **arguments)

    def instance_ids(self, cluster: str, hosts: Sequence[str]) -> dict[str, str]:
        arguments = {"cluster": cluster, "containerInstances": list(hosts[:PAGE])}
        reply = self.call("read container instances", "describe_container_instances", **arguments)
        described = reply["containerInstances"]
        return {
            host["containerInstanceArn"]: host["ec2InstanceId"]
            for host in described
            if "ec2InstanceId" in host
        }

    def _revision(self, reply: Mapping[str, Any]) -> Revision:
        described = reply["taskDefinition"]
        return Revision(
            arn=described["taskDefinitionArn"],
            definition=registrable(self.aws.client("ecs"), described),
            tags={tag["key"]: tag.get("value", "") for tag in reply.get("tags", [])},
            active=described.get("status", "ACTIVE") == "ACTIVE",
            registered_by=described.get("registeredBy"),
            registered_at=described.get("registeredAt"),
        )
