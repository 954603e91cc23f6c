"""Finds a service's template, which says whether Pulumi manages it, and who owns what."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from steady_ecs.errors import RefusedError
from steady_ecs.model.identity import ServiceId, family_of
from steady_ecs.model.names import SERVICE_TAG, TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.ownership import Ownership, ownership_of
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.threads import in_background


@dataclass(frozen=True)
class Managed:
    template: Revision
    owners: Mapping[str, Ownership]


def find_managed(context: Context, service: ServiceView) -> Managed | None:
    """The service's template and who owns what. None for a service that this package does not manage."""
    declared, family = _template_family(service)
    is_ours = partial(is_template_of, service.id)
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


def is_template_of(service: ServiceId, revision: Revision) -> bool:
    return revision.is_template and revision.tags.get(SERVICE_TAG) == str(service)


class TemplateReads:
    """Reads templates in the background, while the caller reads something else."""

    def __init__(self, context: Context) -> None:
        self._find = partial(find_managed, context)
        self._begun: dict[Hashable, Future[Managed | None]] = {}

    def begin(self, service: ServiceView) -> None:
        self._begun[service.id, _template_family(service)] = in_background(self._find, service)

    def take(self, service: ServiceView) -> Managed | None:
        """As `find_managed`. A read that was begun answers once, if the service still names the same family."""
        begun = self._begun.pop((service.id, _template_family(service)), None)
        return begun.result() if begun else self._find(service)


def _template_family(service: ServiceView) -> tuple[str | None, str]:
    """The family that the service's tag names, and the one to look in."""
    declared = service.tags.get(TEMPLATE_TAG)
    current = family_of(service.revision or "").removesuffix(TEMPLATE_SUFFIX)
    return declared, declared or (current and current + TEMPLATE_SUFFIX)
