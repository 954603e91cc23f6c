"""Finds values that look like secrets, so that a generated program reads them from Pulumi config."""

from __future__ import annotations

import json
import re
import shlex
from typing import Any

from steady_ecs.adopt.codegen import Call

# Names are matched in snake_case.
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|token(?!iz)|credential|(api|access|private)_?key|licen[cs]e|connection_?string"
    r"|(^|_)(pass|pwd|pw|key|auth|authorization|salt|dsn|webhook|pat|private$)(_|$)"
)
# A setting about a secret, such as TOKEN_TTL, or a key that opens nothing, such as Fluent Bit's log_key.
_HARMLESS_NAME = re.compile(
    r"_(file|dir|names?|arn|region|host|port|domain|ttl|timeout|expiry|expiration|expires_in|lifetime|ms|seconds"
    r"|minutes|hours|days|length|size|limit|count|rounds|type|mode|method|scheme|provider|backend|driver|format"
    r"|prefix|delimiters|issuer|audience|algorithm|enabled|required|version|client_id|pool_id)$"
    r"|(^|_)(max|min|num)_([a-z]+_)?tokens$"
    r"|(^|_)(log|message|time|timestamp|date|tag|id|level|severity|partition|sort|cache|object|public|publishable"
    r"|kms)_key(_id)?$"
)
# A URL, an endpoint or a path is harmless, unless knowing it is what grants access, as with a webhook.
_ADDRESS_NAME = re.compile(r"(?!.*(webhook|secret_(ur[il]|path)$|dsn|sas_|signed)).*_(ur[il]|endpoint|path)")
_HARMLESS_VALUE = re.compile(
    r"(?i:|true|false|on|off|yes|no|none|null|enabled|disabled|required|optional|accept|[01yn])"
    r"|\$\{\w+\}|\$\([^()]*\)|/(run|etc|var|opt|mnt|home|app|tmp|usr)(/[\w.-]+)*"
)
_ARN = re.compile(r"arn:aws[\w-]*:[\w-]+:[\w-]*:\d*:[\w:/+=.@*!-]+")
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:(?!\$\{\w+\}@|\$[A-Z_]+@)[^/\s]+@|://[0-9a-f]{20,}@|-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\b(AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.[\w-]{10,}\."
    r"|\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|sk-)[\w-]{16,}"
    r"|hooks\.slack\.com/services/|/api/webhooks/\d|/receiver/v1/http/\w|[?&](key|sig|code)=[\w%-]{16,}"
    r"|(?i:bearer [\w.-]{8,}|authorization:? \w+ [\w+/=.-]{8,}|-(api-?key|license-key|token):? [\w.-]{16,})"
)
_ASSIGNMENT = re.compile(
    r"(?:passw(?:or)?d|pwd|secret|token|(?:api|access|account|secret)[_-]?key)\"?\s?[=:]\s?[\"']?([^\s$\"'][^\s\"',;&]*)",
    re.IGNORECASE,
)
# Users choose the keys of these maps, so a key can tell that its value is a secret.
_FREE_FORM = frozenset({"dockerLabels", "driverOpts", "labels", "options"})
_SECRET_FLAG = re.compile(r"--?[\w-]*(password|passwd|requirepass|secret|token|api-?key)", re.IGNORECASE)
# These fields name things. The program needs them as plain text.
_NEVER_SECRET = frozenset({"family", "image", "name", "valueFrom", "taskRoleArn", "executionRoleArn"})


class Secrets:
    """Replaces secrets with reads of config. `commands` copy each from ECS to the config without showing it."""

    def __init__(self, prefix: str, cli_options: list[str]) -> None:
        self.commands: dict[str, str] = {}
        self._prefix = prefix
        self._cli_options = cli_options

    def hide(self, value: Any, source: list[str], query: str, label: str = "", name: str = "") -> Any:
        """`value` with its secrets replaced.

        `aws ecs` prints it when given the arguments `source` and the JMESPath `query`. `label` becomes part of
        its config key. `name` is the variable, label or option that holds it, if any.
        """
        if isinstance(value, str):
            return self._from_config(source, query, label) if _is_secret(name, value) else value
        if isinstance(value, list):
            return [self._hide_item(value, index, source, query, label) for index in range(len(value))]
        if not isinstance(value, dict):
            return value
        result = dict(value)
        free_form = name in _FREE_FORM
        for key, item in value.items():
            where = f"{query}.{_quoted(key) if free_form else key}"
            if key == "value":
                result[key] = self.hide(item, source, where, label, value.get("name", ""))
            elif free_form:
                result[key] = self.hide(item, source, where, f"{label}-{key}", key)
            elif key not in _NEVER_SECRET:
                part = f"{label}-{key}" if key in ("command", "entryPoint") else label
                result[key] = self.hide(item, source, where, part, key if key in _FREE_FORM else "")
        return result

    def _hide_item(self, items: list[Any], index: int, source: list[str], query: str, label: str) -> Any:
        item = items[index]
        if isinstance(item, dict) and "name" in item:  # ECS does not keep the order of variables.
            literal = _quoted(item["name"])
            return self.hide(item, source, f"({query}[?name==`{literal}`] | [-1])", f"{label}-{item['name']}")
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
    """A JSON string without backticks, which end a JMESPath literal, or #, which starts a CI command."""
    return json.dumps(text).replace("`", r"\u0060").replace("#", r"\u0023")


def _is_secret(name: str, value: str) -> bool:
    text = _ARN.sub("", value)  # An ARN only points at a secret.
    if _SECRET_VALUE.search(text) or not all(map(_HARMLESS_VALUE.fullmatch, _ASSIGNMENT.findall(text))):
        return True
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    harmless_name = _HARMLESS_NAME.search(words) or _ADDRESS_NAME.fullmatch(words)
    return bool(_SECRET_NAME.search(words)) and not (
        harmless_name or _HARMLESS_VALUE.fullmatch(text.strip(", "))
    )
