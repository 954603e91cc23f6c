"""The phases of a rollout, and the line that says how long each took."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum

from steady_ecs.text import duration


class Phase(StrEnum):
    CHECKS = "checks"
    MIGRATION = "migration"
    PROVISION = "provision"
    PULL = "pull"
    START = "start"
    HEALTHY = "healthy"
    BAKE = "bake"
    DRAIN = "drain"
    VERIFY = "verify"


Timings = Mapping[str, float]
"""Seconds by phase."""

_WORDS: Mapping[str, str] = {
    Phase.PROVISION: "provisioning",
    Phase.HEALTHY: "becoming healthy",
    Phase.VERIFY: "proof",
}


def time_lines(timings: Timings) -> list[str]:
    """One line, or none for a rollout that only made its checks."""
    taken = {phase: seconds for phase, seconds in timings.items() if round(seconds)}
    parts = [f"{_WORDS.get(phase, phase)} {duration(seconds)}" for phase, seconds in taken.items()]
    return [", ".join(parts)] if taken.keys() - {Phase.CHECKS} else []
