"""Finds values that look like secrets, so that a generated program reads them from Pulumi config."""

from __future__ import annotations

import json
import re
import shlex
from typing import Any

from steady_ecs.adopt.codegen import Call

_NAME = re.compile(
    r"secret|passw|passphrase|token|credential|private|api_?key|access_?key|licen[cs]e|connection_?string"
    r"|(^|_)(pass|pwd|pw|key|auth|authorization|salt|dsn|webhook|pat)(_|$)"
)
_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s]+@|-----BEGIN [A-Z ]*PRIVATE KEY|\b(AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.[\w-]{10,}\."
    r"|\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|sk-)[\w-]{16,}|hooks\.slack\.com/services/"
    r"|(?i:(passw(or)?d|pwd|secret|token|api[_-]?key)\"?\s?[=:]\s?\"?[^\s$\"]|bearer [\w.-]{8,})"
)
_POINTS_ELSEWHERE = re.compile(r"|true|false|arn:[\w-]+:\S+", re.IGNORECASE)
# Users choose the keys of these maps, and the names in these lists.
_FREE_FORM = frozenset({"dockerLabels", "driverOpts", "labels", "options"})
_SECRET_FLAG = re.compile(r"--?[\w-]*(password|passwd|requirepass|secret|token|api-?key)", re.IGNORECASE)
_NEVER = frozenset({"family", "image", "name", "valueFrom", "taskRoleArn", "executionRoleArn"})


class Secrets:
    """`commands` copy each value from ECS into the stack's config, without showing it."""

    def __init__(self, prefix: str, cli_options: list[str]) -> None:
        self.commands: dict[str, str] = {}
        self._prefix = prefix
        self._cli_options = cli_options

    def hide(self, value: Any, source: list[str], query: str, label: str = "", name: str = "") -> Any:
        """`value` is what `aws ecs` prints, given `source`, for `query`. `name` is a user's name for it."""
        if isinstance(value, str):
            return self._from_config(source, query, label) if _is_secret(name, value) else value
        if isinstance(value, list):
            return [self._hide_item(value, index, source, query, label) for index in range(len(value))]
        if not isinstance(value, dict):
            return value
        result = dict(value)
        free_form = name in _FREE_FORM
        for key in value if free_form else [key for key in value if key not in _NEVER]:
            where = f"{query}.{_quoted(key) if free_form else key}"
            if key == "value":
                result[key] = self.hide(value[key], source, where, label, value.get("name", ""))
            else:
                part = f"{label}-{key}" if free_form or key in ("command", "entryPoint") else label
                result[key] = self.hide(
                    value[key], source, where, part, key if free_form or key in _FREE_FORM else ""
                )
        return result

    def _hide_item(self, items: list[Any], index: int, source: list[str], query: str, label: str) -> Any:
        item = items[index]
        if isinstance(item, dict) and "name" in item:  # ECS does not keep the order of variables.
            literal = _quoted(item["name"])
            return self.hide(item, source, f"({query}[?name==`{literal}`] | [0])", f"{label}-{item['name']}")
        previous = items[index - 1] if index else None
        flag = previous if isinstance(previous, str) and _SECRET_FLAG.fullmatch(previous) else ""
        return self.hide(item, source, f"{query}[{index}]", label, flag and "password")

    def _from_config(self, source: list[str], query: str, label: str) -> Call:
        key = stem = re.sub(r"[^A-Za-z0-9_]+", "-", f"{self._prefix}{label}").strip("-")[:100] or "secret"
        number = 1
        while key in self.commands:
            number += 1
            key = f"{stem}-{number}"
        read = shlex.join(["aws", "ecs", *source, *self._cli_options, "--query", query, "--output", "text"])
        self.commands[key] = f"{read} | pulumi config set --secret {key}"
        return Call("config.require_secret", key)


def _quoted(text: str) -> str:
    """For JMESPath, where a backtick ends a literal, and for CI runners, which obey a doubled #."""
    return json.dumps(text).replace("`", r"\u0060").replace("#", r"\u0023")


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return not _POINTS_ELSEWHERE.fullmatch(value) and bool(_VALUE.search(value) or _NAME.search(words))
