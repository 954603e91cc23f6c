"""Polls one deployment. What the polls mean is decided in `rollout.state`."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import PAGE
from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.identity import short_name
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import describe_failure, describe_obstacle
from steady_ecs.rollout.failures import Obstacle, TaskFailure, obstacle, task_failure
from steady_ecs.rollout.serving import serving_addresses, targets_are_healthy
from steady_ecs.rollout.state import Standing, Watch, is_stale, judge
from steady_ecs.text import plural

POLL_SECONDS = 2.0
# With no health check at all, ECS takes a task for healthy after this long.
_SECONDS_TO_TRUST = 40


class Watcher:
    """One poll reads the service, a page of stopped tasks for each hundred, and those not seen before."""

    def __init__(
        self,
        context: Context,
        service: ServiceView,
        watch: Watch,
        revision: Revision,
        *,
        already_stopped: Collection[str] = (),
        since: datetime | None = None,
    ) -> None:
        self.service = service
        self.watch = watch
        self.revision = revision
        self.since = since or watch.deployment.created_at
        self.obstacles: list[Obstacle] = []
        self.notes: list[str] = []
        self._context = context
        self._failures: dict[str, TaskFailure] = {}
        self._finished_with = set(already_stopped)
        self._page: str | None = None
        self._said: set[str] = set()
        self._last_line = ""
        self._all_running_since: float | None = None
        self._addresses: frozenset[tuple[str | None, int | None]] | None = None
        self._polls = 0

    @property
    def failures(self) -> list[TaskFailure]:
        return list(self._failures.values())

    def until(
        self, done: Callable[[Standing], bool], deadline: float, *, or_serving: bool = False
    ) -> Standing:
        """Returns the last standing when the deadline passes. With `or_serving`, serving counts as complete."""
        clock = self._context.clock
        while True:
            # Evidence takes turns while we also look for serving tasks, so polls come faster.
            clock.sleep(POLL_SECONDS * 0.75 if or_serving else POLL_SECONDS)
            self.read_service()
            self._polls += 1
            if or_serving and self._all_running() and self._polls % 3:
                if self._is_serving():
                    return Standing.COMPLETE
            else:
                self.read_stopped_tasks()
            standing = judge(self.watch, self.service, self.failures, self.obstacles)
            if done(standing) or clock.monotonic() >= deadline:
                return standing

    def read_service(self) -> None:
        service = self.service.id
        found = self._context.ecs.service(service.cluster, service.name)
        self.service = found or self.service
        can_add_hosts = bool(self.service.described.get("capacityProviderStrategy"))
        explained = (
            obstacle(event, can_add_hosts=can_add_hosts) for event in self.service.events_since(self.since)
        )
        self.obstacles = [found for found in explained if found]
        line = self.progress()
        if line != self._last_line:
            self._last_line = line
            self._context.say(f"{service}: {line}")
        for blocked in self.obstacles:
            self._say_once(f"{describe_obstacle(blocked)}. ECS says: {blocked.message}")

    def progress(self) -> str:
        parts = [
            f"{short_name(found.revision)} "
            + (f"{found.running}/{found.desired} running" if found.is_primary else f"{found.running} left")
            + (f", {found.pending} starting" if found.pending else "")
            for found in self.service.deployments
            if found.is_primary or found.running or found.pending
        ]
        return "; ".join(parts) or "no deployment"

    def read_stopped_tasks(self) -> None:
        try:
            tasks = self._context.ecs.tasks(self.service.id.cluster, self._newly_stopped())
        except AccessDeniedError as error:
            self._note(f"stopped tasks could not be read, so only ECS could notice a failure. {error}")
            return
        containers = self.revision.containers
        for task in tasks:
            ours = self.watch.deployment.started(task)
            if not ours or task.get("lastStatus") == "STOPPED":
                self._finished_with.add(task["taskArn"])
            if ours and (failure := task_failure(task, containers)):
                self._failures[failure.task] = failure
                self._say_once(f"task {failure.task} failed: {describe_failure(failure)}")

    def _newly_stopped(self) -> list[str]:
        # The list also holds earlier deployments' tasks. It is read in turns, so that a poll's cost is fixed.
        arns: list[str] = []
        for _ in range(max(1, math.ceil(self.service.desired_count / PAGE))):
            page, self._page = self._context.ecs.stopped_task_page(self.service.id, self._page)
            arns += page
            if not self._page:
                break
        return [arn for arn in arns if arn not in self._finished_with]

    def _all_running(self) -> bool:
        ours = self.service.deployment(self.watch.deployment.id)
        all_run = ours and ours.is_primary and ours.running >= self.service.desired_count
        if not (all_run and self.service.is_rolling) or is_stale(self.watch, self.service):
            self._all_running_since = self._addresses = None
        elif self._all_running_since is None:
            self._all_running_since = self._context.clock.monotonic()
        return self._all_running_since is not None

    def _is_serving(self) -> bool:
        groups = self.service.target_groups
        try:
            if self._addresses is None:
                ours = self._context.ecs.tasks_started_by(self.service.id, self.watch.deployment.id)
                self._addresses = serving_addresses(ours, self.revision, self.service.desired_count)
                return False
            if groups:
                health = [lookups.target_health(self._context.aws, group) for group in groups]
                return all(
                    targets_are_healthy(found, self._addresses, self.service.desired_count)
                    for found in health
                )
        except AccessDeniedError as error:
            self._note(f"waited for the whole deployment, because health could not be read. {error}")
            self.watch = replace(self.watch, must_serve=False)
            return False
        waited = self._context.clock.monotonic() - (self._all_running_since or 0)
        return waited >= _SECONDS_TO_TRUST or any(
            "healthCheck" in found for found in self.revision.containers.values()
        )

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._context.say(f"{self.service.id}: {line}")


def serving_now(service: ServiceView) -> str:
    running = [found for found in service.deployments if found.running]
    listed = [f"{short_name(found.revision)} on {plural(found.running, 'task')}" for found in running]
    return ", ".join(listed) or "nothing"
