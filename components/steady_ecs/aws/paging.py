"""Follows AWS's paging tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def pages(
    call: Callable[..., Mapping[str, Any]], token: str = "nextToken", in_reply: str | None = None
) -> Iterator[Mapping[str, Any]]:
    """Each reply of `call`, asked for only when it is reached. An empty page need not be the last.

    `token` is this API's name for its paging token, and `in_reply` its name in a reply, if that differs.
    """
    position: dict[str, str] = {}
    while True:
        page = call(**position)
        yield page
        if not (following := page.get(in_reply or token)):
            return
        position = {token: following}


def listed(
    call: Callable[..., Mapping[str, Any]], key: str, token: str = "nextToken", in_reply: str | None = None
) -> Iterator[Any]:
    """The items under `key` on every page."""
    return (item for page in pages(call, token, in_reply) for item in page.get(key, []))
