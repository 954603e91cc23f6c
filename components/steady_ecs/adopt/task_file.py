"""Task definition files, as people and tools save them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steady_ecs.adopt.placeholders import PLACEHOLDER
from steady_ecs.aws.shapes import shape_named
from steady_ecs.errors import InputError
from steady_ecs.model.revision import Definition
from steady_ecs.text import printable, shown, suggest

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 16

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]', re.DOTALL)
_WHOLE_NUMBER = re.compile(r"\s*(-?\d{1,18})(\.0*)?\s*", re.ASCII)
_EXPECTED = {"boolean": "true or false", "list": "a list", "map": "an object", "structure": "an object"}


def read_document(path: Path) -> dict[str, Any]:
    """The file's task definition, unwrapped and without read-only fields. Numbers are kept as their text."""
    document = _parse(_text(path))
    if isinstance(document, list):  # As Terraform's container_definitions takes it.
        return {"containerDefinitions": document}
    if not isinstance(document, dict):
        raise InputError("is not a task definition: it holds neither an object nor a list of containers.")
    if "taskDefinition" in document:
        document = _unwrapped(document)
    accepted = shape_named("RegisterTaskDefinitionRequest").members
    read_only = shape_named("TaskDefinition").members.keys() - accepted.keys()
    return {key: value for key, value in document.items() if key not in read_only}


def as_request(document: Mapping[str, Any]) -> Definition:
    """As RegisterTaskDefinition takes it: without nulls, and with each value of the type that ECS expects."""
    return dict(_typed(document, shape_named("RegisterTaskDefinitionRequest"), ""))


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Looked in {path.absolute().parent}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES} bytes. ECS allows a task definition 65536.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is neither UTF-8 nor UTF-16. Save the file as UTF-8.") from None


def _parse(text: str) -> Any:
    if not text.strip():
        raise InputError("is empty. If a command wrote it, that command may have failed.")
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
        if depth > MAX_DEPTH:
            raise InputError(f"is nested more than {MAX_DEPTH} levels deep, which no task definition is.")
    try:
        return _objects(json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str), "")
    except json.JSONDecodeError as error:
        found = PLACEHOLDER.match(text, error.pos) or PLACEHOLDER.match(text, max(error.pos - 1, 0))
        advice = (
            f"Put the placeholder {shown(found[0])} in quotes; a number may be a string."
            if found
            else "It must be plain JSON, without comments or trailing commas."
        )
        raise InputError(f"line {error.lineno}, column {error.colno}: {error.msg}. {advice}") from None


def _objects(value: Any, path: str) -> Any:
    """The parser gave each object as a tuple of pairs, so that a repeated key can be named with its path."""
    if isinstance(value, list):
        return [_objects(item, f"{path}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise InputError("holds half of a UTF-16 surrogate pair, which is no character.", path=path)
    if not isinstance(value, tuple):
        return value
    result: dict[str, Any] = {}
    for key, item in value:
        if _objects(key, path) in result:
            raise InputError("is given twice. Keep one.", path=_at(path, key))
        result[key] = _objects(item, _at(path, key))
    return result


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    inner = document["taskDefinition"]
    if not isinstance(inner, dict):
        raise InputError(
            "expected an object, as `aws ecs describe-task-definition` prints.", path="taskDefinition"
        )
    for key in sorted(document.keys() - {"taskDefinition", "tags", "ResponseMetadata"}):
        raise InputError(
            "is beside taskDefinition, where only tags may be. Move it inside.", path=printable(key)
        )
    if document.get("tags") and inner.get("tags"):
        raise InputError("are both inside taskDefinition and beside it. Keep one list.", path="tags")
    return inner | ({"tags": document["tags"]} if document.get("tags") else {})


def _typed(value: Any, shape: Any, path: str) -> Any:
    kind = shape.type_name
    if kind == "list" and isinstance(value, list):
        return [_typed(item, shape.member, f"{path}[{index}]") for index, item in enumerate(value)]
    if kind == "map" and isinstance(value, dict):
        return {k: _typed(item, shape.value, _at(path, k)) for k, item in value.items() if item is not None}
    if kind == "structure" and isinstance(value, dict):
        return _structure(value, shape, path)
    if kind == "string" and isinstance(value, str | bool):
        return value if isinstance(value, str) else json.dumps(value)
    if kind == "boolean" and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if kind in ("integer", "long") and isinstance(value, str) and (match := _WHOLE_NUMBER.fullmatch(value)):
        return int(match[1])
    # The value is not shown: it may be a secret.
    raise InputError(
        f"expected {_EXPECTED.get(kind, 'text' if kind == 'string' else 'a whole number')}.", path=path
    )


def _structure(value: Mapping[str, Any], shape: Any, path: str) -> dict[str, Any]:
    # Terraform reads keys in any case, and CloudFormation capitalises them.
    members = {name.lower(): name for name in shape.members}
    result: dict[str, Any] = {}
    for key, item in value.items():
        name = members.get(key.lower())
        if name is None:
            raise InputError(f"ECS has no such field. {suggest(key, shape.members)}", path=_at(path, key))
        if name in result:
            raise InputError("is given twice. Keep one.", path=_at(path, key))
        if item is not None:
            result[name] = _typed(item, shape.members[name], _at(path, key))
    return result


def _at(path: str, key: str) -> str:
    return printable(f"{path}.{key[:100]}" if path else key[:100])
