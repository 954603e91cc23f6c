"""Writes a Pulumi program. Every value is written as a literal, so no text can become code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_WIDTH = 100
_INDENT = "    "


@dataclass(frozen=True)
class Call:
    function: str
    argument: str


@dataclass(frozen=True)
class Commented:
    value: Any
    comment: str


def service_program(name: str, arguments: Mapping[str, Any], *, reads_config: bool) -> str:
    """The source of a program with one `Service`. It is all ASCII, so any shell can redirect it to a file."""
    imported = "Service, moved_from" if "opts" in arguments else "Service"
    return "\n".join(
        [
            *(["import pulumi", ""] if reads_config else []),
            f"from steady_ecs import {imported}",
            "",
            *(["config = pulumi.Config()", ""] if reads_config else []),
            "service = Service(",
            *_lines("", name, 1),
            *(line for key, value in arguments.items() for line in _lines(f"{key}=", value, 1)),
            ")",
            "",
        ]
    )


def _lines(label: str, value: Any, depth: int) -> list[str]:
    indent = _INDENT * depth
    if isinstance(value, Commented):
        return [f"{indent}# {_escaped(value.comment)}", *_lines(label, value.value, depth)]
    line = f"{indent}{label}{_inline(value)},"
    if not value or not isinstance(value, dict | list) or (len(line) <= _WIDTH and not _has_comment(value)):
        return [line]
    if isinstance(value, list):
        inner = [found for item in value for found in _lines("", item, depth + 1)]
        return [f"{indent}{label}[", *inner, f"{indent}],"]
    inner = [found for key, item in value.items() for found in _lines(f"{_inline(key)}: ", item, depth + 1)]
    return [f"{indent}{label}{{", *inner, f"{indent}}},"]


def _inline(value: Any) -> str:
    if isinstance(value, Commented):
        return _inline(value.value)
    if isinstance(value, Call):
        return f"{value.function}({_inline(value.argument)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        return quote + _escaped(value).replace(quote, f"\\{quote}") + quote
    return repr(value)


def _escaped(text: str) -> str:
    # CI runners obey lines with "##[", so `harmless` adds a backslash to those when the program is printed.
    # That would change the string's value. Writing the second "#" as its code does not.
    return text.encode("unicode_escape").decode("ascii").replace("##", r"#\x23")


def _has_comment(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Commented) or any(map(_has_comment, items))
