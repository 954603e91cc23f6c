"""How many tasks `pulumi up` asks for. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    current: int
    declared: int | None
    """None leaves the count to others, once the service has started."""
    start: int
    """For a service that has never run. It equals `declared`, if there is one."""
    never_started: bool
    has_release: bool
    before_replacement: int | None
    was_autoscaled: bool
    """An autoscaler chose `before_replacement`. ECS deletes it with its service."""


def wanted_count(counts: Counts, *, autoscaled: bool) -> tuple[int | None, str]:
    """The count to set, or None to leave it, and a note for the user. The first rule that applies decides."""
    earlier = counts.before_replacement
    if counts.declared is None and not counts.never_started:
        return None, ""
    if counts.never_started and not counts.has_release and earlier in (None, counts.declared):
        return counts.start, ""
    if counts.declared == counts.current:
        return None, ""
    if earlier is not None and (autoscaled or counts.declared is None):
        return earlier, ""
    if counts.was_autoscaled:
        return earlier, (
            f"it returns on the {earlier} tasks that its autoscaler chose, but the autoscaler was deleted with "
            "the old service. Register it again, or the next update returns to desired_count"
        )
    if not autoscaled:
        return counts.start, ""
    if counts.declared is None:
        return None, ""
    return (
        None,
        f"an autoscaler owns the count, so it stays at {counts.current}; desired_count only starts the service",
    )
