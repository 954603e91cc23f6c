"""What the code declares, from a Rollout's inputs."""

from __future__ import annotations

from typing import Any

from steady_ecs.model.revision import Revision
from steady_ecs.providers import run
from steady_ecs.providers.inputs import RolloutInputs
from steady_ecs.providers.new_member import release_to_join
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.up.plan import Desired

WANTED = ("service_arn", "template", "settings", "desired_count")
"""The inputs whose change is an edit."""


def desired_of(
    context: Context,
    olds: dict[str, Any],
    news: dict[str, Any],
    live: Live | None,
    template: Revision | None = None,
) -> Desired:
    """`template` takes the place of the one that the inputs name."""
    inputs, service = RolloutInputs.parse(news), run.service_run(news)
    last_run = service.last_run
    created_at = live and live.service.described["createdAt"]
    was_recreated = last_run.live is None or last_run.live.service.described["createdAt"] != created_at
    restored = last_run.count_to_restore if inputs.desired_count is None else None
    return Desired(
        template or context.ecs.revision(inputs.template),
        settings=inputs.settings,
        applied_settings=olds.get("settings", {}),
        count=restored or inputs.desired_count,
        start_count=restored or inputs.start_count,
        earlier=last_run.earlier_release,
        created_on=inputs.first_revision if was_recreated else None,
        joins=release_to_join(context, service),
    )
