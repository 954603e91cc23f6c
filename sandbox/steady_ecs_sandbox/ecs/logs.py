"""Where a container's output goes in CloudWatch Logs: through the awslogs driver, or through FireLens."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs.state import Container, Task
from steady_ecs_sandbox.protocol import Json

INGESTION_SECONDS = 5
"""How long after it is written a line can be read, as recorded."""
# Docker reads the boolean options of a log driver with Go's strconv.ParseBool.
_GO_TRUE = ("1", "t", "T", "TRUE", "true", "True")
_GO_FALSE = ("0", "f", "F", "FALSE", "false", "False")


def _options(container: Container, driver: str) -> Json | None:
    configuration = container.definition.get("logConfiguration", {})
    return configuration.get("options", {}) if configuration.get("logDriver") == driver else None


def _awslogs_group(task: Task, options: Json) -> Any:
    create = options.get("awslogs-create-group") in _GO_TRUE
    account = task.cluster.region.account
    return moto_backends.log_group(
        account, options["awslogs-region"], options["awslogs-group"], create=create
    )


def start_problem(task: Task, container: Container) -> str | None:
    """Why the awslogs driver keeps the container from starting. FireLens never does: it loses the lines."""
    options = _options(container, "awslogs")
    if options is None:
        return None
    invalid = "ResourceInitializationError: failed to validate logger args"
    if (create := options.get("awslogs-create-group") or "false") not in (*_GO_TRUE, *_GO_FALSE):
        return f'{invalid}: strconv.ParseBool: parsing "{create}": invalid syntax'
    if _awslogs_group(task, options) is not None:
        return None
    return (
        f"{invalid}: create stream has been retried 1 times: failed to create Cloudwatch log stream: "
        "operation error CloudWatch Logs: CreateLogStream, https response error StatusCode: 400, "
        f"RequestID: {task.id}, ResourceNotFoundException: The specified log group does not exist. "
        ": exit status 1"
    )


def write(task: Task, container: Container, lines: Sequence[str]) -> None:
    if (options := _options(container, "awslogs")) is not None:
        prefix = options.get("awslogs-stream-prefix")
        stream = f"{prefix}/{container.name}/{task.id}" if prefix else container.fields["runtimeId"]
        _deliver(task, _awslogs_group(task, options), stream, lines)
    elif lines and (options := _options(container, "awsfirelens")):
        _route(task, container, {key.lower(): value for key, value in options.items()}, lines)


def _route(task: Task, container: Container, options: Json, lines: Sequence[str]) -> None:
    """Do what Fluent Bit's two CloudWatch outputs do."""
    output, tag = options.get("name", "").lower(), f"{container.name}-firelens-{task.id}"
    if output not in ("cloudwatch", "cloudwatch_logs"):
        return

    def filled(name: str) -> str:
        known = {"tag": tag, "ecs_task_id": task.id, "ecs_cluster": task.cluster.name}
        for variable, value in known.items() if output == "cloudwatch" else ():
            name = name.replace(f"$({variable})", value)
        return name

    region = task.cluster.region
    true = ("true",) if output == "cloudwatch" else ("true", "on", "yes")
    group = moto_backends.log_group(
        region.account,
        options.get("region", region.name),
        filled(options.get("log_group_name", "")),
        create=options.get("auto_create_group", "").lower() in true,
    )
    stream = filled(options.get("log_stream_name", "")) or options.get("log_stream_prefix", "") + tag
    records, key = [_record(task, container, line) for line in lines], options.get("log_key")
    _deliver(task, group, stream, [r[key] if key else json.dumps(r) for r in records if not key or key in r])


def _record(task: Task, container: Container, line: str) -> Json:
    record = {
        "container_id": container.fields["runtimeId"],
        "container_name": container.name,
        "source": "stdout",
        "log": line,
    }
    router = next(
        c.definition["firelensConfiguration"]
        for c in task.containers
        if "firelensConfiguration" in c.definition
    )
    if router.get("options", {}).get("enable-ecs-log-metadata") != "false":
        record.update(
            ecs_cluster=task.cluster.name,
            ecs_task_arn=task.fields["taskArn"],
            ecs_task_definition=task.fields["taskDefinitionArn"].rpartition("/")[2],
        )
    return record


def _deliver(task: Task, group: Any, stream: str, lines: Sequence[str]) -> None:
    if group is None:
        return
    timeline = task.cluster.region.timeline
    if stream not in group.streams:
        group.create_log_stream(stream)
    events = [{"timestamp": round(timeline.stamp() * 1000), "message": line} for line in lines]
    if events:
        destination = group.streams[stream]
        timeline.after(INGESTION_SECONDS, lambda: destination.put_log_events(events))
