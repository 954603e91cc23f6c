"""The service's own fields that start a deployment, in the shape that UpdateService takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.model.diff import without_empties
from steady_ecs.model.service import ServiceView, alternate_group

Settings = Mapping[str, Any]

# What UpdateService needs in order to clear each field.
_CLEARED: dict[str, Any] = {
    "capacityProviderStrategy": [],
    "loadBalancers": [],
    "networkConfiguration": None,
    "platformVersion": "LATEST",
    "serviceConnectConfiguration": {"enabled": False},
    "serviceRegistries": [],
    "volumeConfigurations": [],
    "vpcLatticeConfigurations": [],
}
_SHOWN_ON_DEPLOYMENT = ("serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations")
# ECS fills these in when they are not given.
_DEFAULTED = ("capacityProviderStrategy", "networkConfiguration", "platformVersion")


def settings_of(service: ServiceView) -> dict[str, Any]:
    on_deployment = service.primary.described if service.primary else {}
    found = {
        key: (on_deployment if key in _SHOWN_ON_DEPLOYMENT else service.described).get(key)
        for key in _CLEARED
    }
    return {key: value for key, value in found.items() if value}


def changed_settings(live: Settings, wanted: Settings, applied: Settings) -> dict[str, Any]:
    """What to send so that the service has `wanted`.

    ECS adds defaults to what it is given, so a key that only `live` has counts as a change only if we sent
    it ourselves, in `applied`.
    """
    if wanted.get("loadBalancers"):
        wanted = {
            **wanted,
            "loadBalancers": [_in_live_order(found, live) for found in wanted["loadBalancers"]],
        }
    changes = {}
    for key, cleared in _CLEARED.items():
        have, want, sent = (without_empties(side.get(key)) or None for side in (live, wanted, applied))
        if want is not None:
            if not agrees(have, want, sent, key):
                changes[key] = wanted[key]
        elif have not in (None, cleared) and cleared is not None and (sent or key not in _DEFAULTED):
            changes[key] = cleared
    return changes


def restoring(before: Settings, changes: Settings) -> dict[str, Any]:
    """What to send to undo `changes`."""
    values = {key: before.get(key, _CLEARED[key]) for key in changes}
    return {key: value for key, value in values.items() if value is not None}


def _in_live_order(balancer: Mapping[str, Any], live: Settings) -> Mapping[str, Any]:
    """`balancer`, with its two target groups in the order that ECS has: a blue/green deployment swaps them."""
    first, second = balancer.get("targetGroupArn"), alternate_group(balancer)
    pairs = {(found.get("targetGroupArn"), alternate_group(found)) for found in live.get("loadBalancers", [])}
    if not second or (second, first) not in pairs:
        return balancer
    advanced = {**balancer["advancedConfiguration"], "alternateTargetGroupArn": first}
    return {**balancer, "targetGroupArn": second, "advancedConfiguration": advanced}


def agrees(have: Any, want: Any, sent: Any, key: str) -> bool:
    """Whether the live value, `have`, satisfies `want`. `sent` is what the last rollout asked for."""
    if isinstance(want, dict) and isinstance(have, dict):
        sent = sent if isinstance(sent, dict) else {}
        dropped = any(have[name] for name in (sent.keys() - want.keys()) & have.keys())
        return not dropped and all(agrees(have.get(name), want[name], sent.get(name), name) for name in want)
    if isinstance(want, list) and isinstance(have, list):
        earlier = sent if isinstance(sent, list) and len(sent) == len(want) else [None] * len(want)
        return len(have) == len(want) and all(
            any(agrees(candidate, item, old, key) for candidate in have)
            for item, old in zip(want, earlier, strict=True)
        )
    if (
        key == "namespace"
        and isinstance(have, str)
        and have.startswith("arn:")
        and not want.startswith("arn:")
    ):
        return sent in (None, want)  # ECS may answer a name with its ARN.
    if key == "platformVersion" and want == "LATEST":
        return have == want or sent in (None, want)
    if key.endswith("TimeoutSeconds"):
        return bool(have == want)  # 0 turns a timeout off, which is not its default.
    return bool(have == want or (have is None and want in (0, "DISABLED")))
