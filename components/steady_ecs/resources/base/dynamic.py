"""The dynamic resources. Their type tokens are in users' state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import pulumi
from pulumi import Output

from steady_ecs.providers.claim import ClaimProvider
from steady_ecs.providers.deletion import DeletionGuardProvider
from steady_ecs.providers.first_revision import FirstRevisionProvider
from steady_ecs.providers.host import FORMAT_VERSION, Provider
from steady_ecs.providers.image import ImageProvider
from steady_ecs.providers.last_run import LastRunProvider
from steady_ecs.providers.name_guard import NameGuardProvider
from steady_ecs.providers.replacement import ReplacementProvider
from steady_ecs.providers.rollout import RolloutProvider
from steady_ecs.providers.rule_targets import RuleTargetsProvider
from steady_ecs.providers.scaling_range import ScalingRangeProvider
from steady_ecs.pulumi_sdk import is_mocked
from steady_ecs.resources.base.scope import Scope

# The providers' outputs in a unit test. With an empty digest, an image stays as it was declared.
_UNDER_MOCKS = {"digest": "", "revision": "mock:1", "awaiting_image": False}


class _Dynamic(pulumi.dynamic.Resource):
    _provider_class: ClassVar[type[Provider]]
    _derived: ClassVar[tuple[str, ...]] = ()
    """The outputs that the provider adds to the inputs."""

    def __init__(self, name: str, inputs: Mapping[str, Any], opts: pulumi.ResourceOptions) -> None:
        # No provider runs under mocks, which usually return the inputs as the outputs.
        derived = {key: _UNDER_MOCKS.get(key) if is_mocked() else None for key in self._derived}
        props = {**derived, **inputs, "version": FORMAT_VERSION}
        super().__init__(self._provider_class(), name, props, opts)


class LastRun(_Dynamic, module="steady-ecs", name="LastRun"):
    _provider_class = LastRunProvider
    capacity_change: Output[Any]
    slot: Output[Any]
    as_before: Output[Any]
    keeps_log_group: Output[Any]


class ImageDigest(_Dynamic, module="steady-ecs", name="ImageDigest"):
    _provider_class = ImageProvider
    _derived = ("digest",)
    reference: Output[str]
    digest: Output[str]
    keeps_log_group: Output[Any]


class FirstRevision(_Dynamic, module="steady-ecs", name="FirstRevision"):
    _provider_class = FirstRevisionProvider
    _derived = ("revision",)
    revision: Output[str]


class Replacement(_Dynamic, module="steady-ecs", name="Replacement"):
    _provider_class = ReplacementProvider
    attempt: Output[Any]


class Rollout(_Dynamic, module="steady-ecs", name="Rollout"):
    _provider_class = RolloutProvider
    _derived = ("awaiting_image",)
    awaiting_image: Output[bool]


class DeletionGuard(_Dynamic, module="steady-ecs", name="DeletionGuard"):
    _provider_class = DeletionGuardProvider


class NameGuard(_Dynamic, module="steady-ecs", name="NameGuard"):
    _provider_class = NameGuardProvider


class Claim(_Dynamic, module="steady-ecs", name="Claim"):
    _provider_class = ClaimProvider


class _Setter(_Dynamic):
    """Writes a field when the code changes it. Its own resource must ignore the field, because AWS changes it too."""

    def __init__(self, scope: Scope, name: str, inputs: Mapping[str, Any]) -> None:
        shared = {"connection": scope.account.connection, "account": scope.account.id}
        super().__init__(name, {**shared, **inputs}, scope.options())


class RuleTargets(_Setter, module="steady-ecs", name="RuleTargets"):
    _provider_class = RuleTargetsProvider


class ScalingRange(_Setter, module="steady-ecs", name="ScalingRange"):
    _provider_class = ScalingRangeProvider
