"""Finds the images and rollouts that will fail a fleet. It changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from steady_ecs.fleet.findings import Finding, findings_of
from steady_ecs.fleet.model import Fleet
from steady_ecs.fleet.repositories import take_stock
from steady_ecs.fleet.scan import Depth, Scanner


@dataclass(frozen=True)
class Audit:
    fleet: Fleet
    findings: Sequence[Finding]

    @property
    def is_complete(self) -> bool:
        return not any(gap.is_in_aws for gap in self.fleet.gaps)


def audit(scanner: Scanner, clusters: Collection[str] = (), *, now: datetime | None = None) -> Audit:
    now = now or datetime.now(UTC)
    fleet = take_stock(scanner, scanner.services(clusters, Depth(releases=2)), now, beyond_ecr=True)
    return Audit(fleet, findings_of(fleet, now))
