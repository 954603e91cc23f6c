"""What `prune --deleted-services` must know of each scanned region, beyond its services."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from steady_ecs.aws.ecr import repositories_of
from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import SteadyEcsError
from steady_ecs.fleet.leftovers import Family
from steady_ecs.fleet.model import Fleet, Gap, Role
from steady_ecs.fleet.scan import Scanner
from steady_ecs.fleet.survey import outline_of, uses_in
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import service_prefix
from steady_ecs.model.names import ONE_OFF_SUFFIX, TEMPLATE_SUFFIX
from steady_ecs.model.tag_text import fitted


@dataclass(frozen=True)
class Regions:
    repositories: list[EcrRepository] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)
    """The keep-tag prefixes of services that ECS lacks but a stack still declares."""


def survey_regions(scanner: Scanner, fleet: Fleet) -> tuple[Fleet, Regions]:
    """Lists every repository, and adds to the fleet what the services that ECS lacks still need, or have left."""
    regions, loose, gaps = Regions(), list(fleet.loose), list(fleet.gaps)
    leftovers: dict[str, ServiceId] = {}
    for place in scanner.places:
        ecs = scanner.ecs_of(*place)
        live = {fitted(str(one.id)) for one in fleet.services if one.id.place == place}
        try:
            regions.repositories.extend(repositories_of(ecs.aws))
            for name in _families_of_services(ecs):
                family, is_running = Family(ecs, name, live), (*place, name) in fleet.revisions
                regions.declared.update(map(service_prefix, family.declared))
                if family.declared:
                    for revision in family.revisions:
                        # While a service is being renamed, its template already has the new name.
                        if not is_running or family.built_for(revision) in family.declared:
                            loose += uses_in(outline_of(revision), Role.RECENT)
                if is_running or not family.declared:
                    leftovers |= family.leftovers(is_running=is_running)
        except SteadyEcsError as error:
            gaps.append(Gap(f"region {place[1]}", str(error)))
    # A service that is moving to another family has a template in that one.
    leftovers = {arn: one for arn, one in leftovers.items() if service_prefix(one) not in regions.declared}
    return replace(fleet, loose=loose, gaps=gaps, leftovers=leftovers), regions


def _families_of_services(ecs: Ecs) -> list[str]:
    """The families that have or had a template, and of which something is still active."""
    active, inactive = (
        set(ecs.pages("list the families", "list_task_definition_families", "families", status=status))
        for status in ("ACTIVE", "INACTIVE")
    )
    names = (one.removesuffix(TEMPLATE_SUFFIX) for one in active | inactive if one.endswith(TEMPLATE_SUFFIX))
    return sorted(name for name in names if active & {name, name + TEMPLATE_SUFFIX, name + ONE_OFF_SUFFIX})
