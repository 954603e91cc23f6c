"""What a rule is, apart from how the engine calls it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from steady_ecs_policies.model import Resource
from steady_ecs_policies.stack import Stack


@dataclass(frozen=True)
class Finding:
    """A violation. No input goes into its text but names, patterns and numbers: any may be a secret."""

    problem: str
    """Continues a sentence that starts with the resource or container; gives the consequence and the fix."""
    container: str | None = None
    cause: Resource | None = None
    """Another resource that is as much at fault. Exempting either is enough."""


@dataclass(frozen=True)
class Undecided:
    """The verdict depends on a value that preview does not have."""

    what: str
    container: str | None = None


Verdicts: TypeAlias = Iterable[Finding | Undecided]
_R = TypeVar("_R", bound=Resource)


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    subject: tuple[type[Resource], ...]
    check: Callable[[Any, Stack], Verdicts]
    mandatory: bool = False
    also_reads: tuple[type[Resource], ...] = ()
    """Other kinds of resource that the rule reads. When one arrives, earlier subjects are judged again."""
    remediate: Callable[[Any, Any], None] | None = None
    """Corrects the inputs of a subject that has a finding, in place."""


def rule(
    name: str,
    description: str,
    *subject: type[Resource],
    mandatory: bool = False,
    also_reads: tuple[type[Resource], ...] = (),
    remediate: Callable[[Any, Any], None] | None = None,
) -> Callable[[Callable[[_R, Stack], Verdicts]], Rule]:
    return lambda check: Rule(name, description, subject, check, mandatory, also_reads, remediate)
