"""Finds a service's template, which says whether Pulumi manages it, and who owns what."""

from __future__ import annotations

import itertools

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import RefusedError
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.names import OWNER_TAG, SERVICE_TAG, TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.ownership import ownership_of
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.live import Template


def read_template(ecs: Ecs, service: ServiceView) -> Template | None:
    """None for a service that this package does not manage."""
    declared = service.tags.get(TEMPLATE_TAG)
    current = service.family
    family = declared or (current and current + TEMPLATE_SUFFIX)
    template = _newest_of(ecs, service, family) if family else None
    if template:
        return Template(template, ownership_of(template))
    if declared:
        raise RefusedError(
            f"{service.id} is managed by Pulumi, but its template in family {declared} is gone, so who owns what "
            f"is unknown. Run `pulumi up --refresh`, or remove the service's tag {TEMPLATE_TAG} if it has left Pulumi."
        )
    return None


def _newest_of(ecs: Ecs, service: ServiceView, family: str) -> Revision | None:
    """Services can share a family, and another stack may have registered a template for this very service.

    While an update renames the owner, no template may have the service's tag. The newest one then counts.
    """
    newest, owner, fallback = ecs.newest_revision(family), service.tags.get(OWNER_TAG), None
    earlier = map(ecs.revision, ecs.active_revisions(family))  # Nothing is listed until it is needed.
    for template in itertools.chain([newest], earlier) if newest else ():
        if is_template_of(service.id, template):
            if owner in (None, template.tags.get(OWNER_TAG)):
                return template
            fallback = fallback or template
    return fallback


def is_template_of(service: ServiceId, revision: Revision) -> bool:
    return revision.is_template and revision.tags.get(SERVICE_TAG) == str(service)
