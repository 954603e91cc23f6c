"""Tells what a deleted service has left in a family from what a stack still needs there."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from functools import cached_property

from steady_ecs.aws.ecs import PAGE, Ecs
from steady_ecs.model.identity import ServiceId, family_of
from steady_ecs.model.names import (
    BUILT_FOR_TAG,
    DIGEST_LABEL,
    IMAGE_LABEL,
    ONE_OFF_SUFFIX,
    OWNER_TAG,
    SERVICE_TAG,
    TEMPLATE_SUFFIX,
)
from steady_ecs.model.revision import Revision, has_another_tools_image, labels_of, tag_of


class Family:
    """A family that a `Service` has used, with its templates and its one-off revisions. Each is read when needed."""

    def __init__(self, ecs: Ecs, name: str, live: Collection[str]) -> None:
        """`live` holds each service that exists, as a tag names it."""
        self._ecs, self._name, self._live = ecs, name, live

    @cached_property
    def revisions(self) -> list[Revision]:
        """The active ones, newest first."""
        return list(self._read(""))

    @cached_property
    def declared(self) -> set[ServiceId]:
        """The services that ECS lacks and `pulumi up` would bring back.

        Such a service is being created or replaced, or was deleted by hand. Its template is still active, while
        `pulumi destroy` deregisters that.
        """
        return {
            self._service_of(template)
            for template in self._templates
            if template.tags.get(SERVICE_TAG) not in self._live and not self._is_stray(template)
        }

    def built_for(self, revision: Revision) -> ServiceId | None:
        return self._service_of(revision, BUILT_FOR_TAG) if BUILT_FOR_TAG in revision.tags else None

    def leftovers(self, *, is_running: bool) -> dict[str, ServiceId]:
        """By ARN, the revisions that steady-ecs made for a deleted service. `is_running`: a service runs the family."""
        left = {
            revision.arn: service
            for revision in self.revisions
            # Other tools copy our tags to their own revisions. A TaskDefinition's revisions name no service.
            if (service := self.built_for(revision))
            and self._is_deleted(service)
            and _has_our_images(revision)
        }
        for template in self._templates:
            if self._is_deleted(service := self._service_of(template)):
                left[template.arn] = service
        if left or not is_running:
            left |= dict(self._left_one_offs())
        return left

    def _left_one_offs(self) -> Iterator[tuple[str, ServiceId]]:
        """No tag names their service, so they belong to each one whose template has their roles and logs."""
        for revision in filter(_has_our_images, self._read(ONE_OFF_SUFFIX)):
            services = [
                self._service_of(template)
                for template in (*self._templates, *self._former_templates)
                if _roles_and_logs(template) == _roles_and_logs(revision)
            ]
            if services and all(map(self._is_deleted, services)):
                yield revision.arn, services[0]

    def _is_deleted(self, service: ServiceId) -> bool:
        return str(service) not in self._live and service not in self.declared

    def _is_stray(self, template: Revision) -> bool:
        """Whether its component went on to a later template, which has been deregistered. No state holds it then."""
        return template.is_template and any(
            later.number > template.number and _owner(later) == _owner(template)
            for later in self._former_templates
        )

    @cached_property
    def _templates(self) -> list[Revision]:
        return list(self._read(TEMPLATE_SUFFIX))

    @cached_property
    def _former_templates(self) -> list[Revision]:
        return [
            one for one in itertools.islice(self._read(TEMPLATE_SUFFIX, "INACTIVE"), PAGE) if one.is_template
        ]

    def _read(self, suffix: str, status: str = "ACTIVE") -> Iterator[Revision]:
        family = self._name + suffix
        arns = self._ecs.pages(
            f"list the revisions of {family}",
            "list_task_definitions",
            "taskDefinitionArns",
            familyPrefix=family,
            status=status,
            sort="DESC",
        )
        return (self._ecs.revision(arn) for arn in arns if family_of(arn) == family)

    def _service_of(self, revision: Revision, tag: str = SERVICE_TAG) -> ServiceId:
        cluster, _, name = revision.tags.get(tag, "").partition("/")
        return ServiceId(self._ecs.aws.account, self._ecs.aws.region, cluster, name)


def service_family(revision: str) -> str:
    """The service's own family, given one of its revisions, templates or one-off revisions."""
    return family_of(revision).removesuffix(TEMPLATE_SUFFIX).removesuffix(ONE_OFF_SUFFIX)


def _owner(template: Revision) -> tuple[str | None, str | None]:
    return template.tags.get(SERVICE_TAG), template.tags.get(OWNER_TAG)


def _has_our_images(revision: Revision) -> bool:
    """Whether steady-ecs set each image. Another tool copies the labels, which then tell of the image before."""
    return not has_another_tools_image(revision) and all(
        IMAGE_LABEL in (labels := labels_of(container))
        and (DIGEST_LABEL in labels or labels[IMAGE_LABEL] in (container["image"], tag_of(container)))
        for container in revision.containers.values()
    )


def _roles_and_logs(revision: Revision) -> object:
    logs = {name: container.get("logConfiguration") for name, container in revision.containers.items()}
    return revision.definition.get("taskRoleArn"), revision.definition.get("executionRoleArn"), logs
