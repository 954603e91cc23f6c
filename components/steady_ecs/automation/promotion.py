"""Gives one stack the digests that another runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from pulumi import automation as auto

from steady_ecs.automation import releases
from steady_ecs.automation.driver import Driver
from steady_ecs.automation.engine import Run, problem_of
from steady_ecs.automation.moves import Sides, config_of, plan_moves
from steady_ecs.automation.releases import Batch, Request, ServicePart
from steady_ecs.automation.results import Move, Result, checked
from steady_ecs.automation.stack import EcsStack
from steady_ecs.automation.state import State, masked
from steady_ecs.automation.survey import check_source, read_origins, read_variables
from steady_ecs.errors import InputError, RefusedError, SteadyEcsError
from steady_ecs.masking import Masker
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
    promotion = _Promotion(source._driver, target._driver, together=together, variables=variables)
    return checked(promotion.run(only, config_keys or {}, dry_run), check)


class _Promotion:
    def __init__(self, source: Driver, target: Driver, *, together: bool, variables: bool) -> None:
        self._together = together
        self._carries_variables = variables
        self._source = source
        self._target = target
        self._result = Result(target.stack.name, "promote", ok=True)
        self._masker = Masker()
        self._engine_run: Run | None = None
        self._outcomes: dict[str, Outcome] = {}

    def run(self, only: Sequence[str] | None, config_keys: Mapping[str, str], dry_run: bool) -> Result:
        try:
            self._steps(only, config_keys, dry_run)
        except (SteadyEcsError, auto.CommandError) as error:
            self._result = replace(self._result, ok=False, errors=(*self._result.errors, problem_of(error)))
        return masked(
            self._target.with_services(self._result, self._engine_run, self._outcomes), self._masker
        )

    def _steps(self, only: Sequence[str] | None, config_keys: Mapping[str, str], dry_run: bool) -> None:
        theirs, state = self._source.state(), self._target.state()
        self._masker = theirs.masker
        sides = Sides(self._source.survey(theirs), self._target.survey(state), state.services)
        moves = plan_moves(sides, only, config_keys)
        self._result = replace(self._result, moves=moves)
        promoted = [theirs.services[name] for name in dict.fromkeys(move.service for move in moves)]
        self._source.call(check_source, (promoted, self._together), theirs)
        note, config = f"Promoted from {self._source.stack.name}", config_of(moves)
        if config and self._together:
            raise InputError(
                "an `up` cannot be taken back with the other services. Promote the images that code owns by "
                "themselves, with `only`, or leave out `together`.",
                path="config_keys",
            )
        planned = self._releases(sides, theirs, moves, only)
        request = Request(planned, note, self._together, self._carries_variables)
        batches, notes = self._target.call(releases.rehearse, request, state)
        self._result = replace(self._result, notes=tuple(notes))
        if config:
            self._through_config(config, state, note, dry_run)
        for batch in batches:
            if self._result.ok and not dry_run:
                self._ship(batch, state)

    def _releases(
        self, sides: Sides, theirs: State, moves: Sequence[Move], only: Sequence[str] | None
    ) -> list[ServicePart]:
        names = list(dict.fromkeys(move.service for move in moves))
        # Read from the surveyed revision, so that they ran with these digests.
        revisions = [(theirs.services[name], str(sides.source[name].revision)) for name in names]
        origins = dict(
            zip(names, self._source.call(read_origins, [one for one, _ in revisions], theirs), strict=True)
        )
        planned = []
        for name, variables in zip(names, self._source.call(read_variables, revisions, theirs), strict=True):
            own = [move for move in moves if move.service == name]
            chosen = variables if only is None or name in only else [move.container for move in own]
            carried = {each: variables[each] for each in chosen}
            planned.append(ServicePart(sides.records[name], own, carried, origins[name]))
        return planned

    def _ship(self, batch: Batch, state: State) -> None:
        self._result = replace(self._result, applied=True)
        ended = self._target.call(releases.ship, batch, state)
        for (release, _), outcome in zip(batch, ended.outcomes, strict=True):
            self._outcomes[release.record.urn] = outcome
        self._result = replace(self._result, ok=ended.deciding.ok, notes=(*self._result.notes, *ended.notes))

    def _through_config(self, config: Mapping[str, str], state: State, note: str, dry_run: bool) -> None:
        with ExitStack() as undo:
            for key, image in config.items():
                undo.callback(_set_config(self._target.stack, key, image))
            preview = self._record(self._target.run("preview"))
            if not preview.ok:
                return
            _check_preview(preview, self._result.moves, state)
            if dry_run:
                return
            undo.pop_all()  # Keep the config, or the next `up` would undo what succeeded.
        self._record(self._target.run("up", message=note))

    def _record(self, run: Run) -> Run:
        earlier = self._engine_run.reports if self._engine_run else {}  # What the preview said.
        self._engine_run = replace(run, reports=earlier | run.reports)
        so_far = self._result
        self._result = replace(
            self._target.bare_result("promote", run), moves=so_far.moves, notes=so_far.notes
        )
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
