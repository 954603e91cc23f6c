"""Waiting for the Outputs inside plain data."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pulumi import Output

from steady_ecs.pulumi_sdk import Resolved, output_of, resolve

T = TypeVar("T")


def applied(function: Callable[..., T | Output[T]], *values: Any) -> Output[T]:
    """Calls `function` on `values` once the Outputs inside them have resolved.

    The result is secret, unknown and dependent on resources exactly as that of `Output.all(*values).apply(...)`.
    But that makes several Outputs for every leaf, and the SDK's work grows with the square of their number.
    """
    return applied_with_secrets(lambda _, *known: function(*known), *values)


def applied_with_secrets(function: Callable[..., T | Output[T]], *values: Any) -> Output[T]:
    """As `applied`, but `function` first gets a list of the values of those Outputs that are secret."""

    async def call() -> Resolved:
        secrets: list[Any] = []
        given = await gathered(values, secrets)
        if not given.is_known:
            return given
        result = function(secrets, *given.value)
        if not is_deferred(result):
            return Resolved(result, True, given.is_secret, given.resources)
        inner = await resolve(_as_output(result))
        return Resolved(
            inner.value, inner.is_known, given.is_secret or inner.is_secret, given.resources | inner.resources
        )

    return output_of(call())


async def gathered(value: Any, secrets: list[Any] | None = None) -> Resolved:
    """`value` with the Outputs inside it filled in, or None if one is unknown. It is secret if any of them is.

    The values of the secret ones are added to `secrets`.
    """
    whole = Resolved(value)
    while parts := [await resolve(_as_output(found)) for found in deferred_in(whole.value)]:
        whole.is_secret |= any(part.is_secret for part in parts)
        whole.resources.update(*(part.resources for part in parts))
        if not all(part.is_known for part in parts):
            return Resolved(None, False, whole.is_secret, whole.resources)
        if secrets is not None:
            secrets += [part.value for part in parts if part.is_secret]
        whole.value = _filled(whole.value, iter(parts))
    return whole


def detached(output: Output[T], function: Callable[[T | None], Any] = lambda known: known) -> Output[Any]:
    """`function` of the output's value, or of None if that is unknown. It is never secret, and has no dependency."""

    async def call() -> Resolved:
        found = await resolve(output)
        return Resolved(function(found.value if found.is_known else None))

    return output_of(call())


def is_deferred(value: object) -> bool:
    return isinstance(value, Output) or inspect.isawaitable(value)


def is_pending(value: object) -> bool:
    return any(True for _ in deferred_in(value))


def _as_output(deferred: Any) -> Output[Any]:
    return deferred if isinstance(deferred, Output) else Output.from_input(deferred)


def deferred_in(value: object) -> Iterator[Any]:
    if isinstance(value, str | int | None):
        return
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from deferred_in(item)
    elif is_deferred(value):
        yield value


def _filled(value: Any, parts: Iterator[Resolved]) -> Any:
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {key: _filled(item, parts) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_filled(item, parts) for item in value)
    return next(parts).value if is_deferred(value) else value
