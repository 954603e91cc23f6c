"""`steady-ecs status`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.exits import Exit, exit_of_outcome, worst
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.status_text import cluster_lines, outcome_lines, service_lines, together_lines
from steady_ecs.cli.verb import Number, flag, option, verb
from steady_ecs.errors import InputError
from steady_ecs.pipeline.follow import follow
from steady_ecs.pipeline.overview import read_overview
from steady_ecs.pipeline.status import RECENT_RELEASES, Status, read_status, split_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import DEFAULT_TIMEOUT
from steady_ecs.rollout.read import read_live
from steady_ecs.threads import each


class _Report(NamedTuple):
    live: Live
    lines: list[str]
    data: dict[str, Any]
    code: Exit


@verb("status")
@options.cluster
@options.choice
@flag("--watch", "Follow the rollout in progress, and exit with how the last one ended.")
@options.seconds("--timeout", "Then --watch gives up.", DEFAULT_TIMEOUT)
@option("--releases", "COUNT", "How many to list.", type=Number(0, 100), default=RECENT_RELEASES)
def command(run: Invocation, cluster: str, choice: Choice, watch: bool, timeout: int, releases: int) -> None:
    """Show what runs, why tasks are missing, who owns what, drift and recent releases. Changes nothing.

    With no service or application, list the cluster.
    """
    if not choice:
        if watch:
            raise InputError("say what to follow. Give --service or --application.", path="--watch")
        overview = read_overview(run.context, cluster)
        run.finish(list(cluster_lines(overview)), vars(overview))
    report = partial(_report, run.context, timeout if watch else None, releases)
    reports = each(report, run.choose(cluster, choice))
    if choice.is_one_service:
        run.finish(reports[0].lines, reports[0].data, reports[0].code)
    _finish_several(run, choice.application, reports)


def _report(context: Context, watch_for: int | None, releases: int, live: Live) -> _Report:
    service, outcome = live.service.id, None
    if watch_for:
        outcome = follow(context, live, watch_for)
        live = read_live(context.ecs, service.cluster, service.name)
    status = read_status(context, live, releases)
    code = _last_ending(status) if watch_for else Exit.OK
    if outcome and exit_of_outcome(outcome):
        code = exit_of_outcome(outcome)
    lines = [*(outcome_lines(outcome) if outcome else ()), *service_lines(status)]
    return _Report(live, lines, {**vars(status), "outcome": outcome}, code)


def _finish_several(run: Invocation, application: str | None, reports: Sequence[_Report]) -> NoReturn:
    split = split_of(run.context, [report.live for report in reports])
    is_paused = any(report.live.pause for report in reports)
    lines = [line for report in reports for line in (*report.lines, "")]
    run.finish(
        [*lines, *together_lines(application, len(reports), split, is_paused=is_paused)],
        {"application": application, "split": split, "services": [report.data for report in reports]},
        worst(report.code for report in reports),
    )


def _last_ending(status: Status) -> Exit:
    """A rollout that failed before the watch began must not pass for a success."""
    if status.setback and status.setback.rolled_back:
        return Exit.ROLLED_BACK
    return Exit.FAILED if status.setback or (status.rollout and status.rollout.state == "FAILED") else Exit.OK
