"""Keeps work on a whole fleet within AWS's request rates, which it shares with the account's deployers."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws, Clock
from steady_ecs.model.image_ref import EcrRepository

T = TypeVar("T")

# The operations that share a bucket: its burst, and its refill per second.
_RATES = {
    ("register_task_definition", "deregister_task_definition"): (20, 1),
    ("describe_task_definition", "list_task_definitions"): (50, 20),
    ("update_service",): (50, 5),
    ("describe_services", "list_services"): (100, 20),
    ("describe_tasks", "list_tasks", "describe_container_instances"): (100, 20),
    ("list_service_deployments", "describe_service_deployments"): (50, 20),
    ("describe_service_revisions",): (50, 20),
    ("put_image",): (10, 10),
}
_BUCKET_OF = {operation: bucket for bucket in _RATES for operation in bucket}
_OTHER_RATE = (50, 20)
# Calls do not arrive in the rhythm that they were sent in, and others need a share.
_SHARE_OF_BURST, _SHARE_OF_RATE = 0.4, 0.9
_PATIENCE = 60


class _Bucket:
    def __init__(self, clock: Clock, burst: float, rate: float) -> None:
        self._clock = clock
        self._size = self._tokens = burst
        self._rate = rate
        self._filled_at = clock.monotonic()
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            now = self._clock.monotonic()
            self._tokens = min(self._size, self._tokens + (now - self._filled_at) * self._rate) - 1
            self._filled_at = now
            if self._tokens < 0:
                self._clock.sleep(-self._tokens / self._rate)


class Pacer:
    """Safe to share between threads."""

    def __init__(self, burst_share: float = _SHARE_OF_BURST, rate_share: float = _SHARE_OF_RATE) -> None:
        self._burst_share, self._rate_share = burst_share, rate_share
        self._buckets: dict[tuple[object, ...], _Bucket] = {}

    def wait(self, clock: Clock, account: str, region: str, operation: str) -> None:
        shared = _BUCKET_OF.get(operation, (operation,))
        burst, rate = _RATES.get(shared, _OTHER_RATE)
        fresh = _Bucket(clock, burst * self._burst_share, rate * self._rate_share)
        self._buckets.setdefault((account, region, shared), fresh).take()

    def ecr(self, aws: Aws, repository: EcrRepository, operation: str, call: Callable[[], T]) -> T:
        """Make a call to ECR in its turn, and again if it is throttled."""

        def in_turn() -> T:
            self.wait(aws.clock, repository.account, repository.region, operation)
            return call()

        return aws.patiently(f"call {repository.arn}", in_turn, _PATIENCE)


class PacedEcs(Ecs):
    def __init__(self, aws: Aws, pacer: Pacer, *, patience: float = _PATIENCE) -> None:
        super().__init__(aws, patience=patience)
        self._pacer = pacer

    def _await_turn(self, operation: str) -> None:
        self._pacer.wait(self.aws.clock, self.aws.account, self.aws.region, operation)
