"""Follows someone else's rollout to its end, and never interferes with it."""

from __future__ import annotations

from dataclasses import replace

from steady_ecs.report.outcome import Cause, Outcome
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out_one
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Plan


def follow(context: Context, live: Live, timeout: float) -> Outcome | None:
    """None if no new release is under way. A rollback that has already begun is waited for."""
    revision, primary = live.heading.revision, live.service.primary
    if not (live.coming or live.is_starting) or revision is None or primary is None:
        return None
    plan = Plan(revision.definition, (), follows=True, secrets=live.secrets(revision))
    outcome = roll_out_one(
        context, live, lambda _: plan, RolloutOptions(timeout=timeout, keep_images=False, observes=True)
    )
    if outcome.diagnosis and outcome.diagnosis.cause is Cause.DEADLINE:
        summary = f"it was still under way after {timeout:g} s"
        advice = "Watch it again, or stop it with `steady-ecs rollback`."
        outcome = replace(outcome, diagnosis=replace(outcome.diagnosis, summary=summary, advice=advice))
    return None if live.is_rolling_back and outcome.ok else replace(outcome, deployment=primary.id, step=None)
