"""A limit on messages that quote a file or a live service, either of which can hold text of any length."""

from __future__ import annotations

from steady_ecs.text import printable

_MAX_LINE = 700
_MAX_LINES = 50


def shortened(text: str, limit: int = _MAX_LINE) -> str:
    """One printable line. The middle is cut, since a message starts with the field and ends with the fix."""
    line = printable(text if len(text) <= 2 * limit else text[:limit] + text[-limit:])
    return line if len(line) <= limit else f"{line[: limit // 2 - 2]}...{line[1 - limit // 2 :]}"


def bounded(message: str) -> str:
    return "\n".join(map(shortened, message.split("\n", _MAX_LINES - 1)))
