"""`steady-ecs scale`."""

from __future__ import annotations

from functools import partial

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.exits import error_of, exit_of_outcome
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.layout import labelled, wrapped
from steady_ecs.cli.verb import Number, flag, option, verb
from steady_ecs.errors import RemoteError
from steady_ecs.pipeline.scale import MOST_TASKS, autoscaler_of, plan_scale, what_follows
from steady_ecs.report.outcome import Outcome, Verdict
from steady_ecs.rollout.dry_run import dry_run as plan_rollout
from steady_ecs.rollout.loop import roll_out
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions
from steady_ecs.rollout.plan import Goal
from steady_ecs.text import plural


@verb("scale")
@options.cluster
@options.service
@option("--count", "COUNT", "How many tasks should run.", type=Number(0, MOST_TASKS), required=True)
@flag("--no-wait", "Set the count, and do not wait for the tasks.")
@options.seconds("--timeout", "Then it stops waiting.", DEFAULT_TIMEOUT)
@options.dry_run
def command(
    run: Invocation, cluster: str, service: str, count: int, no_wait: bool, timeout: int, dry_run: bool
) -> None:
    """Set the number of tasks, wait for them, and say what may change it again. This works during a hold."""
    rollout = RolloutOptions("none" if no_wait else "complete", timeout, keep_images=False, despite_hold=True)
    live, context = run.find(cluster, service), run.context
    before, autoscaler = live.service.desired_count, None
    try:
        autoscaler = autoscaler_of(context, live.service)
        notes = what_follows(live.service, count, autoscaler)
    except RemoteError as error:
        notes = [f"whether an autoscaler will change the count again is unknown. {error}"]
    goals = [Goal(live, partial(plan_scale, context, count))]
    if dry_run:
        run.show(Choice([service]), plan_rollout(context, goals, rollout), notes)
    outcome = roll_out(context, goals, rollout).noting(*notes).alone()
    data = {**outcome.to_json(), "previous_count": before, "count": count, "autoscaler": autoscaler}
    run.finish(
        [*wrapped(f"{outcome.service}: {_headline(outcome, before, count)}."), *labelled(outcome.rows())],
        data | error_of(outcome),
        exit_of_outcome(outcome),
    )


def _headline(outcome: Outcome, before: int, count: int) -> str:
    if not outcome.ok:
        return f"could not go from {before} to {plural(count, 'task')}"
    if outcome.verdict is Verdict.STARTED:
        return f"going from {before} to {plural(count, 'task')}; not waiting for that"
    if outcome.tasks not in (None, count):
        return f"the count was set to {count}, but something has changed it since: {outcome.tasks} running"
    if before == count:
        return f"already at {plural(count, 'task')}"
    return f"went from {before} to {plural(count, 'task')}"
