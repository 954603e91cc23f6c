"""Keeps a Pulumi secret out of the error of a check that refuses it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.masking import SHORTEST_IN_MESSAGES, Masker
from steady_ecs.text import HIDDEN, hiding


@contextmanager
def unquoted(secrets: Sequence[Any]) -> Iterator[None]:
    """An InputError that is raised inside it holds none of `secrets`, which are the values of secret Outputs.

    Masking the finished message is not enough, because a check may quote a value cut short, in part or corrected.
    """
    try:
        with hiding(partial(_reveals, secrets)):
            yield
    except InputError as error:
        raise InputError(_masked(error.problem, secrets), path=error.path) from None


def _reveals(secrets: Sequence[Any], value: object) -> bool:
    return any(
        quoted in secret or (len(secret) >= SHORTEST_IN_MESSAGES and secret in quoted)
        for quoted in _texts(value)
        for secret in _texts(secrets)
    )


def _texts(value: Any) -> Iterator[str]:
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif value not in (None, ""):
        yield str(value).lower()


def _masked(problem: str, secrets: Sequence[Any]) -> str:
    """For what a check writes without `shown`. A secret dictionary is left out: it holds ordinary words too."""
    for number in (one for one in secrets if type(one) in (int, float)):
        forms = "|".join(re.escape(form) for form in (str(number), f"{number:g}"))
        problem = re.sub(rf"(?<![\w.])(?:{forms})(?!\w|\.\d)", HIDDEN, problem)
    return Masker(one for one in secrets if isinstance(one, str)).message(problem)
