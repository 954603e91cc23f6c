"""Users' dictionaries, put into the shapes of the ECS API and checked against botocore's model of it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import botocore.session

from steady_ecs.aws.unknown_fields import UPGRADE_BOTO3
from steady_ecs.errors import InputError
from steady_ecs.text import shown, suggest

# Where pulumi-aws differs from the API by more than case, underscores or a plural.
_OTHER_NAMES = {
    "clientalias": "clientaliases",
    "elbname": "loadbalancername",
    "issuercertauthority": "issuercertificateauthority",
    "sizeingb": "sizeingib",
    "capacityproviderstrategies": "capacityproviderstrategy",
}
_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "boolean": ((bool,), "true or false"),
    "double": ((int, float), "a number"),
    "integer": ((int,), "a whole number"),
    "long": ((int,), "a whole number"),
    "string": ((str,), "a string"),
}


@functools.cache
def _model() -> Any:
    return botocore.session.get_session().get_service_model("ecs")


def shape_named(name: str) -> Any:
    return _model().shape_for(name)


def squashed(key: str) -> str:
    """A field's name in lower case and without separators, which is the same for all its spellings."""
    return key.replace("_", "").replace("-", "").lower()


def in_api_shape(value: Mapping[str, Any], shape_name: str, *, path: str) -> dict[str, Any]:
    """Keys may be spelt as the API or as pulumi-aws spells them. An unknown one is refused."""
    return dict(_convert(value, shape_named(shape_name), path, is_part=False))


def _convert(value: Any, shape: Any, path: str, *, is_part: bool = True) -> Any:
    if shape.type_name == "list":
        if isinstance(value, Mapping):
            value = [{"key": k, "value": v} for k, v in value.items()] if shape.name == "Tags" else [value]
        _expect(value, (list, tuple), "a list", path)
        return [_convert(item, shape.member, f"{path}[{index}]") for index, item in enumerate(value)]
    if shape.type_name == "map":
        _expect(value, (Mapping,), "a dictionary", path)
        return {key: _convert(item, shape.value, f"{path}.{key}") for key, item in value.items()}
    if shape.type_name == "structure" and not shape.is_document_type:
        _expect(value, (Mapping,), "a dictionary", path)
        given = {key: item for key, item in value.items() if item is not None}
        members = {key: _member(str(key), shape, path) for key in given}
        missing = set(shape.required_members) - set(members.values())
        if missing and is_part:
            raise InputError("is required.", path=f"{path}.{min(missing)}")
        return {
            name: _convert(given[key], shape.members[name], f"{path}.{key}") for key, name in members.items()
        }
    if isinstance(value, float) and value.is_integer():  # Pulumi has only one kind of number.
        value = int(value)
    if shape.type_name in _SCALARS:
        _expect(value, *_SCALARS[shape.type_name], path)
    choices = getattr(shape, "enum", None)
    # ECS takes some of these in any case, such as a port's "TCP".
    if choices and value and value.lower() not in map(str.lower, choices):
        raise InputError(f"expected one of {', '.join(map(repr, choices))}. {UPGRADE_BOTO3}", path=path)
    return value


def _member(key: str, shape: Any, path: str) -> str:
    members = {name.lower(): name for name in shape.members}
    plain = squashed(key)
    for spelling in (plain, f"{plain}s", _OTHER_NAMES.get(plain)):
        if spelling in members:
            return str(members[spelling])
    raise InputError(
        f"ECS has no field {shown(key)} here. {suggest(key, shape.members)} {UPGRADE_BOTO3}", path=path
    )


def _expect(value: Any, types: tuple[type, ...], expected: str, path: str) -> None:
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        if isinstance(value, int | float):
            found = shown(value)
        else:  # Only its type is named, because text may be a secret.
            found = "a string" if isinstance(value, str) else type(value).__name__
        raise InputError(f"expected {expected}, not {found}.", path=path)
