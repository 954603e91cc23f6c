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
from steady_ecs.automation.releases import Release
from steady_ecs.automation.results import Move, Problem, Result, checked
from steady_ecs.automation.stack import EcsStack
from steady_ecs.automation.state import State, masked
from steady_ecs.errors import RefusedError, SteadyEcsError
from steady_ecs.rollout.outcome import Outcome


def promote(
    source: EcsStack,
    target: EcsStack,
    *,
    only: Sequence[str] | None = None,
    config_keys: Mapping[str, str] | None = None,
    dry_run: bool = False,
    check: bool = True,
) -> Result:
    """Checks every service before it changes any, then releases them in order until one fails.

    :param only: Names such as "web" or "web/app". Default: every service of the target. A service stands for
        its containers that the pipeline owns or that `config_keys` names.
    :param config_keys: For each container whose image code owns, such as "web/app", the config key or path
        that the program takes the image from. It is set, and the target gets an `up`.
    :param dry_run: Only check.
    """
    promotion = _Promotion(source._driver, target._driver)
    return checked(promotion.run(only, config_keys or {}, dry_run), check)


class _Promotion:
    def __init__(self, source: Driver, target: Driver) -> None:
        self._source = source
        self._target = target
        self._result = Result(target.stack.name, "promote", ok=True)
        self._secrets: frozenset[str] = frozenset()
        self._engine_run: Run | None = None
        self._outcomes: dict[str, Outcome] = {}

    def run(self, only: Sequence[str] | None, config_keys: Mapping[str, str], dry_run: bool) -> Result:
        try:
            self._steps(only, config_keys, dry_run)
        except (SteadyEcsError, auto.CommandError) as error:
            problem = problem_of(error) if isinstance(error, auto.CommandError) else Problem.of(error)
            self._result = replace(self._result, ok=False, errors=(*self._result.errors, problem))
        return masked(
            self._target.with_services(self._result, self._engine_run, self._outcomes), self._secrets
        )

    def _steps(self, only: Sequence[str] | None, config_keys: Mapping[str, str], dry_run: bool) -> None:
        theirs, state = self._source.state(), self._target.state()
        self._secrets = theirs.secrets
        sides = Sides(self._source.survey(theirs), self._target.survey(state), state.services)
        moves = plan_moves(sides, only, config_keys)
        self._result = replace(self._result, moves=moves)
        note = f"Promoted from {self._source.stack.name}"
        planned = [
            Release(state.services[name], [move for move in moves if move.service == name], note)
            for name in dict.fromkeys(move.service for move in moves)
        ]
        self._target.call(releases.rehearse, planned, state)
        if config := config_of(moves):
            self._through_config(config, state, note, dry_run)
        for release in planned:
            if release.images and self._result.ok and not dry_run:
                self._result = replace(self._result, applied=True)
                outcome = self._outcomes[release.record.urn] = self._target.call(
                    releases.ship, release, state
                )
                self._result = replace(self._result, ok=outcome.ok)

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
            undo.pop_all()  # From here on the config stays, or the next `up` would undo what did succeed.
        self._record(self._target.run("up", message=note))

    def _record(self, run: Run) -> Run:
        self._engine_run = run
        self._result = replace(self._target.bare_result("promote", run), moves=self._result.moves)
        return run


def _check_preview(preview: Run, moves: Sequence[Move], state: State) -> None:
    """The keys must lead to their containers, and `up` must ship nothing outside of those services."""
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
    """Returns what puts it back."""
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
