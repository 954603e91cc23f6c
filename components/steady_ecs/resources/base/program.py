"""Waits, inside the program, for what other components will come to know.

A provider cannot wait like this: it would hold one of the engine's workers, and `--parallel 1` has no other.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pulumi

from steady_ecs.pulumi_sdk import is_engine_busy, is_program_blocked, take_turns

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.05
_LOOKS = 6

# Keyed by the stack's resource: the Automation API runs many programs in one process.
_lists: WeakKeyDictionary[pulumi.Resource, dict[type, list[Any]]] = WeakKeyDictionary()
_looks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Task[bool]] = WeakKeyDictionary()


def declared(kind: type[T]) -> list[T]:
    """This program's one list of that kind, for its components to add themselves to."""
    stack = pulumi.runtime.get_root_resource()
    return _lists.setdefault(stack, {}).setdefault(kind, []) if stack else []


async def until(is_met: Callable[[], bool] = lambda: True) -> None:
    """Returns when the program has declared all and `is_met`, or else when nothing more can happen before it returns.

    The second is how it never deadlocks: what it waits for may depend on its caller, by way of any Output.
    """
    loop = asyncio.get_running_loop()
    while is_program_blocked() or not is_met():
        if loop not in _looks or _looks[loop].done():
            _looks[loop] = loop.create_task(_is_stalled())
        if await _looks[loop]:
            return


async def _is_stalled() -> bool:
    for _ in range(_LOOKS):
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        if is_engine_busy():
            return False
        await take_turns()
    return True
