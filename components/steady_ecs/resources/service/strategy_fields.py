"""Turns pulumi-aws's `deployment_configuration` and `alarms` into the form that ECS takes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.shapes import in_api_shape, squashed
from steady_ecs.errors import InputError


def strategy_in_api_shape(configuration: Any, alarms: Any, path: str = "strategy") -> dict[str, Any]:
    """`path` names the argument that they came from."""
    if not isinstance(configuration or {}, Mapping):
        raise InputError("expected a dictionary.", path="service_args.deployment_configuration")
    given = _from_text({**(configuration or {}), "alarms": alarms or None}, "", path)
    return in_api_shape(given, "DeploymentConfiguration", path=path)


def _from_text(value: Any, key: str, path: str) -> Any:
    """pulumi-aws has minutes and a hook's details as text."""
    if key == "hookdetails":
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            raise InputError(
                "a hook's hook_details is not valid JSON.", path=f"{path}.lifecycle_hooks"
            ) from None
    if isinstance(value, Mapping):
        return {name: _from_text(item, squashed(str(name)), path) for name, item in value.items()}
    if isinstance(value, list):
        return [_from_text(item, "", path) for item in value]
    return int(value) if key.endswith("inminutes") and isinstance(value, str) and value.isdecimal() else value
