"""What a service's tasks need besides their images, and which of those things no longer exist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import batches
from steady_ecs.aws.session import Aws
from steady_ecs.errors import AccessDeniedError, SteadyEcsError
from steady_ecs.fleet.model import Dependency, Fleet, Gap, Kind
from steady_ecs.fleet.scan import Scanner
from steady_ecs.model.identity import Arn
from steady_ecs.text import plural

_PARAMETERS_PER_CALL = 50
_DENIALS_BEFORE_GIVING_UP = 20


def look_up_dependencies(scanner: Scanner, fleet: Fleet) -> Fleet:
    """Looks each one up once. Those that cannot be looked up become gaps."""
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
            exists = _exists(scanner.aws_of(one.account, regions[one]), one)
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
    arn = Arn.parse(dependency.name)
    if arn and (arn.service, arn.account, arn.region) != ("ssm", dependency.account, dependency.region):
        return None
    name = arn.resource.removeprefix("parameter") if arn else dependency.name
    return name if dependency.kind is Kind.SECRET else None


def _listed_parameters(scanner: Scanner, regions: Mapping[Dependency, str]) -> set[Dependency]:
    """The parameters that exist, fifty to a call: SSM answers only three calls a second.

    It only saves calls. Whatever it does not find, for any reason, is then looked up alone.
    """
    by_place: dict[tuple[str, str], dict[str, Dependency]] = defaultdict(dict)
    for dependency, region in regions.items():
        if name := _parameter_name(dependency):
            by_place[dependency.account, region][name] = dependency
    listed = set()
    for place, named in by_place.items():
        for batch in batches(sorted(named), _PARAMETERS_PER_CALL) if len(named) > 1 else ():
            filters = [{"Key": "Name", "Option": "Equals", "Values": batch}]
            query: dict[str, Any] = {"ParameterFilters": filters, "MaxResults": _PARAMETERS_PER_CALL}
            with suppress(SteadyEcsError):
                while True:
                    page = scanner.aws_of(*place).call(
                        "list parameters", "ssm", "describe_parameters", **query
                    )
                    listed |= {named[one["Name"]] for one in page["Parameters"] if one["Name"] in named}
                    if not page.get("NextToken"):
                        break
                    query["NextToken"] = page["NextToken"]
    return listed


def _exists(aws: Aws, dependency: Dependency) -> bool:
    match dependency.kind:
        case Kind.LOG_GROUP:
            return lookups.log_group_exists(aws, dependency.name, dependency.region, deadline=0)
        case Kind.SECRET:
            return lookups.secret_exists(aws, dependency.name, dependency.account, deadline=0)
        case Kind.ROLE:
            return lookups.role(aws, dependency.name, deadline=0) is not None
        case Kind.TARGET_GROUP:
            return lookups.target_group(aws, dependency.name, deadline=0) is not None


def _gaps(answers: dict[Dependency, bool | SteadyEcsError]) -> Iterator[Gap]:
    """One for each kind, account and error: a missing permission fails a thousand look-ups alike."""
    failures = defaultdict(list)
    for dependency, answer in answers.items():
        if isinstance(answer, SteadyEcsError):
            failures[dependency.kind, dependency.account, getattr(answer, "code", "")].append(answer)
    for (kind, account, _), errors in failures.items():
        yield Gap(f"{plural(len(errors), kind)} in account {account}", str(errors[0]), is_essential=False)
