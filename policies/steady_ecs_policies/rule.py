"""What a rule is, apart from how the engine calls it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from pulumi_policy import Severity

from steady_ecs_policies.controls import CONTROLS, Control
from steady_ecs_policies.model import Resource
from steady_ecs_policies.stack import Stack


@dataclass(frozen=True)
class Finding:
    """A violation. No input goes into its text but names, patterns and numbers: any may be a secret."""

    problem: str
    """Continues a sentence that starts with the resource or container; gives the consequence and the fix.

    The fix is in the words of what the user wrote: see `Resource.made_by`. For a component it is code to paste,
    such as `argument=value`, or `"key": value` for a container.
    """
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
    severity: Severity
    steps: str
    """How to comply, for a reader who has no violation's message before them."""
    controls: tuple[Control, ...] = ()
    mandatory: bool = False
    also_reads: tuple[type[Resource], ...] = ()
    """Other kinds of resource that the rule reads. When one arrives, earlier subjects are judged again."""
    remediate: Callable[[Any, Any], None] | None = None
    """Corrects the inputs of a subject that has a finding, in place."""


def rule(
    name: str,
    description: str,
    *subject: type[Resource],
    steps: str,
    severity: Severity | None = None,
    controls: tuple[str, ...] = (),
    mandatory: bool = False,
    also_reads: tuple[type[Resource], ...] = (),
    remediate: Callable[[Any, Any], None] | None = None,
) -> Callable[[Callable[[_R, Stack], Verdicts]], Rule]:
    """A rule that has `controls` takes the highest of their severities, so that it agrees with Security Hub."""
    answered = tuple(CONTROLS[each] for each in controls)
    level = severity or max((each.severity for each in answered), key=list(Severity).index)
    return lambda check: Rule(
        name, description, subject, check, level, steps, answered, mandatory, also_reads, remediate
    )
