"""Gives one stack the digests that another runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from pulumi import automation as auto

from steady_ecs.automation import releases
from steady_ecs.automation.driver import Driver
from steady_ecs.automation.engine import Run, problem_of
from steady_ecs.automation.moves import Sides, config_of, plan_moves
from steady_ecs.automation.releases import Batch, ServicePart
from steady_ecs.automation.results import Move, Result, checked
from steady_ecs.automation.stack import EcsStack
from steady_ecs.automation.state import Record, State, masked
from steady_ecs.automation.survey import check_source, read_origins, read_variables
from steady_ecs.errors import InputError, RefusedError, SteadyEcsError
from steady_ecs.masking import Masker
from steady_ecs.providers.reports import Reports
from steady_ecs.report.outcome import Outcome


def promote(
    source: EcsStack,
    target: EcsStack,
    *,
    only: Sequence[str] | None = None,
    config_keys: Mapping[str, str] | None = None,
    together: bool = False,
    variables: bool = False,
    dry_run: bool = False,
    check: bool = True,
) -> Result:
    """Checks every service before it changes any, then releases them in order until one fails.

    :param only: Names such as "web" or "web/app". Default: every service of the target. A service stands for
        its containers that the pipeline owns or that `config_keys` names.
    :param config_keys: For each container whose image code owns, such as "web/app", the config key or path
        that the program takes the image from. It is set, and the target gets an `up`.
    :param together: Roll the services at once, and take all back if one fails.
    :param variables: Also give the target the source's values of the variables that it hands to the pipeline.
    :param dry_run: Only check.
    """
    promotion = _Promotion(
        source._driver, target._driver, only, config_keys or {}, together, variables, dry_run
    )
    return checked(promotion.run(), check)


@dataclass
class _Promotion:
    """The arguments of `promote`, and what has happened so far."""

    source: Driver
    target: Driver
    only: Sequence[str] | None
    config_keys: Mapping[str, str]
    together: bool
    variables: bool
    dry_run: bool

    def __post_init__(self) -> None:
        self._result = Result(self.target.stack.name, "promote", ok=True)
        self._masker = Masker()
        self._reports: Reports = {}
        self._outcomes: dict[str, Outcome] = {}

    def run(self) -> Result:
        try:
            self._steps()
        except (SteadyEcsError, auto.CommandError) as error:
            self._result = replace(self._result, ok=False, errors=(*self._result.errors, problem_of(error)))
        return masked(self.target.with_services(self._result, self._reports, self._outcomes), self._masker)

    def _steps(self) -> None:
        theirs, state = self.source.state(), self.target.state()
        self._masker = theirs.masker
        sides = Sides(self.source.survey(theirs), self.target.survey(state), state.services)
        moves = plan_moves(sides, self.only, self.config_keys)
        self._result = replace(self._result, moves=moves)
        sources = {move.service: theirs.services[move.service] for move in moves}
        self.source.call(partial(check_source, together=self.together), list(sources.values()), theirs)
        note, config = f"Promoted from {self.source.stack.name}", config_of(moves)
        if config and self.together:
            raise InputError(
                "an `up` cannot be taken back with the other services. Promote the images that code owns by "
                "themselves, with `only`, or leave out `together`.",
                path="config_keys",
            )
        parts = self._parts(sides, sources, theirs)
        rehearse = partial(
            releases.rehearse, note=note, together=self.together, carries_variables=self.variables
        )
        batches, notes = self.target.call(rehearse, parts, state)
        self._result = replace(self._result, notes=tuple(notes))
        if config:
            self._through_config(config, state, note)
        for batch in batches:
            if self._result.ok and not self.dry_run:
                self._ship(batch, state)

    def _parts(self, sides: Sides, sources: Mapping[str, Record], theirs: State) -> list[ServicePart]:
        origins = self.source.call(read_origins, list(sources.values()), theirs)
        # The variables are read from the revision that was surveyed, so they are those that ran with its digests.
        revisions = [(record, str(sides.source[name].revision)) for name, record in sources.items()]
        all_variables = self.source.call(read_variables, revisions, theirs)
        parts = []
        for name, origin, variables in zip(sources, origins, all_variables, strict=True):
            moves = [move for move in self._result.moves if move.service == name]
            is_whole_service = self.only is None or name in self.only
            containers = variables if is_whole_service else [move.container for move in moves]
            carried = {container: variables[container] for container in containers}
            parts.append(ServicePart(sides.records[name], moves, carried, origin))
        return parts

    def _ship(self, batch: Batch, state: State) -> None:
        self._result = replace(self._result, applied=True)
        ended = self.target.call(releases.ship, batch, state)
        for (part, _), outcome in zip(batch, ended.outcomes, strict=True):
            self._outcomes[part.record.urn] = outcome
        self._result = replace(self._result, ok=ended.deciding.ok, notes=(*self._result.notes, *ended.notes))

    def _through_config(self, config: Mapping[str, str], state: State, note: str) -> None:
        with ExitStack() as undo:
            for key, image in config.items():
                undo.callback(_set_config(self.target.stack, key, image))
            preview = self._record(self.target.run("preview"))
            if not preview.ok:
                return
            _check_preview(preview, self._result.moves, state)
            if self.dry_run:
                return
            undo.pop_all()  # Keep the config, or the next `up` would undo what succeeded.
        self._record(self.target.run("up", message=note))

    def _record(self, run: Run) -> Run:
        self._reports |= run.reports
        of_run = self.target.bare_result("promote", run)
        self._result = replace(of_run, moves=self._result.moves, notes=self._result.notes)
        return run


def _check_preview(preview: Run, moves: Sequence[Move], state: State) -> None:
    """Refuses unless each config key changes its container's image, and `up` would change only those services."""
    pinned = {(urn, container): digest for urn, container, digest in preview.events.pinned()}
    promoted = set()
    for move in (move for move in moves if move.config_key):
        urn = state.services[move.service].urn
        promoted.add(urn)
        if pinned.get((urn, move.container)) != move.digest:
            raise RefusedError(
                f"With config key {move.config_key!r} set, the program does not give {move.service}/"
                f"{move.container} the digest {move.digest}. Name the key that holds its whole image reference."
            )
    parents = preview.events.parents()
    others = [
        f"{change.operation} {change.name} ({change.type})"
        for change in preview.events.changes()
        if parents.get(change.resource) not in promoted and change.resource not in promoted
    ]
    if others:
        raise RefusedError(
            f"The promotion's `up` would also {', '.join(others)}. Apply or revert that first, or promote every "
            "container that shares the key."
        )


def _set_config(stack: auto.Stack, key: str, value: str) -> Callable[[], None]:
    """Returns a function that restores the key's old value."""
    try:
        old = stack.get_config(key, path=True)
    except auto.CommandError as error:
        if "not found" not in problem_of(error).message:
            raise
        stack.set_config(key, auto.ConfigValue(value), path=True)
        return lambda: stack.remove_config(key, path=True)
    if old.value.startswith(("{", "[")):
        raise RefusedError(f"Config key {key!r} holds an object. Name the path of the image within it.")
    stack.set_config(key, auto.ConfigValue(value, old.secret), path=True)
    return lambda: stack.set_config(key, old, path=True)
