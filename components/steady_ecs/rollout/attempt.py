"""All that is known of one service's rollout, and the table that says what to do next. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from enum import IntEnum, auto
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from steady_ecs.errors import RemoteError, SteadyEcsError, SupersededError
from steady_ecs.frozen import frozen
from steady_ecs.model.diff import differences
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.pause import Pause
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.report.outcome import Diagnosis, Verdict
from steady_ecs.rollout.diagnose import Evidence
from steady_ecs.rollout.facts import (
    Continued,
    Decided,
    Deployed,
    Fact,
    MigrationEnded,
    MigrationStarted,
    Noted,
    Raced,
    Stays,
    Wrote,
)
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.pauses import may_be_paused
from steady_ecs.rollout.plan import AtPause, Goal, Plan, Step, is_due, passes_pauses
from steady_ecs.rollout.state import DeploymentState, is_alone

if TYPE_CHECKING:
    from steady_ecs.rollout.context import Context
    from steady_ecs.rollout.watch import Watcher

F = TypeVar("F", bound=Fact)

MOST_RACES = 4


class Action(IntEnum):
    """In the order in which they are taken. An action that must decide again goes back to the top."""

    BEGIN = auto()
    READ = auto()
    DECIDE = auto()
    WAIT = auto()
    CHECK = auto()
    PUT_BACK = auto()
    PREPARE = auto()
    MIGRATE = auto()
    STOP = auto()
    DEPLOY = auto()
    CONFIGURE = auto()
    FOLLOW = auto()
    AWAIT_EMPTY_START = auto()
    SET_COUNT = auto()
    AWAIT_SURPLUS = auto()
    CONTINUE = auto()
    WATCH = auto()


@frozen
class Ending:
    verdict: Verdict
    """A failure that is taken back afterwards is reported as rolled back."""
    diagnosis: Diagnosis | None = None
    tasks: int | None = None
    """How many running tasks were verified."""
    error: SteadyEcsError | None = None
    evidence: Evidence | None = None
    """Set if the deployment failed or ran out of time, in `state`. Then it is to be taken back."""
    state: DeploymentState | None = None
    is_called_off: bool = False
    """The attempt was cut short, because another service or the release's proof failed."""
    pause: Pause | None = None
    is_waiting: bool = False
    """The revision is registered, and will be deployed when the other services continue from their pause."""

    @classmethod
    def of_error(cls, error: SteadyEcsError) -> Ending:
        verdicts = ((SupersededError, Verdict.SUPERSEDED), (RemoteError, Verdict.REMOTE_ERROR))
        return cls(
            next((one for kind, one in verdicts if isinstance(error, kind)), Verdict.FAILED), error=error
        )

    @property
    def ok(self) -> bool:
        return not (self.diagnosis or self.error or self.evidence or self.is_called_off)


@frozen
class Attempt:
    context: Context
    """Under `up`, each service has its own credentials, registry logins and place for progress."""
    goal: Goal
    options: RolloutOptions
    service: ServiceView
    """The service as it was last read. Once there is a watcher, `latest` is newer."""
    live: Live
    """What the plan was made from."""
    before: Live
    """What a failure returns to."""
    done: Action = Action.READ
    """The last action that was taken."""
    plan: Plan = field(default_factory=lambda: Plan({}, ()))
    step: Step = Step.NOTHING
    digests: Mapping[str, str] = field(default_factory=dict)
    """What each container must run."""
    revision: Revision | None = None
    """The revision that is meant to run."""
    watcher: Watcher | None = None
    owed: Live | None = None
    """Somebody's release that our write overwrote. It is owed until it is built on or put back."""
    passed_over: Live | None = None
    """An owed release that somebody has replaced with a newer one. It is owed again if the newer one fails."""
    interrupted: Live | None = None
    """Somebody's unfinished release, which we overwrote and then built on. A failure returns to it first."""
    count_owed: int | None = None
    """The count that we must still raise from 0, even if somebody else deploys first."""
    wait_until: float | None = None
    """The deadline for waiting for other people's deployments."""
    needed_by_others: tuple[OneOff, ...] = ()
    """This service's migrations that must run because another service changes."""
    approved: Pause | None = None
    """A pause that is to be continued."""
    facts: tuple[Fact, ...] = ()
    ending: Ending | None = None
    ways_back: tuple[Attempt, ...] = ()
    stays: Stays | None = None
    called_off: Event | None = None
    """Shared by the services of one release. A failure sets it, and the others then stop waiting."""

    @classmethod
    def at(
        cls, context: Context, goal: Goal, options: RolloutOptions, called_off: Event | None = None
    ) -> Attempt:
        return cls(context, goal, options, goal.live.service, goal.live, goal.live, called_off=called_off)

    def of(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def noting(self, *facts: Fact | str) -> Attempt:
        return replace(
            self, facts=(*self.facts, *(Noted(one) if isinstance(one, str) else one for one in facts))
        )

    def ended(self, ending: Ending) -> Attempt:
        return replace(self, ending=ending)

    def from_the_top(self) -> Attempt:
        """Read the service and decide again."""
        return replace(
            self, service=self.latest, done=Action.BEGIN, watcher=None, owed=None, approved=None, ending=None
        )

    def overtaken(self) -> Attempt:
        return self.noting(Raced()).from_the_top()

    def watched_again(self, *, approving: Pause | None = None) -> Attempt:
        """Reopens an attempt that ended at a pause. With `approving`, that pause is continued first."""
        return replace(self, done=Action.AWAIT_SURPLUS, approved=approving, ending=None)

    def still_owing(self) -> Attempt:
        """Decide again, on top of the release that our write overwrote."""
        return replace(self, done=Action.READ).noting(Raced())

    @property
    def latest(self) -> ServiceView:
        return self.watcher.service if self.watcher else self.service

    @property
    def deployed(self) -> Deployed | None:
        """Our deployment under the last decision."""
        last = next((fact for fact in reversed(self.facts) if isinstance(fact, Deployed | Decided)), None)
        return last if isinstance(last, Deployed) else None

    @property
    def has_begun(self) -> bool:
        """Whether it has written, migrated or watched. From then on it ends in a report, never in an error."""
        return bool(self.of(Wrote) or self.of(MigrationStarted) or self.watcher)

    @property
    def is_ok(self) -> bool:
        return self.ending is not None and self.ending.ok

    @property
    def serves(self) -> bool:
        return (
            self.is_ok
            and self.ending is not None
            and self.ending.verdict in (Verdict.SUCCEEDED, Verdict.UNCHANGED)
        )

    @property
    def pause(self) -> Pause | None:
        """The pause at which the attempt has ended for now."""
        return self.ending.pause if self.ending else None

    @property
    def passes_pauses(self) -> bool:
        return not self.options.observes and passes_pauses(self.plan, self.before, self.latest.desired_count)

    @property
    def is_waiting(self) -> bool:
        return self.ending is not None and self.ending.is_waiting

    @property
    def waits(self) -> bool:
        """Whether to watch the deployment. Even --no-wait stays for a pause that only this run would continue."""
        must_continue = self.passes_pauses or (
            self.plan.at_pause is AtPause.CONTINUE and not self.of(Continued)
        )
        return self.options.wait != "none" or (must_continue and may_be_paused(self.latest))

    @property
    def new_count(self) -> int | None:
        return None if self.plan.count == self.latest.desired_count else self.plan.count

    @property
    def starts_from_zero(self) -> bool:
        return bool(self.new_count) and self.latest.controller == "ECS" and not self.latest.desired_count

    @property
    def due_migrations(self) -> list[OneOff]:
        """A release's migration runs once. Any other runs again if a race has changed the revision."""
        passed = [
            fact.command
            for fact in self.of(MigrationEnded)
            if fact.command.when == "release" or not differences(fact.definition, self.plan.definition)
        ]
        return [
            command
            for command in self.goal.migrations
            if command not in passed
            and (command in self.needed_by_others or is_due(command, self.step, self.plan))
        ]


_APPLIES: dict[Action, Callable[[Attempt], object]] = {
    Action.READ: lambda _: True,
    Action.DECIDE: lambda _: True,
    Action.WAIT: lambda one: one.step is Step.WAIT,
    Action.CHECK: lambda one: not one.plan.is_way_back,
    # A migration can take long, so the release that we overwrote is deployed again first.
    Action.PUT_BACK: lambda one: one.owed and one.due_migrations,
    Action.PREPARE: lambda one: one.step is not Step.STOP,
    Action.MIGRATE: lambda one: one.due_migrations and one.revision and one.revision.is_release,
    Action.STOP: lambda one: one.step is Step.STOP,
    Action.DEPLOY: lambda one: one.step is Step.DEPLOY,
    Action.CONFIGURE: lambda one: (
        (one.plan.strategy or (one.latest.lacks_usual_strategy and not one.options.observes))
        and one.step is not Step.DEPLOY
    ),
    Action.FOLLOW: lambda one: one.step is Step.RESUME,
    Action.AWAIT_EMPTY_START: lambda one: one.starts_from_zero and not is_alone(one.latest),
    Action.SET_COUNT: lambda one: one.new_count is not None,
    Action.AWAIT_SURPLUS: lambda one: one.plan.counts_tasks and one.options.wait != "none",
    Action.CONTINUE: lambda one: one.approved,
    Action.WATCH: lambda _: True,
}


def next_action(attempt: Attempt) -> Action | None:
    """The first action after `attempt.done` that applies. None once the attempt has ended and owes nothing."""
    if attempt.ending:
        return Action.PUT_BACK if attempt.owed else None
    return next(action for action, applies in _APPLIES.items() if action > attempt.done and applies(attempt))
