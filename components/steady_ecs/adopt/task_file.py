"""Task definition files, as people and tools save them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from steady_ecs.adopt.placeholders import PLACEHOLDER, Unquoted
from steady_ecs.aws.shapes import shape_named
from steady_ecs.errors import InputError
from steady_ecs.model.revision import Definition
from steady_ecs.text import printable, suggest

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 16

# Stands for an Output while the file is converted. No file can hold a lone surrogate.
OUTPUT_MARK = "\ud800"

_TOKEN = re.compile(
    rf'"(?:[^"\\]|\\.)*+"?|(?P<placeholder>{PLACEHOLDER.pattern})|(?P<constant>NaN|-?Infinity)|[][{{}}]',
    re.DOTALL,
)
# ecspresso renders a file before it parses it, so a function's arguments may be in bare double quotes.
_QUOTED_CALL = re.compile(r'\{\{ ?(?:must_env|env|tfstate|ssm)(?: "[^"\\\n]{0,200}"){1,3}(?= ?(?:\}\}|\|))')
_DESCRIBE = "load what `aws ecs describe-task-definition --task-definition FAMILY` prints"
# CloudFormation's names that differ from the API's by more than case.
_CLOUDFORMATION_NAMES = {"proxyconfigurationproperties": "properties"}
_WHOLE_NUMBER = re.compile(r"\s*(-?\d{1,18})(\.0*)?\s*", re.ASCII)
_EXPECTED = {"boolean": "true or false", "list": "a list", "map": "an object", "structure": "an object"}


def read_document(path: Path) -> dict[str, Any]:
    """The file's task definition, unwrapped and without read-only fields. Numbers are kept as their text."""
    document = _parse(_QUOTED_CALL.sub(lambda call: call[0].replace('"', "`"), _text(path)))
    if isinstance(document, list):  # As Terraform's container_definitions takes it.
        return {"containerDefinitions": document}
    if not isinstance(document, dict):
        raise InputError("is not a task definition: it holds neither an object nor a list of containers.")
    if document.keys() & {"Resources", "Properties"}:
        raise InputError(
            f"is a CloudFormation template, which only CloudFormation can resolve. Instead, {_DESCRIBE}."
        )
    if "taskDefinition" in document:
        document = _unwrapped(document)
    accepted = shape_named("RegisterTaskDefinitionRequest").members
    read_only = {name.lower() for name in shape_named("TaskDefinition").members if name not in accepted}
    return {key: value for key, value in document.items() if key.lower() not in read_only}


def read_value(text: str) -> Any:
    """The value of an unquoted placeholder: what it says as JSON, or else the text itself."""
    try:
        return _parse(text, placeholders=False)
    except InputError:
        return text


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


def _parse(text: str, *, placeholders: bool = True) -> Any:
    if not text.strip():
        raise InputError("is empty. If a command wrote it, that command may have failed.")
    constants: list[Unquoted | float] = []
    plain = "".join(_as_plain_json(text, constants))
    pending = iter(constants)
    try:
        parsed = json.loads(
            plain if placeholders else text,
            object_pairs_hook=tuple,
            parse_int=str,
            parse_float=str,
            parse_constant=lambda _: next(pending),
        )
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno}: {error.msg}. It must be JSON, without comments or "
            f"trailing commas. For YAML, Jsonnet or a template with conditions or loops, {_DESCRIBE}."
        ) from None
    return _objects(parsed, "")


def _as_plain_json(text: str, constants: list[Unquoted | float]) -> Iterator[str]:
    """The text in pieces, with NaN in place of each unquoted placeholder. Refuses deep nesting.

    The parser asks for the value of each NaN in turn, and `constants` collects the answers.
    """
    depth = end = 0
    for token in _TOKEN.finditer(text):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
        if depth > MAX_DEPTH:
            raise InputError(f"is nested more than {MAX_DEPTH} levels deep, which no task definition is.")
        if token["constant"]:
            constants.append(float(token[0]))
        elif token["placeholder"]:
            constants.append(Unquoted(token[0]))
            yield text[end : token.start()] + "NaN".ljust(len(token[0]))  # Padded, to keep errors' columns.
            end = token.end()
    yield text[end:]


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
            f"expected an object. If this file is a service's, {_DESCRIBE}.", path="taskDefinition"
        )
    if strays := document.keys() - {"taskDefinition", "tags", "ResponseMetadata"}:
        raise InputError(
            "is beside taskDefinition, where only tags may be. Move it inside, or remove it.",
            path=_at("", min(strays)),
        )
    if document.get("tags") and inner.get("tags"):
        raise InputError("are both inside taskDefinition and beside it. Keep one list.", path="tags")
    return inner | ({"tags": document["tags"]} if document.get("tags") else {})


def _typed(value: Any, shape: Any, path: str) -> Any:
    kind = shape.type_name
    if kind == "list" and isinstance(value, list):
        given = [(index, item) for index, item in enumerate(value) if item is not None]
        return [_typed(item, shape.member, f"{path}[{index}]") for index, item in given]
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
    if isinstance(value, str) and OUTPUT_MARK in value:
        raise InputError("only text can come from an Output. Give a plain value.", path=path)
    if isinstance(value, dict) and any(key == "Ref" or key.startswith("Fn::") for key in value):
        raise InputError(f"is a CloudFormation function. Write its value, or {_DESCRIBE}.", path=path)
    # The value is not shown: it may be a secret.
    raise InputError(
        f"expected {_EXPECTED.get(kind, 'text' if kind == 'string' else 'a whole number')}.", path=path
    )


def _structure(value: Mapping[str, Any], shape: Any, path: str) -> dict[str, Any]:
    # Terraform reads keys in any case, and CloudFormation capitalises them.
    members = {name.lower(): name for name in shape.members}
    result: dict[str, Any] = {}
    for key, item in value.items():
        name = members.get(_CLOUDFORMATION_NAMES.get(key.lower(), key.lower()))
        if name is None:
            raise InputError(_unknown_field(key, shape), path=_at(path, key))
        if name in result:
            raise InputError("is given twice. Keep one.", path=_at(path, key))
        # A template that has no value for a number or a list leaves an empty string.
        if item is not None and (item != "" or shape.members[name].type_name == "string"):
            result[name] = _typed(item, shape.members[name], _at(path, key))
    return result


def _unknown_field(key: str, shape: Any) -> str:
    if shape.name == "ContainerDefinition" and key in shape_named("RegisterTaskDefinitionRequest").members:
        return "is a field of the task, and Terraform ignores it in a container. Remove it, or move it to the task."
    return f"ECS has no such field. {suggest(key, shape.members)} If ECS has just gained it, upgrade boto3."


def _at(path: str, key: str) -> str:
    return printable(f"{path}.{key[:100]}" if path else key[:100])
