"""The form of a violation's message. The engine passes on only that text, so a summary has to take it apart again."""

from __future__ import annotations

import re

from steady_ecs.text import shown


def message(noun: str, name: str, container: str | None, problem: str) -> str:
    where = f", container {shown(container)}," if container else ""
    return f"{noun} {shown(name)}{where} {problem}"


def parts(text: str, name: str) -> tuple[str | None, str] | None:
    """The container and the problem of a message about the resource `name`. None if it has another form."""
    found = re.fullmatch(rf"[A-Z][a-z ]+ {re.escape(shown(name))}(?:, container '([^']+)',)? ([a-z].+)", text)
    return (found[1], found[2]) if found else None
