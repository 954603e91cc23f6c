"""What a service's tasks need besides their images, and which of those things no longer exist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from steady_ecs.aws import lookups
from steady_ecs.aws.session import Aws
from steady_ecs.errors import SteadyEcsError
from steady_ecs.fleet.model import Dependency, Fleet, Gap, Kind
from steady_ecs.fleet.scan import Scanner
from steady_ecs.text import plural


def look_up_dependencies(scanner: Scanner, fleet: Fleet) -> Fleet:
    """Looks each one up once. Those that cannot be looked up become gaps."""
    users = {one: service.id for service in fleet.services for one in service.dependencies}

    def look_up(dependency: Dependency) -> bool | SteadyEcsError:
        try:
            return _exists(scanner.aws_of(dependency.account, users[dependency].region), dependency)
        except SteadyEcsError as error:
            return error

    answers = dict(zip(users, scanner.each("dependencies looked up", look_up, list(users)), strict=True))
    lost = frozenset(dependency for dependency, answer in answers.items() if answer is False)
    return replace(fleet, lost=lost, gaps=[*fleet.gaps, *_gaps(answers)])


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
