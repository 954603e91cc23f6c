"""Keep-tags: the mark that a service may still need an image. Their format lives in users' registries."""

from __future__ import annotations

import hashlib

from steady_ecs.model.identity import ServiceId

PREFIX = "steady-ecs-keep-"

_NAME_DIGITS = 12
_DIGEST_DIGITS = 32


def keep_tag(service: ServiceId, digest: str) -> str:
    """`steady-ecs-keep-<account>-<region>-<cluster hash>-<service hash>-<start of the digest>`.

    Names are hashed because each may be longer than a whole tag. The digest is part of the tag so that
    the tag never has to move, which an immutable repository would refuse.
    """
    return service_prefix(service) + digest.partition(":")[2][:_DIGEST_DIGITS]


def is_keep_tag(tag: str) -> bool:
    return tag.startswith(PREFIX)


def prefix_of(tag: str) -> str:
    """The part of a keep-tag that stands for its service."""
    return tag[: tag.rfind("-") + 1]


def service_prefix(service: ServiceId) -> str:
    return f"{PREFIX}{service.account}-{service.region}-{hashed(service.cluster)}-{hashed(service.name)}-"


def hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:_NAME_DIGITS]
