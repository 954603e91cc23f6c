"""Polls one deployment, and prints its progress. `state.py` decides what each poll means."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import datetime
from threading import Event

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import PAGE, Task
from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.identity import short_name
from steady_ecs.model.pause import Pause, ways_on
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import STARTED_TASKS, STOPPED_TASKS, ServiceView
from steady_ecs.model.strategy import built_in_waiting
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.diagnose import describe_failure, describe_obstacle
from steady_ecs.rollout.failures import Obstacle, TaskFailure, obstacle, task_failure
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.pauses import may_be_paused
from steady_ecs.rollout.records import read_record, record_arn
from steady_ecs.rollout.serving import (
    SECONDS_TO_TRUST,
    Address,
    have_lasted,
    serving_addresses,
    targets_are_healthy,
)
from steady_ecs.rollout.state import DeploymentState, Watch, are_too_many, is_stale, judge
from steady_ecs.text import plural

POLL_SECONDS = 2.0
# A pause can last for days, so polls are this many times further apart.
_PAUSED_POLLS = 5
# A pause that lasts longer than this waits for a person. A restart or a rollback continues its own sooner.
_SECONDS_OF_PASSING_PAUSE = 20
# ECS reports an obstacle after one attempt, and a later one may succeed. A draining task may yet free its host.
_SECONDS_STUCK, _SECONDS_TO_DRAIN = 180, 300
# A read is taken to show our write once both this many seconds and this many reads have passed.
_SECONDS_OF_LAG, _READS_OF_LAG = 60, 6
_MOST_PROBLEMS_SAID = 8
# The first lines of progress are all printed. Later ones come at most once in this many seconds.
_LINES_AT_ONCE, _SECONDS_BETWEEN_LINES = 20, 30


class CalledOff(Exception):
    """Another service of the same release has failed, so this one is not waited for."""


class Watcher:
    """Follows the primary deployment of `service`. `before` is what the service had completed until then.

    One poll reads the service, a page of stopped tasks for each hundred, and those not seen before.
    """

    def __init__(
        self,
        context: Context,
        service: ServiceView,
        before: Live,
        revision: Revision,
        *,
        max_failed_tasks: int | None = None,
        must_serve: bool = False,
        already_stopped: Collection[str] = (),
        since: datetime | None = None,
        called_off: Event | None = None,
    ) -> None:
        assert service.primary is not None
        listed = {found.id for found in (*service.deployments, *before.service.deployments)}
        earlier = frozenset((listed | {before.deployment_id or ""}) - {service.primary.id})
        fallback = before.revision.arn if before.revision else None
        self.watch = Watch(
            service.primary, earlier, fallback, max_failed_tasks, service.desired_count, must_serve
        )
        self.called_off = called_off
        self.service = service
        self.revision = revision
        self.since = since or service.primary.created_at
        self.obstacles: list[Obstacle] = []
        self.notes: list[str] = []
        self._context = context
        self._failures: dict[str, TaskFailure] = {}
        self._finished_with = set(already_stopped)
        self._page: str | None = None
        self._problems_said: set[str] = set()
        self._line, self._lines = "", 0
        self._reads = 0
        self._began_at = self._changed_at = self._said_at = context.clock.monotonic()
        self._all_running_since: float | None = None
        self._addresses: frozenset[Address] | None = None
        self.pause: Pause | None = None
        self.was_rejected = False
        self.tasks: dict[str, Task] = {}
        """Each task that was read, by ARN, as it was last seen."""
        self._paused_at: float | None = None
        self.seconds_paused = 0.0
        self._record: str | None = None
        self._continued: set[str] = set()

    @property
    def failures(self) -> list[TaskFailure]:
        return list(self._failures.values())

    @property
    def seconds_watched(self) -> float:
        return self._context.clock.monotonic() - self._began_at

    def remember(self, tasks: Iterable[Task]) -> None:
        self.tasks |= {task["taskArn"]: task for task in tasks}

    @property
    def state(self) -> DeploymentState:
        state = judge(self.watch, self.service, self.failures, self.obstacles if self._is_stuck() else ())
        ours = self.service.deployment(self.watch.deployment.id)
        if state is not DeploymentState.UNDER_WAY or self.pause is None or ours is None:
            return state
        is_short = self.pause.has_tasks and ours.running < self.service.desired_count
        return state if is_short else DeploymentState.PAUSED

    def until(
        self,
        deadline: float,
        done: Callable[[DeploymentState], bool] = lambda state: state is not DeploymentState.UNDER_WAY,
        *,
        or_serving: bool = False,
    ) -> DeploymentState:
        """Returns the last state when the deadline passes. With `or_serving`, serving counts as complete."""
        clock, polls = self._context.clock, 0
        while True:
            # Looking for serving tasks takes turns with looking for failed ones, so polls come faster.
            clock.sleep(POLL_SECONDS * (_PAUSED_POLLS if self.pause and polls else 0.75 if or_serving else 1))
            if self.called_off and self.called_off.is_set():
                raise CalledOff
            self.read_service()
            self._read_pause()
            self._count_time_paused()
            polls += 1
            if not (or_serving and self._all_running() and polls % 3):
                self.read_stopped_tasks()
            elif self._is_serving():
                return DeploymentState.COMPLETE
            if done(self.state) or clock.monotonic() >= deadline:
                return self.state

    def expect_serving(self) -> None:
        """From now on only tasks that are seen serving count, whatever ECS calls the deployment."""
        self.watch = replace(self.watch, must_serve=True)
        self._all_running_since = self._addresses = None

    def read_service(self) -> None:
        found = self._context.ecs.service(self.service.id.cluster, self.service.id.name)
        if found and not (found.is_active and found.is_behind(self.service)):
            self.service = found
        self._reads += 1
        if self._reads > _READS_OF_LAG and self._context.clock.monotonic() - self._began_at > _SECONDS_OF_LAG:
            self.watch = replace(self.watch, may_lag=False)
        self._read_events()
        self._say_progress()
        for blocked in self.obstacles:
            self._say_problem(f"{describe_obstacle(blocked)}. ECS says: {blocked.message}")

    def forget(self, pause: Pause) -> None:
        """Notes that the pause has been continued, because a stale read may still show it."""
        self.pause = None
        self._continued.update(pause.hooks)
        self._count_time_paused()

    def _count_time_paused(self) -> None:
        now = self._context.clock.monotonic()
        self.seconds_paused += now - (now if self._paused_at is None else self._paused_at)
        self._paused_at = now if self.pause else None

    def _read_pause(self) -> None:
        ecs, ours, self.pause = self._context.ecs, self.watch.deployment.id, None
        if not (may_be_paused(self.service) and self.service.primary and self.service.primary.id == ours):
            return
        try:
            self._record = self._record or record_arn(ecs, self.service, ours)
            record = read_record(ecs, self._record)
        except AccessDeniedError as error:
            self._note(f"whether it is paused could not be read. {error}")
            return
        pause = Pause.of(record) if record else None
        self.pause = pause if pause and not self._continued.issuperset(pause.hooks) else None

    def read_stopped_tasks(self) -> None:
        try:
            tasks = self._context.ecs.tasks(self.service.id.cluster, self._newly_stopped())
        except AccessDeniedError as error:
            self._note(f"stopped tasks could not be read, so only ECS could notice a failure. {error}")
            return
        self.remember(tasks)
        for task in tasks:
            ours = self.watch.deployment.started(task)
            # An old task that this deployment stops is read until it is gone, to tell how long that took.
            if task.get("lastStatus") == "STOPPED" or not (
                ours or task.get("stoppingAt", self.since) > self.since
            ):
                self._finished_with.add(task["taskArn"])
            if ours and (failure := task_failure(task, self.revision.containers)):
                self._failures[failure.task] = failure
                self._say_problem(f"task {failure.task} failed: {describe_failure(failure)}")
        if are_too_many(self.failures, self.watch, self.service):
            self.watch = replace(self.watch, has_failed=True)

    def progress(self) -> str:
        parts = [
            f"{short_name(found.revision)} "
            + (
                f"{found.running}/{self.service.desired_count} running"
                if found.is_primary
                else f"{found.running} left"
            )
            + (f", {found.pending} starting" if found.pending else "")
            for found in self.service.deployments
            if found.is_primary or found.running or found.pending
        ]
        return "; ".join(parts) or "no deployment"

    def _read_events(self) -> None:
        self.obstacles = []
        for event in self.service.events_since(self.since):
            if STARTED_TASKS in event:  # So the earlier obstacles were not permanent.
                self.obstacles = [replace(found, permanent=False) for found in self.obstacles]
            elif found := obstacle(event, can_add_hosts=self.service.can_add_hosts):
                self.obstacles.append(found)

    def _is_stuck(self) -> bool:
        """Whether no task has been starting for so long that an obstacle will not pass by itself."""
        ours = self.service.deployment(self.watch.deployment.id)
        may_be_draining = any(STOPPED_TASKS in event for event in self.service.events_since(self.since))
        waited = self._context.clock.monotonic() - self._changed_at
        return not (ours and ours.pending) and waited >= _SECONDS_STUCK + may_be_draining * _SECONDS_TO_DRAIN

    def _newly_stopped(self) -> list[str]:
        # The list also holds earlier deployments' tasks. It is read in turns, so that a poll's cost is fixed.
        arns: list[str] = []
        for _ in range(max(1, math.ceil((self.watch.count or 0) / PAGE))):
            page, self._page = self._context.ecs.stopped_task_page(self.service.id, self._page)
            arns += page
            if not self._page:
                break
        return [arn for arn in arns if arn not in self._finished_with]

    def _all_running(self) -> bool:
        ours = self.service.deployment(self.watch.deployment.id)
        all_run = ours and ours.is_primary and ours.running >= self.service.desired_count > 0
        takes_traffic = self.service.is_rolling or self.watch.must_serve
        if not (all_run and takes_traffic) or is_stale(self.watch, self.service):
            self._all_running_since = self._addresses = None
        elif self._all_running_since is None:
            self._all_running_since = self._context.clock.monotonic()
        return self._all_running_since is not None

    def _is_serving(self) -> bool:
        """Behind a load balancer it takes two polls: one to find the tasks, and one to ask about their health."""
        service = self.service
        try:
            if self._addresses is not None and service.target_groups:
                return all(
                    self._has_healthy_targets(groups, self._addresses) for groups, _ in service.target_groups
                )
            ours = self._context.ecs.tasks_started_by(service.id, self.watch.deployment.id)
        except AccessDeniedError as error:
            self._note(
                f"waited for ECS to call the service steady, because health could not be read. {error}"
            )
            return self.watch.must_serve and service.has_served(self.watch.deployment.created_at)
        self._addresses = serving_addresses(ours, self.revision, service.desired_count)
        if self._addresses is None or service.target_groups:
            return False
        waited = self._context.clock.monotonic() - (self._all_running_since or 0)
        is_checked = any("healthCheck" in found for found in self.revision.containers.values())
        return is_checked or waited >= SECONDS_TO_TRUST or have_lasted(ours, service.last_active)

    def _has_healthy_targets(self, groups: list[str], addresses: frozenset[Address]) -> bool:
        health = (lookups.target_health(self._context.aws, group) for group in groups)
        return any(targets_are_healthy(found, addresses, self.service.desired_count) for found in health)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _say_progress(self) -> None:
        line, now = self.progress(), self._context.clock.monotonic()
        if line == self._line:
            return
        self._line, self._changed_at = line, now
        if self._lines < _LINES_AT_ONCE or now - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._lines, self._said_at = self._lines + 1, now
            primary = self.service.primary
            tasks = f"{primary.running}/{self.service.desired_count}" if primary else ""
            self._context.say(f"{self.service.id}: {line}", tasks=tasks)

    def _say_problem(self, line: str) -> None:
        if line not in self._problems_said and len(self._problems_said) < _MOST_PROBLEMS_SAID:
            self._problems_said.add(line)
            last = " (further problems are left to the report)" * (
                len(self._problems_said) == _MOST_PROBLEMS_SAID
            )
            self._context.say(f"{self.service.id}: {line}{last}")


def watch_others(context: Context, live: Live, deadline: float, called_off: Event | None = None) -> Watcher:
    """Follow the deployment that is under way until it ends, pauses, fails with nothing to end it, or time runs out."""
    revision = live.heading.revision
    assert revision is not None
    watcher = Watcher(
        context, live.service, live, revision, must_serve=live.coming is None, called_off=called_off
    )
    ecs_will_end_it = live.service.rolls_back_by_itself and live.release and not live.is_rolling_back

    paused_since: dict[Pause | None, float] = {}

    def is_over(state: DeploymentState) -> bool:
        if state is DeploymentState.PAUSED:
            now = context.clock.monotonic()
            return now - paused_since.setdefault(watcher.pause, now) >= _SECONDS_OF_PASSING_PAUSE
        ours = watcher.service.deployment(watcher.watch.deployment.id)
        if live.coming and ours and ours.is_primary and ours.state != "IN_PROGRESS":
            return True
        return state is not DeploymentState.UNDER_WAY and not (
            state is DeploymentState.FAILING and ecs_will_end_it
        )

    watcher.until(deadline, is_over, or_serving=watcher.watch.must_serve)
    return watcher


def wait_out_pause(context: Context, watcher: Watcher) -> float:
    """Waits until somebody ends the pause, or it expires. Returns the seconds that this took."""
    began, service, pause = context.clock.monotonic(), watcher.service, watcher.pause
    ways = ways_on([service], watcher.revision.arn, as_application=True)
    for line in (f"{watcher.revision.name} is {pause}", *ways):
        context.say(f"{service.id}: {line}", Stage.PAUSED, must_stay=True)
    watcher.until(math.inf, lambda state: state is not DeploymentState.PAUSED or watcher.pause != pause)
    watcher.was_rejected = watcher.state is DeploymentState.ROLLING_BACK
    context.say(f"{service.id}: the pause has ended", Stage.DEPLOYING)
    return context.clock.monotonic() - began


def deadline_for(context: Context, service: ServiceView, options: RolloutOptions) -> float:
    return context.clock.monotonic() + options.timeout + built_in_waiting(service)


def serving_now(service: ServiceView) -> str:
    running = [found for found in service.deployments if found.running]
    listed = [f"{short_name(found.revision)} on {plural(found.running, 'task')}" for found in running]
    return ", ".join(listed) or "nothing"
