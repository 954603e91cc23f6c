"""What ECS holds."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from steady_ecs_sandbox.images import Behaviour
from steady_ecs_sandbox.protocol import Json

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

Definition = Json


@dataclass(eq=False)
class Host:
    instance_id: str
    arn: str
    cpu: int
    memory: int
    architecture: str
    attributes: dict[str, str]
    launches: int = 0
    managed: bool = False
    """Whether ECS made it, for a Managed Instances provider."""
    cache: dict[str, str] = field(default_factory=dict)
    """The digest last pulled for each reference."""
    tasks: list[Task] = field(default_factory=list)


@dataclass(eq=False)
class Cluster:
    region: Region
    name: str
    arn: str
    fields: Json
    services: dict[str, Service] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    hosts: list[Host] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    """By client token."""


@dataclass(eq=False)
class Run:
    """One RunTask request, and what came of it."""

    request: Json
    made_at: float
    tasks: list[Task] = field(default_factory=list)
    failures: list[Json] = field(default_factory=list)


@dataclass(eq=False)
class Deployment:
    """One service revision, and the attempt to run it."""

    number: str
    revision_arn: str
    definition: Definition
    spec: Json
    """The service's fields that belong to a revision."""
    created_at: float
    updated_at: float
    state: str = "IN_PROGRESS"
    reason: str = ""
    digests: dict[str, str] = field(default_factory=dict)
    failed_tasks: int = 0
    launch_after: float = 0
    failed_rounds: int = 0
    kept: int = 0
    """How many tasks it keeps up while a newer deployment replaces it."""
    replaced_at_count: int = 0
    """The service's count when a newer deployment began. It also serves what the count has risen since."""
    earliest_end: float = 0
    had_tasks: bool = False
    requested: int = 0
    """The service's count as the scheduler last saw it. It lags behind a write."""
    groups: dict[str, str] = field(default_factory=dict)
    """For each target group that has an alternate, which of the two its tasks join."""
    has_had_traffic: bool = False

    @property
    def id(self) -> str:
        return f"ecs-svc/{self.number}"


@dataclass
class Stage:
    name: str
    minutes: float = 0
    percent: float = 0
    """The share of production traffic that the new revision gets as the stage begins. With 0, it stays."""
    ends_at: float | None = None
    """Set once it has begun."""


class Rate(NamedTuple):
    requests: float
    errors: float


@dataclass(eq=False)
class Rollout:
    """What the API calls a service deployment."""

    arn: str
    target: Deployment
    sources: list[Deployment]
    configuration: Json
    fields: Json
    watched_alarms: list[str]
    began_at: float
    triggered_alarms: list[str] = field(default_factory=list)
    breaker_tripped: bool = False
    stages: list[Stage] = field(default_factory=list)
    """Those that are still to come, the present one first."""
    hooks: list[Json] = field(default_factory=list)
    """Each pause so far, as `lifecycleHookDetails` shows it."""

    @property
    def status(self) -> str:
        return str(self.fields["status"])


@dataclass(eq=False)
class Service:
    cluster: Cluster
    name: str
    arn: str
    fields: Json
    request: Json
    """What CreateService was sent, to recognise a retry."""
    first_launch_type: str | None = None
    """What it was created with, and goes back to without capacity providers."""
    deployments: list[Deployment] = field(default_factory=list)
    """Those still listed, the primary first."""
    revisions: dict[str, Deployment] = field(default_factory=dict)
    rollouts: list[Rollout] = field(default_factory=list)
    last_completed: Deployment | None = None
    tasks: list[Task] = field(default_factory=list)
    """Those that have not stopped."""
    events: deque[Json] = field(default_factory=lambda: deque(maxlen=100))
    steady: bool = False
    wake_times: set[float] = field(default_factory=set)
    stale_view: Json | None = None
    stale_reads: int = 0
    rates: list[tuple[float, dict[str, Rate]]] = field(default_factory=list)
    """From each time on, what each target group gets in a minute."""

    @property
    def region(self) -> Region:
        return self.cluster.region

    @property
    def controller(self) -> str:
        return str(self.fields["deploymentController"]["type"])

    @property
    def is_daemon(self) -> bool:
        return bool(self.fields["schedulingStrategy"] == "DAEMON")

    @property
    def desired(self) -> int:
        return int(self.fields["desiredCount"])

    @property
    def configuration(self) -> Json:
        configuration: Json = self.fields["deploymentConfiguration"]
        return configuration

    def tasks_of(self, deployment: Deployment) -> list[Task]:
        return [task for task in self.tasks if task.deployment is deployment]

    def report(self, text: str) -> None:
        region = self.region
        message = text if text.startswith("(service ") else f"(service {self.name}) {text}"
        self.events.appendleft(
            {"id": region.world.new_id(), "createdAt": region.timeline.stamp(), "message": message}
        )


@dataclass(eq=False)
class Container:
    definition: Json
    fields: Json
    behaviour: Behaviour = field(default_factory=Behaviour)

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    def set_status(self, status: str, **fields: object) -> None:
        self.fields.update(fields, lastStatus=status)
        # ECS Exec's agent has to write to the container's file system.
        broken = status == "RUNNING" and self.definition.get("readonlyRootFilesystem")
        for agent in self.fields.get("managedAgents", []):
            agent["lastStatus"] = "STOPPED" if broken else status


@dataclass(eq=False)
class Target:
    """A task's place in a target group."""

    group_arn: str
    id: str
    port: int
    drain_seconds: float
    health: dict[str, str]


@dataclass(eq=False)
class Task:
    cluster: Cluster
    id: str
    definition: Definition
    fields: Json
    containers: list[Container]
    addresses: dict[str, str]
    """By `ipv4` and `ipv6`."""
    host: Host | None = None
    service: Service | None = None
    deployment: Deployment | None = None
    targets: list[Target] = field(default_factory=list)
    healthy: bool = False
    served: bool = False
    """Whether it was ever healthy."""
    protected_until: float = 0

    @property
    def protected(self) -> bool:
        return self.wanted and self.protected_until > self.cluster.region.timeline.now

    @property
    def wanted(self) -> bool:
        return bool(self.fields["desiredStatus"] == "RUNNING")

    @property
    def running(self) -> bool:
        return bool(self.fields["lastStatus"] == "RUNNING")
