"""Lets a user's unit test run under Pulumi's mocks, which often return nothing that AWS would have computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar, get_origin

import pulumi
from pulumi import UNKNOWN, Input, Output

from steady_ecs.model.identity import Arn
from steady_ecs.pulumi_sdk import is_mocked
from steady_ecs.resources.base.outputs import applied

T = TypeVar("T")

MOCK_ACCOUNT = "123456789012"
MOCK_REGION = "us-east-1"
MOCK_REGISTRY = f"{MOCK_ACCOUNT}.dkr.ecr.{MOCK_REGION}.amazonaws.com"
MOCK_REPOSITORIES = f"arn:aws:ecr:{MOCK_REGION}:{MOCK_ACCOUNT}:repository"
MOCK_DIGEST = "sha256:" + "0" * 64
MOCK_HOST = "mock.invalid"
MOCK_CHALLENGE = SimpleNamespace(
    resource_record_name=MOCK_HOST, resource_record_type="CNAME", resource_record_value=MOCK_HOST
)
"""What a certificate asks DNS to hold."""


def or_stand_in(value: Input[Any], stand_in: T | Output[T]) -> Output[T]:
    """`value`, or `stand_in` where a mock left it out.

    Without mocks, a value is missing only in a preview whose provider is not configured yet, so it is unknown.
    """
    missing: Any = stand_in if is_mocked() else UNKNOWN
    return applied(lambda known: missing if known is None else known, value)


def output_or_stand_in(output: Output[str], stand_in: Callable[..., str], *values: Any) -> Output[str]:
    """A public output, or `stand_in(*values)` where a mock left it out. Without mocks, this makes no Output."""
    if not is_mocked():
        return output
    return output.apply(lambda known: known or applied(stand_in, *values))


def arn_or_stand_in(
    arn: Output[str], here: Output[Arn], service: str, form: str, *names: Input[str]
) -> Output[str]:
    """The stand-in's last field is `form`, filled in with `names`."""

    def built(known: Arn, *parts: str) -> str:
        region = "" if service == "iam" else known.region
        return str(replace(known, service=service, region=region, resource=form.format(*parts)))

    return output_or_stand_in(arn, built, here, *names)


def with_stand_ins(result: Output[T], **stand_ins: Any) -> Output[T]:
    """A look-up's result, with these attributes where a mock left them out."""

    def fill(known: T) -> T:
        for name, stand_in in stand_ins.items():
            if getattr(known, name) is None:
                pulumi.set(known, name, stand_in)
        return known

    return result.apply(fill) if is_mocked() else result


def argument_or_stand_in(value: Any, types: Sequence[Any]) -> Any:
    """An argument's value. One such as `cluster.arn` is None if the mocks gave that resource no ARN."""
    if value is not None or not is_mocked():
        return value
    if str in types:
        return "mock"
    return ["mock-a", "mock-b"] if any(get_origin(each) is Sequence for each in types) else None
