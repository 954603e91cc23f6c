"""Reads containers' logs from CloudWatch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from steady_ecs.aws.paging import pages
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.log_destination import CloudWatchLog, Elsewhere, destination_of
from steady_ecs.model.revision import Container

Event = Mapping[str, Any]

_MOST_TAIL_PAGES = 10


class ContainerLog:
    """The stream of one container in one task."""

    def __init__(self, aws: Aws, container: Container, task_id: str, cluster: str = "") -> None:
        self._aws = aws.retrying_at_most(5)  # A log is not worth holding up a report.
        self._destination = _of_one_task(destination_of(container, cluster), task_id)
        self._task_id = task_id
        self._position: dict[str, str] = {}

    @property
    def elsewhere(self) -> str | None:
        """Where the log goes, if it cannot be read."""
        found = self._destination
        return f"its log goes {found.where}" if isinstance(found, Elsewhere) else None

    def tail(self, count: int) -> list[str]:
        """A page may be short or empty though earlier lines exist. Only a token that repeats marks the start."""
        lines: list[str] = []
        position: dict[str, str] = {}
        for _ in range(_MOST_TAIL_PAGES):
            page, token = self._read("nextBackwardToken", limit=count, startFromHead=False, **position)
            lines = page + lines
            if len(lines) >= count or not token or token == position.get("nextToken"):
                break
            position = {"nextToken": token}
        return lines[-count:]

    def new_lines(self) -> list[str]:
        """All that was written since the last call."""
        lines: list[str] = []
        while True:
            page, token = self._read("nextForwardToken", startFromHead=True, **self._position)
            lines += page
            if not token or token == self._position.get("nextToken"):
                return lines
            self._position = {"nextToken": token}

    def _read(self, onward: str, **arguments: Any) -> tuple[list[str], str | None]:
        log = self._destination
        assert isinstance(log, CloudWatchLog)
        arguments |= {"logGroupName": log.group, "logStreamName": log.stream_of(self._task_id)}
        try:
            page = self._aws.call("read the log", "logs", "get_log_events", region=log.region, **arguments)
        except RemoteError as error:
            if error.code == "ResourceNotFoundException":  # The container has not started.
                return [], None
            raise
        return [log.read(event["message"]).text for event in page["events"]], page.get(onward)


def _of_one_task(log: CloudWatchLog | Elsewhere, task_id: str) -> CloudWatchLog | Elsewhere:
    if isinstance(log, CloudWatchLog) and (log.is_shared or log.is_named_by_docker):
        stream = "that all tasks share" if log.is_shared else "named by Docker"
        return Elsewhere(f"to a stream of {log.group} {stream}. See `steady-ecs logs --task {task_id}`")
    return log


def search(aws: Aws, log: CloudWatchLog, **query: Any) -> Iterator[list[Event]]:
    """Pages of a group's events, oldest first. An empty page need not be the last."""
    call = partial(aws.call, f"read log group {log.group}", "logs", "filter_log_events", region=log.region)
    return (page["events"] for page in pages(partial(call, logGroupName=log.group, **query)))
