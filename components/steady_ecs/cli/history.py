"""`steady-ecs history`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.layout import columns, wrapped
from steady_ecs.cli.verb import verb
from steady_ecs.model.author import short_identity
from steady_ecs.model.identity import short_name
from steady_ecs.pipeline.totals import Totals, totals_of
from steady_ecs.pipeline.tries import Kind, Tries, Try, read_tries
from steady_ecs.rollout.live import Live
from steady_ecs.text import duration, plural
from steady_ecs.threads import all_or_none

_KEPT_BY_ECS = timedelta(days=90)
_MOST_FIELDS_SHOWN = 6
_SHORT_COMMIT = 12


@verb("history")
@options.cluster
@options.choice
@options.since("30d")
def command(run: Invocation, cluster: str, choice: Choice, since: datetime) -> None:
    """List every try to change the services, whichever tool made it, and how each ended. Changes nothing."""
    lives = run.choose(cluster, choice, digests=False)
    run.services.clear()  # So that Ctrl-C prints no advice about a rollout.
    since = max(since, datetime.now(UTC) - _KEPT_BY_ECS)
    tries = all_or_none(lambda live: read_tries(run.context, live, since), lives)
    pairs, totals = list(zip(lives, tries, strict=True)), totals_of([own.rollouts for own in tries])
    services = [{"service": live.service.id, **vars(own)} for live, own in pairs]
    lines = [line for live, own in pairs for line in (*_service_lines(live, own), "")]
    run.finish(
        [*lines, *_total_lines(totals, since)],
        {"application": choice.application, "since": since, "services": services, "totals": totals},
    )


def _service_lines(live: Live, own: Tries) -> Iterator[str]:
    count = "1 try" if len(own.rollouts) == 1 else f"{len(own.rollouts) or 'no'} tries"
    yield from wrapped(f"{live.service.id}: {count}")
    if own.rollouts:
        yield from columns(
            list(map(_row, own.rollouts)), ["STARTED (UTC)", "REVISION", "VERDICT", "TOOK", "WHAT"]
        )
    yield from (line for note in own.notes for line in wrapped(f"Note: {note}", "  "))


def _row(one: Try) -> tuple[list[str], list[str]]:
    took = "" if one.seconds is None or one.kind is Kind.START else duration(one.seconds)
    cells = [f"{one.started.astimezone(UTC):%Y-%m-%d %H:%M}", short_name(one.revision), one.verdict, took]
    fields = list(one.fields[:_MOST_FIELDS_SHOWN])
    if len(one.fields) > _MOST_FIELDS_SHOWN:
        fields.append(f"{len(one.fields) - _MOST_FIELDS_SHOWN} more")
    what = ", ".join([*(f"{name}={image}" for name, image in one.images.items()), *fields])
    who = [one.by and f"by {short_identity(one.by)}", one.commit and f"commit {one.commit[:_SHORT_COMMIT]}"]
    texts = [
        what if one.kind is Kind.RELEASE else ": ".join(filter(None, [one.kind, what])),
        ", ".join(filter(None, who)),
        one.note and f"note: {one.note}",
        one.cause and f"cause: {one.cause}",
    ]
    return cells, [text for text in texts if text]


def _total_lines(totals: Totals, since: datetime) -> Iterator[str]:
    parts = [plural(totals.releases, "release")]
    if totals.failed_share is not None:
        parts.append(f"{totals.failed} failed ({totals.failed_share:.0%})")
    if totals.rollbacks:
        parts.append(plural(totals.rollbacks, "rollback"))
    yield from wrapped(f"Since {since.astimezone(UTC):%Y-%m-%d %H:%M} UTC: {', '.join(parts)}.")
    medians = {"release": totals.median_seconds_to_release, "recover": totals.median_seconds_to_recover}
    for what, took in medians.items():
        if took is not None:
            yield f"Median time to {what}: {duration(took)}."
