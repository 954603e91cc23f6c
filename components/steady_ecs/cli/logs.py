"""`steady-ecs logs`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

import click

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.exits import Exit, error_json
from steady_ecs.cli.invocation import Interrupted, Invocation
from steady_ecs.cli.layout import wrapped
from steady_ecs.cli.output import emit
from steady_ecs.cli.verb import Number, flag, option, verb
from steady_ecs.errors import InputError, RefusedError
from steady_ecs.model.identity import short_name
from steady_ecs.pipeline import logs
from steady_ecs.pipeline.logs import Line, Query, ServiceLog
from steady_ecs.text import harmless, harmless_json, shown, suggest
from steady_ecs.threads import each

_LONGEST_LINE = 4000
_MOST_FAILURES_NAMED = 5


@verb("logs")
@options.cluster
@options.choice
@flag("--follow -f", "Go on printing new lines, until Ctrl-C. With --json, each line is a document.")
@options.since("1h")
@option("--filter", "TEXT", "Only lines that hold this very text.", "text")
@option("--container", "NAME", "Default: all of them.")
@option("--task", "ID", "Only this task. The start of its id is enough.")
@flag("--stopped", "Only tasks that failed, and why they did.")
@option("--lines", "COUNT", "At most so many, the newest.", type=Number(1, 100_000), default=500)
def command(
    run: Invocation,
    cluster: str,
    choice: Choice,
    follow: bool,
    since: datetime,
    text: str | None,
    container: str | None,
    task: str | None,
    stopped: bool,
    lines: int,
) -> None:
    """Show the logs of all tasks, stopped ones too, merged by time. Secret variables are masked."""
    query = Query(int(since.timestamp() * 1000), text or "", container, short_name(task or ""), stopped)
    lives = run.choose(cluster, choice, digests=False)
    run.services.clear()  # So that Ctrl-C prints no advice about a rollout.
    readers = each(lambda live: ServiceLog(run.context, live, query), lives)
    _check_readable(readers, container)
    found, cut = logs.newest(readers, lines)
    notes = [*(_failures(readers) if stopped else ()), *filter(None, [cut])]
    if follow:
        _follow(run, readers, query, found, notes)
    notes += [note for reader in readers for note in reader.notes]
    errors = [str(error) for reader in readers for error in reader.errors]
    if not found and not errors:
        notes.append(f"no lines since {_time(query.since):%Y-%m-%d %H:%M:%S} UTC. --since goes further back")
    data: dict[str, Any] = {"lines": list(map(_as_json, found)), "notes": notes}
    if errors:
        data |= error_json(Exit.REMOTE_ERROR, " ".join(errors))
    if not run.output.as_json:
        _print(_as_text(found, readers))
    _tell([*(f"Note: {note}" for note in notes), *(f"error: {error}" for error in errors)])
    run.finish("", data, Exit.REMOTE_ERROR if errors else Exit.OK)


def _follow(
    run: Invocation, readers: Sequence[ServiceLog], query: Query, found: list[Line], notes: list[str]
) -> NoReturn:
    polls, told = logs.follow(run.context, readers, query.since, found), set[str]()
    try:
        while True:
            if run.output.as_json:
                _print([harmless_json(json.dumps(_as_json(line))) for line in found])
            else:
                _print(_as_text(found, readers))
            notes += [note for reader in readers for note in reader.notes]
            _tell([f"Note: {note}" for note in notes if note not in told])
            told, notes = told.union(notes), []
            for error in (error for reader in readers for error in reader.errors):
                raise error
            found = next(polls)
    except Interrupted as interruption:  # Ctrl-C is the usual way to end --follow.
        raise click.exceptions.Exit(interruption.code) from None


def _check_readable(readers: Sequence[ServiceLog], container: str | None) -> None:
    known = {name for reader in readers for name in reader.containers}
    if container is not None and container not in known:
        raise InputError(f"there is no {shown(container)}. {suggest(container, known)}", path="--container")
    if not any(reader.sources for reader in readers):
        notes = "".join(
            f"\n{line}" for reader in readers for note in reader.notes for line in wrapped(note, "  ")
        )
        raise RefusedError(f"there is no log in CloudWatch to read.{notes}")


def _failures(readers: Sequence[ServiceLog]) -> Iterator[str]:
    failures = [(task, reason) for reader in readers for task, reason in reader.failures.items()]
    yield from (f"task {task[:8]}: {reason}" for task, reason in failures[-_MOST_FAILURES_NAMED:])
    if len(failures) > _MOST_FAILURES_NAMED:
        yield f"{len(failures) - _MOST_FAILURES_NAMED} more failed"
    if not failures:
        yield "ECS lists no failed task. It forgets one after about an hour: then leave out --stopped"


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _as_json(line: Line) -> dict[str, Any]:
    return {
        "time": _time(line.time).isoformat(timespec="milliseconds"),
        "service": line.service,
        "task": line.task or None,
        "container": line.container,
        "message": line.text,
    }


def _as_text(lines: Sequence[Line], readers: Sequence[ServiceLog]) -> list[str]:
    """The service and the container are named only where there are several."""
    services = {reader.service.id.name for reader in readers}
    containers = {source.container for reader in readers for source in reader.sources}

    def column(name: str, names: set[str]) -> str:
        return f" {name:<{max(map(len, names))}}" if len(names) > 1 else ""

    printed = []
    for line in lines:
        who = (
            f"{column(line.service, services)} {line.task[:8] or '-':<8}{column(line.container, containers)}"
        )
        left_out = len(line.text) - _LONGEST_LINE
        text = line.text[:_LONGEST_LINE] + (f" ... ({left_out} more characters)" if left_out > 0 else "")
        printed += [
            harmless(f"{_time(line.time):%m-%d %H:%M:%S}Z{who} | {part}") for part in re.split(r"\r?\n", text)
        ]
    return printed


def _print(lines: Sequence[str]) -> None:
    """Unlike the other verbs, `logs` ends when its pipe is closed, as in `logs --follow | head`."""
    if lines and not emit("\n".join(lines), sys.stdout):
        raise click.exceptions.Exit(Exit.OK)


def _tell(lines: Sequence[str]) -> None:
    for line in lines:
        print(harmless("\n".join(wrapped(line, rest=" " * 6))), file=sys.stderr, flush=True)
