"""Finds the services that cannot start another task, and those that soon may not. It changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from steady_ecs.fleet.dependencies import look_up_dependencies
from steady_ecs.fleet.findings import Finding, findings_of
from steady_ecs.fleet.model import Depth, Fleet
from steady_ecs.fleet.repositories import read_repositories
from steady_ecs.fleet.scan import Scanner


@dataclass(frozen=True)
class Audit:
    fleet: Fleet
    findings: Sequence[Finding]

    @property
    def is_complete(self) -> bool:
        return not any(gap.is_essential for gap in self.fleet.gaps)


def audit(scanner: Scanner, clusters: Collection[str] = (), *, now: datetime | None = None) -> Audit:
    now = now or datetime.now(UTC)
    fleet = read_repositories(scanner, scanner.services(clusters, Depth(history=True)), now, beyond_ecr=True)
    fleet = look_up_dependencies(scanner, fleet)
    return Audit(fleet, findings_of(fleet, now))
