"""The `Sandbox` class: everything that a test holds."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, Unpack

import boto3

from steady_ecs_sandbox import environment
from steady_ecs_sandbox.calls import Calls
from steady_ecs_sandbox.clock import DEFAULT_SPEED, Clock
from steady_ecs_sandbox.ecr import lifecycle, pull_through, repositories
from steady_ecs_sandbox.ecr.state import HOST, Repository
from steady_ecs_sandbox.ecs import clusters, logs, neighbours, placement, scheduler, services
from steady_ecs_sandbox.faults import Faults
from steady_ecs_sandbox.gateway import KEY_PREFIX, Gateway
from steady_ecs_sandbox.images import Behaviour, ImageOptions, PushedImage, name_and_tag
from steady_ecs_sandbox.moto_backends import LOCK, Moto
from steady_ecs_sandbox.protocol import AwsError, Response
from steady_ecs_sandbox.registry import Registry
from steady_ecs_sandbox.server import serving
from steady_ecs_sandbox.sessions import in_process_session
from steady_ecs_sandbox.unknowns import Unknowns
from steady_ecs_sandbox.world import ACCOUNT, REGION, World


class Sandbox:
    """A local AWS on loopback, for the length of a `with` block."""

    account = ACCOUNT
    region = REGION
    cluster = "sandbox"
    cluster_arn = f"arn:aws:ecs:{REGION}:{ACCOUNT}:cluster/{cluster}"

    def __init__(self, speed: float = DEFAULT_SPEED) -> None:
        self.endpoint = ""
        self.clock = Clock(speed)
        self.calls = Calls()
        self.blocked: list[str] = []
        """What subprocesses tried to reach beyond loopback."""
        self._state: World | None = None
        self._moto = Moto()
        self.faults = Faults(self.clock.monotonic, self._world)
        self.registry = Registry(self._world)
        self._gateway = Gateway(self._world, self.faults, self.calls)
        self._clients: dict[tuple[str, str, str], Any] = {}
        self._engine: dict[str, str] | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            self._directory = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="steady-ecs-")))
            self.endpoint = f"http://{exits.enter_context(serving(self._answer))}"
            self._proxy = f"http://{exits.enter_context(serving(self._refuse))}"
            self.registry.host = exits.enter_context(serving(self.registry.answer))
            self.reset()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self._state = self._engine = None
        self._clients.clear()

    def reset(self) -> None:
        """A fresh account at time 0, with no faults and no calls. Sessions and the clock's speed stay."""
        with LOCK:
            self.faults.reset()
            self.calls.clear()
            self.blocked.clear()
            self.registry.reset()
            self._moto.reset()
            self.clock.rewind()
            self._state = World(self.clock, self.faults, self.registry, self._moto, self.endpoint)
            cluster = {"clusterName": self.cluster, "capacityProviders": ["FARGATE", "FARGATE_SPOT"]}
            clusters.create_cluster(self._state.region(ACCOUNT, REGION), cluster)

    @property
    def unknowns(self) -> Unknowns:
        """Switches for what AWS is not known to do. `reset()` puts them back."""
        with self._world() as world:
            return world.unknowns

    @property
    def vpc_id(self) -> str:
        with self._world():
            return self._moto.network.vpc_id

    @property
    def subnets(self) -> list[str]:
        with self._world():
            return list(self._moto.network.subnets)

    @property
    def listener_arn(self) -> str:
        with self._world():
            return self._moto.listener_arn

    def credentials(self, account: str = ACCOUNT) -> dict[str, str]:
        """The variables that make a subprocess act in `account`."""
        if not re.fullmatch(r"[0-9]{12}", account):
            raise ValueError(f"an account id is 12 digits, not {account!r}")
        return {"AWS_ACCESS_KEY_ID": KEY_PREFIX + account, "AWS_SECRET_ACCESS_KEY": "sandbox"}

    @property
    def aws_env(self) -> dict[str, str]:
        """The whole environment for a subprocess that calls AWS."""
        self._running()
        isolated = environment.isolated(os.environ, self.endpoint, self._proxy, REGION, self._directory)
        return {**isolated, **self.credentials()}

    @property
    def env(self) -> dict[str, str]:
        """`aws_env` and the Pulumi engine, which is installed on first use."""
        aws = self.aws_env
        if self._engine is None:
            from steady_ecs_sandbox.engine import engine_environment

            directory = self._directory / "engine"
            directory.mkdir(exist_ok=True)
            self._engine = self._exits.enter_context(engine_environment(directory, self.endpoint))
        return {**aws, **self._engine}

    def session(self, account: str | None = None, region: str | None = None) -> boto3.Session:
        """A session whose clients are answered in this process, and retry in simulated time."""
        self._running()
        key = self.credentials(account or ACCOUNT)["AWS_ACCESS_KEY_ID"]
        return in_process_session(self._gateway.answer, self.endpoint, self.clock, key, region or REGION)

    def client(self, service: str, account: str | None = None, region: str | None = None) -> Any:
        key = (service, account or ACCOUNT, region or REGION)
        if key not in self._clients:
            session: Any = self.session(account, region)
            self._clients[key] = session.client(service)
        return self._clients[key]

    def push(
        self,
        image: str,
        behaviour: str = "healthy",
        platforms: Sequence[str] | None = None,
        *,
        account: str | None = None,
        region: str | None = None,
        **options: Unpack[ImageOptions],
    ) -> PushedImage:
        """Push a new image to ECR as `repository:tag`, creating the repository if needed."""
        host, _, path = image.partition("/")
        if match := HOST.fullmatch(host):
            image, account, region = path, match[1], match[2]
        name, tag = name_and_tag(image)
        with self._world() as world:
            *children, top = world.images.build(Behaviour.named(behaviour, **options), platforms)
            registry = world.region(account or ACCOUNT, region or REGION)
            if name not in registry.repositories:
                repositories.create_repository(registry, {"repositoryName": name})
            repository = registry.repositories[name]
            for child in children:
                repository.put(child, None, world.timeline.stamp())
            repository.put(top, tag, world.timeline.stamp())
        return PushedImage(repository.fields["repositoryUri"], tag, top.digest, tuple(top.children))

    def push_upstream(
        self,
        image: str,
        behaviour: str = "healthy",
        platforms: Sequence[str] | None = None,
        **options: Unpack[ImageOptions],
    ) -> PushedImage:
        """Publish `prefix/repository:tag` behind a pull-through cache, creating the rule if needed."""
        name, tag = name_and_tag(image)
        if "/" not in name:
            raise ValueError(f"{image!r} lacks the cache's prefix: write it like docker-hub/library/nginx:1")
        with self._world() as world:
            registry = world.region(ACCOUNT, REGION)
            if not pull_through.has_rule(registry, name):
                rule = {
                    "ecrRepositoryPrefix": name.partition("/")[0],
                    "upstreamRegistryUrl": "public.ecr.aws",
                }
                pull_through.create_pull_through_cache_rule(registry, rule)
            fields = {"registryId": ACCOUNT, "repositoryName": name, "imageTagMutability": "MUTABLE"}
            upstream = registry.upstream.setdefault(name, Repository(fields, {}))
            *children, top = world.images.build(Behaviour.named(behaviour, **options), platforms)
            for manifest in [*children, top]:
                upstream.put(manifest, tag if manifest is top else None, world.timeline.stamp())
        return PushedImage(
            f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com/{name}", tag, top.digest, tuple(top.children)
        )

    def log(self, task_arn: str, *lines: str, container: str | None = None) -> None:
        """Make a running container print. The default is the first in the task's definition."""
        with self._world() as world:
            task = world.task(task_arn)
            name = container or task.definition["containerDefinitions"][0]["name"]
            running = [
                one for one in task.containers if one.name == name and one.fields["lastStatus"] == "RUNNING"
            ]
            if not running:
                raise ValueError(f"container {name} is not running in {task_arn}")
            logs.write(task, running[0], lines)

    def run_lifecycle(self) -> list[str]:
        """Apply every repository's lifecycle policy now. Returns the digests expired or archived."""
        with self._world() as world:
            now = world.timeline.stamp()
            every = [
                repository for region in world.regions.values() for repository in region.repositories.values()
            ]
            return [digest for repository in every for digest in lifecycle.apply(repository, now)]

    def send_requests(self, per_minute: float) -> None:
        """From now on, users send this many requests through each of a service's routes. At first it is 600."""
        with self._world() as world:
            world.requests_per_minute = per_minute
            for service in world.services():
                scheduler.wake(service)

    def settle(self, limit: float = 7200) -> bool:
        """Advance until no deployment is in progress and no task is on its way, or for `limit` seconds."""
        with self._world() as world:
            deadline = world.timeline.now + limit
            while scheduler.is_busy(world):
                due = world.timeline.next_due()
                if due is None or due > deadline:
                    return False
                self.clock.advance(max(0, due - self.clock.monotonic()))
                world.timeline.catch_up()
            return True

    def add_hosts(
        self,
        count: int,
        cluster: str = cluster,
        *,
        cpu: int = 4096,
        memory: int = 16384,
        architecture: str = "amd64",
        attributes: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Add EC2 hosts to a cluster, and return their instance ids."""
        with self._world() as world:
            found = clusters.find_cluster(world.region(ACCOUNT, REGION), {"cluster": cluster})
            hosts = [
                placement.add_host(found, cpu, memory, architecture, dict(attributes or {}))
                for _ in range(count)
            ]
            for service in found.services.values():
                scheduler.wake(service)
            return [host.instance_id for host in hosts]

    def add_capacity_provider(self, name: str, cluster: str = cluster, *, managed: bool = False) -> None:
        """Give a cluster a provider: of its EC2 hosts, or of Managed Instances, which ECS starts as needed."""
        with self._world() as world:
            region = world.region(ACCOUNT, REGION)
            if managed:
                clusters.create_capacity_provider(
                    region, {"name": name, "cluster": cluster, "managedInstancesProvider": {}}
                )
            else:
                clusters.create_capacity_provider(region, {"name": name})
                clusters.find_cluster(region, {"cluster": cluster}).fields["capacityProviders"].append(name)

    def code_deploy(
        self,
        service: str,
        task_definition: str,
        cluster: str = cluster,
        *,
        target_group_arn: str | None = None,
        task_set: dict[str, Any] | None = None,
    ) -> None:
        """Act as CodeDeploy or an external controller: replace the task set, swap the listeners, settle."""
        with self._world() as world:
            found = services.find_service(
                world.region(ACCOUNT, REGION), {"cluster": cluster, "service": service}
            )
            neighbours.replace_task_set(found, task_definition, target_group_arn, task_set or {})
        self.settle()

    @contextmanager
    def _world(self) -> Iterator[World]:
        """The world as it is now, with nobody else in it."""
        with LOCK:
            world = self._running()
            self._moto.activate()
            world.timeline.catch_up()
            yield world

    def _running(self) -> World:
        if self._state is None:
            raise RuntimeError("the sandbox is not running: use `with Sandbox() as box`")
        return self._state

    def _answer(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        if target.startswith("/_sandbox/blobs/"):
            with self._world() as world:
                blob = world.images.blobs.get(target.rpartition("/")[2])
            return Response(200 if blob else 404, {}, blob or b"")
        if (method, target) == ("POST", "/_sandbox/push"):
            try:
                return Response(200, {}, self.push(**json.loads(body)).reference.encode())
            except (AwsError, ValueError) as error:
                return Response(400, {}, str(error).encode())
        return self._gateway.answer(method, target, headers, body)

    def _refuse(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        self.blocked.append(target)
        return Response(403, {}, b"The sandbox reaches nothing but loopback.\n")
