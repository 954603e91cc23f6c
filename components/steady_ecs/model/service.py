"""A service as DescribeServices shows it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from steady_ecs.frozen import frozen
from steady_ecs.model import usual_strategy
from steady_ecs.model.hold import Holder
from steady_ecs.model.identity import ServiceId, family_of, place_of, short_name
from steady_ecs.model.names import APPLICATION_TAG, HOLD_TAG, TEMPLATE_SUFFIX
from steady_ecs.model.tag_text import unescape

STARTED_TASKS, STOPPED_TASKS = ") has started ", ") has stopped "
"""Phrases of service events. The bracket closes the service's name, so no name can match."""
_STEADY = (") has reached a steady state", ") deployment completed")


def _is_steady(event: str) -> bool:
    return any(phrase in event for phrase in _STEADY)


def alternate_group(balancer: Mapping[str, Any]) -> str | None:
    arn: str | None = balancer.get("advancedConfiguration", {}).get("alternateTargetGroupArn")
    return arn


@frozen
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


@frozen
class ServiceView:
    described: Mapping[str, Any]

    @property
    def arn(self) -> str:
        return str(self.described["serviceArn"])

    @cached_property
    def id(self) -> ServiceId:
        cluster = short_name(self.described["clusterArn"])  # Old service ARNs lack the cluster.
        return ServiceId(*place_of(self.arn), cluster, self.described["serviceName"])

    @property
    def application(self) -> str | None:
        return self.tags.get(APPLICATION_TAG)

    @property
    def is_active(self) -> bool:
        return bool(self.described["status"] == "ACTIVE")

    @property
    def desired_count(self) -> int:
        return int(self.described.get("desiredCount", 0))

    @property
    def running_count(self) -> int:
        return int(self.described.get("runningCount", 0))

    @property
    def controller(self) -> str:
        return str(self.described.get("deploymentController", {}).get("type", "ECS"))

    @property
    def is_daemon(self) -> bool:
        return self.described.get("schedulingStrategy") == "DAEMON"

    @cached_property
    def configuration(self) -> Mapping[str, Any]:
        """It has the usual strategy, also while the service has another for one call."""
        actual = self.described.get("deploymentConfiguration", {})
        return {**actual, **usual_strategy.from_tags(self.tags, actual)}

    @property
    def lacks_usual_strategy(self) -> bool:
        """Whether it still has the strategy that a run gave it for one call."""
        return bool(self.configuration != self.described.get("deploymentConfiguration", {}))

    @property
    def strategy_tags(self) -> list[str]:
        """The keys of the tags that hold its usual strategy."""
        return [key for key in self.tags if key in usual_strategy.KEYS]

    @property
    def percentages(self) -> tuple[int, int]:
        """The minimum healthy percent and the maximum percent of its deployments."""
        (least, most), limits = self.default_percentages, self.configuration
        return limits.get("minimumHealthyPercent", least), limits.get("maximumPercent", most)

    @property
    def default_percentages(self) -> tuple[int, int]:
        return (0, 100) if self.is_daemon else (100, 200)

    @property
    def can_add_hosts(self) -> bool:
        """Whether a capacity provider may make room for a task that found none."""
        return bool(self.described.get("capacityProviderStrategy"))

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
    def holder(self) -> Holder | None:
        return Holder.of(self.tags)

    @property
    def target_groups(self) -> list[tuple[list[str], int]]:
        """For each container port behind a target group: that group, and under blue/green its alternate."""
        return [
            (
                [arn for arn in (found["targetGroupArn"], alternate_group(found)) if arn],
                found["containerPort"],
            )
            for found in self.described.get("loadBalancers", [])
            if found.get("targetGroupArn")
        ]

    def listener_rules(self, traffic: Literal["production", "test"]) -> list[str]:
        """The ARNs of the rules, or network listeners, in which ECS moves that traffic."""
        advanced = (one.get("advancedConfiguration", {}) for one in self.described.get("loadBalancers", []))
        return [rule for one in advanced if (rule := one.get(f"{traffic}ListenerRule"))]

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
    def revision(self) -> str | None:
        """The ARN of the revision that ECS is running or trying to run."""
        return self.primary.revision if self.primary else self.described.get("taskDefinition")

    @property
    def family(self) -> str:
        """That of its revisions, also while it is still on its template. Empty if it has none."""
        return family_of(self.revision or "").removesuffix(TEMPLATE_SUFFIX)

    @property
    def last_completed(self) -> Deployment | None:
        """None does not prove that no deployment ever completed, because ECS drops old ones from the list."""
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

    @property
    def last_active(self) -> datetime:
        """The time of its latest event, by ECS's own clock."""
        moments: list[datetime] = [event["createdAt"] for event in self.described.get("events", [])]
        return max(moments, default=self.described["createdAt"])

    @property
    def last_steady(self) -> datetime | None:
        """When ECS last called the service steady."""
        events = self.described.get("events", [])
        return next((event["createdAt"] for event in events if _is_steady(event["message"])), None)

    def is_crashing(self, deployment: Deployment) -> bool:
        """For a deployment that completed with no tasks: whether the tasks that were started since keep stopping."""
        was_tried = any(STARTED_TASKS in event for event in self.events_since(deployment.created_at))
        is_short = deployment.running + deployment.pending < self.desired_count
        return was_tried and is_short and not self.has_served(deployment.created_at)

    def has_served(self, since: datetime) -> bool:
        """Whether ECS has called the service steady, with tasks, since that moment."""
        events = self.events_since(since)
        starts = [index for index, event in enumerate(events) if STARTED_TASKS in event]
        if not starts:  # Either no task was started, or that was more than a hundred events ago.
            return self.running_count > 0
        return any(map(_is_steady, events[starts[0] :]))

    def is_behind(self, known: ServiceView) -> bool:
        """Whether this read is so stale that it does not show the primary deployment of `known` yet."""
        ours, theirs = self.primary, known.primary
        return bool(
            ours and theirs and not self.deployment(theirs.id) and ours.updated_at <= theirs.updated_at
        )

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
