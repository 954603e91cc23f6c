"""A command that runs once, on a service's live revision or on new images."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from steady_ecs.errors import RefusedError
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.revision import has_placeholder
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import Deploy
from steady_ecs.rollout import preflight
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import pin_tags
from steady_ecs.rollout.one_off import OneOffResult, OneOffTask, overrides_for
from steady_ecs.threads import Memo


def run(
    context: Context, live: Live, one_off: OneOff, images: Mapping[str, str], output: Callable[[str], None]
) -> OneOffResult:
    """The service is not changed, so neither a hold nor an image's owner stands in the way."""
    plan = Deploy.of(context, live, Changes(images), Memo(), checks_owners=False).plan(live)
    overrides_for(one_off, plan.definition, plan.pipeline_containers)
    if has_placeholder(plan.definition):
        raise RefusedError(f"{live.service.id} cannot run a task yet: {'; '.join(plan.notes)}")
    # A task outside a deployment would resolve a tag afresh.
    pin_tags(plan.definition, live.digests)
    if images:
        for skipped in preflight.check(context, live, plan).notes:
            context.say(skipped)
    task = OneOffTask(context, live.service, live.revision, plan.definition, one_off, plan)
    return task.until_begun(lambda: task.follow(task.start(), output))
