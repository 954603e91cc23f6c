"""What a stack's services run. This is called in the stack's own environment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from steady_ecs.automation.results import ContainerState, Problem, ServiceState
from steady_ecs.automation.state import Record
from steady_ecs.errors import NotFoundError, SteadyEcsError
from steady_ecs.model.revision import tag_of
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.promote import check_promotable, with_origin
from steady_ecs.providers.run import context_of
from steady_ecs.release.promotion import SourceVariables
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import read_live
from steady_ecs.threads import each

_READERS = 8


def survey(records: Mapping[str, Record]) -> dict[str, ServiceState]:
    return dict(zip(records, each(_state_or_problem, list(records.values()), _READERS), strict=True))


def read_variables(revisions: Sequence[tuple[Record, str]]) -> list[dict[str, SourceVariables]]:
    """For each service and revision, the variables by container. Results never hold these."""
    found = []
    for record, arn in revisions:
        owners, containers = (
            _find(record).owners_if_known,
            context_of(record.places[0]).ecs.revision(arn).released,
        )
        found.append({name: SourceVariables.of(container, owners) for name, container in containers.items()})
    return found


def read_origins(records: Sequence[Record]) -> list[Changes]:
    """For each service, the note and the commit of the release that it runs."""
    return each(lambda one: with_origin(context_of(one.places[0]), _find(one), Changes()), records, _READERS)


def check_source(records: Sequence[Record], *, together: bool) -> None:
    """Refuses what `steady-ecs promote` refuses, for each application. With `together`, all count as one."""
    groups = defaultdict(list)
    for record, live in zip(records, each(_find, records, _READERS), strict=True):
        application = "all" if together else live.service.application
        key = record.places[0]["connection"], live.service.id.cluster, application or record.urn
        groups[key].append((record, live))
    for group in groups.values():
        check_promotable(context_of(group[0][0].places[0]), [live for _, live in group])


def _state_or_problem(record: Record) -> ServiceState:
    try:
        return _state(record, _find(record))
    except SteadyEcsError as error:
        return ServiceState(record.urn, unreadable=Problem.of(error, record.urn))


def _find(record: Record) -> Live:
    *first, last = record.places
    for place in first:
        with suppress(NotFoundError):
            return read_live(context_of(place).ecs, place["cluster"], place["service_name"])
    return read_live(context_of(last).ecs, last["cluster"], last["service_name"])


def _state(record: Record, live: Live) -> ServiceState:
    service, release, primary = live.service, live.release, live.service.primary
    containers = {
        name: ContainerState(
            container["image"], tag_of(container), tuple(sorted(live.running(name))), record.modes.get(name)
        )
        for name, container in live.released.items()
    }
    running = [one.running for one in service.deployments if release and one.revision == release.arn]
    return ServiceState(
        record.urn,
        service.id,
        release.arn if release else None,
        containers,
        running=sum(running),
        desired=service.desired_count,
        deploying=primary.revision if primary and primary.id != live.deployment_id else None,
        hold=service.hold,
    )
