"""Logs that go through a router in the task. The router writes them as the task role."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pulumi import Input, Output

from steady_ecs.model.identity import Arn
from steady_ecs.resources.arguments import TaskDefinitionArgs
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.iam import grants


def container_fields(args: Mapping[str, Any]) -> dict[str, Any]:
    """A container's FireLens fields, in ECS's JSON. `args` holds no outputs."""
    fields: dict[str, Any] = {}
    if "log_router" in args:
        fields["firelensConfiguration"] = {"type": "fluentbit", **args["log_router"]}
    if "firelens" in args:
        secrets = sorted(args["firelens"].get("secrets", {}).items())
        given = {
            "options": args["firelens"].get("options"),
            "secretOptions": [{"name": name, "valueFrom": source} for name, source in secrets],
        }
        fields["logConfiguration"] = {"logDriver": "awsfirelens"} | {k: v for k, v in given.items() if v}
    return fields


def statements(args: TaskDefinitionArgs, here: Output[Arn]) -> list[Output[list[grants.Statement]]]:
    """What the task role needs to write to each container's output."""
    outputs: list[Input[Any]] = [
        container["firelens"].get("options", {})
        for container in args["containers"].values()
        if "firelens" in container
    ]
    # Grants name only destinations, so a secret option need not hide the policy from review.
    return [Output.unsecret(applied(grants.route_logs, here, options)) for options in outputs]
