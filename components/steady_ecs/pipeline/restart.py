"""Replaces a service's tasks with new ones on the same digests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from steady_ecs.errors import RefusedError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import containers_of, floats
from steady_ecs.pipeline.base import base_revision
from steady_ecs.report.outcome import Outcome, Verdict
from steady_ecs.report.report import Report
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import without_stale_reads
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out
from steady_ecs.rollout.moved_tags import pin_moved_tags
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import AtPause, Goal, Plan
from steady_ecs.text import plural


def plan_restart(context: Context, live: Live) -> Plan:
    """Deploys the live revision again. A new one is made only to pin a tag that no longer names what runs."""
    service = live.service
    if service.controller != "ECS":
        raise RefusedError(
            f"{service.id} is deployed by its {service.controller} controller. Start a deployment there."
        )
    base = base_revision(context, live)
    if not service.desired_count:
        return Plan(
            base.definition, (), notes=("it has no tasks to restart. `steady-ecs scale` starts some",)
        )
    if live.revision is None and not live.coming:
        raise RefusedError(
            f"{service.id} has no release to restart: no deployment has completed. Deploy one."
        )
    definition, notes = base.copy(), []
    if live.is_stranded and not live.coming:
        notes.append(f"it leaves {short_name(service.revision or '')}, whose deployment had failed")
    for name, container in containers_of(definition).items():
        if floats(container):
            notes.append(f"container {name!r} floats, so new tasks pull what {container['image']} names now")
        elif "@" not in container["image"] and live.digest(name) is None:
            notes.append(
                f"ECS does not say which digest {name!r} runs, so {container['image']} is resolved again"
            )
    notes += pin_moved_tags(context, definition, live.digests)
    return Plan(
        definition,
        differences(base.definition, definition),
        tags=base.user_tags,
        force=True,
        commit="",
        at_pause=AtPause.PASS,
        secrets=live.secrets(base),
        notes=tuple(notes),
    )


def restart_goals(context: Context, lives: Sequence[Live]) -> list[Goal]:
    return [Goal(live, partial(plan_restart, context)) for live in without_stale_reads(context, lives)]


def restart(context: Context, lives: Sequence[Live], options: RolloutOptions) -> Report:
    """One that fails leaves the others alone, because they have no old release to go back to."""
    report = roll_out(context, restart_goals(context, lives), options, as_one=False)
    return replace(report, outcomes=list(map(_with_count, report.outcomes)))


def _with_count(outcome: Outcome) -> Outcome:
    if outcome.verdict is not Verdict.SUCCEEDED or not outcome.tasks:
        return outcome
    return replace(
        outcome, notes=(f"it was restarted, on {plural(outcome.tasks, 'new task')}", *outcome.notes)
    )
