"""What the helpers return. It is plain data: `dataclasses.asdict` makes any of it fit for JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from steady_ecs.automation.changes import Change, Violation
from steady_ecs.automation.comment import comment, service_sections
from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.ownership import ImageMode
from steady_ecs.report.markdown import Section
from steady_ecs.report.outcome import Outcome
from steady_ecs.text import printable
from steady_ecs.up.preview import ServicePreview

Operation = Literal["preview", "up", "destroy", "drift", "promote"]


@dataclass(frozen=True)
class Problem:
    kind: str
    """The name of an error class, such as "RefusedError", or "Pulumi" for what the engine reported."""
    message: str
    resource: str | None = None
    """A URN."""

    @classmethod
    def of(cls, error: Exception, resource: str | None = None) -> Problem:
        return cls(type(error).__name__, str(error), resource)


@dataclass(frozen=True)
class ContainerState:
    image: str
    tag: str | None
    """The `repo:tag` that the image came from. The tag may have moved since."""
    digests: tuple[str, ...]
    """Empty if unknown. Several if the tasks disagree."""
    image_mode: ImageMode | None


@dataclass(frozen=True)
class ServiceState:
    """One service as ECS held it when the operation had ended."""

    resource: str
    """The URN of the `Service`."""
    id: ServiceId | None = None
    revision: str | None = None
    """The ARN of the last release that completed. After a rollback it is not `outcome.revision`."""
    containers: Mapping[str, ContainerState] = field(default_factory=dict)
    running: int = 0
    """How many tasks run `revision`."""
    desired: int = 0
    deploying: str | None = None
    """The revision of a later deployment that is under way, or that failed and stayed."""
    hold: str | None = None
    outcome: Outcome | None = None
    """The verdict and diagnosis, if the operation tried to roll this service."""
    differences: tuple[Difference, ...] = ()
    """How ECS differs from the code, as a preview found it."""
    unreadable: Problem | None = None
    """Why ECS could not be read. The fields that come from ECS are then empty."""


@dataclass(frozen=True)
class Move:
    """One container of a promotion."""

    service: str
    container: str
    digest: str
    image: str
    """That digest in the target's own repository."""
    config_key: str | None = None
    """Set if code owns the image."""


@dataclass(frozen=True)
class Result:
    stack: str
    operation: Operation
    ok: bool
    applied: bool = False
    """False means that no change was attempted: it was a preview, or it was refused."""
    changes: tuple[Change, ...] = ()
    """What was attempted if `applied`, and otherwise what would have been."""
    violations: tuple[Violation, ...] = ()
    errors: tuple[Problem, ...] = ()
    services: Mapping[str, ServiceState] = field(default_factory=dict)
    """By the name that the program gave to `Service`, or by URN where two share a name."""
    moves: tuple[Move, ...] = ()
    notes: tuple[str, ...] = ()
    """Of a promotion: the variables that it left behind, and what a failure did not undo."""
    previews: Mapping[str, ServicePreview] = field(default_factory=dict)
    """What the preview said of each affected service, new ones too. The keys are like those of `services`."""

    def report(self) -> str:
        """For people. Everything in it is also a field."""
        if self.ok:
            return "\n".join(map(printable, (f"{self.stack}: {self.operation} succeeded.", *self.notes)))
        untouched = "" if self.applied else " Nothing was changed."
        lines = [f"{self.stack}: {self.operation} failed.{untouched}"]
        lines += [f"{each.rule}: {each.message}" for each in self.violations if each.level == "mandatory"]
        for service in self.services.values():
            if service.outcome and not service.outcome.ok:
                lines += service.outcome.report().split("\n")
        lines += [line for error in self.errors for line in error.message.split("\n")]
        return "\n".join(map(printable, (*lines, *self.notes)))

    def markdown(self) -> str:
        """For a pull request or a CI job's summary. It fits one GitHub comment."""
        ending = "succeeded" if self.ok else "failed" if self.applied else "failed, and nothing was changed"
        outcomes = {name: found.outcome for name, found in self.services.items() if found.outcome}
        return comment(
            Section(self.stack, f"{self.operation} {ending}"),
            service_sections(outcomes, self.previews, is_applied=self.applied),
            errors=[error.message for error in self.errors],
            violations=self.violations,
            changes=self.changes,
            lists={
                "Notes": self.notes,
                "Images": [f"{one.service}: {one.container}: {one.image}" for one in self.moves],
            },
        )


class OperationError(SteadyEcsError):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.report()


def checked(result: Result, check: bool) -> Result:
    if check and not result.ok:
        raise OperationError(result)
    return result
