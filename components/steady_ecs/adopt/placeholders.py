"""Placeholders that a templating step has left in a task definition."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from steady_ecs.adopt.bounds import shortened
from steady_ecs.errors import InputError
from steady_ecs.text import plural, shown

_DOLLAR = r"\$\{[^{}]{1,200}\}"
_BRACES = r"\$?\{\{(?!\s{0,9}\.)[^{}]{1,200}\}\}|#\{[\w.-]{1,200}\}#?"
# Docker's log tags are Go templates too, so `{{.Name}}` is a placeholder only in fields that hold no free text.
_GO_FIELD = r"\{\{\s{0,9}\.[^{}]{1,200}\}\}"
_CAPITALS = r"(?<![?<])(?<!\?P)<[A-Z][A-Z0-9_-]{2,200}>"
_ANY_ANGLES = r"<[\w .-]{1,200}>"
_BARE = r"\$[A-Za-z_]\w{0,200}|\$\([\w.]{1,200}\)|%[A-Z_][A-Z0-9_]{0,200}%|__[A-Z][A-Z0-9_]{0,200}__"

# What counts as a placeholder depends on the field. In images, ARNs, names and numbers, every form does.
PLACEHOLDER = re.compile(f"{_BRACES}|{_GO_FIELD}|{_DOLLAR}|{_ANY_ANGLES}|{_BARE}")
_IN_TEXT = re.compile(rf"{_BRACES}|{_DOLLAR}|{_CAPITALS}|\A{_ANY_ANGLES}\Z")
# A shell, or a log router, gives `${NAME}` a meaning of its own.
_IN_SCRIPT = re.compile(f"{_BRACES}|{_CAPITALS}")
_SCRIPT_FIELDS = frozenset({"command", "entryPoint", "options"})
_TEXT_FIELDS = frozenset(
    {"environment", "dockerLabels", "labels", "driverOpts", "tags", "mountPoints", "workingDirectory", "host"}
)
_LOG_NAMES = frozenset({"awslogs-group", "awslogs-region", "awslogs-stream-prefix"})

# Documentation writes words where an ARN or a registry has its region and account.
_LOCATIONS = (
    re.compile(r"arn:[\w-]+:[\w-]+:(?P<region>[\w-]{0,200}):(?P<account>[\w-]{0,200}):", re.ASCII),
    re.compile(r"(?P<account>[\w-]{1,200})\.dkr\.ecr\.(?P<region>[\w-]{1,200})\.", re.ASCII),
)
_VALID = {"account": re.compile(r"\d{12}|aws|"), "region": re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+|")}
_WHY_INVALID = {"account": " (an account id has 12 digits)", "region": " (not a region)"}

# ecspresso's env and must_env, a shell's default, and a Go or Jinja field. A default or a filter may follow.
_NAMES = (
    re.compile(r"(?:must_)?env\s+[`\"]([^`\"]+)[`\"].*"),
    re.compile(r"(\w+):[-=?].*"),
    re.compile(r"\.?([\w.]+)\s*(?:\|.*)?"),
)
_MAX_LISTED = 20


@dataclass(frozen=True)
class Unquoted:
    """A placeholder that stands for a whole JSON value, as in `"cpu": ${cpu}`."""

    text: str


def fill(document: Any, values: Mapping[str, str], parse: Callable[[str], Any]) -> Any:
    """The document with its placeholders filled in. Raises if any has no value.

    A key of `values` is a placeholder's name or its whole text. `parse` reads the value of an unquoted one.
    """
    filler = _Filler(values, parse)
    filled = filler.fill(document, "", PLACEHOLDER)
    if filler.missing:
        raise InputError(_missing_message(filler.missing))
    return filled


@dataclass(frozen=True)
class _Missing:
    line: str
    key: str
    """The key of `values` that would fill it in."""
    literal: str | None = None
    """Its text, in a field where that may be meant as written."""


def _missing_message(missing: list[_Missing]) -> str:
    listed = missing[:_MAX_LISTED]
    lines = [f"{plural(len(missing), 'placeholder')} to fill in:", *(f"  {each.line}" for each in listed)]
    if len(missing) > len(listed):
        lines.append(f"  and {len(missing) - len(listed)} more")
    keys = dict.fromkeys(each.key for each in listed)
    lines += ["Give each a value: values={", *(f"  {key!r}: ...," for key in keys), "}"]
    if literal := next((each.literal for each in listed if each.literal), None):
        lines.append(f"To keep such text as it is, map it to itself: {{{literal!r}: {literal!r}}}.")
    return "\n".join(lines)


class _Filler:
    def __init__(self, values: Mapping[str, str], parse: Callable[[str], Any]) -> None:
        self.missing: list[_Missing] = []
        self._values = values
        self._parse = parse

    def fill(self, value: Any, path: str, pattern: re.Pattern[str]) -> Any:
        if isinstance(value, Unquoted):
            given = self._value_of(value.text, path)
            return None if given is None else self._parse(given)
        if isinstance(value, str):
            return self._text(value, path, pattern)
        if isinstance(value, list):
            return [self.fill(item, f"{path}[{index}]", pattern) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        result = {}
        for key, item in value.items():
            where = f"{path}.{key[:100]}" if path else key[:100]
            name = self._text(key, where, _IN_TEXT)
            if name in result:
                raise InputError(f"becomes {shown(name)}, which is given twice. Keep one.", path=where)
            result[name] = self.fill(item, where, _pattern_for(key, pattern))
        return result

    def _text(self, text: str, path: str, pattern: re.Pattern[str]) -> str:
        def replace(match: re.Match[str]) -> str:
            if match.lastgroup != "placeholder":
                return self._values.get(match[0], match[0])
            given = self._value_of(match[0], path, may_be_literal=pattern is not PLACEHOLDER)
            return match[0] if given is None else given

        if pattern is PLACEHOLDER:
            text = self._location(text, path)
        # In one pass, so that a value is never taken for a placeholder.
        return re.sub(f"(?P<placeholder>{pattern.pattern})|{_DOLLAR}", replace, text)

    def _value_of(self, found: str, path: str, *, may_be_literal: bool = False) -> str | None:
        keys = _keys_for(found)
        for key in keys:
            if key in self._values:
                return self._values[key]
        self._report(path, found, keys[-1], found if may_be_literal else None)
        return None

    def _location(self, text: str, path: str) -> str:
        """Fills in the words that stand for the account or the region of an ARN or an ECR image."""
        match = next(filter(None, (location.match(text) for location in _LOCATIONS)), None)
        if match is None:
            return text
        for part in sorted(_VALID, key=match.start, reverse=True):
            word = match[part]
            if _VALID[part].fullmatch(word) or PLACEHOLDER.fullmatch(word):
                continue
            # One word, such as xxx, may stand for both. It is then the account, and the region has its own key.
            key = "region" if part == "region" and word == match["account"] else word
            if key not in self._values:
                self._report(path, word + _WHY_INVALID[part], key)
            text = text[: match.start(part)] + self._values.get(key, word) + text[match.end(part) :]
        return text

    def _report(self, path: str, found: str, key: str, literal: str | None = None) -> None:
        is_listed = len(self.missing) < _MAX_LISTED
        self.missing.append(_Missing(shortened(f"{path}: {found}", 300) if is_listed else "", key, literal))


def _pattern_for(key: str, outer: re.Pattern[str]) -> re.Pattern[str]:
    field = key[:1].lower() + key[1:]
    if key in _LOG_NAMES:
        return PLACEHOLDER
    if outer is not PLACEHOLDER:
        return outer
    return _IN_SCRIPT if field in _SCRIPT_FIELDS else _IN_TEXT if field in _TEXT_FIELDS else outer


def _keys_for(placeholder: str) -> list[str]:
    """The keys that fill it in, from the most exact to its name: `${TAG:-v1}`, `TAG:-v1`, `TAG`."""
    if placeholder.startswith(("__", "$(")):
        return [placeholder, placeholder[2:].removesuffix("__").removesuffix(")")]
    inner = placeholder.strip("$#%{}<> ")
    match = next(filter(None, (name.fullmatch(inner) for name in _NAMES)), None)
    return [placeholder, inner, *([match[1]] if match else [])]
