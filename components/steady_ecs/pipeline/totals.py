"""What the tries of a period come to. Nothing here does I/O."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from steady_ecs.frozen import frozen
from steady_ecs.pipeline.tries import Kind, Try
from steady_ecs.report.outcome import FAILURES, Verdict

_SAME_RUN = timedelta(minutes=2)


@frozen
class Totals:
    releases: int
    """Those that have succeeded or failed. One that went to several services counts once."""
    failed: int
    failed_share: float | None
    rollbacks: int
    median_seconds_to_release: float | None
    median_seconds_to_recover: float | None


@frozen
class _Part:
    service: int
    own: Try
    recovered: datetime | None
    """When a good release served again, if this one had to be left."""


def totals_of(services: Sequence[Sequence[Try]]) -> Totals:
    """`services` has each one's tries, newest first."""
    parts = [part for number, tries in enumerate(services) for part in _parts(number, tries[::-1])]
    runs = _runs(sorted(parts, key=lambda part: part.own.started))
    releases = [run for run in runs if any(part.own.kind in (Kind.RELEASE, Kind.START) for part in run)]
    failed = [run for run in releases if any(part.own.verdict in FAILURES for part in run)]
    succeeded = [run for run in releases if all(part.own.verdict is Verdict.SUCCEEDED for part in run)]
    count = len(failed) + len(succeeded)
    timed = [run for run in succeeded if run[0].own.kind is Kind.RELEASE]
    to_release = [_seconds(run, [part.own.ended for part in run]) for run in timed]
    to_recover = [_seconds(run, [part.recovered for part in run]) for run in releases]
    return Totals(
        releases=count,
        failed=len(failed),
        failed_share=round(len(failed) / count, 3) if count else None,
        rollbacks=sum(run[0].own.kind is Kind.ROLLBACK for run in runs),
        median_seconds_to_release=_median(to_release),
        median_seconds_to_recover=_median(to_recover),
    )


def _parts(service: int, tries: Sequence[Try]) -> Iterator[_Part]:
    """`tries` are oldest first. A failed migration has touched no service, so there is nothing to recover from."""
    for index, one in enumerate(tries):
        later = (other for other in tries[index + 1 :] if other.verdict is Verdict.SUCCEEDED)
        good = next((other for other in later if other.kind is not Kind.RESTART), None)
        if one.verdict in (Verdict.ROLLED_BACK, Verdict.TIMED_OUT):
            recovered = one.ended
        elif one.verdict is Verdict.FAILED and one.deployment:
            recovered = good.ended if good else None
        else:
            is_left = one.verdict is Verdict.SUCCEEDED and good is not None and good.kind is Kind.ROLLBACK
            recovered = good.ended if good and is_left else None
        yield _Part(service, one, recovered)


def _runs(parts: Sequence[_Part]) -> list[list[_Part]]:
    """Groups the tries that one run made on several services: they overlap in time, and have the same id or none."""
    runs: list[list[_Part]] = []
    last_of: dict[tuple[str | None, bool, bool], list[_Part]] = {}
    for part in parts:
        key = (part.own.release, part.own.kind is Kind.ROLLBACK, part.own.kind is Kind.RESTART)
        run = last_of.get(key, [])
        overlaps = any(one.own.ended is None or part.own.started <= one.own.ended + _SAME_RUN for one in run)
        if not overlaps or any(one.service == part.service for one in run):
            run = last_of[key] = []
            runs.append(run)
        run.append(part)
    return runs


def _seconds(run: Sequence[_Part], ends: Sequence[datetime | None]) -> float | None:
    known = [end for end in ends if end]
    return (max(known) - run[0].own.started).total_seconds() if known else None


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.median(known)) if known else None
