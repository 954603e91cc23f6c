"""Finds a service's template, which says whether Pulumi manages it, and who owns what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from steady_ecs.errors import RefusedError
from steady_ecs.model.identity import family_of
from steady_ecs.model.names import SERVICE_TAG, TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.ownership import Ownership, ownership_of
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context


@dataclass(frozen=True)
class Managed:
    template: Revision
    owners: Mapping[str, Ownership]


def find_managed(context: Context, service: ServiceView) -> Managed | None:
    """The service's template and who owns what. None for a service that this package does not manage."""
    declared = service.tags.get(TEMPLATE_TAG)
    current = family_of(service.revision or "").removesuffix(TEMPLATE_SUFFIX)
    family = declared or (current and current + TEMPLATE_SUFFIX)

    def is_ours(revision: Revision) -> bool:
        return revision.is_template and revision.tags.get(SERVICE_TAG) == str(service.id)

    template = context.ecs.newest_revision(family) if family else None
    if template and not is_ours(template):  # Services can share a family.
        template = next(
            filter(is_ours, map(context.ecs.revision, context.ecs.active_revisions(family))), None
        )
    if template:
        return Managed(template, ownership_of(template))
    if declared:
        raise RefusedError(
            f"{service.id} is managed by Pulumi, but its template in family {declared} is gone, so who owns what "
            f"is unknown. Run `pulumi up --refresh`, or remove the service's tag {TEMPLATE_TAG} if it has left Pulumi."
        )
    return None
