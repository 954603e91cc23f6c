"""How the rollout of one or several services ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.masking import Masker
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId
from steady_ecs.report.outcome import Cause, Outcome, Verdict, image_lines, labelled
from steady_ecs.report.timings import Phase, time_lines
from steady_ecs.text import printable

# The verdict on several services is the worst of theirs.
WORST_FIRST = (
    *(Verdict.REMOTE_ERROR, Verdict.FAILED, Verdict.TIMED_OUT, Verdict.SUPERSEDED, Verdict.ROLLED_BACK),
    Verdict.PAUSED,
    *(Verdict.AWAITING_IMAGE, Verdict.STARTED, Verdict.REGISTERED, Verdict.SUCCEEDED, Verdict.UNCHANGED),
)


@frozen
class Report:
    outcomes: Sequence[Outcome]
    notes: tuple[str, ...] = ()
    """The notes that concern all the services together. Each outcome has its service's own."""
    differences: Mapping[ServiceId, Sequence[Difference]] = field(default_factory=dict)
    """What was to change in each service."""

    @property
    def deciding(self) -> Outcome:
        """The outcome that stands for all. A service that only went back with another is not the reason."""
        return min(self.outcomes, key=_weight)

    def alone(self) -> Outcome:
        """The whole report, where there is only one service."""
        return replace(self.deciding, notes=(*self.deciding.notes, *self.notes))

    def noting(self, *notes: str) -> Report:
        return replace(self, notes=(*self.notes, *notes))

    def after_checks_of(self, seconds: float) -> Report:
        """Adds the time that the caller took to read the services and resolve the images."""
        outcomes = [
            replace(one, timings={**one.timings, Phase.CHECKS: round(one.timings[Phase.CHECKS] + seconds, 1)})
            for one in self.outcomes
        ]
        return replace(self, outcomes=outcomes)

    def masked(self, masker: Masker) -> Report:
        outcomes = [outcome.masked(masker) for outcome in self.outcomes]
        return replace(self, outcomes=outcomes, notes=tuple(map(masker.message, self.notes)))

    def text(self) -> str:
        """A line for each service, then the details of each failure that was a reason."""
        lines, details = [], {}
        for outcome in self.outcomes:
            found, images = outcome.diagnosis, ", ".join(image_lines(outcome.images))
            serving = f" Serving: {found.serving}" if found and found.serving else ""
            lines.append(f"{outcome.service}: {outcome.headline}.{f' ({images})' if images else ''}{serving}")
            lines += [f"  Time: {line}" for line in time_lines(outcome.timings)]
            lines += [f"  Note: {note}" for note in outcome.notes]
            if found and not outcome.is_bystander:
                about = "" if found.cause is Cause.VERIFY_COMMAND else f" of {outcome.service}"
                details[f"The failure{about}:"] = labelled(replace(found, serving="").rows())
        lines += [line for title, rows in details.items() for line in ("", title, *rows)]
        return "\n".join(map(printable, [*lines, *([""] if self.notes else []), *self.notes]))

    def to_json(self) -> dict[str, Any]:
        services = [outcome.to_json() for outcome in self.outcomes]
        return {"verdict": self.deciding.verdict, "services": services, "notes": self.notes}


def _weight(outcome: Outcome) -> tuple[bool, int, bool]:
    is_back = outcome.verdict is Verdict.ROLLED_BACK or outcome.deployment is None
    verdict = Verdict.ROLLED_BACK if outcome.is_bystander and is_back else outcome.verdict
    return outcome.ok, WORST_FIRST.index(verdict), outcome.is_bystander
