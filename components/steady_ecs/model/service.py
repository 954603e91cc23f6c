"""A service as DescribeServices shows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.names import HOLD_TAG
from steady_ecs.model.tag_text import unescape


def alternate_group(balancer: Mapping[str, Any]) -> str | None:
    arn: str | None = balancer.get("advancedConfiguration", {}).get("alternateTargetGroupArn")
    return arn


@dataclass(frozen=True)
class Deployment:
    """An ECS deployment, or a task set of a service that another controller deploys."""

    id: str
    revision: str
    is_primary: bool
    state: str
    """IN_PROGRESS, COMPLETED or FAILED."""
    reason: str
    desired: int
    running: int
    pending: int
    created_at: datetime
    updated_at: datetime
    described: Mapping[str, Any]

    @property
    def mentions_rollback(self) -> bool:
        return any(phrase in self.reason.lower() for phrase in ("rolling back", "rolled back", "rollback"))

    def started(self, task: Mapping[str, Any]) -> bool:
        if "taskSetArn" in self.described:  # A task set's tasks may name their controller instead.
            return bool(task.get("taskDefinitionArn") == self.revision)
        return task.get("startedBy") == self.id


@dataclass(frozen=True)
class ServiceView:
    described: Mapping[str, Any]

    @property
    def arn(self) -> str:
        return str(self.described["serviceArn"])

    @cached_property
    def id(self) -> ServiceId:
        region, account = self.arn.split(":")[3:5]
        # The cluster comes from its own ARN: old service ARNs lack it.
        return ServiceId(
            account, region, short_name(self.described["clusterArn"]), self.described["serviceName"]
        )

    @property
    def is_active(self) -> bool:
        return bool(self.described["status"] == "ACTIVE")

    @property
    def desired_count(self) -> int:
        return int(self.described.get("desiredCount", 0))

    @property
    def controller(self) -> str:
        return str(self.described.get("deploymentController", {}).get("type", "ECS"))

    @property
    def is_daemon(self) -> bool:
        return self.described.get("schedulingStrategy") == "DAEMON"

    @property
    def configuration(self) -> Mapping[str, Any]:
        return dict(self.described.get("deploymentConfiguration", {}))

    @property
    def is_rolling(self) -> bool:
        """Whether new tasks take traffic as soon as they are healthy."""
        return self.controller == "ECS" and self.configuration.get("strategy", "ROLLING") == "ROLLING"

    @property
    def rolls_back_by_itself(self) -> bool:
        breaker = self.configuration.get("deploymentCircuitBreaker", {})
        return bool(breaker.get("enable") and breaker.get("rollback"))

    @property
    def tags(self) -> dict[str, str]:
        return {tag["key"]: tag.get("value", "") for tag in self.described.get("tags", [])}

    @property
    def hold(self) -> str | None:
        reason = self.tags.get(HOLD_TAG)
        return None if reason is None else unescape(reason)

    @property
    def target_groups(self) -> dict[str, int]:
        """Each group's ARN, with its container port. Under blue/green the new tasks may be in the alternate."""
        return {
            arn: balancer["containerPort"]
            for balancer in self.described.get("loadBalancers", [])
            for arn in (balancer.get("targetGroupArn"), alternate_group(balancer))
            if arn
        }

    @cached_property
    def deployments(self) -> list[Deployment]:
        """The primary one first, then the newest."""
        listed = self.described.get("deployments" if self.controller == "ECS" else "taskSets") or []
        found = [self._deployment(entry, alone=len(listed) == 1) for entry in listed]
        return sorted(
            found, key=lambda deployment: (deployment.is_primary, deployment.created_at), reverse=True
        )

    @property
    def primary(self) -> Deployment | None:
        return next((deployment for deployment in self.deployments if deployment.is_primary), None)

    @property
    def last_completed(self) -> Deployment | None:
        """None does not prove that nothing ever completed: finished deployments leave the list."""
        primary = self.primary
        if primary and primary.state == "IN_PROGRESS" and self._is_rollback_target(primary):
            return primary
        return next((deployment for deployment in self.deployments if deployment.state == "COMPLETED"), None)

    def deployment(self, deployment_id: str) -> Deployment | None:
        return next((deployment for deployment in self.deployments if deployment.id == deployment_id), None)

    def events_since(self, moment: datetime) -> list[str]:
        """Oldest first. `moment` must come from ECS too: the local clock may be off."""
        events = reversed(self.described.get("events", []))
        return [event["message"] for event in events if event["createdAt"] >= moment]

    def _is_rollback_target(self, primary: Deployment) -> bool:
        newer = any(other.created_at > primary.created_at for other in self.deployments)
        return newer or primary.mentions_rollback

    def _deployment(self, entry: Mapping[str, Any], *, alone: bool) -> Deployment:
        is_primary = entry["status"] == "PRIMARY"
        desired = entry.get("desiredCount", entry.get("computedDesiredCount", 0))
        running = entry.get("runningCount", 0)
        if self.controller != "ECS":
            done = is_primary
        else:  # Behind a Classic Load Balancer, ECS reports no rollout state.
            done = (alone and running >= desired) or (not is_primary and running > 0)
        return Deployment(
            id=entry["id"],
            revision=entry["taskDefinition"],
            is_primary=is_primary,
            state=entry.get("rolloutState") or ("COMPLETED" if done else "IN_PROGRESS"),
            reason=entry.get("rolloutStateReason", ""),
            desired=desired,
            running=running,
            pending=entry.get("pendingCount", 0),
            created_at=entry["createdAt"],
            updated_at=entry.get("updatedAt", entry["createdAt"]),
            described=entry,
        )
