"""Where a --verify command finds the tasks of a paused release, which get no production traffic yet."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steady_ecs.aws.ecs import Task
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.threads import each


def variables_for(context: Context, paused: Sequence[ServiceView]) -> dict[str, str]:
    """The command's added environment. Without a paused service there is none."""
    if not paused:
        return {}
    names = [one.id.name for one in paused]
    found = dict(zip(names, each(lambda one: _of(context, one), paused), strict=True))
    urls = dict.fromkeys(url for one in found.values() for url in one["test_urls"])
    return {
        "STEADY_ECS_ADDRESSES": " ".join(address for one in found.values() for address in one["addresses"]),
        "STEADY_ECS_TEST_URLS": " ".join(urls),
        "STEADY_ECS_PAUSED": json.dumps(found),
    }


def _of(context: Context, service: ServiceView) -> dict[str, list[str]]:
    assert service.primary is not None
    tasks = [
        task
        for task in context.ecs.tasks_started_by(service.id, service.primary.id)
        if task.get("lastStatus") == "RUNNING"
    ]
    hosts = sorted({task["containerInstanceArn"] for task in tasks if "containerInstanceArn" in task})
    instances = context.ecs.instance_ids(service.id.cluster, hosts) if hosts else {}
    ports = _ports(service, context.ecs.revision(service.primary.revision))
    return {
        "addresses": list(dict.fromkeys(one for task in tasks for one in _addresses(task, ports, instances))),
        "test_urls": list(dict.fromkeys(_url(context, rule) for rule in service.listener_rules("test"))),
    }


def _ports(service: ServiceView, revision: Revision) -> list[int]:
    """Those that a load balancer sends to, or else all that the containers declare."""
    declared = (
        one for container in revision.containers.values() for one in container.get("portMappings", [])
    )
    return [port for _, port in service.target_groups] or [
        one["containerPort"] for one in declared if "containerPort" in one
    ]


def _addresses(task: Task, ports: Sequence[int], instances: Mapping[str, str]) -> Iterator[str]:
    """A task that shares its host's network has no address of its own, so the instance's id stands for it."""
    containers: Sequence[Mapping[str, Any]] = task.get("containers", [])
    for interface in (one for container in containers for one in container.get("networkInterfaces", [])):
        host = interface.get("privateIpv4Address") or f"[{interface['ipv6Address']}]"
        yield from [f"{host}:{port}" for port in ports] or [host]
    for binding in (one for container in containers for one in container.get("networkBindings", [])):
        if binding.get("containerPort") in ports and task.get("containerInstanceArn") in instances:
            yield f"{instances[task['containerInstanceArn']]}:{binding['hostPort']}"


def _url(context: Context, rule: str) -> str:
    """`rule` is the ARN of a listener, or of one of its rules, which is the listener's with one more part."""
    arn = rule
    if ":listener-rule/" in rule:
        arn = rule.replace(":listener-rule/", ":listener/").rpartition("/")[0]
    purpose = "look up the test listener"
    (listener,) = context.aws.call(purpose, "elbv2", "describe_listeners", ListenerArns=[arn])["Listeners"]
    reply = context.aws.call(
        purpose, "elbv2", "describe_load_balancers", LoadBalancerArns=[listener["LoadBalancerArn"]]
    )
    return f"{listener['Protocol'].lower()}://{reply['LoadBalancers'][0]['DNSName']}:{listener['Port']}"
