"""The inputs of a Service's LastRun and Rollout, as Pulumi state stores them. Never rename a key.

`Service` builds them here from values that may still be Outputs, and the providers parse them here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Self

from steady_ecs.errors import RefusedError
from steady_ecs.model.capacity_providers import DeclaredCapacity
from steady_ecs.model.settings import Settings
from steady_ecs.providers.host import plain
from steady_ecs.rollout.options import RolloutOptions


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    owner: str
    """The URN of the Service."""
    connection: str
    account: str
    cluster: str
    service_name: str
    owner_tag: str = ""
    desired_count: int | None = None
    stops_first: bool | None = None
    """The code accepts downtime."""

    @classmethod
    def build(cls, **values: Any) -> dict[str, Any]:
        """Raises TypeError for a key that is unknown or missing."""
        return {key: value for key, value in vars(cls(**values)).items() if value is not None}

    @classmethod
    def parse(cls, props: Mapping[str, Any]) -> Self:
        # With --continue-on-error, the output of a resource that has failed is left out.
        for name in (one.name for one in fields(cls) if one.default is one.default_factory is MISSING):
            if name not in props:
                raise RefusedError(
                    f"The service's {name} has no value, because a resource that it needs has failed."
                )
        return cls(**{one.name: plain(props[one.name]) for one in fields(cls) if one.name in props})


@dataclass(frozen=True, kw_only=True)
class LastRunInputs(_Inputs):
    family: str
    most_alternates: int | None = None
    """How many alternate target groups the code still declares."""
    capacity: DeclaredCapacity | None = None
    application: str | None = None
    starts_first: bool | None = None
    is_imported: bool | None = None
    lingering: list[str] | None = None
    """The service's fields that must be reset if the code drops them."""
    named_after: str | None = None
    """The component's name, if a DNS name is made from it."""
    makes_log_group: bool | None = None
    targets: Mapping[str, str] | None = None
    """For each route, a hash of the arguments whose change interrupts its requests."""
    containers: list[str] | None = None
    """The containers' names. This field and all that follow are never stored."""
    takes_over: bool | None = None
    """The service was an `aws.ecs.Service` of this stack."""
    is_protected: bool | None = None
    other_services: str | None = None
    images: Mapping[str, list[str]] | None = None
    """Each container's mode and image. This field and `other_services` are for the checks of a rename."""
    log_group: str | None = None
    """The default group's name, if the code asks for that group."""
    caller: str | None = None
    """The ARN as which an explicit AWS provider calls AWS."""
    preview: bool | None = None
    """Whether the run is a preview, which Pulumi does not tell a provider."""
    followed: list[str] | None = None
    """In a preview, the images whose tags will be resolved."""

    NOT_STORED = (
        "containers",
        "takes_over",
        "is_protected",
        "other_services",
        "images",
        "log_group",
        "caller",
        "preview",
        "followed",
    )


@dataclass(frozen=True, kw_only=True)
class RolloutInputs(_Inputs):
    service_arn: str
    template: str
    start_count: int
    settings: Settings = field(default_factory=dict)
    first_revision: str | None = None
    autoscaled: bool | None = None
    logins: Mapping[str, Mapping[str, str]] | None = None
    draft: str | None = None
    """In a preview, a `Draft` as secret text. It is never stored."""
    members: str | None = None
    """The application's other members, as secret text. It is never stored."""

    @classmethod
    def with_options(cls, arguments: Mapping[str, Any], **values: Any) -> dict[str, Any]:
        """`build`, and the rollout's options among the Service's `arguments`."""
        defaults = vars(RolloutOptions())
        options = {name: arguments.get(name, defaults[name]) for name in RolloutOptions.argument_names()}
        return cls.build(**values) | {name: value for name, value in options.items() if value is not None}
