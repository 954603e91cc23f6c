"""What the rules see of a resource, whichever provider or component declared it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from steady_ecs.model.image_ref import Reference
from steady_ecs_policies.values import UNKNOWN, Maybe, any_of, matches


@dataclass(eq=False, kw_only=True)
class Resource:
    noun: ClassVar[str]

    urn: str = ""
    name: str = ""
    """The name in the Pulumi program."""
    key: Maybe[str] = ""
    """The name in AWS by which resources find each other."""
    region: Maybe[str] = ""
    component: str = ""
    """Equal for the children of one `steady_ecs.Service`, and empty for all other resources."""
    made_by: str = ""
    """The steady-ecs component that made it, such as "Service". Advice then names that component's arguments."""
    ignored: frozenset[str] = frozenset()
    """The top-level properties in `ignore_changes`."""
    sources: frozenset[str] = frozenset()
    """The URNs that its task definition, repository or scaling target comes from. Known when the run ends."""

    @property
    def steady(self) -> bool:
        """Whether it is part of a `steady_ecs.Service`."""
        return bool(self.component)


@dataclass(eq=False, kw_only=True)
class Tagged(Resource):
    tagged: Maybe[bool] = False


@dataclass(frozen=True)
class Placement:
    """The settings that a service, a task set and a rollout have in common."""

    public_ip: Maybe[bool] = False
    platform_version: Maybe[str] = ""
    load_balanced: Maybe[bool] = False
    classic_load_balancer: Maybe[bool] = False


@dataclass(eq=False, kw_only=True)
class Service(Tagged):
    noun = "Service"

    cluster: Maybe[str]
    family: Maybe[str]
    controller: Maybe[str]
    strategy: Maybe[str]
    daemon: Maybe[bool]
    breaker: Maybe[bool]
    rollback: Maybe[bool]
    minimum_percent: Maybe[int]
    maximum_percent: Maybe[int]
    count: Maybe[int]
    owns_count: bool
    """False where the count is left to an autoscaler."""
    grace_period: Maybe[int]
    placement: Placement
    keeps_images: bool = False
    """Whether its images get keep-tags."""


@dataclass(eq=False, kw_only=True)
class Rollout(Resource):
    """The current values of the inputs that a `steady_ecs.Service` has its `aws.ecs.Service` ignore."""

    noun = "Rollout"

    count: Maybe[int] | None
    """None where an autoscaler owns it."""
    placement: Placement | None
    """None while it is unknown."""
    keeps_images: bool


@dataclass(eq=False, kw_only=True)
class TaskSet(Resource):
    noun = "Task set"

    family: Maybe[str]
    placement: Placement


@dataclass(frozen=True)
class Container:
    name: str
    image: Maybe[Reference] | None
    """None where it is missing or malformed."""
    follows_tag: bool
    """Each task pulls what the tag names then, because version consistency is off."""
    pipeline_owned: bool
    """Its steady-ecs label hands the image to a pipeline."""
    essential: Maybe[bool]
    health_check: Maybe[bool]
    health_check_is_off: bool
    """It has one whose command is NONE."""
    init_process: bool
    logs: Maybe[bool]
    privileged: Maybe[bool]
    read_only: Maybe[bool]
    user: Maybe[str]
    environment: tuple[tuple[Maybe[str], Maybe[str]], ...] = field(repr=False)


@dataclass(eq=False, kw_only=True)
class TaskDefinition(Tagged):
    noun = "Task definition"

    containers: tuple[Container, ...]
    """Those that are known."""
    partly_unknown: bool
    unreadable: bool
    windows: Maybe[bool]
    managed_instances: bool
    execution_role: Maybe[bool]
    host_namespaces: tuple[str, ...]
    unencrypted_volumes: tuple[str, ...]
    tracks_latest: bool
    deregisters: bool
    """Whether Pulumi deregisters a revision that it replaces, for lack of `skip_destroy`."""


@dataclass(eq=False, kw_only=True)
class Repository(Tagged):
    noun = "Repository"

    account: Maybe[str] = UNKNOWN
    """An output, so known only when the run ends."""
    mutability: Maybe[str]
    exclusions: tuple[Maybe[str], ...]
    scan_on_push: Maybe[bool]
    customer_key: Maybe[bool]
    lifecycle: Maybe[str]
    """The policy, where the repository itself declares it."""

    def lets_move(self, tag: str) -> Maybe[bool]:
        if self.mutability is UNKNOWN:
            return UNKNOWN
        moves = not self.mutability.startswith("IMMUTABLE")
        if not self.mutability.endswith("_WITH_EXCLUSION"):
            return moves
        excluded = any_of(UNKNOWN if each is UNKNOWN else matches(each, tag) for each in self.exclusions)
        return UNKNOWN if excluded is UNKNOWN else excluded != moves


@dataclass(eq=False, kw_only=True)
class PublicRepository(Tagged):
    noun = "Public repository"


@dataclass(eq=False, kw_only=True)
class LifecyclePolicy(Resource):
    noun = "Lifecycle policy"

    text: Maybe[str]


@dataclass(eq=False, kw_only=True)
class RegistryScanning(Resource):
    noun = "Registry scanning"

    patterns: tuple[Maybe[str], ...]


@dataclass(eq=False, kw_only=True)
class Scaler(Resource):
    """A scalable target or a scheduled action. Its key is the service's name."""

    noun = "Autoscaler"

    cluster: Maybe[str]
    limits: tuple[Maybe[int], ...]


@dataclass(eq=False, kw_only=True)
class Cluster(Tagged):
    noun = "Cluster"

    insights: Maybe[bool]


@dataclass(eq=False, kw_only=True)
class CapacityProvider(Resource):
    noun = "Capacity provider"

    protects_instances: Maybe[bool]


@dataclass(eq=False, kw_only=True)
class Host(Resource):
    """An EC2 instance, or a template for them."""

    noun = "The user data of"

    user_data: str = field(repr=False)
