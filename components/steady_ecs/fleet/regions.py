"""What `prune --deleted-services` must know of each scanned region, beyond its services."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from steady_ecs.aws.ecr import repositories_of
from steady_ecs.aws.ecs import PAGE, Ecs
from steady_ecs.errors import SteadyEcsError
from steady_ecs.fleet.model import Fleet, Gap, Role
from steady_ecs.fleet.scan import Scanner
from steady_ecs.fleet.survey import uses_in
from steady_ecs.model.identity import ServiceId, family_of
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import service_prefix
from steady_ecs.model.names import SERVICE_TAG, TEMPLATE_SUFFIX


@dataclass(frozen=True)
class Regions:
    repositories: list[EcrRepository] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)
    """The keep-tag prefixes of services that ECS lacks but a stack still declares."""


def survey_regions(scanner: Scanner, fleet: Fleet) -> tuple[Fleet, Regions]:
    """Lists every repository, and adds to the fleet the images of services that `pulumi up` would bring back.

    Such a service is in the middle of a replacement, or was deleted by hand. Its template is still active, while
    `pulumi destroy` deregisters that.
    """
    regions, loose, gaps = Regions(), list(fleet.loose), list(fleet.gaps)
    for account, region in scanner.places:
        ecs = scanner.ecs_of(account, region)
        try:
            regions.repositories.extend(repositories_of(ecs.aws))
            for family in _families_with_a_template(ecs):
                if (account, region, family) in fleet.revisions:  # A scanned service runs it.
                    continue
                for template in map(ecs.revision, _revisions(ecs, family + TEMPLATE_SUFFIX)):
                    cluster, _, name = template.tags.get(SERVICE_TAG, "").partition("/")
                    regions.declared.add(service_prefix(ServiceId(account, region, cluster, name)))
                # While a service is being renamed, its template already has the new name.
                for arn in _revisions(ecs, family):
                    loose += uses_in(scanner.outline(ecs, arn), Role.RECENT)
        except SteadyEcsError as error:
            gaps.append(Gap(f"region {region}", str(error)))
    return replace(fleet, loose=loose, gaps=gaps), regions


def _families_with_a_template(ecs: Ecs) -> list[str]:
    families = ecs.pages("list the families", "list_task_definition_families", "families", status="ACTIVE")
    return [family.removesuffix(TEMPLATE_SUFFIX) for family in families if family.endswith(TEMPLATE_SUFFIX)]


def _revisions(ecs: Ecs, family: str) -> Iterator[str]:
    return itertools.islice((arn for arn in ecs.active_revisions(family) if family_of(arn) == family), PAGE)
