"""Placeholders that a templating step has left in a task definition."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.text import plural, printable, shown

_DOLLAR = r"\$\{[^{}]{1,200}\}"
# Docker's log tags and other Go templates start with a dot.
_BRACES = r"\$?\{\{(?!\s*\.)[^{}]{1,200}\}\}|#\{[\w.-]{1,200}\}#?"
_CAPITALS = r"(?<![?<])(?<!\?P)<[A-Z][A-Z0-9_-]{2,200}>"
_ANY_ANGLES = r"<[\w .-]{1,200}>"
_BARE = r"\$[A-Za-z_]\w*|%[A-Z_][A-Z0-9_]*%|__[A-Z][A-Z0-9_]*__"
PLACEHOLDER = re.compile(f"{_BRACES}|{_DOLLAR}|{_ANY_ANGLES}|{_BARE}")

_IN_TEXT = re.compile(rf"{_BRACES}|{_DOLLAR}|{_CAPITALS}|\A{_ANY_ANGLES}\Z")
# A shell, or a log router, gives `${NAME}` a meaning of its own.
_IN_SCRIPT = re.compile(f"{_BRACES}|{_CAPITALS}")
_SCRIPTS = frozenset({"command", "entryPoint", "options"})
_TEXTS = frozenset(
    {"environment", "dockerLabels", "labels", "driverOpts", "tags", "mountPoints", "workingDirectory", "host"}
)
_LOG_NAMES = frozenset({"awslogs-group", "awslogs-region", "awslogs-stream-prefix"})
# Documentation writes words where an ARN or a registry has its region and account.
_LOCATIONS = (
    re.compile(r"arn:[\w-]+:[\w-]+:(?P<region>[\w-]*):(?P<account>[\w-]*):", re.ASCII),
    re.compile(r"(?P<account>[\w-]+)\.dkr\.ecr\.(?P<region>[\w-]+)\.", re.ASCII),
)
_REAL = {"account": re.compile(r"\d{12}|aws|"), "region": re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+|")}
_NOT_REAL = {"account": " (an account id has 12 digits)", "region": " (not a region)"}
_MOST_LISTED = 20


def fill(document: Any, values: Mapping[str, str]) -> Any:
    """`values` are by a placeholder's name or its whole text. Raises for any that is left."""
    left: list[str] = []
    filled = _fill(document, values, left, "", PLACEHOLDER)
    if left:
        listed = "".join(f"\n  {printable(line)}" for line in left[:_MOST_LISTED])
        more = f"\n  and {len(left) - _MOST_LISTED} more" if len(left) > _MOST_LISTED else ""
        raise InputError(
            f"{plural(len(left), 'placeholder')} to fill in:{listed}{more}\n"
            'Give values by name or whole text, as in values={"TAG": "v1"}. '
            'To keep such text, map it to itself: {"${HOME}": "${HOME}"}.'
        )
    return filled


def _fill(value: Any, values: Mapping[str, str], left: list[str], path: str, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, list):
        return [_fill(item, values, left, f"{path}[{index}]", pattern) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return _fill_text(value, values, left, path, pattern) if isinstance(value, str) else value
    result = {}
    for key, item in value.items():
        where = f"{path}.{key}" if path else key
        name = _fill_text(key, values, left, where, _IN_TEXT)
        if name in result:
            raise InputError(f"becomes {shown(name)}, which is given twice. Keep one.", path=printable(where))
        result[name] = _fill(item, values, left, where, _pattern_for(key, pattern))
    return result


def _pattern_for(key: str, outer: re.Pattern[str]) -> re.Pattern[str]:
    field = key[:1].lower() + key[1:]
    if key in _LOG_NAMES:
        return PLACEHOLDER
    if outer is not PLACEHOLDER:
        return outer
    return _IN_SCRIPT if field in _SCRIPTS else _IN_TEXT if field in _TEXTS else outer


def _fill_text(
    text: str, values: Mapping[str, str], left: list[str], path: str, pattern: re.Pattern[str]
) -> str:
    def value_of(found: str, name: str, remark: str = "") -> str:
        if found not in values and name not in values:
            left.append(f"{path}: {found}{remark}")
        return values.get(found, values.get(name, found))

    def replace(match: re.Match[str]) -> str:
        if match.lastgroup != "placeholder":
            return values.get(match[0], match[0])
        return value_of(match[0], _name_in(match[0]))

    if pattern is PLACEHOLDER:
        for location in _LOCATIONS:
            match = location.match(text)
            for part in sorted(_REAL, key=match.start, reverse=True) if match else ():
                assert match is not None
                if not (_REAL[part].fullmatch(match[part]) or PLACEHOLDER.fullmatch(match[part])):
                    text = (
                        text[: match.start(part)]
                        + value_of(match[part], match[part], _NOT_REAL[part])
                        + text[match.end(part) :]
                    )
    # In one pass, so that a value is never taken for a placeholder.
    return re.sub(f"(?P<placeholder>{pattern.pattern})|{_DOLLAR}", replace, text)


def _name_in(placeholder: str) -> str:
    """`TAG`, from `${TAG}`, `{{ TAG }}`, `<TAG>` or ``{{ must_env `TAG` }}``."""
    inner = placeholder[2:-2] if placeholder.startswith("__") else placeholder.strip("$#%{}<> ")
    call = re.fullmatch(r"(?:must_)?env\s+[`\"]([^`\"]+)[`\"]", inner)
    return call[1] if call else inner
