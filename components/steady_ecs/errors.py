"""Errors, split by whose fault they are. Every message is complete enough to show without a traceback."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class SteadyEcsError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(SteadyEcsError):
    """The caller asked for something malformed or impossible. Nothing was changed."""

    def __init__(self, problem: str, *, path: str = "") -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.problem = problem
        self.path = path


class ImageNotFoundError(InputError):
    """The registry answered, and does not hold this image."""


class EmptyRepositoryError(ImageNotFoundError):
    """The ECR repository exists and holds no image at all."""


class RepositoryNotFoundError(ImageNotFoundError):
    """The ECR repository does not exist."""


class NotFoundError(InputError):
    """AWS answered, and has no such cluster, service or revision."""


class RefusedError(SteadyEcsError):
    """The request is well formed, but going ahead would break a promise. Nothing was changed."""


class SupersededError(RefusedError):
    """A rollout gives way to someone else's release."""

    def __init__(
        self, message: str, advice: str = "Let the other deployment finish, then run this again."
    ) -> None:
        super().__init__(message)
        self.advice = advice


class RemoteError(SteadyEcsError):
    """AWS or a registry failed, or could not be reached. Never means that something does not exist.

    `code` is AWS's error code. `transient` means that the retries ran out on an error that may still pass.
    """

    def __init__(
        self, message: str, *, code: str = "", transient: bool = False, reply: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.reply = reply or {}
        self.code = code
        self.transient = transient


class AccessDeniedError(RemoteError):
    """The credentials are missing, expired, not allowed to do this, or belong to another account."""
