"""How a rollout ended, as data and as a report."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from enum import StrEnum
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.masking import Masker
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.report.timings import Timings, time_lines
from steady_ecs.text import printable

Row = tuple[str, Sequence[str]]
"""A label, and the texts that stand beside it. Every form of a report is made from these."""
ImageMoves = Mapping[str, Mapping[str, str]]
"""For each container whose image changes: "from" and "to", in short."""
LABEL_WIDTH = 10


class Cause(StrEnum):
    EXITED = "exited"
    OUT_OF_MEMORY = "out-of-memory"
    UNHEALTHY_TARGET = "unhealthy-target"
    UNHEALTHY_CONTAINER = "unhealthy-container"
    IMAGE_PULL = "image-pull"
    SECRET = "secret"
    LOGGING = "logging"
    CANNOT_START = "cannot-start"
    PLACEMENT = "placement"
    NO_CAPACITY = "no-capacity"
    DEADLOCK = "deadlock"
    WRONG_IMAGE = "wrong-image"
    STOPPED_BY_ECS = "stopped-by-ecs"
    SUPERSEDED = "superseded"
    DEADLINE = "deadline"
    ONE_OFF_TASK = "one-off-task"
    SERVICE_DELETED = "service-deleted"
    PROTECTED = "protected"
    UNVERIFIED = "unverified"
    REFUSED = "refused"
    VERIFY_COMMAND = "verify-command"
    ALARM = "alarm"
    EMPTY_TARGET_GROUP = "empty-target-group"
    HOOK = "hook"
    PAUSE_EXPIRED = "pause-expired"
    ANOTHER_SERVICE = "another-service"


class Verdict(StrEnum):
    SUCCEEDED = "succeeded"
    UNCHANGED = "unchanged"
    STARTED = "started"
    """The caller chose not to wait."""
    PAUSED = "paused"
    """It waits at a pause hook, to be continued or rolled back."""
    AWAITING_IMAGE = "awaiting-image"
    REGISTERED = "registered"
    """Another controller deploys this service. The revision is ready for it."""
    ROLLED_BACK = "rolled-back"
    """It failed, and the old revision was seen serving again."""
    FAILED = "failed"
    SUPERSEDED = "superseded"
    TIMED_OUT = "timed-out"
    REMOTE_ERROR = "remote-error"
    """AWS denied a call or could not be reached after the rollout had begun. ECS goes on without us."""


FAILURES = (Verdict.ROLLED_BACK, Verdict.FAILED, Verdict.TIMED_OUT)
"""The verdicts that count against a release. Being superseded, or losing sight of it, does not."""

_HEADLINES = {
    Verdict.SUCCEEDED: "{revision} is running",
    Verdict.UNCHANGED: "nothing to deploy; it is on {revision}",
    Verdict.STARTED: "{revision} is being deployed; not waiting for it",
    Verdict.PAUSED: "{revision} is paused",
    Verdict.AWAITING_IMAGE: "no tasks yet, because the repository is empty. Push an image and deploy it",
    Verdict.REGISTERED: "{revision} is registered for the next deployment, which its controller must start",
    Verdict.ROLLED_BACK: "{revision} failed and was rolled back",
    Verdict.FAILED: "{revision} failed",
    Verdict.SUPERSEDED: "{revision} was superseded by another deployment",
    Verdict.TIMED_OUT: "{revision} did not finish in time",
    Verdict.REMOTE_ERROR: "the rollout of {revision} could not be followed to its end",
}


@frozen
class Diagnosis:
    cause: Cause
    summary: str
    advice: str
    evidence: tuple[str, ...] = ()
    log_tail: tuple[str, ...] = ()
    serving: str = ""

    def rows(self) -> list[Row]:
        return [
            ("Cause", [self.summary]),
            ("Evidence", self.evidence),
            ("Log", self.log_tail),
            ("Serving", [self.serving] if self.serving else []),
            ("Try", [self.advice]),
        ]


@frozen
class Outcome:
    verdict: Verdict
    service: ServiceId
    revision: str
    """The ARN of the revision that was meant to run."""
    digests: Mapping[str, str] = field(default_factory=dict)
    deployment: str | None = None
    notes: tuple[str, ...] = ()
    """What was skipped, could not be verified or is unprotected."""
    diagnosis: Diagnosis | None = None
    step: str | None = None
    """What the rollout first decided to do. A dry run names the same."""
    tasks: int | None = None
    """How many running tasks were verified."""
    images: ImageMoves = field(default_factory=dict)
    timings: Timings = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.diagnosis is None

    @property
    def is_bystander(self) -> bool:
        """It did not succeed only because another service of the release did not."""
        return self.diagnosis is not None and self.diagnosis.cause is Cause.ANOTHER_SERVICE

    @property
    def headline(self) -> str:
        words = self._special_headline() or _HEADLINES[self.verdict]
        return words.format(revision=short_name(self.revision))

    @property
    def headline_only_repeats_verdict(self) -> bool:
        is_plain = self.verdict in (Verdict.PAUSED, Verdict.ROLLED_BACK, Verdict.FAILED)
        return is_plain and self._special_headline() is None

    def _special_headline(self) -> str | None:
        """For the cases in which the verdict's usual headline would mislead."""
        if self.verdict is Verdict.SUCCEEDED and self.tasks == 0:
            return "{revision} is deployed, and has no tasks"
        if (
            self.verdict in (Verdict.PAUSED, Verdict.STARTED)
            and self.step == "deploy"
            and not self.deployment
        ):
            return "{revision} is registered, and waits for the other services' pause"
        if self.is_bystander and self.verdict is Verdict.ROLLED_BACK:
            return "{revision} was rolled back, because of another service"
        if self.is_bystander and self.verdict is Verdict.FAILED and self.deployment is None:
            return "not deployed to, because of another service"
        if self.verdict is Verdict.SUPERSEDED and self.deployment is None:
            return "this run was superseded by another deployment"
        return None

    def rows(self) -> list[Row]:
        found = self.diagnosis.rows() if self.diagnosis else []
        return [
            ("Images", image_lines(self.images)),
            *found,
            ("Time", time_lines(self.timings)),
            ("Note", self.notes),
        ]

    def report(self) -> str:
        return "\n".join(map(printable, [f"{self.service}: {self.headline}.", *labelled(self.rows())]))

    def masked(self, masker: Masker) -> Outcome:
        def hide(texts: Sequence[str]) -> tuple[str, ...]:
            return tuple(map(masker.message, texts))

        if found := self.diagnosis:
            summary, serving = hide([found.summary, found.serving])
            found = Diagnosis(
                found.cause, summary, found.advice, hide(found.evidence), hide(found.log_tail), serving
            )
        return dataclasses.replace(self, notes=hide(self.notes), diagnosis=found)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Outcome:
        diagnosis = None
        if found := data["diagnosis"]:
            lists = {key: tuple(found[key]) for key in ("evidence", "log_tail")}
            diagnosis = Diagnosis(**found | lists | {"cause": Cause(found["cause"])})
        return cls(
            Verdict(data["verdict"]),
            ServiceId(**data["service"]),
            data["revision"],
            data["digests"],
            data["deployment"],
            tuple(data["notes"]),
            diagnosis,
            data["step"],
            data["tasks"],
            data["images"],
            data["timings"],
        )


def image_lines(moves: ImageMoves) -> list[str]:
    return [f"{name}: {move['from']} -> {move['to']}" for name, move in moves.items()]


def label(title: str, index: int) -> str:
    """What stands before a row's text number `index`."""
    return f"  {'' if index else title + ':':<{LABEL_WIDTH}}"


def labelled(rows: Iterable[Row]) -> list[str]:
    return [label(title, index) + text for title, texts in rows for index, text in enumerate(texts)]
