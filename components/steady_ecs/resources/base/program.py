"""Waits, inside the program, for what other components will come to know.

A provider cannot wait like this: it would hold one of the engine's workers, and `--parallel 1` has no other.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pulumi

from steady_ecs.pulumi_sdk import has_program_ended, is_engine_busy, is_mocked, take_turns

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.05
_LOOKS = 6


@dataclass
class _Program:
    first_tasks: set[asyncio.Task[Any]]
    """The asyncio tasks that existed when the first component was declared. One of them runs the program."""
    lists: dict[type, list[Any]] = field(default_factory=dict)
    look: asyncio.Task[bool] | None = None
    """The check of whether the engine has stalled. All callers of `until` share it."""


# Keyed by the stack's resource: the Automation API runs many programs in one process.
_programs: WeakKeyDictionary[pulumi.Resource, _Program] = WeakKeyDictionary()


def _program() -> _Program:
    stack = pulumi.runtime.get_root_resource()
    if stack is None or is_mocked():
        return _Program(set())
    if stack not in _programs:
        _programs[stack] = _Program(asyncio.all_tasks())
    return _programs[stack]


def declared(kind: type[T]) -> list[T]:
    """This program's one list of that kind, for its components to add themselves to."""
    return _program().lists.setdefault(kind, [])


async def until(is_met: Callable[[], bool] = lambda: True) -> None:
    """Returns when the program has declared all its resources and `is_met()`, or else when the engine has stalled.

    Returning on a stall prevents a deadlock: what the caller waits for may depend on the caller, by way of any Output.
    If the program has raised an error, this raises it too, so that half a program releases nothing.
    """
    program = _program()
    while not (has_program_ended(program.first_tasks) and is_met()):
        if program.look is None or program.look.done():
            program.look = asyncio.create_task(_is_stalled())
        if await program.look:
            return


async def _is_stalled() -> bool:
    for _ in range(_LOOKS):
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        if is_engine_busy():
            return False
        await take_turns()
    return True
