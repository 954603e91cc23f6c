"""Checks the service that is to replace another, while the old one still serves."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.session import Aws
from steady_ecs.errors import InputError, RefusedError, RemoteError
from steady_ecs.model.capacity_providers import live_strategy
from steady_ecs.model.identity import Arn, ServiceId, short_name
from steady_ecs.model.revision import Revision, has_placeholder
from steady_ecs.model.service import ServiceView, alternate_group
from steady_ecs.model.settings import Settings, settings_of
from steady_ecs.rollout import preflight
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Plan
from steady_ecs.text import plural, shown
from steady_ecs.up.last_run import EarlierRelease
from steady_ecs.up.plan import Desired, desired_definition

_IF_CREATED = "If this update creates it, pass that resource's output here, or list it in depends_on."
_MOVE_CLIENTS = (
    "add a second Service whose Service Connect endpoints have new names, then deploy every client with those "
    "names, and then remove this Service"
)


@dataclass(frozen=True)
class Successor:
    """What the code declares. A preview leaves out what is unknown, or is created by the same update."""

    name: str | None = None
    cluster: str | None = None
    capacity: Mapping[str, Any] | None = None
    """`launch_type`, and the capacity provider `strategy`."""
    task: Mapping[str, Any] | None = None
    """The template's fields that a rollout checks. Its containers are JSON."""
    settings: Settings | None = None
    limits: Mapping[str, Any] | None = None
    """The service's other fields that a rollout checks, as DescribeServices shows them."""
    namespace: str | None = None
    """Of Service Connect."""


def check_successor(
    context: Context, old: ServiceView, new: Successor, release: EarlierRelease | None, deadline: float
) -> list[str]:
    """Raises RefusedError with every problem found. Returns notes on the checks that could not be made."""
    aws = context.aws
    problems: list[str] = []
    notes: list[str] = []
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "the cluster": partial(_cluster_problems, aws, old, new, deadline),
        "the network": partial(_network_problems, aws, new.settings or {}, deadline),
    }
    for name, check in checks.items():
        try:
            problems += check()
        except RemoteError as error:
            notes.append(f"skipped the check of {name}. {error}")
    if new.task:
        found, skipped = _rollout_problems(context, old, new, release, deadline)
        problems += found
        notes += skipped
    if problems:
        raise RefusedError(f"{preflight.refusal(old.id, problems, 'replaced')}\nThe service was not changed.")
    return notes


def check_new_providers(context: Context, service: ServiceView, new: Successor, deadline: float) -> None:
    """For a change in place. ECS would refuse a missing capacity provider only after the update's other writes."""
    has = {item["capacityProvider"] for item in live_strategy(service)}
    if new.capacity and {item["capacityProvider"] for item in new.capacity["strategy"]} - has:
        with suppress(RemoteError):
            if problems := list(_cluster_problems(context.aws, service, new, deadline)):
                raise preflight.refusal(service.id, problems)


def check_namespace(aws: Aws, service: ServiceView | None, new: Successor, deadline: float) -> None:
    """ECS would refuse a missing namespace only after the update's other writes, or the old service's deletion."""
    has = settings_of(service).get("serviceConnectConfiguration", {}).get("namespace") if service else None
    with suppress(RemoteError):
        if (
            new.namespace
            and new.namespace != has
            and not lookups.namespace_exists(aws, new.namespace, deadline=deadline)
        ):
            raise InputError(
                f"there is no Cloud Map namespace {shown(new.namespace)} in {aws.region}. Correct it. {_IF_CREATED}",
                path="service_connect.namespace",
            )


def check_side_by_side(old: ServiceView, new: Successor) -> None:
    """Refuses a start-first move where the new service cannot take over from the old one."""
    refused = f'{old.id} cannot be replaced with "start_first"'
    if old.is_daemon or any(map(alternate_group, old.described.get("loadBalancers", []))):
        raise RefusedError(
            f"{refused}: it is a daemon, or may be serving from an alternate target group. Make that change first, "
            'or accept the downtime of "stop_first".'
        )
    if (held := _endpoints(settings_of(old))) and _endpoints(new.settings or {}):
        raise RefusedError(
            f"{refused}: it holds the Service Connect name {shown(min(held))}. Two services cannot share that, and "
            f"running clients never learn of a new one. To move with no downtime, {_MOVE_CLIENTS}. "
            'Or accept the downtime of "stop_first".'
        )


def without_downtime(old: ServiceView, usually: str) -> str:
    """How to replace `old` with no downtime. `usually` advises "start_first", which some services cannot use."""
    return _MOVE_CLIENTS if _endpoints(settings_of(old)) else usually


def _endpoints(settings: Settings) -> set[str]:
    connect = settings.get("serviceConnectConfiguration", {})
    listed = connect.get("services") or [] if connect.get("enabled") else []
    return {endpoint.get("discoveryName") or endpoint["portName"] for endpoint in listed}


def _cluster_problems(aws: Aws, old: ServiceView, new: Successor, deadline: float) -> Iterator[str]:
    if new.cluster is None:
        return
    cluster = lookups.cluster(aws, new.cluster, deadline=deadline)
    if cluster is None:
        yield f"cluster {shown(new.cluster)} does not exist in {aws.region}. Correct its name. {_IF_CREATED}"
        return
    if new.capacity is None:
        return
    name, providers = cluster["clusterName"], [item["capacityProvider"] for item in new.capacity["strategy"]]
    for provider in providers:
        if provider not in cluster.get("capacityProviders", []):
            yield (
                f"cluster {name} does not have the capacity provider {shown(provider)}. Add it to the cluster. "
                "If this update does, list that resource in depends_on."
            )
    needs_hosts = not providers and new.capacity["launch_type"] in ("EC2", "EXTERNAL") and old.desired_count
    if needs_hosts and not cluster.get("registeredContainerInstancesCount"):
        yield (
            f"cluster {name} has no container instance for the {plural(old.desired_count, 'task')}. "
            "Wait until one has registered, or use a capacity provider."
        )


def _network_problems(aws: Aws, settings: Settings, deadline: float) -> Iterator[str]:
    network = settings.get("networkConfiguration", {}).get("awsvpcConfiguration", {})
    subnets, groups = network.get("subnets", []), network.get("securityGroups", [])
    vpcs = lookups.vpcs_of(aws, subnets, groups, deadline=deadline)
    for kind, ids in (("subnet", subnets), ("security group", groups)):
        for missing in (one for one in ids if one not in vpcs):
            yield f"{kind} {shown(missing)} does not exist. Correct its id."
    if len(set(vpcs.values())) > 1:
        yield f"its subnets and security groups are in several VPCs: {', '.join(sorted(set(vpcs.values())))}."


def _rollout_problems(
    context: Context, old: ServiceView, new: Successor, release: EarlierRelease | None, deadline: float
) -> tuple[list[str], list[str]]:
    assert new.task is not None
    declared = {**new.task, "containerDefinitions": json.loads(new.task["containerDefinitions"])}
    template = Revision(f"{declared['family']}:0", declared)
    definition, _ = desired_definition(context, Desired(template, earlier=release), None)
    if release and has_placeholder(definition):
        return ["a new container's repository is still empty. Push its image."], []
    place = replace(old.id, cluster=short_name(new.cluster or old.id.cluster), name=new.name or old.id.name)
    plan = Plan(definition, (), settings=new.settings or {}, count=old.desired_count if new.limits else 0)
    problems, checked = preflight.problems_of(
        context, Live(_empty_service(old, place, new.limits or {})), plan, deadline
    )
    return problems, list(checked.notes)


def _empty_service(old: ServiceView, place: ServiceId, limits: Mapping[str, Any]) -> ServiceView:
    """The new service, as ECS will show it before its first rollout."""
    arn = Arn.parse(old.arn)
    assert arn is not None
    return ServiceView(
        {
            "serviceArn": str(replace(arn, resource=f"service/{place}")),
            "clusterArn": str(replace(arn, resource=f"cluster/{place.cluster}")),
            "serviceName": place.name,
            "status": "ACTIVE",
            **limits,
        }
    )
