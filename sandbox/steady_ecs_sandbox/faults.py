"""What a test can make go wrong."""

from __future__ import annotations

import inspect
import random
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.ecs.tasks import interrupt
from steady_ecs_sandbox.protocol import AwsError
from steady_ecs_sandbox.rates import RateLimits
from steady_ecs_sandbox.world import ACCOUNT, REGION, World

Predicate = Callable[[Call], bool]
_QUERY_SERVICES = ("elbv2", "iam", "sts")


@dataclass
class Rule:
    """An armed fault or hook. `hits` counts how often it has fired."""

    operation: str
    times: int | None
    when: Predicate | None
    action: Callable[[Call], object]
    hits: int = 0

    def remove(self) -> None:
        self.times = 0

    def claim(self, call: Call) -> bool:
        if self.times is not None and self.hits >= self.times:
            return False
        if not call.is_a(self.operation) or (self.when and not self.when(call)):
            return False
        self.hits += 1
        return True


class CallFaults:
    """Faults in API calls. An operation is `Operation`, `service:Operation`, `service:*` or `*`."""

    def __init__(self, simulated_time: Callable[[], float]) -> None:
        self._simulated_time = simulated_time
        self._lock = threading.RLock()
        self._thread = threading.local()
        self._held: dict[int, Call] = {}
        self.reset()

    def reset(self) -> None:
        self._before: list[Rule] = []
        self._after: list[Rule] = []
        self.delay = 0.0

    def fail(
        self,
        operation: str,
        code: str = "ServerException",
        *,
        times: int | None = None,
        when: Predicate | None = None,
        message: str = "Injected by the sandbox.",
        status: int | None = None,
        after_write: bool = False,
    ) -> Rule:
        """Answer with an error: always, unless `times` is given. With `after_write` the call takes effect."""
        server_side = code.startswith(("Server", "Internal", "ServiceUnavailable"))

        def refuse(_: Call) -> None:
            raise AwsError(code, message, status or (500 if server_side else 400))

        return self._add(Rule(operation, times, when, refuse), after=after_write)

    def deny(self, operation: str, *, times: int | None = None, when: Predicate | None = None) -> Rule:
        def refuse(call: Call) -> None:
            message = f"User is not authorized to perform: {call.service}:{call.operation}"
            if call.service in _QUERY_SERVICES:
                raise AwsError("AccessDenied", message, 403)
            if call.service == "ec2":
                raise AwsError("UnauthorizedOperation", message, 403)
            raise AwsError("AccessDeniedException", message)

        return self._add(Rule(operation, times, when, refuse))

    def throttle(self, operation: str, *, times: int | None = None, when: Predicate | None = None) -> Rule:
        return self.fail(operation, "ThrottlingException", times=times, when=when, message="Rate exceeded")

    def expire_credentials(
        self, operation: str = "*", *, times: int | None = None, when: Predicate | None = None
    ) -> Rule:
        """Answer as each service does to a session that has ended."""

        def refuse(call: Call) -> None:
            if call.service == "ec2":
                raise AwsError("RequestExpired", "Request has expired.")
            message = "The security token included in the request is expired"
            if call.service in _QUERY_SERVICES:
                raise AwsError("ExpiredToken", message, 403)
            raise AwsError("ExpiredTokenException", message)

        return self._add(Rule(operation, times, when, refuse))

    def concurrent_registration(self, times: int | None = 1, *, when: Predicate | None = None) -> Rule:
        """Refuse RegisterTaskDefinition as if someone else were registering in the same family."""
        message = "Too many concurrent attempts to create a new revision of the specified family."
        return self.fail("RegisterTaskDefinition", "ClientException", times=times, when=when, message=message)

    def flaky(
        self,
        one_in: int = 5,
        *,
        seed: int = 0,
        operation: str = "*",
        after_write: bool = True,
        when: Predicate | None = None,
    ) -> None:
        """Fail one call in `one_in`: throttled, 5xx, or 5xx after it took effect, in equal shares."""
        dice, kinds = random.Random(seed), 3 if after_write else 2

        def roll(call: Call) -> bool:
            rolled = dice.randrange(one_in * kinds)
            self._thread.roll = rolled if when is None or when(call) else None
            return bool(self._thread.roll == 0)

        self.throttle(operation, when=roll)
        self.fail(operation, when=lambda _: self._thread.roll == 1)
        if after_write:
            self.fail(operation, when=lambda _: self._thread.roll == 2, after_write=True)

    def before(
        self,
        operation: str,
        fn: Callable[..., object],
        times: int | None = 1,
        *,
        when: Predicate | None = None,
    ) -> Rule:
        """Run `fn()` or `fn(call)` first. Calls that it makes in this process meet no faults or hooks."""
        return self._add(Rule(operation, times, when, _taking_call(fn)))

    def after(
        self,
        operation: str,
        fn: Callable[..., object],
        times: int | None = 1,
        *,
        when: Predicate | None = None,
    ) -> Rule:
        """Run `fn()` or `fn(call)` when the call has succeeded and the caller does not know yet.

        A write to a scalable target is pending until then, and another write to that target conflicts with it.
        """
        return self._add(Rule(operation, times, when, _taking_call(fn)), after=True)

    def latency(self, seconds: float) -> None:
        """Add real seconds to every AWS and registry call. Calls still overlap."""
        self.delay = seconds

    def rate_limits(self, *, real_time: bool = False) -> Rule:
        """Throttle at AWS's documented rates. Use `real_time` for clients that back off in real seconds."""
        limits = RateLimits(time.monotonic if real_time else self._simulated_time)
        return self.throttle("*", when=limits.exceeded_by)

    def fire(self, call: Call, *, after: bool) -> None:
        if getattr(self._thread, "in_hook", False):
            return
        self._thread.in_hook = True
        try:
            for rule in list(self._after if after else self._before):
                with self._lock:
                    claimed = rule.claim(call)
                    if claimed and after:
                        self._held[id(call)] = call
                if claimed:
                    rule.action(call)
        finally:
            self._thread.in_hook = False
            with self._lock:
                self._held.pop(id(call), None)

    def unanswered(self) -> list[Call]:
        """The calls that have taken effect, and whose answer a hook still holds back."""
        with self._lock:
            return list(self._held.values())

    def _add(self, rule: Rule, *, after: bool = False) -> Rule:
        (self._after if after else self._before).append(rule)
        return rule


def _taking_call(fn: Callable[..., object]) -> Callable[[Call], Any]:
    try:
        inspect.signature(fn).bind()
    except TypeError:
        return fn
    return lambda _: fn()


class Faults(CallFaults):
    """Adds the faults of ECS itself. They apply to what happens from now on."""

    def __init__(
        self, simulated_time: Callable[[], float], world: Callable[[], AbstractContextManager[World]]
    ) -> None:
        self._world = world
        super().__init__(simulated_time)

    def reset(self) -> None:
        super().reset()
        self.ecs = EcsFaults()

    def clear(self) -> None:
        """End every fault and hook."""
        with self._world():
            self.reset()

    def _from_now(self) -> EcsFaults:
        with self._world():
            return self.ecs

    def stop_task(
        self, task_arn: str, code: str = "UserInitiated", reason: str = "Task stopped by user"
    ) -> None:
        with self._world() as world:
            interrupt(world.task(task_arn), code, reason)

    def spot_interruption(self, task_arn: str) -> None:
        self.stop_task(task_arn, "SpotInterruption", "Your Spot Task was interrupted.")

    def stale_reads(self, times: int = 1) -> None:
        """After each CreateService or UpdateService, this many reads show the service as it was before."""
        self._from_now().stale_reads = times

    def no_capacity(self, on: bool = True) -> None:
        """No task can be placed."""
        self._from_now().no_capacity = on

    def unplaceable(self, times: int = 1) -> None:
        """The next `times` attempts to place a task find no room, and later ones do."""
        self._from_now().unplaceable = times

    def deny_pulls(self, image: str = "", *, times: int | None = None) -> None:
        """Pulls of references that contain `image` are denied, in the words of Fargate or of EC2's agent."""
        self._from_now().start_failures.append(StartFailure(image, times, None))

    def fail_starts(self, reason: str, image: str = "", *, times: int | None = None) -> None:
        """Tasks with a reference that contains `image` fail to start, for this reason."""
        self._from_now().start_failures.append(StartFailure(image, times, reason))

    def guardduty(self, *, pull_fails: bool = True) -> None:
        """New Fargate tasks carry GuardDuty's agent. They run on even if it cannot be pulled."""
        self._from_now().guardduty = "denied" if pull_fails else "runs"

    def service_event(self, service: str, text: str, cluster: str = "sandbox") -> None:
        """Add the event "(service NAME) `text`"."""
        with self._world() as world:
            world.region(ACCOUNT, REGION).clusters[cluster].services[service].report(text)

    def no_rollback_candidate(self, on: bool = True) -> None:
        """Every rollback by ECS ends ROLLBACK_FAILED, also one that StopServiceDeployment accepted."""
        self._from_now().no_rollback_candidate = on

    def short_service_arns(self, on: bool = True) -> None:
        """New services get the old form of ARN, which lacks the cluster and cannot be tagged."""
        self._from_now().short_service_arns = on

    def parameter_lag(self, seconds: float = 10) -> None:
        """DescribeParameters lists a new parameter only after this many simulated seconds."""
        self._from_now().parameter_lag = seconds

    def require_execution_role(self, on: bool = True) -> None:
        """Refuse, as ECS does, secrets, and on Fargate ECR images and `awslogs`, without an execution role."""
        self._from_now().require_execution_role = on

    def exec_not_connected(self, on: bool = True) -> None:
        """ECS Exec's agent runs but cannot reach SSM, as without the task role's grants or a route."""
        self._from_now().exec_not_connected = on

    def empty_log_pages(self, on: bool = True) -> None:
        """As AWS may, FilterLogEvents gives an empty page before each real one, and GetLogEvents before the first."""
        self._from_now().empty_log_pages = on

    def no_digests(self, on: bool = True) -> None:
        """New tasks report no image digest."""
        self._from_now().no_digests = on

    def keep_failed_deployments(self, on: bool = True) -> None:
        """Leave FAILED deployments in `deployments` after later ones complete."""
        self._from_now().keep_failed_deployments = on

    def inject_container(self, name: str = "ecs-service-connect-sandbox") -> None:
        """New tasks carry a container that is not in their definition."""
        self._from_now().injected_containers.append(name)

    def bad_host(self, instance_id: str) -> None:
        """No container starts on this host."""
        self._from_now().bad_hosts.add(instance_id)

    def stale_host(self, instance_id: str, digest: str | None = None) -> None:
        """Pulls fail on this host. For a tag it starts `digest`, or what it last pulled under that tag.

        A reference with a digest never gets other content.
        """
        self._from_now().stale_hosts[instance_id] = digest


@dataclass
class StartFailure:
    image: str
    times: int | None
    reason: str | None
    """None for a denied pull."""


class EcsFaults:
    def __init__(self) -> None:
        self.stale_reads = 0
        self.no_capacity = False
        self.unplaceable = 0
        self.start_failures: list[StartFailure] = []
        self.guardduty: Literal["runs", "denied"] | None = None
        self.no_rollback_candidate = False
        self.short_service_arns = False
        self.parameter_lag = 0.0
        self.require_execution_role = False
        self.exec_not_connected = False
        self.empty_log_pages = False
        self.no_digests = False
        self.keep_failed_deployments = False
        self.injected_containers: list[str] = []
        self.bad_hosts: set[str] = set()
        self.stale_hosts: dict[str, str | None] = {}
