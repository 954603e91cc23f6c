"""One update's release of an application: all the members whose images change, or none.

Pulumi rolls each member out as a resource of its own, in an order that `depends_on`, `--parallel` and `--target`
decide. So the release goes in waves. The first member to have its turn takes along all that are ready, and checks
and migrates those that must come later. A failure in any wave also takes the earlier waves back.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from steady_ecs.errors import RefusedError
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.one_off import OneOff
from steady_ecs.release.value import Image
from steady_ecs.report.outcome import Cause, Diagnosis, Outcome
from steady_ecs.report.report import Report
from steady_ecs.rollout.attempt import Attempt
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import carry_through, spoils_the_release, take_back
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Goal, Plan, forecast, is_due
from steady_ecs.up.members import migration_image
from steady_ecs.up.plan import Desired, plan


@dataclass(frozen=True)
class Part:
    """One member's share of the release."""

    context: Context
    goal: Goal
    options: RolloutOptions
    plan: Plan
    """What the member's rollout would do now."""
    is_migration_due: bool

    @classmethod
    def of(cls, context: Context, live: Live, desired: Desired, options: RolloutOptions) -> Part:
        planner, command = partial(plan, context, desired), options.before_rollout
        ahead = forecast(live, planner)
        goal = Goal(live, planner, [command] if command else [], migrates_for_others=False)
        return cls(
            context, goal, options, ahead.plan, bool(command and is_due(command, ahead.then, ahead.plan))
        )

    @property
    def service(self) -> ServiceId:
        return self.goal.live.service.id


class JointRelease:
    def __init__(self) -> None:
        self.turn = threading.Lock()
        """Hold this lock to call a method. One wave goes at a time."""
        self.taken_along: set[ServiceId] = set()
        """The members that a wave has begun with."""
        self.awaited: set[str] = set()
        """`cluster/service` of each member that a later wave is to deploy."""
        self.outcomes: dict[ServiceId, Outcome] = {}
        self.has_failed = False
        self.called_off = threading.Event()
        self._reached: list[Attempt] = []
        self._migrated: list[tuple[OneOff, Image, ServiceId | None]] = []

    def carry_out(self, parts: Sequence[Part]) -> Report:
        """The report is on the earlier waves too. It raises only if no service has been touched."""
        self.taken_along |= {part.service for part in parts if not part.goal.is_deferred}
        self.awaited -= set(map(str, self.taken_along))
        attempts = [
            Attempt.at(
                part.context, self._without_repeated_migration(part), self._options(part), self.called_off
            )
            for part in parts
        ]
        self.has_failed = True  # It stays so if the wave raises.
        self._reached, report = carry_through(attempts, self._reached)
        self.has_failed = any(
            spoils_the_release(one) or one.ending is None or one.ways_back for one in self._reached
        )
        self._reached = [one for one in self._reached if one.is_ok and not self.has_failed]
        return self._recorded(report)

    def call_off(self, why: str) -> Report | None:
        """For a member that fails before its rollout. None if no member had moved."""
        reached, self._reached, self.has_failed = self._reached, [], True
        reason = Diagnosis(Cause.ANOTHER_SERVICE, why, ADVICE[Cause.ANOTHER_SERVICE])
        return self._recorded(take_back(reached, reason)) if reached else None

    def refuse_if_failed(self, service: ServiceId) -> None:
        if self.has_failed:
            raise RefusedError(f"{service} is not on the new release, because that failed on another member.")

    def _options(self, part: Part) -> RolloutOptions:
        """A member that was not waited for could fail unseen, and leave the others on the new release."""
        is_alone = len(self.taken_along) + len(self.awaited) == 1
        return (
            replace(part.options, wait="serving")
            if part.options.wait == "none" and not is_alone
            else part.options
        )

    def _without_repeated_migration(self, part: Part) -> Goal:
        """The part's goal, less a migration that this release has already taken on.

        A command whose `when` is "release" runs once for an image, however many members declare it. Any other command
        runs once for each service.
        """
        for command in part.goal.migrations if part.is_migration_due else ():
            key = (
                command,
                migration_image(command, part.plan),
                None if command.when == "release" else part.service,
            )
            if key in self._migrated:
                return replace(part.goal, migrations=[])
            self._migrated.append(key)  # If the migration fails, no wave follows.
        return part.goal

    def _recorded(self, report: Report) -> Report:
        self.outcomes |= {outcome.service: outcome for outcome in report.outcomes}
        return report
