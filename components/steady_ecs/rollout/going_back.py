"""The goals that take a deployment back. They go through the same loop as any other."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import field, replace

from steady_ecs.errors import SteadyEcsError, SupersededError
from steady_ecs.frozen import frozen
from steady_ecs.model.names import BUILT_ON_TAG, FAILED_TAG, ROLLBACK_TAG, SEQUENCE_TAG, START_COUNT_TAG
from steady_ecs.model.revision import Revision, containers_of, mark_placeholder
from steady_ecs.model.settings import Settings, restoring, settings_of
from steady_ecs.model.strategy import Strategy, strategy_of
from steady_ecs.report.outcome import Cause, Verdict
from steady_ecs.rollout.attempt import MOST_RACES, Attempt
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.facts import Overwrote, Stays
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.moved_tags import pin_moved_tags
from steady_ecs.rollout.options import RolloutOptions, Wait
from steady_ecs.rollout.plan import Goal, Plan, Planner, Step
from steady_ecs.rollout.read import describe_deployment, live_of, past_stale_reads, read_again, with_digests
from steady_ecs.rollout.state import DeploymentState, Watch, judge

_LEAST_SECONDS = 600


@frozen
class ReturnTo:
    """Plans leaving one deployment for what ran before: by ECS's own rollback if it can, or else by deploying that."""

    context: Context
    leaving: Watch
    target: Live | None
    """None if nothing has ever run. The service is then left with no tasks."""
    failed: Revision | None = None
    settings: Settings = field(default_factory=dict)
    count: int | None = None
    asks_ecs: bool = True
    """False where ECS would return to something else than `target`."""
    base: Revision | None = None
    """The revision before `target`. If somebody restarts it meanwhile, that is no new release to give way to."""
    strategy: Strategy | None = None
    """The strategy to restore, if the deployment changed it. The old load balancers may work only with that one."""
    waits_for_others: bool = False
    """It waits for somebody else's deployment instead of giving way, because ECS returns to `leaving` if that fails."""

    def __call__(self, live: Live) -> Plan:
        service, old = live.service, self.target.revision if self.target else None
        assert service.primary is not None
        is_ecs_on_it = judge(self.leaving, service) is DeploymentState.ROLLING_BACK
        is_ours = not live.is_overwritten and (
            is_ecs_on_it or service.primary.id == self.leaving.deployment.id
        )
        theirs = live.revision.arn if live.is_overwritten and live.revision else service.revision
        base = self.base if live.is_overwritten or self.waits_for_others else None
        is_restart = theirs in [
            self.leaving.deployment.revision,
            *(one.arn for one in (self.failed, base) if one),
        ]
        if not (is_ours or is_restart):
            is_undecided = live.coming and not (live.pause or live.is_overwritten)
            if old and self.waits_for_others and is_undecided and service.revision != old.arn:
                return Plan(old.definition, (), is_way_back=True)
            raise SupersededError(f"{describe_deployment(self.context.ecs, service.primary)}, took over.")
        if old and is_ecs_on_it and service.revision == old.arn:
            return Plan(old.definition, (), follows=True, is_way_back=True)
        plan = self._deploying(live, self.target, old) if self.target and old else self._parking(live)
        stops = self.leaving.deployment.id if self.asks_ecs and not is_ecs_on_it else None
        return replace(plan, force=True, stops=stops, overrides=True, is_way_back=True)

    def _deploying(self, live: Live, target: Live, old: Revision) -> Plan:
        """The old revision, or a copy if that was deregistered, a tag has moved, or history must learn of a failure."""
        current = self.context.ecs.revision(old.arn)
        definition, marks = current.copy(), self._failure_tags(live)
        is_changed = pin_moved_tags(self.context, definition, target.digests) or marks
        tags = current.user_tags | {SEQUENCE_TAG: current.tags.get(SEQUENCE_TAG, "")} | marks
        existing = current if current.active and not is_changed else None
        return Plan(
            definition,
            (),
            tags,
            self.settings,
            self.count,
            is_rollback=not target.is_overwritten,
            existing=existing,
            strategy=self.strategy,
        )

    def _parking(self, live: Live) -> Plan:
        """Leaves the service with no tasks, on a placeholder copy of the failed revision. The next deploy starts it."""
        assert self.failed is not None
        definition = self.failed.copy()
        for container in containers_of(definition).values():
            mark_placeholder(container)
        tags = {START_COUNT_TAG: str(self.leaving.count or 1), **self._failure_tags(live)}
        return Plan(definition, (), self.failed.user_tags | tags, count=0)

    def _failure_tags(self, live: Live) -> dict[str, str]:
        """ECS has recorded a completed deployment as successful, so `rollback` must be told that it was not."""
        failed, old = self.failed, self.target.revision if self.target else None
        if (
            failed is None
            or live.revision is None
            or live.revision.arn != failed.arn
            or (old and old.arn == failed.arn)
        ):
            return {}
        return dict.fromkeys((FAILED_TAG, ROLLBACK_TAG, BUILT_ON_TAG), failed.name)


def way_back(context: Context, attempt: Attempt) -> Attempt | Stays | None:
    """The next attempt that would undo this one, or why it stays as it is. None if there is no more to do."""
    if attempt.ways_back:
        return _after_overtaken_way_back(context, attempt) or _second_way_back(context, attempt)
    if _only_old_tasks_hold_it_up(attempt):
        return Stays.ONLY_OLD_TASKS_LEFT
    if attempt.watcher:
        attempt.watcher.read_service()
    service = attempt.latest if attempt.watcher else read_again(context.ecs, attempt.service)
    if not service.is_active or service.primary is None:
        return Stays.TAKEN_OVER
    now, deployed, watcher = live_of(context.ecs, service, digests=False), attempt.deployed, attempt.watcher
    is_ecs_on_it = watcher is not None and watcher.state is DeploymentState.ROLLING_BACK
    if deployed is None:
        return _without_deployment(context, attempt, now)
    if not is_ecs_on_it and service.revision != deployed.revision.arn:
        return _undoing(context, attempt, attempt.interrupted or attempt.before, now) or Stays.TAKEN_OVER
    before = _proven_by_its_tasks(attempt.before, now)
    target = attempt.interrupted or (before if before.release else None)
    if target is None and service.is_daemon:
        return Stays.NOTHING_BEFORE
    if attempt.options.observes and not (
        is_ecs_on_it and target and service.revision == (before.revision and before.revision.arn)
    ):
        return Stays.NOT_OURS
    is_watched = watcher is not None and (is_ecs_on_it or watcher.watch.deployment.id == service.primary.id)
    leaving = watcher.watch if watcher and is_watched else Watch(service.primary, count=service.desired_count)
    asks_ecs = attempt.interrupted is None and now.deployment_id == before.deployment_id
    return _returning(context, attempt, now, leaving, target, asks_ecs=asks_ecs)


def is_ours_again(context: Context, attempt: Attempt) -> bool:
    """For an attempt that was superseded: whether the service is now on the revision that it deployed."""
    if attempt.deployed and attempt.plan.differences:
        with suppress(SteadyEcsError):
            service = past_stale_reads(context.ecs, read_again(context.ecs, attempt.latest))
            return service.revision == attempt.deployed.revision.arn
    return False


def putting_back(context: Context, attempt: Attempt) -> Attempt:
    """The attempt that deploys again the release which this one overwrote. It does not watch that deployment."""
    theirs, service = attempt.owed, attempt.latest
    assert theirs is not None and service.primary is not None
    settings = restoring(settings_of(attempt.before.service), attempt.plan.settings)
    # If our write set the count to 0, the overwritten release gets its tasks back.
    is_stopped_by_us = attempt.plan.count == 0 and not service.desired_count
    count = attempt.before.service.desired_count if is_stopped_by_us else None
    plan = ReturnTo(
        context,
        Watch(service.primary),
        theirs,
        settings=settings,
        count=count or None,
        asks_ecs=False,
        base=attempt.before.revision,
        waits_for_others=True,
    )
    return _attempt(attempt, Live(service, reported={}), plan, "none").noting(*attempt.of(Overwrote))


def _returning(
    context: Context, attempt: Attempt, now: Live, leaving: Watch, target: Live | None, *, asks_ecs: bool
) -> Attempt:
    before, deployed = attempt.before, attempt.deployed
    if target and target.revision:
        context.say(f"{now.service.id}: rolling back to {target.revision.name}", Stage.GOING_BACK)
    settings = restoring(settings_of(before.service), deployed.settings if deployed else {})
    # The service had no tasks before. A count above 0 would start tasks of the failed revision too.
    count = 0 if leaving.must_serve and not before.service.desired_count else None
    failed = deployed.revision if deployed else attempt.revision
    strategy = strategy_of(before.service) if attempt.plan.strategy else None
    plan = ReturnTo(context, leaving, target, failed, settings, count, asks_ecs, before.revision, strategy)
    return _attempt(attempt, now, plan)


def _after_overtaken_way_back(context: Context, attempt: Attempt) -> Attempt | None:
    """Whoever deployed during the way back may have brought the failed release along, as `pulumi up` does."""
    last = attempt.ways_back[-1]
    is_overtaken = last.ending is not None and last.ending.verdict is Verdict.SUPERSEDED
    if not (is_overtaken and attempt.deployed and attempt.goal.undo) or len(attempt.ways_back) > MOST_RACES:
        return None
    now = live_of(context.ecs, read_again(context.ecs, last.latest), digests=False)
    return _undoing(context, attempt, attempt.interrupted or attempt.before, now)


def _second_way_back(context: Context, attempt: Attempt) -> Attempt | None:
    """If the release that ours had overwritten fails too, the service goes on to the one before it."""
    last = attempt.ways_back[-1]
    has_failed = last.ending is not None and last.ending.evidence and last.ending.verdict is Verdict.FAILED
    if (
        not (has_failed and last.watcher and attempt.interrupted and attempt.before.release)
        or attempt.ways_back[1:]
    ):
        return None
    now, before = live_of(context.ecs, last.latest, digests=False), attempt.before
    leaving = replace(last.watcher.watch, fallback=before.release.arn if before.release else None)
    return _returning(context, attempt, now, leaving, before, asks_ecs=False)


def _without_deployment(context: Context, attempt: Attempt, now: Live) -> Attempt | Stays | None:
    """This run deployed nothing. It may have started tasks, or an earlier run may have deployed the release."""
    watcher, before, ending = attempt.watcher, attempt.before, attempt.ending
    has_failed = watcher is not None and ending is not None and ending.evidence is not None
    is_disproven = attempt.step is Step.NOTHING and (attempt.options.stable_for or not has_failed)
    if is_disproven and (way := _undoing(context, attempt, None, now)):
        return way
    if watcher is None or ending is None or not has_failed:
        return None
    is_start = watcher.watch.must_serve and (before.first_start or not before.service.desired_count)
    if not is_start or ending.state is not DeploymentState.FAILING:
        return Stays.ECS_KEEPS_TRYING
    if before.release is None and now.service.is_daemon:
        return Stays.NOTHING_BEFORE
    if attempt.options.observes:
        return Stays.NOT_OURS
    if now.service.primary is None or now.service.primary.id != watcher.watch.deployment.id:
        return Stays.TAKEN_OVER
    if before.release is None:
        return _returning(context, attempt, now, watcher.watch, None, asks_ecs=False)
    no_tasks = Plan(before.release.definition, (), count=0, is_way_back=True)
    return _attempt(attempt, now, lambda _: no_tasks, "none")


def _undoing(context: Context, attempt: Attempt, before: Live | None, now: Live) -> Attempt | None:
    if attempt.goal.undo is None:
        return None
    now = with_digests(context.ecs, now)
    plan = attempt.goal.undo(before, now)
    return _attempt(attempt, now, plan) if plan else None


def _attempt(attempt: Attempt, now: Live, plan: Planner, wait: Wait = "complete") -> Attempt:
    timeout, keeps = max(attempt.options.timeout, _LEAST_SECONDS), attempt.options.keep_images
    options = RolloutOptions(wait, timeout, keep_images=keeps, despite_hold=True)
    return Attempt.at(attempt.context, Goal(now, plan), options)


def _proven_by_its_tasks(before: Live, now: Live) -> Live:
    """A first start that was not yet proven counts as a release, if its tasks still run after ours have failed."""
    first = now.service.deployment(before.deployment_id or "")
    if before.first_start and before.revision and first and first.running:
        return replace(before, revision=replace(before.revision, tags=before.revision.user_tags))
    return before


def _only_old_tasks_hold_it_up(attempt: Attempt) -> bool:
    """Whether the deadline passed only because old tasks will not stop. A rollback would not end sooner."""
    watcher, ending = attempt.watcher, attempt.ending
    if (
        not (watcher and ending and attempt.deployed and ending.state is DeploymentState.UNDER_WAY)
        or attempt.stays
    ):
        return False
    ours = watcher.service.deployment(watcher.watch.deployment.id)
    if watcher.watch.must_serve or watcher.failures or ours is None:
        return False
    return ours.state == "COMPLETED" or any(found.cause is Cause.PROTECTED for found in watcher.obstacles)
