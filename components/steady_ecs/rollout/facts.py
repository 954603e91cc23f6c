"""What can happen in one service's rollout. Decisions are made from these, and `conclusion.py` words them."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from steady_ecs.errors import SteadyEcsError
from steady_ecs.frozen import frozen
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.pause import Pause
from steady_ecs.model.revision import Definition, Revision
from steady_ecs.model.service import Deployment
from steady_ecs.model.settings import Settings
from steady_ecs.report.timings import Phase
from steady_ecs.rollout.plan import Step


@frozen
class Fact:
    pass


@frozen
class Decided(Fact):
    step: Step


@frozen
class Raced(Fact):
    """Somebody else deployed, so the rollout had to decide again."""


@frozen
class WaitedForAlarms(Fact):
    """The rollout waited for alarms that an earlier deployment had left firing."""


@frozen
class Abandoned(Fact):
    """Nothing will end this deployment, so ours is to replace it."""

    deployment: str


@frozen
class Registered(Fact):
    revision: Revision
    over: Revision | None
    """What the service had last completed by then."""


@frozen
class MigrationStarted(Fact):
    task: str | None
    """None if RunTask gave no answer, so that it may not have started."""


@frozen
class MigrationEnded(Fact):
    command: OneOff
    definition: Definition
    has_passed: bool


@frozen
class Wrote(Fact):
    """A call that changes the service was made. One that got no answer counts, as it may have taken effect."""


@frozen
class Stopped(Fact):
    """The rollout set out to stop the deployment of this revision."""

    revision: Revision
    under_way: str | None
    """The deployment's id, if it had not ended by then."""


@frozen
class Deployed(Fact):
    """Our deployment. This run started it, or found it already under way."""

    deployment: Deployment
    revision: Revision
    settings: Settings
    """The service's settings that the deployment changed."""


@frozen
class Overwrote(Fact):
    """Somebody's release landed between our last look and our write."""

    revision: str


@frozen
class PutBack(Fact):
    """We deployed an overwritten release again, or tried to."""

    theirs: Revision
    error: SteadyEcsError | None = None
    is_replaced: bool = False
    """It was not deployed, because somebody had deployed yet another release."""


@frozen
class Continued(Fact):
    pause: Pause


@frozen
class Stable(Fact):
    """This deployment's tasks went on running for as long as they had to."""

    deployment: str


@frozen
class Followed(Fact):
    """After ours had completed, somebody else's deployment began."""

    deployment: Deployment


@frozen
class Spent(Fact):
    """Time that this run has spent on work of its own."""

    phase: Phase
    seconds: float


@frozen
class Watched(Fact):
    """The time that ECS has spent on our deployment."""

    seconds: Mapping[Phase, float]
    advice: tuple[str, ...]


@frozen
class Noted(Fact):
    """Something that was skipped or could not be verified. No decision depends on it."""

    text: str


class Stays(Enum):
    """Why a deployment that did not succeed was not taken back."""

    ECS_KEEPS_TRYING = auto()
    NOTHING_BEFORE = auto()
    NOT_OURS = auto()
    ONLY_OLD_TASKS_LEFT = auto()
    TAKEN_OVER = auto()
