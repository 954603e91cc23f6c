"""Turns each way of naming a secret into the `valueFrom` that ECS reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.pulumi_sdk import is_mocked
from steady_ecs.resources.base.account import Account
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mocks import MOCK_ACCOUNT, MOCK_REGION
from steady_ecs.text import shown

_NOT_LOCATIONS = ("key", "kms_key", "name")
_PARAMETER = re.compile(r"[\w./-]+(:[\w.-]+)?", re.ASCII)


def value_from(checker: Checker, account: Account, secret: Any, path: str) -> Input[str]:
    return checker.when_known(_value_from, account, without_passwords(checker, secret, path), path)


def without_passwords(checker: Checker, source: Any, path: str) -> Any:
    """`source` says where secrets are stored. It is refused if it holds a Pulumi secret that is not an ARN.

    A password can pass for a parameter's name, and would then be written to the task definition and to a policy.
    """
    if isinstance(source, Mapping):
        return {
            key: one if key in _NOT_LOCATIONS else without_passwords(checker, one, f"{path}.{key}")
            for key, one in source.items()
        }
    if isinstance(source, list):
        return [without_passwords(checker, one, f"{path}[{index}]") for index, one in enumerate(source)]
    problem = (
        "is a Pulumi secret, but must say where a secret is stored. Store the value in Secrets Manager "
        "or Parameter Store, and give its ARN. If this is a name, wrap it in pulumi.Output.unsecret."
    )
    return checker.unless_secret(source, problem, path, allows=_cannot_be_a_password)


def _cannot_be_a_password(value: Any) -> bool:
    return not isinstance(value, str) or Arn.parse(value) is not None


def checked_source(reference: str, path: str) -> str:
    """`reference`, if it is the ARN of a secret or a parameter, or a parameter's name."""
    return _checked(reference, ("ssm", "secretsmanager"), path)


def _value_from(account: Account, secret: str | Mapping[str, str], path: str) -> str:
    if isinstance(secret, str):
        return checked_source(secret, path)
    if ("ssm" in secret) == ("secrets_manager" in secret):
        raise InputError("give one of ssm and secrets_manager.", path=path)
    if "ssm" in secret:
        if "key" in secret:
            raise InputError(
                "only Secrets Manager can pick a key out of JSON. Leave it out.", path=f"{path}.key"
            )
        return _checked(secret["ssm"], ("ssm",), path)
    name = secret["secrets_manager"]
    arn = (
        _checked(name, ("secretsmanager",), path)
        if name.startswith("arn:")
        else _look_up(account, name, path)
    )
    return f"{arn}:{secret['key']}::" if "key" in secret else arn


def _checked(reference: str, services: tuple[str, ...], path: str) -> str:
    if arn := Arn.parse(reference):
        if arn.service in services:
            return reference
    elif "ssm" in services and _PARAMETER.fullmatch(reference):
        return reference
    # The error does not quote the value, because the usual mistake is to give the password itself.
    raise InputError(
        "is neither a secret's ARN nor an SSM parameter's name. Name the secret, not its value.", path=path
    )


def _look_up(account: Account, name: str, path: str) -> str:
    """Ask for a secret's ARN. One built from the name would lack its random suffix, and may match no secret."""
    try:
        found = aws.secretsmanager.get_secret(name=name, opts=pulumi.InvokeOptions(provider=account.provider))
    except Exception as error:  # An invoke raises nothing narrower.
        raise InputError(
            f"secret {shown(name)} could not be found. If this stack creates it, give its ARN. {error}",
            path=path,
        ) from None
    if not found.arn and is_mocked():
        return f"arn:aws:secretsmanager:{MOCK_REGION}:{MOCK_ACCOUNT}:secret:{name}"
    return found.arn


def check_kms_key(key: str, path: str) -> str:
    """IAM takes neither an id nor an alias for a key, and an alias's ARN would grant nothing."""
    arn = Arn.parse(key)
    if key != "*" and not (arn and arn.service == "kms" and arn.resource.startswith("key/")):
        raise InputError(f"{shown(key)} is not a key's ARN. Give the ARN that ends in key/<id>.", path=path)
    return key
