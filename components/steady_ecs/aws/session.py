"""Sessions, cached clients, and the translation of botocore's errors into ours."""

from __future__ import annotations

import functools
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    HTTPClientError,
    NoCredentialsError,
    NoRegionError,
    ParamValidationError,
    ProfileNotFound,
)
from botocore.exceptions import ConnectionError as NoConnectionError

from steady_ecs.errors import AccessDeniedError, InputError, RemoteError

if TYPE_CHECKING:
    from mypy_boto3_ecr import ECRClient
    from mypy_boto3_ecs import ECSClient

_DENIED_CODES = frozenset(
    {
        "AccessDenied",
        "AccessDeniedException",
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "UnauthorizedOperation",
        "UnrecognizedClientException",
    }
)
_BUSY_CODES = frozenset(
    {
        "RequestLimitExceeded",
        "ServerException",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
    }
)

T = TypeVar("T")


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Aws:
    """The clients of one identity. Safe to share between threads."""

    def __init__(
        self, session: boto3.Session, *, endpoints: dict[str, str] | None = None, clock: Clock = time
    ) -> None:
        self.clock = clock
        self._session = session
        self._endpoints = endpoints or {}
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = threading.Lock()

    @property
    def region(self) -> str:
        if not self._session.region_name:
            raise InputError("no AWS region is set. Set AWS_REGION, or give a region or a profile with one.")
        return self._session.region_name

    @functools.cached_property
    def account(self) -> str:
        purpose = "find out which account the credentials belong to"
        return str(self.patiently(purpose, self.client("sts").get_caller_identity)["Account"])

    @property
    def ecs(self) -> ECSClient:
        return cast("ECSClient", self.client("ecs"))

    def ecr(self, region: str) -> ECRClient:
        return cast("ECRClient", self.client("ecr", region))

    def client(self, service: str, region: str | None = None) -> Any:
        key = (service, region or self.region)
        with self._lock, calling(f"create a client for {service}"):
            if key not in self._clients:
                self._clients[key] = self._session.client(  # type: ignore[call-overload]
                    service,
                    region_name=key[1],
                    endpoint_url=self._endpoints.get(service),
                    config=Config(
                        retries={"mode": "standard", "total_max_attempts": 4},
                        connect_timeout=5,
                        read_timeout=30,
                        max_pool_connections=64,
                    ),
                )
            return self._clients[key]

    def patiently(self, purpose: str, call: Callable[[], T], patience: float = 10) -> T:
        """Make a call, and keep trying through throttling and server errors for `patience` seconds."""
        give_up_at = self.clock.monotonic() + patience
        pause = 0.5
        while True:
            try:
                with calling(purpose):
                    return call()
            except RemoteError as error:
                if not error.transient or self.clock.monotonic() + pause > give_up_at:
                    raise
            self.clock.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, 8)


@contextmanager
def calling(purpose: str) -> Iterator[None]:
    """Turn botocore's errors into ours. `purpose` completes "Could not ...". `RemoteError.code` is AWS's."""
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        message = f"Could not {purpose}: {error.operation_name} answered {code}: {details.get('Message', '')}"
        if code in _DENIED_CODES:
            raise AccessDeniedError(message, code=code) from None
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        raise RemoteError(message, code=code, transient=status >= 500 or code in _BUSY_CODES) from None
    except NoCredentialsError:
        raise AccessDeniedError(f"Could not {purpose}: no AWS credentials were found.") from None
    except (NoRegionError, ProfileNotFound, ParamValidationError) as error:
        raise InputError(f"could not {purpose}: {error}") from None
    except BotoCoreError as error:
        transient = isinstance(error, NoConnectionError | HTTPClientError)
        message = f"Could not {purpose}: {error}"
        raise RemoteError(message, code=type(error).__name__, transient=transient) from None
