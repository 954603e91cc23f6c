"""What a caller wants of a service, and the one decision about what to do next. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from enum import Enum, StrEnum, auto

from steady_ecs.frozen import frozen
from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Definition, Revision, containers_of, short_image
from steady_ecs.model.settings import Settings
from steady_ecs.model.strategy import KEY as STRATEGY_KEY
from steady_ecs.model.strategy import Strategy, pauses
from steady_ecs.rollout.live import Live


class AtPause(Enum):
    """What a rollout does when its deployment comes to a pause hook."""

    STOP = auto()
    """It ends there, unless --verify passes."""
    CONTINUE = auto()
    """Somebody has approved the first pause that it meets."""
    PASS = auto()
    """It brings nothing new to approve, and goes through every pause by itself."""


@frozen
class Plan:
    definition: Definition
    differences: Sequence[Difference]
    """Between the live revision and `definition`. With none, no revision is registered."""
    tags: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    """Only those that must change."""
    count: int | None = None
    """None leaves the count alone."""
    force: bool = False
    """Deploy even if nothing differs, and let tags resolve afresh."""
    offered: str | None = None
    """The revision that already holds `definition` for another deployment controller to deploy."""
    stops: str | None = None
    """A deployment to stop instead of waiting for it."""
    overrides: bool = False
    """Deploy over a deployment that is under way, instead of waiting for it."""
    follows: bool = False
    """The deployment that is under way is the wanted one."""
    changes_images: bool = False
    """It brings an image that the service has not been running, which a release's migration is for."""
    is_return: bool = False
    """The code has gone back to an image that the service ran before. Like a rollback, that runs no migration."""
    sequence: int | None = None
    """The build's number, if the caller gave one."""
    commit: str | None = None
    """The commit of a release that was built earlier, or "" if that is unknown. None means the caller's own."""
    counts_tasks: bool = False
    """It is done only when added tasks serve and surplus ones have stopped."""
    is_way_back: bool = False
    """The plan restores what ran a moment ago. That is urgent, so nothing is checked, tagged or verified."""
    is_rollback: bool = False
    """It returns to an earlier release. No alarm watches that, because the release that it leaves may set one off."""
    existing: Revision | None = None
    """A revision that already holds `definition`, so that none is registered."""
    owners: Mapping[str, Ownership] | None = None
    """The ownership that a pipeline's plan was checked against. If it changes, the plan is made again."""
    pipeline_containers: Sequence[str] = ()
    from_code: bool = False
    """No image in it comes from a pipeline's release."""
    restores: bool = False
    """It brings back the release of a service that was replaced."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Values to mask in containers' logs."""
    notes: tuple[str, ...] = ()
    strategy: Strategy | None = None
    """Set if the service's strategy must change. That starts no deployment."""
    at_pause: AtPause = AtPause.STOP
    replaces_paused: bool = False
    """It takes the place of another release that is paused, instead of waiting for a person."""

    @property
    def starts_deployment(self) -> bool:
        return bool(self.differences or self.settings or self.force)


Planner = Callable[[Live], Plan]
"""Called again whenever the service has changed, so that a rollout builds on the latest release."""


@frozen
class Goal:
    """What a caller wants of one service. Commands differ in nothing else."""

    live: Live
    """The service as the caller read it."""
    plan: Planner
    migrations: Sequence[OneOff] = ()
    """The commands to run on this service's new revision, before any service is touched."""
    undo: Callable[[Live | None, Live], Planner | None] | None = None
    """Plans taking the release off a service to which somebody else, or an earlier run, has deployed it.

    It gets what ran before this run's deployment, if there was one, and the service now. None means leave it alone.
    """
    migrates_for_others: bool = True
    """A change of another service calls for its migrations too."""
    is_deferred: bool = False
    """The service is only checked and migrated. A later part of the same release deploys it."""


class Step(StrEnum):
    NOTHING = "nothing"
    WAIT = "wait"
    """Someone else's deployment is under way. Decide again when it has ended."""
    STOP = "stop"
    """Take back the deployment that is under way, then decide again."""
    RESUME = "resume"
    """What is wanted is already on its way, from a run that was killed or did not wait."""
    RESCALE = "rescale"
    CONFIGURE = "configure"
    """Only the strategy, its hooks or its alarms change."""
    REGISTER = "register"
    """Another controller deploys this service, so it is only offered a revision."""
    DEPLOY = "deploy"


def next_step(live: Live, plan: Plan) -> Step:
    coming = live.coming
    if live.service.controller != "ECS":
        if plan.differences and not plan.offered:
            return Step.REGISTER
    elif plan.stops and live.service.primary and plan.stops == live.service.primary.id:
        return Step.STOP
    elif plan.follows and coming:
        return Step.RESUME
    elif coming and coming.revision and not plan.overrides:
        is_wanted = not plan.settings and not differences(coming.revision.definition, plan.definition)
        if plan.differences and is_wanted:
            return Step.RESUME
        if not (live.pause and plan.replaces_paused):
            return Step.WAIT
        return Step.DEPLOY if plan.starts_deployment else Step.STOP
    elif plan.starts_deployment or live.is_stranded:
        return Step.DEPLOY
    if plan.count is not None:
        return Step.RESCALE
    if live.is_starting:
        return Step.RESUME
    return Step.CONFIGURE if plan.strategy else Step.NOTHING


def image_moves(live: Live, plan: Plan) -> dict[str, dict[str, str]]:
    """The images that the plan leaves and reaches, by container."""
    moves = {}
    for name, new in containers_of(plan.definition).items():
        if name in live.released and any(
            found.field == f"containers.{name}.image" for found in plan.differences
        ):
            old = live.released[name]
            same_name = short_image(old) == short_image(new)
            moves[name] = {
                "from": short_image(old, with_digest=same_name),
                "to": short_image(new, with_digest=same_name),
            }
    return moves


def is_due(command: OneOff, step: Step, plan: Plan) -> bool:
    """Whether this change of a service calls for the command."""
    makes_revision = step is Step.DEPLOY and bool(plan.differences)
    return makes_revision and not plan.is_return and (command.when == "update" or plan.changes_images)


def deploys(plan: Plan, step: Step) -> bool:
    return step in (Step.DEPLOY, Step.REGISTER) or (step is Step.STOP and plan.starts_deployment)


def passes_pauses(plan: Plan, before: Live, count: int) -> bool:
    """A first start, a deployment with no tasks, a restart and going back never wait for a person."""
    return plan.at_pause is AtPause.PASS or plan.is_way_back or before.release is None or not count


def comes_to_pause(live: Live, plan: Plan, step: Step) -> bool:
    """Whether `step` starts or follows a deployment that somebody must continue."""
    has_hook = step in (Step.DEPLOY, Step.RESUME) and pauses(plan.strategy or live.service.configuration)
    return has_hook and not passes_pauses(plan, live, live.service.desired_count)


def will_pause(live: Live, plan: Plan, step: Step) -> bool:
    """Whether `step` starts a deployment whose pause nobody has approved yet."""
    return step is Step.DEPLOY and plan.at_pause is AtPause.STOP and comes_to_pause(live, plan, step)


def waits_for_others(own: Forecast, everyone: Sequence[Forecast]) -> bool:
    """A service with no pause of its own is not deployed until the others of its release go on from theirs."""
    pausing = [one for one in everyone if comes_to_pause(one.live, one.plan, one.then)]
    return own.then is Step.DEPLOY and bool(pausing) and not any(one is own for one in pausing)


def is_barred_by_hold(plan: Plan, step: Step) -> bool:
    """Whether a hold on the service would refuse `step`."""
    is_approval = step is Step.RESUME and plan.at_pause is AtPause.CONTINUE
    return deploys(plan, step) or is_approval or plan.count is not None or plan.strategy is not None


@frozen
class Forecast:
    """What a rollout would do, if any deployment that it waits for completes."""

    step: Step
    """The first step."""
    then: Step
    """The step after waiting for another deployment. Without a wait, it is the same as `step`."""
    live: Live
    plan: Plan
    """What `then` is decided on."""

    def changes(self, *, waits: bool = True) -> list[Difference]:
        """Everything that it would change. Without `waits`, what is already on its way counts as done."""
        service, plan = self.live.service, self.plan
        is_done = plan.offered or (self.then is Step.RESUME and not waits)
        found = [] if is_done else list(plan.differences)
        if self.then is Step.STOP and plan.replaces_paused and service.primary:
            found = [Difference("deployment", f"{service.primary.id} is paused, and will be stopped")]
        elif self.then is Step.DEPLOY and not plan.starts_deployment and service.primary:
            found = [
                Difference("deployment", f"{service.primary.id} did not complete, and was not rolled back")
            ]
        elif self.then is Step.RESUME and waits and not found and (plan.from_code or plan.restores):
            found = [Difference("deployment", "its first tasks have not been seen serving")]
        found += [Difference(key, "changed") for key in plan.settings]
        if plan.strategy or service.lacks_usual_strategy:
            found.append(Difference(STRATEGY_KEY, "changed"))
        if plan.count is not None:
            found.append(Difference("desiredCount", f"{service.desired_count} -> {plan.count}"))
        return found


def forecast(live: Live, planner: Planner) -> Forecast:
    plan = planner(live)
    step = next_step(live, plan)
    if step is Step.WAIT and live.coming:
        plan = planner(live.coming)
        return Forecast(step, next_step(live.coming, plan), live.coming, plan)
    return Forecast(step, step, live, plan)
