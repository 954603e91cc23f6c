"""Follows AWS's paging tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def pages(call: Callable[..., Mapping[str, Any]], token: str = "nextToken") -> Iterator[Mapping[str, Any]]:
    """Each reply of `call`, asked for only when it is reached. An empty page need not be the last.

    `token` is this API's name for its paging token.
    """
    position: dict[str, str] = {}
    while True:
        page = call(**position)
        yield page
        if not page.get(token):
            return
        position = {token: page[token]}


def listed(call: Callable[..., Mapping[str, Any]], key: str, token: str = "nextToken") -> Iterator[Any]:
    """The items under `key` on every page."""
    return (item for page in pages(call, token) for item in page.get(key, []))
