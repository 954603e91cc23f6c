"""Refuses fields that the installed pulumi-aws does not know, because it would silently drop them."""

from __future__ import annotations

import functools
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.text import shown, suggest


def check_arguments(given: Any, target: type, path: str) -> None:
    """Refuse a key, at any depth, that the argument class `target` of pulumi-aws does not have."""
    if isinstance(given, list):
        for index, item in enumerate(given):
            check_arguments(item, target, f"{path}[{index}]")
    elif isinstance(given, Mapping):
        known = _arguments(target)
        spellings = {_squashed(name): name for name in known}
        for key, value in given.items():
            name = spellings.get(_squashed(str(key)))
            if name is None and value is not None:
                raise unknown_argument(str(key), known.keys(), path)
            if name and (inner := known[name]):
                check_arguments(value, inner, f"{path}.{key}" if path else key)


def unknown_argument(key: str, known: Iterable[str], path: str) -> InputError:
    advice = f"If it is newer than {_installed()}, upgrade pulumi-aws."
    return InputError(f"unknown key {shown(key)}. {suggest(key, known)} {advice}", path=path)


def check_containers_kept(declared: str, stored: str | None) -> None:
    """Compare the container definitions given to the provider with those that it registers.

    The provider reads the JSON into the types of its own AWS SDK, and drops a field that those lack.
    """
    kept = {container["name"]: set(_paths(container)) for container in json.loads(stored or declared)}
    for container in json.loads(declared):
        name = container["name"]
        if lost := sorted(set(_paths(container)) - kept.get(name, set())):
            raise InputError(
                f"{_installed()} does not know {shown(lost[0])}, and would leave it out. Upgrade pulumi-aws.",
                path=f"containers.{name}",
            )


def _paths(value: Any, path: str = "") -> Iterator[str]:
    """The path of each field that is set. Order and empty values are ignored, since the provider changes those."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, path)
    elif value:
        yield path


@functools.cache
def _arguments(target: type) -> dict[str, type | None]:
    """Each argument of a class, with the class of its own arguments if it has any."""
    package = sys.modules[target.__module__.rpartition(".")[0]]
    found = {}
    for name, parameter in inspect.signature(target).parameters.items():
        # Annotations name these classes in quotes.
        quoted = re.search(r"'(\w+Args)'", str(parameter.annotation))
        found[name] = getattr(package, quoted[1], None) if quoted else None
    return found


def _squashed(key: str) -> str:
    """Pulumi takes a nested key in snake case or in camel case. Unlike `shapes.squashed`, this keeps hyphens."""
    return key.replace("_", "").lower()


def _installed() -> str:
    return f"pulumi-aws {metadata.version('pulumi-aws')}"
