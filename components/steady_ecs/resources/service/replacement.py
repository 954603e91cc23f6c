"""What is needed to replace an ECS service: the inputs of the checks made first, and its name in Pulumi state."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Alias, Input, Output

from steady_ecs.errors import InputError
from steady_ecs.model.names import MOVE_TAG
from steady_ecs.pulumi_sdk import Resolved, is_mocked, output_of, resolve, wait_for
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.dynamic import LastRun
from steady_ecs.resources.base.mistakes import run_error
from steady_ecs.resources.base.outputs import applied, detached, gathered
from steady_ecs.resources.base.tags import check_room_for_tags
from steady_ecs.resources.service.fields import ServiceFields
from steady_ecs.resources.service.parts import Parts
from steady_ecs.resources.task.task import Task
from steady_ecs.text import shown
from steady_ecs.up.move import Slot


def check_start_first(checker: Checker, args: ServiceArgs, fields: ServiceFields, parts: Parts) -> None:
    """Refuses `replacement="start_first"` where the old and the new service cannot run side by side."""
    obstacles = {
        "a singleton must never run twice": args.get("singleton"),
        "a daemon must never run twice on a host": fields.is_daemon,
        "its controller would have to start the new service's tasks": fields.controller != "ECS",
        "the new service would shift all traffic to a target group that has no tasks yet": any(
            route.is_swapped for route in parts.traffic.routes.values()
        ),
        'with wait="none" the old service would be deleted before the new one serves': args.get("wait")
        == "none",
        "an imported service cannot be moved until import_existing is removed": args.get("import_existing"),
    }
    for why, applies in obstacles.items():
        if applies:
            raise InputError(f'"start_first" cannot work here: {why}. Leave it out.', path="replacement")
    check_room_for_tags(checker, args.get("tags", {}), ours=5 if "application" in args else 3)


class ServiceResource:
    """The name and aliases of the `aws.ecs.Service` and its Rollout. `up.move` says why they vary."""

    def __init__(self, name: str, last_run: LastRun, *, starts_first: bool) -> None:
        self._base = self.name = name
        slot: Output[Slot | None] = detached(last_run.slot)
        self.tags: dict[str, str] = {}
        """Tags of the ECS service whose change replaces it."""
        self.aliases: list[Input[Alias]] = []
        if not starts_first:
            self.aliases = [slot.apply(self._alias(index)) for index in range(2)]
        # A resource's name cannot be an Output, so the program waits here, as it does for an invoke.
        elif known := wait_for(resolve(slot)).value:
            self.name = self._named(known["key"])
            self.aliases = [Alias(name=self._named(key)) for key in known["aliases"]]
            if known["is_tagged"]:
                self.tags = {MOVE_TAG: str(int(known["starts"]))}
        elif not (pulumi.runtime.is_dry_run() or is_mocked() or wait_for(resolve(last_run.id)).is_known):
            # With --continue-on-error, a service that has moved would seem to have left the program, and be deleted.
            raise run_error(f"Service {shown(name)} could not be read, so this update cannot go on.")

    def _named(self, key: str) -> str:
        return f"{self._base}/{key}" if key else self._base

    def _alias(self, index: int) -> Any:
        return lambda known: Alias(name=self._named(known["aliases"][index] if known else ""))


def successor(
    where: Mapping[str, Any],
    task: Task,
    fields: ServiceFields,
    settings: Input[Any],
    namespace: Input[str] | None,
    depends_on: Any,
) -> Output[Any]:
    """The Replacement's input, an `up.successor.Successor`. `depends_on` is the component's.

    It is a secret, and depends on no resource.
    """
    name, cluster = where["service_name"], where["cluster"]
    capacity, limits = fields.wanted_capacity, fields.limits()

    async def described() -> Resolved:
        # A resource other than the cluster may be about to give the cluster its capacity providers.
        in_cluster = await _if_it_exists([capacity, cluster], depends_on, aws.ecs.Cluster)
        # A new cluster may create the namespace.
        beside_cluster = await _if_it_exists([namespace, cluster], depends_on)
        values = {
            "name": await _if_it_exists(name, None),
            "cluster": await _if_it_exists(cluster, depends_on),
            "capacity": in_cluster[0] if in_cluster else None,
            "task": await _if_it_exists(task.checked_fields, [depends_on, task.log_group]),
            "settings": await _if_it_exists(settings, depends_on),
            "limits": await _if_it_exists(limits, None),
            "namespace": beside_cluster[0] if beside_cluster else None,
        }
        return Resolved(values, is_secret=True)

    return output_of(described())


async def _if_it_exists(value: Any, waits_for: Input[Any], kind: type = pulumi.CustomResource) -> Any:
    """`value`, but None in a preview if it comes from a resource that is yet to be created, or must wait for one.

    A preview often knows such a value, like a cluster's name, before AWS has anything to look up by it. A resource
    that is not of this `kind` always counts as yet to be created.
    """
    found = await gathered(value)
    if pulumi.runtime.is_dry_run():
        for resource in (*found.resources, *await _flattened(waits_for)):
            its_id = getattr(resource, "id", None)
            if not (
                isinstance(resource, kind) and isinstance(its_id, Output) and (await resolve(its_id)).is_known
            ):
                return None
    return found.value


async def _flattened(resources: Input[Any]) -> list[Any]:
    """`depends_on` may be one resource or a list, and each may be an Output. An unknown Output stays in the list."""
    if isinstance(resources, Output):
        found = await resolve(resources)
        return await _flattened(found.value) if found.is_known else [resources]
    if isinstance(resources, list | tuple):
        return [found for item in resources for found in await _flattened(item)]
    return [] if resources is None else [resources]


def hashes(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as a hash, or each list as a list of them."""

    def hashed(known: Any) -> Any:
        if isinstance(known, list):
            return [hashed(item) for item in known]
        return hashlib.sha256(json.dumps(known, sort_keys=True, default=str).encode()).hexdigest()[:16]

    return {key: applied(hashed, value) for key, value in values.items()}
