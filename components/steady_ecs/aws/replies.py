"""What AWS's errors mean: which will pass, which are about access, and how each is put to the user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from botocore import exceptions as boto

from steady_ecs.errors import AccessDeniedError, InputError, RemoteError, SteadyEcsError

EXPIRED_CODES = frozenset({"ExpiredToken", "ExpiredTokenException"})
# The services that we call, and those that issue credentials, send these with HTTP 400 instead of 401 or 403.
_DENIED_CODES = EXPIRED_CODES | {
    "AccessDenied",
    "AccessDeniedException",
    "InvalidClientTokenId",
    "InvalidGrantException",
    "InvalidIdentityToken",
    "InvalidSignatureException",
    "MissingAuthenticationTokenException",
    "RequestExpired",
    "UnauthorizedOperation",
    "UnrecognizedClientException",
}
_CREDENTIAL_ERRORS = (
    boto.CredentialRetrievalError,
    boto.LoginError,
    boto.NoAuthTokenError,
    boto.PartialCredentialsError,
    boto.RefreshWithMFAUnsupportedError,
    boto.SSOError,
    boto.TokenRetrievalError,
)
# Besides these, any HTTP 429 or 5xx passes. LimitExceededException is a quota on resources, and does not.
_PASSING_CODES = frozenset(
    {
        "ConcurrentModification",  # IAM
        "ConcurrentUpdateException",  # Application Auto Scaling
        "InternalServerError",  # SSM
        "InternalServiceError",  # Secrets Manager
        "InternalServiceException",  # Application Auto Scaling
        "OperationAbortedException",  # CloudWatch Logs
        "PriorRequestNotComplete",  # Elastic Load Balancing
        "RequestLimitExceeded",
        "RequestTimeout",
        "RequestTimeoutException",
        "ServerException",
        "ServiceUnavailableException",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
        "TooManyUpdates",  # SSM
        "UpstreamTooManyRequests",  # A pull-through cache
        "UpstreamUnavailable",
    }
)
# ECS sends these under general codes, such as ClientException.
_PASSING_PHRASES = ("too many concurrent attempts", "rate exceeded", "try again later")
# What ECS says until a new role or listener rule has spread, and for ever if it is wrong.
_SPREADING_PHRASES = (
    "unable to assume the role",
    "unable to assume the service linked role",
    "does not have an associated load balancer",
)


def will_pass(failure: Mapping[str, Any] | Exception) -> bool:
    """Whether the same call may succeed later, given botocore's parsed reply or its error in sending."""
    if isinstance(failure, Exception):
        unreachable = isinstance(failure, boto.ConnectionError | boto.HTTPClientError)
        return unreachable and "CERTIFICATE_VERIFY_FAILED" not in str(failure)
    # ECR reports a cache's upstream trouble for each image, in a reply that has succeeded.
    codes = {code_of(failure), *(found.get("failureCode") for found in failure.get("failures", []))}
    status = _status(failure)
    return status == 429 or status >= 500 or bool(codes & _PASSING_CODES) or _says(failure, _PASSING_PHRASES)


def may_be_spreading(reply: Mapping[str, Any]) -> bool:
    """Whether the refusal may only mean that something made moments ago is not yet known everywhere."""
    return _says(reply, _SPREADING_PHRASES)


def code_of(reply: Mapping[str, Any]) -> str:
    return str(reply.get("Error", {}).get("Code", ""))


def translated(error: Exception, purpose: str) -> SteadyEcsError | None:
    """Our error for one of botocore's, or None for any other. `purpose` completes "Could not ..."."""
    if isinstance(error, boto.ClientError):
        reply, code = error.response, code_of(error.response)
        message = f"Could not {purpose}: {error.operation_name} answered {code}: {_message(reply)}"
        if not will_pass(reply) and (code in _DENIED_CODES or _status(reply) in (401, 403)):
            return AccessDeniedError(message, code=code)
        return RemoteError(message, code=code, transient=will_pass(reply), reply=reply)
    message, code = f"Could not {purpose}: {error}", type(error).__name__
    if isinstance(error, boto.NoCredentialsError):
        return AccessDeniedError(f"Could not {purpose}: no AWS credentials were found.")
    # botocore has no error type for a source that hands out expired credentials.
    if isinstance(error, _CREDENTIAL_ERRORS) or (
        type(error) is RuntimeError and "still expired" in str(error)
    ):
        return AccessDeniedError(message, code=code)
    if isinstance(error, boto.NoRegionError | boto.ProfileNotFound | boto.ParamValidationError):
        return InputError(f"could not {purpose}: {error}")
    if isinstance(error, boto.BotoCoreError):
        return RemoteError(message, code=code, transient=will_pass(error))
    return None


def _status(reply: Mapping[str, Any]) -> int:
    return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _message(reply: Mapping[str, Any]) -> str:
    return str(reply.get("Error", {}).get("Message") or "")


def _says(reply: Mapping[str, Any], phrases: tuple[str, ...]) -> bool:
    return any(phrase in _message(reply).lower() for phrase in phrases)
