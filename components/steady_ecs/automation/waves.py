"""Many stacks in order: those of a wave at once, and no further wave after a failure."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from steady_ecs.automation.engine import problem_of
from steady_ecs.automation.results import OperationError, Problem, Result, ServiceState
from steady_ecs.automation.stack import EcsStack
from steady_ecs.errors import InputError, SteadyEcsError
from steady_ecs.text import printable

Action = Callable[[EcsStack], Result]


@dataclass(frozen=True)
class StackRun:
    stack: str
    wave: int
    """Counted from 1."""
    status: Literal["succeeded", "failed", "not-started"]
    result: Result | None = None
    errors: tuple[Problem, ...] = ()
    """What the action raised in place of a result, and why `services` could not be read."""
    services: Mapping[str, ServiceState] = field(default_factory=dict)
    """What the stack runs, whatever its status."""


@dataclass(frozen=True)
class WavesResult:
    ok: bool
    stacks: tuple[StackRun, ...]
    """Every stack, in the order given."""

    def report(self) -> str:
        lines = []
        for run in self.stacks:
            lines.append(printable(f"wave {run.wave}, {run.stack}: {run.status}"))
            details = run.result.report().split("\n") if run.result and not run.result.ok else []
            details += [printable(f"{error.kind}: {error.message}") for error in run.errors]
            lines += [f"  {line}" for line in details]
        return "\n".join(lines)


class WavesError(SteadyEcsError):
    def __init__(self, result: WavesResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.report()


def run_waves(
    waves: Sequence[Sequence[EcsStack]],
    action: Action = EcsStack.up,
    *,
    max_parallel: int = 4,
    check: bool = True,
) -> WavesResult:
    """After a failure no other stack starts. Those that have started run to their end."""
    _check(waves, max_parallel)
    stop = threading.Event()
    runs: list[StackRun] = []
    with ThreadPoolExecutor(max_parallel, thread_name_prefix="steady-ecs-wave") as pool:
        try:
            for number, wave in enumerate(waves, 1):
                started = [pool.submit(_attempt, action, stack, number, stop) for stack in wave]
                runs += [future.result() for future in started]
        except BaseException:
            stop.set()  # The pool would otherwise work through its queue after Ctrl-C.
            raise
        stacks = [stack for wave in waves for stack in wave]
        result = WavesResult(not stop.is_set(), tuple(pool.map(_with_services, stacks, runs)))
    if check and not result.ok:
        raise WavesError(result)
    return result


def _check(waves: Sequence[Sequence[EcsStack]], max_parallel: int) -> None:
    if not isinstance(max_parallel, int) or max_parallel < 1:
        raise InputError(f"{max_parallel!r} is not a count of 1 or more.", path="max_parallel")
    if not isinstance(waves, Sequence) or not waves:
        raise InputError("give a list of waves, such as [[canary], [east, west]].", path="waves")
    for index, wave in enumerate(waves):
        where = f"waves[{index}]"
        if not isinstance(wave, Sequence) or not all(isinstance(stack, EcsStack) for stack in wave):
            raise InputError("a wave is a list of EcsStack, as in [[canary], [east, west]].", path=where)
        places = [(Path(stack.pulumi.workspace.work_dir).resolve(), stack.name) for stack in wave]
        for place in places:
            if places.count(place) > 1:
                raise InputError(f"stack {place[1]!r} is in this wave twice. Remove one.", path=where)


def _attempt(action: Action, stack: EcsStack, wave: int, stop: threading.Event) -> StackRun:
    if stop.is_set():
        return StackRun(stack.name, wave, "not-started")
    try:
        result = action(stack)
        if not isinstance(result, Result):
            raise TypeError(f"the action must return a Result, not {type(result).__name__}.")
        run = StackRun(stack.name, wave, "succeeded" if result.ok else "failed", result)
    except OperationError as error:
        run = StackRun(stack.name, wave, "failed", error.result)
    except Exception as error:  # The caller's own code may raise anything, and must still learn what runs.
        run = StackRun(stack.name, wave, "failed", errors=(problem_of(error),))
    if run.status == "failed":
        stop.set()
    return run


def _with_services(stack: EcsStack, run: StackRun) -> StackRun:
    if run.result and run.result.stack == stack.name and run.result.services:
        return replace(run, services=run.result.services)
    try:
        return replace(run, services=stack.services())
    except SteadyEcsError as error:
        return replace(run, errors=(*run.errors, Problem.of(error)))
