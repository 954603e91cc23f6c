"""Calls AWS as one identity, with one rate limiter and one layer of retries.

Both hang on botocore's events, with its own retries turned off. So a retry repeats the very same request, its
idempotency token included, and every attempt waits for its turn.
"""

from __future__ import annotations

import copy
import functools
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from botocore.config import Config

from steady_ecs.aws import unknown_fields
from steady_ecs.aws.rate_limit import Clock, RateLimiter
from steady_ecs.aws.replies import EXPIRED_CODES, code_of, may_be_spreading, translated, will_pass
from steady_ecs.errors import InputError

if TYPE_CHECKING:
    from botocore.session import Session

# Long enough to queue behind a fleet's rollouts, short enough to notice that AWS cannot be reached.
_RETRY_FOR = 120.0
SECONDS_TO_SPREAD = 120.0
"""How long a new role or grant may take to work everywhere. The AWS provider waits as long."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
# The key under which a call's `_Attempts` travels from its arguments to botocore's request context.
_KEY = "steady_ecs_attempts"


class Aws:
    """The clients of one identity, each made on first use. Safe to share between threads."""

    def __init__(self, session: Session, *, clock: Clock = time) -> None:
        self.clock = clock
        self._retry_for = _RETRY_FOR
        self._leave_room = False
        # The rest is shared with every `limited` copy.
        self._session = session
        self._limiter = RateLimiter(clock)
        self._clients: dict[tuple[str, str], Any] = {}
        self._copies: dict[tuple[float, bool], Aws] = {}
        self._identity: dict[str, Any] = {}
        self._lock = threading.Lock()

    def limited(self, *, retry_for: float, leave_room: bool = False) -> Aws:
        """The same identity, clients and rate limiter, under other limits. Equal limits give the same object.

        A call is retried for up to `retry_for` seconds. `leave_room` leaves part of AWS's request rates to the
        account's other clients, as long work on many services should.
        """
        other = copy.copy(self)
        other._retry_for, other._leave_room = retry_for, leave_room
        return self._copies.setdefault((retry_for, leave_room), other)

    def retrying_at_most(self, seconds: float) -> Aws:
        """For a call that is not worth this caller's whole wait."""
        return self.limited(retry_for=min(seconds, self._retry_for), leave_room=self._leave_room)

    @property
    def region(self) -> str:
        with calling("load the AWS configuration"):
            region = self._session.get_config_variable("region")
        if not region:
            raise InputError("no AWS region is set. Set AWS_REGION, or give a region or a profile with one.")
        return str(region)

    @property
    def account(self) -> str:
        return self._caller("Account")

    @property
    def caller_arn(self) -> str:
        return self._caller("Arn")

    def _caller(self, key: str) -> str:
        if not self._identity:
            purpose = "find out which account the credentials belong to"
            self._identity.update(self.retrying_at_most(10).call(purpose, "sts", "get_caller_identity"))
        return str(self._identity[key])

    def call(
        self,
        purpose: str,
        service: str,
        operation: str,
        /,
        *,
        region: str | None = None,
        before_retry: Callable[[], None] | None = None,
        **arguments: Any,
    ) -> dict[str, Any]:
        """Make one call. `purpose` completes "Could not ..." in its error.

        `before_retry` runs just before each further attempt. What it raises calls the rest off, and passes
        through unchanged.
        """
        method = getattr(self.client(service, region), operation)
        attempts = _Attempts(self._retry_for, self._leave_room, before_retry)
        try:
            return dict(method(**arguments, **{_KEY: attempts}))
        except Exception as error:
            if not attempts.called_off and (ours := translated(error, purpose)):
                raise ours from None
            raise

    def client(self, service: str, region: str | None = None) -> Any:
        """botocore's client. Make calls with `call`, which applies the limits and translates errors."""
        key = (service, region or self.region)
        if key not in self._clients:  # A call need not wait while another service's client is being made.
            with self._lock, calling(f"create a client for {service}"):
                if key not in self._clients:
                    self._clients[key] = self._new_client(*key)
        return self._clients[key]

    def _new_client(self, service: str, region: str) -> Any:
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=64,
        )
        client: Any = self._session.create_client(service, region_name=region, config=config)
        if service == "ecs":
            unknown_fields.guard(client)
        events, name = client.meta.events, client.meta.service_model.service_id.hyphenize()
        events.register(f"provide-client-params.{name}", _begin_call)
        # First, so that the request is signed after any wait.
        events.register_first(
            f"request-created.{name}", functools.partial(self._begin_attempt, service, region)
        )
        events.register_first(f"needs-retry.{name}", self._wait_to_retry)
        return client

    def _begin_attempt(self, service: str, region: str, request: Any, operation_name: str, **_: Any) -> None:
        attempts: _Attempts = request.context[_KEY]
        self._limiter.wait(service, region, operation_name, leave_room=attempts.leave_room)
        attempts.begin()

    def _wait_to_retry(self, request_dict: Any, response: Any, caught_exception: Any, **_: Any) -> int | None:
        """Answers botocore with the seconds to sleep, which are 0 as we sleep on our own clock, or None to stop."""
        pause = request_dict["context"][_KEY].pause_after(caught_exception or response[1])
        if pause is None:
            return None
        self.clock.sleep(pause)
        return 0


@dataclass
class _Attempts:
    """The attempts at one call."""

    retry_for: float = _RETRY_FOR
    leave_room: bool = False
    before_retry: Callable[[], None] | None = None
    called_off: bool = False
    _count: int = 0
    _spent: float = 0
    """In this call's own requests and pauses. Waiting for its turn behind other threads does not count."""
    _sent_at: float = 0

    def begin(self) -> None:
        if self._count and self.before_retry:
            self.called_off = True  # Stays set if it raises.
            self.before_retry()
            self.called_off = False
        self._count += 1
        self._sent_at = time.monotonic()

    def pause_after(self, result: dict[str, Any] | Exception) -> float | None:
        """The seconds to wait before the next attempt, or None if this result stands."""
        reply = {} if isinstance(result, Exception) else result
        if will_pass(result):
            # One slow timeout does not use up a short limit.
            limit = math.inf if self._count == 1 and self.retry_for else self.retry_for
        elif may_be_spreading(reply):
            limit = min(self.retry_for, SECONDS_TO_SPREAD)
        else:
            # botocore drops rejected credentials, so one more attempt is signed with fresh ones if there are any.
            return 0 if self._count == 1 and code_of(reply) in EXPIRED_CODES else None
        pause = min(_FIRST_PAUSE * 2 ** min(self._count - 1, 16), _LONGEST_PAUSE) * random.uniform(0.5, 1)
        self._spent += time.monotonic() - self._sent_at + pause
        return pause if self._spent <= limit else None


def _begin_call(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    context[_KEY] = params.pop(_KEY, None) or _Attempts()


@contextmanager
def calling(purpose: str) -> Iterator[None]:
    """Turn botocore's errors into ours. `purpose` completes "Could not ..."."""
    try:
        yield
    except Exception as error:
        if ours := translated(error, purpose):
            raise ours from None
        raise
