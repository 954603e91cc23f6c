"""Follows someone else's rollout to its end, and never interferes with it."""

from __future__ import annotations

from dataclasses import replace

from steady_ecs.model.revision import image_if_valid
from steady_ecs.pipeline.deploy import find_managed
from steady_ecs.rollout import revert
from steady_ecs.rollout.contention import release_under_way, watch_primary
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.failures import Cause
from steady_ecs.rollout.finish import Conclusion
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.outcome import Diagnosis, Outcome, Verdict
from steady_ecs.rollout.plan import Intent, RolloutOptions
from steady_ecs.rollout.state import Standing
from steady_ecs.rollout.watch import Watcher, serving_now


def follow(context: Context, live: Live, timeout: float) -> Outcome | None:
    """None if no new release is under way. A rollback that has already begun is waited for."""
    coming = release_under_way(live)
    if coming is None or coming.revision is None:
        return None
    deadline = context.clock.monotonic() + timeout
    watcher = Watcher(context, live.service, watch_primary(live.service, live), coming.revision)
    ecs_will_undo_it = live.service.rolls_back_by_itself and live.release is not None

    def is_over(standing: Standing) -> bool:
        return standing is not Standing.UNDER_WAY and not (standing is Standing.FAILING and ecs_will_undo_it)

    standing = watcher.until(is_over, deadline)
    if standing is Standing.UNDER_WAY:
        summary = f"it was still under way after {timeout:g} s: {watcher.progress()}"
        diagnosis = Diagnosis(
            Cause.DEADLINE, summary, "Watch it again, or stop it with `steady-ecs rollback`."
        )
        return Outcome(Verdict.TIMED_OUT, live.service.id, coming.revision.arn, diagnosis=diagnosis)
    if coming.deployment_id == live.deployment_id and standing is Standing.COMPLETE:
        return None
    outcome = replace(_judged(context, live, watcher), deployment=coming.deployment_id)
    if standing is not Standing.ROLLING_BACK or outcome.diagnosis is None:
        return outcome
    back = revert.await_rest(context, watcher, deadline)
    remark = "It was rolled back." if back else "The rollback has not finished."
    diagnosis = replace(outcome.diagnosis, serving=f"{serving_now(watcher.service)}. {remark}")
    return replace(outcome, verdict=Verdict.ROLLED_BACK if back else Verdict.FAILED, diagnosis=diagnosis)


def _judged(context: Context, live: Live, watcher: Watcher) -> Outcome:
    managed = find_managed(context, live.service)
    intent = Intent(watcher.revision.definition, (), secrets=managed.secrets if managed else frozenset())
    images = {name: image_if_valid(container) for name, container in watcher.revision.containers.items()}
    digests = {name: image.digest for name, image in images.items() if image and image.digest}
    return Conclusion(context, watcher, live, intent, RolloutOptions(), digests, deploying=False).reach()
