"""The engine's events, as data."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pulumi.automation import EngineEvent, StepEventMetadata, StepEventStateMetadata

from steady_ecs.automation.changes import Change, Violation
from steady_ecs.automation.results import Problem
from steady_ecs.automation.state import IMAGE_TYPE
from steady_ecs.model.identity import name_in
from steady_ecs.model.image_ref import is_digest

_NOT_CHANGES = ("same", "read", "refresh")
_PARTS_OF_A_REPLACEMENT = ("create-replacement", "delete-replaced")
_MARKUP = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")
# The engine's last word on a failed run, which adds nothing to the errors before it.
_CLOSING_WORDS = ("preview failed", "update failed")


@dataclass
class Events:
    seen: list[EngineEvent] = field(default_factory=list, repr=False)

    @property
    def _steps(self) -> list[StepEventMetadata]:
        return [event.resource_pre_event.metadata for event in self.seen if event.resource_pre_event]

    def changes(self) -> tuple[Change, ...]:
        failed = {event.res_op_failed_event.metadata.urn for event in self.seen if event.res_op_failed_event}
        replaced = {step.urn for step in self._steps if step.op == "replace"}
        return tuple(
            _change(step, step.urn in failed and step.type != "pulumi:pulumi:Stack")
            for step in self._steps
            if step.op not in _NOT_CHANGES
            and not (step.op in _PARTS_OF_A_REPLACEMENT and step.urn in replaced)
            and not (step.type.startswith("pulumi:providers:") and name_in(step.urn).startswith("default"))
        )

    def violations(self) -> tuple[Violation, ...]:
        found = (
            Violation(
                policy.policy_name,
                policy.resource_urn or None,
                "mandatory" if policy.enforcement_level in ("mandatory", "remediate") else "advisory",
                # The rule's description comes first, on a line of its own.
                _plain(policy.message).split("\n", 1)[-1],
            )
            for event in self.seen
            if (policy := event.policy_event)
        )
        return tuple(dict.fromkeys(found))

    def errors(self) -> tuple[Problem, ...]:
        found = (
            Problem("Pulumi", _plain(note.message), note.urn or None)
            for event in self.seen
            if (note := event.diagnostic_event) and note.severity == "error"
        )
        return tuple(error for error in dict.fromkeys(found) if error.message not in _CLOSING_WORDS)

    def parents(self) -> dict[str, str]:
        return {step.urn: state.parent for step in self._steps if (state := step.new or step.old)}

    def pinned(self) -> Iterator[tuple[str, str, str | None]]:
        """The service's URN, the container and the digest of each image that the program declares."""
        for step in self._steps:
            if step.type == IMAGE_TYPE and step.new and step.op != "refresh":
                yield step.new.parent, _inputs(step.new).get("container", ""), _digest(step.new)


def _change(step: StepEventMetadata, failed: bool) -> Change:
    digests = (_digest(step.old), _digest(step.new)) if step.type == IMAGE_TYPE else (None, None)
    fields = tuple(sorted(step.detailed_diff or step.diffs or ()))
    # A "delete-replaced" step without a "replace" step deletes what an earlier, failed update had replaced.
    operation = "delete" if step.op == "delete-replaced" else step.op.value
    return Change(operation, step.urn, step.type, name_in(step.urn), fields, *digests, failed)


def _inputs(state: StepEventStateMetadata | None) -> Mapping[str, Any]:
    return (state.inputs if state else None) or {}


def _digest(state: StepEventStateMetadata | None) -> str | None:
    digest = _inputs(state).get("digest")
    return digest if is_digest(digest) else None


def _plain(message: str) -> str:
    return _MARKUP.sub("", message).strip()
