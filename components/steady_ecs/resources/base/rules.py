"""Checks that many arguments share."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from pulumi import Input

from steady_ecs.aws.shapes import squashed
from steady_ecs.errors import InputError
from steady_ecs.resources.base.checker import Checker, passed_through
from steady_ecs.text import shown, suggest

T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,255}")
_KEY = re.compile(r"[A-Za-z0-9_-]+")


def others_of(args: Mapping[str, Any], key: str, target: type, path: str, *ours: str) -> dict[str, Any]:
    """Checks and returns a pass-through such as `rule_args`. It may not hold `ours`, which steady-ecs sets."""
    refused = dict.fromkeys((*ours, "region"), "is set by steady-ecs. Leave it out.")
    return passed_through(args.get(key, {}), target, refused, f"{path}.{key}")


def field_of(given: Any, name: str) -> Any:
    """A field of a pass-through's dictionary, in any spelling. None if `given` lacks it, or is no dictionary."""
    items = given.items() if isinstance(given, Mapping) else ()
    return next((value for key, value in items if squashed(str(key)) == squashed(name)), None)


def refuse(args: Mapping[str, Any], keys: Iterable[str], why: str, path: str = "") -> None:
    for key in keys:
        if key in args:
            raise InputError(f"{why} Leave it out.", path=f"{path}.{key}" if path else key)


def check_name(name: str, path: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{shown(name)} is not a name that ECS accepts. Use 1 to 255 letters, digits, '-' or '_'.",
            path=path,
        )
    return name


def check_keys(named: Iterable[str], path: str, longest: int = 64) -> None:
    for key in named:
        if not _KEY.fullmatch(key) or len(key) > longest:
            raise InputError(
                f"{shown(key)} cannot be part of a name. Use 1 to {longest} letters, digits, '-' or '_'.",
                path=path,
            )


def check_among(kind: str, name: str, known: Collection[str], path: str) -> None:
    if name not in known:
        raise InputError(f"there is no {kind} {shown(name)}. {suggest(name, known)}", path=path)


def within(checker: Checker, value: Input[T], least: float, most: float, path: str) -> Input[T]:
    return checker.when_known(check_range, least, most, path, value)


def check_range(least: float, most: float, path: str, value: Any) -> Any:
    if not least <= value <= most:
        raise InputError(f"{value} is out of range. Use {least} to {most}.", path=path)
    return value


def check_at_least(least: float, path: str, value: Any) -> Any:
    if value < least:
        raise InputError(f"{value} is too small. Use {least} or more.", path=path)
    return value
