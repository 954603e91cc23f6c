"""What AWS's APIs have in common: errors, pages, batches and tags."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def json_response(body: object, status: int = 200) -> Response:
    return Response(status, {"Content-Type": "application/x-amz-json-1.1"}, json.dumps(body).encode())


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400, **details: object) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status, self.details = code, message, status, details


def invalid(message: str) -> AwsError:
    return AwsError("InvalidParameterException", message)


def present(**fields: Any) -> Json:
    """AWS leaves out what has no value."""
    return {name: value for name, value in fields.items() if value is not None}


def pick(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if name in source}


def page(key: str, items: Sequence[Any], params: Json, default: int, most: int = 100) -> Json:
    size, token = params.get("maxResults", default), params.get("nextToken") or "0"
    if not 1 <= size <= most:
        raise invalid(f"maxResults must be between 1 and {most}.")
    if not token.isdigit():
        raise invalid("Invalid nextToken.")
    end = int(token) + size
    return {key: list(items[int(token) : end]), **present(nextToken=str(end) if end < len(items) else None)}


def batch(params: Json, key: str, most: int) -> list[Any]:
    items: list[Any] = params.get(key) or []
    if not items:
        raise invalid(f"{key[0].upper()}{key[1:]} cannot be empty.")
    if len(items) > most:
        raise invalid(f"{key} can have at most {most} items.")
    return items
