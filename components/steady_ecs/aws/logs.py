"""A container's log in CloudWatch."""

from __future__ import annotations

from typing import Any

from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.revision import Container


class ContainerLog:
    """The stream of one container in one task."""

    def __init__(self, aws: Aws, container: Container, task_id: str) -> None:
        configuration = container.get("logConfiguration") or {}
        options = configuration.get("options") or {}
        prefix = options.get("awslogs-stream-prefix")
        self.readable = configuration.get("logDriver") == "awslogs" and bool(prefix)
        """Without a prefix, the stream's name cannot be worked out."""
        self._aws = aws.retrying_at_most(5)  # A log is not worth holding up a report.
        self._region = options.get("awslogs-region")
        self._stream: dict[str, Any] = {
            "logGroupName": options.get("awslogs-group"),
            "logStreamName": f"{prefix}/{container['name']}/{task_id}",
        }
        self._position: dict[str, str] = {}

    def tail(self, count: int) -> list[str]:
        return [event["message"] for event in self._read(limit=count, startFromHead=False)["events"]]

    def new_lines(self) -> list[str]:
        """All that was written since the last call."""
        lines: list[str] = []
        while True:
            page = self._read(startFromHead=True, **self._position)
            lines += [event["message"] for event in page["events"]]
            token = page.get("nextForwardToken")
            if not token or token == self._position.get("nextToken"):
                return lines
            self._position = {"nextToken": token}

    def _read(self, **arguments: Any) -> Any:
        try:
            return self._aws.call(
                "read the log", "logs", "get_log_events", region=self._region, **self._stream, **arguments
            )
        except RemoteError as error:
            if error.code == "ResourceNotFoundException":  # The container has not started.
                return {"events": []}
            raise
