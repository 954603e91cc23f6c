"""Inputs that pulumi-aws fills in: automatic names and its own defaults."""

import hashlib
import secrets
from typing import Any

from steady_ecs_sandbox.engine.bridge.catalog import Type
from steady_ecs_sandbox.engine.bridge.errors import InputError
from steady_ecs_sandbox.engine.bridge.values import DEFAULTS

_SUFFIX_LENGTH = 7
_DEFAULT_NAME_LIMIT = 255
_NAME_LIMITS = {
    **dict.fromkeys(["aws_lb", "aws_alb", "aws_lb_target_group", "aws_alb_target_group"], 32),
    "aws_iam_role": 64,
    "aws_lambda_function": 64,
    "aws_s3_bucket": 63,
    "aws_sqs_queue": 80,
}
# A DNS record's name is a domain, which nothing can make up.
_NAME_PROPERTIES = {"aws_s3_bucket": "bucket", "aws_route53_record": ""}
_LOWER_CASE_NAMES = {"aws_ecr_repository", "aws_s3_bucket"}
_DEFAULT_INPUTS = {
    "aws_security_group": {"description": "Managed by Pulumi"},
    "aws_route53_zone": {"comment": "Managed by Pulumi"},
}
# A new attachment is the same object in AWS as the old one, so deleting that last would remove both.
_ALWAYS_DELETED_FIRST = {f"aws_iam_{owner}_policy_attachment" for owner in ("role", "user", "group")}


def with_defaults(
    kind: Type, logical_name: str, olds: dict[str, Any], news: dict[str, Any], seed: bytes
) -> dict[str, Any]:
    given = {name: value for name, value in news.items() if value is not None and name != DEFAULTS}
    defaults = dict(_DEFAULT_INPUTS.get(kind.name, {}))
    key = _name_property(kind)
    if key and key not in given and f"{key}Prefix" not in given:
        kept = olds.get(key) if key in olds.get(DEFAULTS, [key]) else None
        defaults[key] = kept or _automatic_name(kind, key, logical_name, given, seed)
    return {**defaults, **given, DEFAULTS: sorted(defaults.keys() - given.keys())}


def deletes_before_replacing(kind: Type, inputs: dict[str, Any]) -> bool:
    """A name that the program chose cannot be held by two resources at once."""
    key = _name_property(kind)
    return kind.name in _ALWAYS_DELETED_FIRST or (key in inputs and key not in inputs.get(DEFAULTS, []))


def _name_property(kind: Type) -> str | None:
    field = kind.shape.properties.get(_NAME_PROPERTIES.get(kind.name, "name"))
    return field.name if field and field.is_input and field.shape.kind == "string" else None


def _automatic_name(kind: Type, key: str, logical_name: str, inputs: dict[str, Any], seed: bytes) -> str:
    suffix = hashlib.sha256(seed or secrets.token_bytes()).hexdigest()[:_SUFFIX_LENGTH]
    name = f"{logical_name}-{suffix}"
    if inputs.get("fifoQueue") is True or inputs.get("fifoTopic") is True:
        name += ".fifo"
    limit = _NAME_LIMITS.get(kind.name, _DEFAULT_NAME_LIMIT)
    if len(name) > limit:
        raise InputError(
            key,
            f"{logical_name + '-'!r} plus {_SUFFIX_LENGTH} random characters is longer than the maximum "
            f"length {limit}. Shorten the resource's name, or set {key}.",
        )
    return name.lower() if kind.name in _LOWER_CASE_NAMES else name
