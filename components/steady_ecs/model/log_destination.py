"""Where a container's output goes, worked out from its definition."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.log_options import fluent_bit_options
from steady_ecs.model.revision import Container

_TASK_ID = "$(ecs_task_id)"
_DOCKER_ID = "$(docker_id)"
_VARIABLE = re.compile(r"\$[({]")
# The options that name a destination. Others may hold an API key, so they are never shown.
_NAMING_OPTIONS = ("log_group_name", "delivery_stream", "stream", "bucket", "host")


@frozen
class Elsewhere:
    """Output that cannot be read from here."""

    where: str
    """Completes "its log goes ..."."""


@frozen
class CloudWatchLog:
    """One container's streams in CloudWatch Logs."""

    group: str
    region: str | None
    stream: str
    """The name, with a variable for the part that differs between tasks."""
    holds_records: bool = False
    """FireLens wraps each line in a JSON record."""

    @property
    def prefix(self) -> str:
        """What the streams of all tasks start with."""
        return _VARIABLE.split(self.stream)[0]

    @property
    def is_named_by_docker(self) -> bool:
        return self.stream == _DOCKER_ID

    @property
    def is_shared(self) -> bool:
        """Whether all tasks write to one stream."""
        return self.prefix == self.stream

    def stream_of(self, task_id: str) -> str:
        return self.stream.replace(_TASK_ID, task_id)

    def task_of(self, stream: str) -> str | None:
        """The task's id in a stream's name: empty if the name has none, None if it is not such a stream."""
        pattern = re.escape(self.stream).replace(re.escape(_TASK_ID), "([0-9a-f-]{32,36})")
        found = re.fullmatch(pattern, stream)
        if found is None:
            return None
        return found[1] if found.groups() else ""

    def read(self, message: str) -> Record:
        with suppress(ValueError, RecursionError):
            if self.holds_records and isinstance(record := json.loads(message), dict):
                line = record.get("log")  # A parser replaces it with the fields that it found.
                text = line if isinstance(line, str) else json.dumps(record, ensure_ascii=False)
                task = short_name(str(record.get("ecs_task_arn", "")))
                return Record(text, task, str(record.get("container_name", "")))
        return Record(message)


@frozen
class Record:
    """What a container printed, and who printed it if the event says so."""

    text: str
    task: str = ""
    container: str = ""


def destination_of(container: Container, cluster: str = "") -> CloudWatchLog | Elsewhere:
    configuration = container.get("logConfiguration") or {}
    driver, options = configuration.get("logDriver"), configuration.get("options") or {}
    if driver == "awsfirelens":
        return _routed(container["name"], fluent_bit_options(options), cluster)
    if driver == "awslogs" and options.get("awslogs-group"):
        prefix = options.get("awslogs-stream-prefix")
        stream = f"{prefix}/{container['name']}/{_TASK_ID}" if prefix else _DOCKER_ID
        return CloudWatchLog(options["awslogs-group"], options.get("awslogs-region"), stream)
    if driver:
        return Elsewhere(f"to Docker's {driver} driver")
    return Elsewhere("only to its host: it has no log configuration")


def _routed(name: str, options: Mapping[str, str], cluster: str) -> CloudWatchLog | Elsewhere:
    output = options.get("name", "").lower()
    if not output:
        return Elsewhere("through FireLens, to where the router's own configuration sends it")
    named = "".join(f" ({key} {options[key]})" for key in _NAMING_OPTIONS if options.get(key))
    elsewhere = f"through FireLens to {output}{named}"
    if output not in ("cloudwatch", "cloudwatch_logs"):
        return Elsewhere(elsewhere)
    if "role_arn" in options:
        return Elsewhere(f"{elsewhere}, in the account of role {options['role_arn']}")
    tag = f"{name}-firelens-{_TASK_ID}"
    group = options.get("log_group_name", "")
    stream = options.get("log_stream_name") or options.get("log_stream_prefix", "") + tag
    if output == "cloudwatch":  # Only the older output fills variables in.
        for variable, value in {"$(tag)": tag, "$(ecs_cluster)": cluster or "$(ecs_cluster)"}.items():
            group, stream = group.replace(variable, value), stream.replace(variable, value)
    is_templated = "log_group_template" in options or "log_stream_template" in options
    if not group or is_templated or _VARIABLE.search(group + stream.replace(_TASK_ID, "")):
        return Elsewhere(f"{elsewhere}, under names that only the router knows")
    return CloudWatchLog(group, options.get("region"), stream, holds_records="log_key" not in options)
