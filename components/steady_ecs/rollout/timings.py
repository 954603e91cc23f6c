"""Where a deployment's time went, from the times that ECS keeps on its tasks. Nothing here does I/O.

Tasks overlap, so each moment counts once: for the first of pull, provision, start and drain that any task was in.
ECS does not say when a task became healthy. The moments that are left were spent on that, or on the strategy's waits.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime

from steady_ecs.aws.ecs import Task
from steady_ecs.frozen import frozen
from steady_ecs.report.timings import Phase

Span = tuple[datetime, datetime]

_BOUNDS = {
    Phase.PULL: ("pullStartedAt", "pullStoppedAt"),
    Phase.PROVISION: ("createdAt", "pullStartedAt"),
    Phase.START: ("pullStoppedAt", "startedAt"),
}
_STAMPS = ("createdAt", "pullStartedAt", "pullStoppedAt", "startedAt", "stoppingAt", "stoppedAt")


@frozen
class Timeline:
    """One deployment, between two moments of ECS's clock."""

    began: datetime
    ended: datetime
    new: Sequence[Task]
    old: Sequence[Task]
    """Those that ECS stopped to make way."""

    def phases(self, *, strategy_waits: float, bakes_last: bool, paused: float) -> dict[Phase, float]:
        """`strategy_waits` come before the old tasks stop. With `bakes_last`, ECS watches alarms after that."""
        first = min((task["createdAt"] for task in self.new), default=self.began)
        spans = {phase: self._of_new(*keys) for phase, keys in _BOUNDS.items()}
        spans[Phase.DRAIN] = self.spans(self.old, "stoppingAt", "stoppedAt")
        seconds, counted = {}, list[Span]()
        for phase, own in spans.items():
            seconds[phase] = length(self._merged([*counted, *own])) - length(counted)
            counted = self._merged([*counted, *own])

        def idle(start: datetime, end: datetime) -> float:
            return length(self._merged([*counted, (start, end)])) - length(counted)

        # ECS stops the last old task once the last new one is healthy, unless it had to make room first.
        stopped = max((task["stoppingAt"] for task in self.old), default=self.began)
        is_ready_by_then = all(task.get("startedAt", self.ended) < stopped for task in self.new)
        ready = stopped if self.old and is_ready_by_then else self.ended
        waited = max(0.0, idle(first, ready) - paused)
        seconds[Phase.PROVISION] += idle(self.began, first)
        seconds[Phase.HEALTHY] = max(0.0, waited - strategy_waits)
        seconds[Phase.BAKE] = min(waited, strategy_waits) + idle(ready, self.ended) * bakes_last
        return seconds

    def spans(self, tasks: Iterable[Task], start: str, end: str) -> list[Span]:
        """When any of `tasks` was between those two of its times."""
        return self._merged((task[start], task.get(end, self.ended)) for task in tasks if start in task)

    def _of_new(self, start: str, end: str) -> list[Span]:
        """A task that never came to `end` left the phase at its next known time."""
        later = _STAMPS[_STAMPS.index(end) :]
        return self._merged(
            (task[start], next((task[key] for key in later if key in task), self.ended))
            for task in self.new
            if start in task
        )

    def _merged(self, spans: Iterable[Span]) -> list[Span]:
        merged: list[Span] = []
        for start, end in sorted((max(start, self.began), min(end, self.ended)) for start, end in spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            elif start < end:
                merged.append((start, end))
        return merged


def length(spans: Iterable[Span]) -> float:
    return sum((end - start).total_seconds() for start, end in spans)


def last_stamp(tasks: Iterable[Task], at_least: datetime) -> datetime:
    return max([at_least, *(task[key] for task in tasks for key in _STAMPS if key in task)])
