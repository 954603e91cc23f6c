"""What ECS refuses in tags."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.tag_text import MOST_TAGS
from steady_ecs.resources.base.checker import Checker
from steady_ecs.text import shown


def check_tags(checker: Checker, tags: Any) -> None:
    if not isinstance(tags, Mapping):
        checker.when_known(check_tags, checker, tags)
        return
    _check_count(2, tags)
    for key, value in tags.items():
        _check_tag_text(f"the key {shown(key)}", 1, 128, key)
        checker.when_known(_check_tag_text, f"the value of {shown(key)}", 0, 256, value)


def check_room_for_tags(checker: Checker, tags: Any, ours: int) -> None:
    """`ours` is how many tags steady-ecs adds."""
    checker.when_known(_check_count, ours, list(tags) if isinstance(tags, Mapping) else tags)


def _check_count(ours: int, keys: Collection[str]) -> None:
    if len(keys) + ours > MOST_TAGS:
        raise InputError(
            f"has {len(keys)} tags. ECS allows {MOST_TAGS}, and steady-ecs adds {ours}.", path="tags"
        )


def _check_tag_text(what: str, least: int, most: int, text: str) -> None:
    if not least <= len(text) <= most:
        raise InputError(f"{what} has {len(text)} characters. Use {least} to {most}.", path="tags")
    if text.lower().startswith("aws:"):
        raise InputError(f"{what} starts with 'aws:', which AWS reserves. Change it.", path="tags")
    if not all(unicodedata.category(char)[0] in "LNZ" or char in "_.:/=+-@" for char in text):
        raise InputError(
            f"{what} has a character that ECS refuses. Use letters, digits, spaces and _ . : / = + - @.",
            path="tags",
        )
