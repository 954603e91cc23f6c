"""Keeps our calls within AWS's request rates, which every client in an account and region shares."""

from __future__ import annotations

import threading
from typing import Protocol

# Service, the operations that share a quota, its burst, and its refill per second.
_QUOTAS = (
    ("ecs", "RegisterTaskDefinition DeregisterTaskDefinition", 20, 1),
    ("ecs", "DescribeTaskDefinition ListTaskDefinitions ListTaskDefinitionFamilies", 50, 20),
    ("ecs", "UpdateService", 50, 5),
    ("ecs", "DescribeServices ListServices", 100, 20),
    ("ecs", "DescribeTasks ListTasks DescribeContainerInstances", 100, 20),
    ("ecs", "ListServiceDeployments DescribeServiceDeployments", 50, 20),
    ("ecs", "DescribeServiceRevisions", 50, 20),
    ("ecs", "TagResource UntagResource", 20, 10),
    ("ecr", "PutImage", 10, 10),
    ("ecr", "BatchGetImage GetDownloadUrlForLayer", 2000, 2000),
    ("logs", "DescribeLogGroups", 10, 10),
    ("logs", "FilterLogEvents", 5, 5),  # The lowest of any region.
    ("ssm", "DescribeParameters", 10, 3),
    (
        "elbv2",
        "DescribeTargetGroups DescribeTargetGroupAttributes DescribeTargetHealth DescribeRules DescribeListeners",
        40,
        10,
    ),
    ("iam", "GetRole", 20, 10),  # A guess: IAM publishes no rates.
)
_QUOTA_OF = {(quota[0], operation): quota for quota in _QUOTAS for operation in quota[1].split()}
_ANY_OTHER = (50, 20)
_SHARE_OF_BURST, _SHARE_OF_RATE = 0.4, 0.9
# AWS counts from when a call arrives. With the whole burst spent, one slow first call gets a later one throttled.
_MOST_OF_BURST = 0.8


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class RateLimiter:
    """Token buckets for one account. Safe to share between threads."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._buckets: dict[tuple[object, ...], _Bucket] = {}

    def wait(self, service: str, region: str, operation: str, *, leave_room: bool) -> None:
        """Wait for this call's turn. With `leave_room`, part of the quota is left to other clients."""
        quota = _QUOTA_OF.get((service, operation), (service, operation, *_ANY_OTHER))
        burst = quota[2] * (_SHARE_OF_BURST if leave_room else _MOST_OF_BURST)
        rate = quota[3] * (_SHARE_OF_RATE if leave_room else 1)
        self._buckets.setdefault((region, quota, leave_room), _Bucket(self._clock, burst, rate)).take()


class _Bucket:
    def __init__(self, clock: Clock, burst: float, rate: float) -> None:
        self._clock = clock
        self._size = self._tokens = burst
        self._rate = rate
        self._filled_at = clock.monotonic()
        self._lock = threading.Lock()

    def take(self) -> None:
        # Sleeping under the lock queues the other threads behind this one.
        with self._lock:
            now = self._clock.monotonic()
            refill = max(0, now - self._filled_at) * self._rate
            self._tokens, self._filled_at = min(self._size, self._tokens + refill) - 1, now
            if self._tokens < 0:
                self._clock.sleep(-self._tokens / self._rate)
