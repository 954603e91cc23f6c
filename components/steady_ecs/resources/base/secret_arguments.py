"""Finds out which parts of the arguments are Pulumi secrets. Once they are merged, Pulumi only knows of the whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pulumi import Input, Output

from steady_ecs.model.secret_fields import SHORTEST_LIKELY, texts_in
from steady_ecs.pulumi_sdk import Resolved, output_of, resolve
from steady_ecs.resources.base.outputs import deferred_in, gathered, is_pending


@dataclass(frozen=True)
class SecretArguments:
    variables: tuple[str, ...] = ()
    """The names of the secret variables."""
    texts: frozenset[str] = field(default=frozenset(), repr=False)
    """The secret values of the other arguments."""


def secrets_in(args: Mapping[str, Any]) -> Input[SecretArguments]:
    """The secrets among the arguments of a container or a one-off command.

    The result is always known, and is not marked as a secret, though it holds secret values. So take only names and
    positions from it, and use it only together with `args`.
    """
    others = {key: value for key, value in args.items() if key != "environment"}

    async def find() -> Resolved:
        return Resolved(SecretArguments(await _variables(args.get("environment", {})), await _texts(others)))

    return output_of(find()) if is_pending(args) else SecretArguments()


async def _variables(variables: Any) -> tuple[str, ...]:
    if isinstance(variables, Output):
        found = await resolve(variables)
        return tuple(sorted(found.value)) if found.is_secret and found.is_known else ()
    outputs = {name: value for name, value in variables.items() if isinstance(value, Output)}
    return tuple([name for name in sorted(outputs) if await outputs[name].is_secret()])


async def _texts(arguments: Mapping[str, Any]) -> frozenset[str]:
    """Where a whole list or dictionary is a secret, nothing says which item is meant, so short items are left out."""
    texts = set()
    for output in deferred_in(arguments):
        if (found := await gathered(output)).is_secret:
            is_one_text = isinstance(found.value, str)
            texts |= {
                text for _, text in texts_in(found.value) if is_one_text or len(text) >= SHORTEST_LIKELY
            }
    return frozenset(texts)
