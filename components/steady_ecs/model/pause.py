"""A deployment that waits at a pause hook, until somebody continues it or the pause expires."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView
from steady_ecs.model.strategy import pause_stages

_BEFORE_TASKS = ("RECONCILE_SERVICE", "PRE_SCALE_UP")
_BEFORE_TRAFFIC = (*_BEFORE_TASKS, "POST_SCALE_UP", "POST_TEST_TRAFFIC_SHIFT")


@frozen
class Pause:
    deployment: str
    """The ARN of the service deployment."""
    hooks: tuple[str, ...]
    """The ids of the hooks that wait. A stage can have several, and each must be continued."""
    stage: str
    expires_at: datetime | None
    continues_on_expiry: bool

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Pause | None:
        """`record` is a service deployment, as ECS describes it."""
        hooks = [
            one for one in record.get("lifecycleHookDetails", []) if one.get("status") == "AWAITING_ACTION"
        ]
        if not hooks or record["status"] != "IN_PROGRESS":
            return None
        return cls(
            record["serviceDeploymentArn"],
            tuple(hook["hookId"] for hook in hooks),
            record.get("lifecycleStage", ""),
            min((hook["expiresAt"] for hook in hooks if "expiresAt" in hook), default=None),
            all(hook.get("timeoutAction") == "CONTINUE" for hook in hooks),
        )

    @property
    def has_tasks(self) -> bool:
        """Whether the new tasks have been started."""
        return self.stage not in _BEFORE_TASKS

    def __str__(self) -> str:
        where = f"at {self.stage}"
        if self.stage in _BEFORE_TRAFFIC:
            where = "before it gets production traffic" if self.has_tasks else "before its tasks start"
        if self.expires_at is None:
            return f"paused {where}"
        then = "continues it" if self.continues_on_expiry else "rolls it back"
        return f"paused {where}. ECS {then} at {self.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def is_last_before_traffic(pause: Pause, service: ServiceView) -> bool:
    """Whether the new tasks get production traffic once this pause is continued."""
    if pause.stage not in _BEFORE_TRAFFIC:
        return True
    later = _BEFORE_TRAFFIC[_BEFORE_TRAFFIC.index(pause.stage) + 1 :]
    return not any(stage in later for stage in pause_stages(service.configuration))


def ways_on(services: Sequence[ServiceView], revision: str, *, as_application: bool) -> list[str]:
    """The two commands that end a pause. `revision` is a paused one, so that neither touches a newer release."""
    first = services[0]
    choice = [word for service in services for word in ("--service", service.id.name)]
    if as_application and first.application and all(one.application == first.application for one in services):
        choice = ["--application", first.application]
    where = shlex.join(["--cluster", first.id.cluster, *choice, "--region", first.id.region])
    # A forced deployment keeps the revision, and `--from` would then leave the release that serves too.
    is_serving = any(one.last_completed and one.last_completed.revision == revision for one in services)
    leaving = "" if is_serving else f" --from {short_name(revision)}"
    return [
        f"To go on: steady-ecs continue {where} --to {short_name(revision)}",
        f"To go back: steady-ecs rollback {where}{leaving}",
    ]
