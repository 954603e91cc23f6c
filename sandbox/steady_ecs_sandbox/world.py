"""Everything that exists in the sandbox between two resets."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from steady_ecs_sandbox.clock import Clock, Timeline
from steady_ecs_sandbox.images import Images
from steady_ecs_sandbox.unknowns import Unknowns

if TYPE_CHECKING:
    from collections.abc import Iterator

    from steady_ecs_sandbox.ecr.state import Repository
    from steady_ecs_sandbox.ecs.state import Cluster, Definition, Service, Task
    from steady_ecs_sandbox.faults import Faults
    from steady_ecs_sandbox.moto_backends import Moto
    from steady_ecs_sandbox.protocol import Json
    from steady_ecs_sandbox.registry import Registry

ACCOUNT = "123456789012"
REGION = "us-east-1"


class World:
    def __init__(self, clock: Clock, faults: Faults, registry: Registry, moto: Moto, endpoint: str) -> None:
        self.timeline = Timeline(clock)
        self.faults = faults
        self.registry = registry
        self.moto = moto
        self.endpoint = endpoint
        self.images = Images()
        self.unknowns = Unknowns()
        self.requests_per_minute = 600.0
        self.regions: dict[tuple[str, str], Region] = {}
        # Seeded, so that the same calls give the same ids.
        self.random = random.Random(0)

    def region(self, account: str, name: str) -> Region:
        if (account, name) not in self.regions:
            self.regions[account, name] = Region(self, account, name)
        return self.regions[account, name]

    def services(self) -> Iterator[Service]:
        for region in self.regions.values():
            for cluster in region.clusters.values():
                yield from cluster.services.values()

    def task(self, arn: str) -> Task:
        _, _, _, region, account, path = arn.split(":")
        _, cluster, task_id = path.split("/")
        return self.region(account, region).clusters[cluster].tasks[task_id]

    def new_id(self, length: int = 32) -> str:
        return f"{self.random.getrandbits(4 * length):0{length}x}"


class Region:
    """One account's ECS and ECR in one region."""

    def __init__(self, world: World, account: str, name: str) -> None:
        self.world = world
        self.timeline = world.timeline
        self.account = account
        self.name = name
        self.repositories: dict[str, Repository] = {}
        self.cache_rules: dict[str, Json] = {}
        """Pull-through cache rules, by prefix."""
        self.upstream: dict[str, Repository] = {}
        """What those rules can fetch, by its repository's name in ECR."""
        self.parameters_listed_at: dict[str, float] = {}
        self.metered: set[tuple[str, str]] = set()
        """Each load balancer with each target group that it has forwarded to. Their metrics outlast the rule."""
        self.clusters: dict[str, Cluster] = {}
        self.families: dict[str, list[Definition]] = {}
        self.capacity_providers: dict[str, Json] = {}
        self.tags: dict[str, dict[str, str]] = {}
        """Tags of ECS resources and scalable targets, by ARN."""

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{self.name}:{self.account}:{resource}"
