"""Moves every service that uses a tag to the image that the tag names now."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from steady_ecs.errors import ImageNotFoundError, InputError, RefusedError, SteadyEcsError
from steady_ecs.fleet.model import Depth, Gap, Role, ScannedService, Use
from steady_ecs.fleet.scan import Scanner
from steady_ecs.fleet.survey import outline_of
from steady_ecs.model.containers import main_repositories
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.names import IMAGE_LABEL
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.revision import Container, containers_of, image_of, labels_of, set_image
from steady_ecs.pipeline.base import base_revision, pipeline_plan
from steady_ecs.report.report import Report
from steady_ecs.rollout.context import Context, for_rollouts
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out
from steady_ecs.rollout.moved_tags import names_one_of
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Goal, Plan
from steady_ecs.rollout.read import read_live
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.threads import all_or_none, in_background

DEFAULT_WAVE_SIZE = 10


Unit = Sequence[ServiceId]
"""Services that move as one: a single service, or the members of an application whose own image has the tag."""


@dataclass(frozen=True)
class _Checked:
    service: ServiceId
    unit: Hashable
    """Equal for the services that move as one."""
    moves: bool = False
    refusal: str | None = None


@dataclass(frozen=True)
class RedeployPlan:
    digest: str | None
    """None if no service uses the tag, so that it was not looked up."""
    waves: Sequence[Sequence[Unit]] = ()
    current: Sequence[ServiceId] = ()
    refused: Sequence[tuple[ServiceId, str]] = ()
    untagged: Sequence[ServiceId] = ()
    """They run the repository by a bare digest, which may or may not have come from the tag."""
    gaps: Sequence[Gap] = ()

    @property
    def services_by_wave(self) -> list[list[ServiceId]]:
        return [[service for unit in wave for service in unit] for wave in self.waves]


class Redeployer:
    def __init__(self, scanner: Scanner, image: Reference, say: Callable[[str], None]) -> None:
        if image.digest:
            raise InputError(
                f"'{image}' has a digest. Give a tag: its services move to what the tag names now. "
                "To deploy a digest to one service, use `steady-ecs deploy`."
            )
        self._scanner = scanner
        self._image = image
        self._say = say
        self._digest = ""

    def plan(self, clusters: Collection[str] = (), wave_size: int = DEFAULT_WAVE_SIZE) -> RedeployPlan:
        """The first wave is one service or application, so that a bad image reaches no more than that."""
        fleet = self._scanner.services(clusters, Depth())
        users = [service for service in fleet.services if any(map(self._matches, service.uses))]
        untagged = [s.id for s in fleet.services if s not in users and any(map(self._may_match, s.uses))]
        if not users:
            return RedeployPlan(None, untagged=untagged, gaps=fleet.gaps)
        use = next(filter(self._matches, users[0].uses))
        context = self._context(users[0].id)
        self._digest = context.images.digest(self._image, login=context.login_in(use.credentials))
        checked = _refused_together(self._scanner.each("services checked", self._check, users))
        units = defaultdict(list)
        for one in checked:
            if one.moves and not one.refusal:
                units[one.unit].append(one.service)
        return RedeployPlan(
            self._digest,
            _in_waves(list(units.values()), wave_size),
            [one.service for one in checked if not (one.moves or one.refusal)],
            [(one.service, one.refusal) for one in checked if one.refusal],
            untagged,
            fleet.gaps,
        )

    def roll(
        self, wave: Sequence[Unit], options: RolloutOptions
    ) -> Iterator[tuple[Unit, Report | SteadyEcsError]]:
        """All at once. Each unit is seen to its end, whatever becomes of the others."""
        futures = [in_background(partial(self._roll, options=options), unit) for unit in wave]
        return zip(wave, (future.result() for future in futures), strict=True)

    def _roll(self, unit: Unit, options: RolloutOptions) -> Report | SteadyEcsError:
        context = self._context(unit[0])
        try:
            goals: list[Goal] = []
            for live in all_or_none(lambda one: read_live(context.ecs, one.cluster, one.name), unit):
                command = self._migration(context, live)
                is_first = command and not any(command in goal.migrations for goal in goals)
                goals.append(
                    Goal(live, partial(self._plan, context), [command] if command and is_first else [])
                )
            return roll_out(context, goals, options)
        except SteadyEcsError as error:
            return error

    def _check(self, service: ScannedService) -> _Checked:
        context, place, checked = self._context(service.id), service.id, _Checked(service.id, service.id)
        try:
            live = read_live(context.ecs, place.cluster, place.name)
            if live.service.application and self._is_own_image(context, live):
                checked = replace(checked, unit=(place.place, place.cluster, live.service.application))
            if not self._plan(context, live).starts_deployment and not service.unfinished:
                return checked
            refuse_if_held(live.service)
        except SteadyEcsError as error:
            return replace(checked, refusal=str(error))
        if service.controller != "ECS":
            why = f"{place} is deployed by its {service.controller} controller. Start a deployment there."
            return replace(checked, refusal=why)
        return replace(checked, moves=True)

    def _is_own_image(self, context: Context, live: Live) -> bool:
        """Whether the tag is that of the service's own image, and not only of a sidecar."""
        return self._image.location in main_repositories(base_revision(context, live).containers, live.owners)

    def _migration(self, context: Context, live: Live) -> OneOff | None:
        return (
            live.release_migration if live.release_migration and self._is_own_image(context, live) else None
        )

    def _plan(self, context: Context, live: Live) -> Plan:
        base, owners = base_revision(context, live), live.owners or {}
        definition = base.copy()
        containers, uses = containers_of(definition), outline_of(base).uses
        stale = [use for use in uses if self._matches(use) and self._is_stale(context, live, use)]
        for use in stale:
            if use.container in owners and owners[use.container].fixed:
                raise RefusedError(
                    f"The code of {live.service.id} pins container {use.container!r} to a digest, and the next "
                    f"`pulumi up` would put it back. Change it there, to {self._digest}."
                )
            # A migration must run on the very image that is then deployed, so it needs a pinned revision.
            if use.image.digest or self._migration(context, live):
                self._repin(containers[use.container], use)
        for use in uses:
            if stale and not self._matches(use):
                _refuse_if_moved(context, live, containers[use.container], use)
        # A reference by tag stays as its deployer wrote it. ECS resolves it again for a new deployment.
        by_tag = [use for use in stale if "@" not in containers[use.container]["image"]]
        if by_tag and context.digest(containers[by_tag[0].container]) != self._digest:
            raise RefusedError(f"{self._image} has moved again since the plan was made. Run this again.")
        return replace(pipeline_plan(context, live, base, definition, {}), force=bool(by_tag))

    def _is_stale(self, context: Context, live: Live, use: Use) -> bool:
        container = base_revision(context, live).containers[use.container]
        return any(
            not context.is_among(container, self._digest, frozenset({digest}))
            for digest in use.digests or live.running(use.container)
        )

    def _repin(self, container: Container, use: Use) -> None:
        pinned = use.image.pinned(self._digest, keep_tag=use.image.tag is not None)
        if IMAGE_LABEL in labels_of(container):
            set_image(container, pinned, tagged=f"{use.image.name}:{use.tag}")
        else:  # Someone else's container gets none of our labels.
            container["image"] = pinned

    def _matches(self, use: Use) -> bool:
        is_ours = use.role is Role.RUNNING and use.image.same_repository(self._image)
        return is_ours and use.tag == self._image.version

    def _may_match(self, use: Use) -> bool:
        return use.tag is None and use.image.same_repository(self._image)

    def _context(self, service: ServiceId) -> Context:
        aws = self._scanner.aws_of(*service.place)
        return Context(for_rollouts(aws), progress=self._say)


def _refused_together(checked: Sequence[_Checked]) -> list[_Checked]:
    """If one member of an application cannot move, none does."""
    stuck = {one.unit: one.service for one in checked if one.refusal}
    return [
        replace(
            one, refusal=f"{one.service} moves only together with {stuck[one.unit]}, of the same application."
        )
        if one.moves and one.unit in stuck
        else one
        for one in checked
    ]


def _in_waves(units: Sequence[Unit], wave_size: int) -> list[list[Unit]]:
    """The first unit goes alone. No unit is divided, even if it has more than `wave_size` services."""
    waves: list[list[Unit]] = []
    for unit in units:
        if len(waves) > 1 and sum(map(len, waves[-1])) + len(unit) <= wave_size:
            waves[-1].append(unit)
        else:
            waves.append([unit])
    return waves


def _refuse_if_moved(context: Context, live: Live, container: Container, use: Use) -> None:
    """A deployment resolves every tag again, and must not ship another container's unreleased image."""
    running = frozenset() if use.image.digest or use.floats else live.running(use.container)
    try:
        if not running or names_one_of(context, container, running):
            return
        what = "has moved"
    except ImageNotFoundError:
        what = "no longer exists"
    service = live.service.id
    target = ["--cluster", service.cluster, "--service", service.name, "--region", service.region]
    pinned = f"{use.container}={image_of(container).pinned(live.digests[use.container])}"
    raise RefusedError(
        f"The tag of container {use.container!r} of {service}, {use.image}, {what}, and a deployment would "
        f"resolve it again. Deploy an image to that container, or pin what runs: "
        f"{shlex.join(['steady-ecs', 'deploy', *target, '--image', pinned])}"
    )
