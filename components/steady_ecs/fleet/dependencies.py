"""What a service's tasks need besides their images, and which of those things no longer exist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from steady_ecs.aws import lookups, paging
from steady_ecs.aws.ecs import batches
from steady_ecs.errors import AccessDeniedError, SteadyEcsError
from steady_ecs.fleet.model import Fleet, Gap
from steady_ecs.fleet.scan import Scanner
from steady_ecs.model.identity import Arn
from steady_ecs.model.needs import Dependency, Kind
from steady_ecs.text import plural

_PARAMETERS_PER_CALL = 50
_DENIALS_BEFORE_GIVING_UP = 20


def look_up_dependencies(scanner: Scanner, fleet: Fleet) -> Fleet:
    """Looks each dependency up once. Those that cannot be looked up become gaps."""
    regions = {one: service.id.region for service in fleet.services for one in service.dependencies}
    listed = _listed_parameters(scanner, regions)
    wanted = [one for one in regions if one not in listed]
    denials: dict[tuple[object, ...], list[AccessDeniedError]] = defaultdict(list)
    allowed = set()

    def look_up(one: Dependency) -> bool | SteadyEcsError:
        action = one.account, one.region, one.kind, _parameter_name(one) is None
        # Without the permission, asking for each of thousands would take minutes and find out nothing.
        if action not in allowed and len(denials[action]) >= _DENIALS_BEFORE_GIVING_UP:
            return denials[action][0]
        try:
            exists = lookups.exists(scanner.aws_of(one.account, regions[one]), one, deadline=0)
        except SteadyEcsError as error:
            if isinstance(error, AccessDeniedError):
                denials[action].append(error)
            return error
        allowed.add(action)
        return exists

    answers = dict(zip(wanted, scanner.each("dependencies looked up", look_up, wanted), strict=True))
    lost = frozenset(dependency for dependency, answer in answers.items() if answer is False)
    return replace(fleet, lost=lost, gaps=[*fleet.gaps, *_gaps(answers)])


def _parameter_name(dependency: Dependency) -> str | None:
    """Its name in SSM, if it is a parameter of the service's own account and region."""
    if dependency.kind is not Kind.SECRET:
        return None
    arn = Arn.parse(dependency.name)
    if arn and (arn.service, arn.account, arn.region) != ("ssm", dependency.account, dependency.region):
        return None
    return arn.resource.removeprefix("parameter") if arn else dependency.name


def _listed_parameters(scanner: Scanner, regions: Mapping[Dependency, str]) -> set[Dependency]:
    """The parameters that exist, fifty to a call: SSM answers only three calls a second.

    This listing only saves calls. Whatever it does not find, for any reason, is then looked up alone.
    """
    by_place: dict[tuple[str, str], dict[str, Dependency]] = defaultdict(dict)
    for dependency, region in regions.items():
        if name := _parameter_name(dependency):
            by_place[dependency.account, region][name] = dependency
    listed: set[Dependency] = set()
    for place, named in by_place.items():
        if len(named) == 1:  # Listing it would save no call.
            continue
        for batch in batches(sorted(named), _PARAMETERS_PER_CALL):
            filters = [{"Key": "Name", "Option": "Equals", "Values": batch}]
            query: dict[str, Any] = {"ParameterFilters": filters, "MaxResults": _PARAMETERS_PER_CALL}
            call = partial(
                scanner.aws_of(*place).call, "list parameters", "ssm", "describe_parameters", **query
            )
            with suppress(SteadyEcsError):
                names = (one["Name"] for one in paging.listed(call, "Parameters", "NextToken"))
                listed.update(named[name] for name in names if name in named)
    return listed


def _gaps(answers: dict[Dependency, bool | SteadyEcsError]) -> Iterator[Gap]:
    """One for each kind, account and error: a missing permission fails a thousand look-ups alike."""
    failures = defaultdict(list)
    for dependency, answer in answers.items():
        if isinstance(answer, SteadyEcsError):
            failures[dependency.kind, dependency.account, getattr(answer, "code", "")].append(answer)
    for (kind, account, _), errors in failures.items():
        yield Gap(f"{plural(len(errors), kind)} in account {account}", str(errors[0]), is_essential=False)
