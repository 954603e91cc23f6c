"""Keep-tags: the mark that a service may still need an image. Their format lives in users' registries."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

from steady_ecs.model.identity import ServiceId

PREFIX = "steady-ecs-keep-"

_NAME_DIGITS = 12
_DIGEST_DIGITS = 32
_FORM = re.compile(PREFIX + r"(\d+)-([a-z0-9-]+)-([0-9a-f]{12})-[0-9a-f]{12}-[0-9a-f]{32}")
# These stand in for a cluster's name. No real cluster can match, because its name cannot have a colon.
_RESOURCE, _FORMER = "steady-ecs:resource", "steady-ecs:former"


def keep_tag(service: ServiceId, digest: str) -> str:
    """`steady-ecs-keep-<account>-<region>-<cluster hash>-<service hash>-<start of the digest>`.

    Names are hashed because each may be longer than a whole tag. The digest is part of the tag so that
    the tag never has to move, which an immutable repository would refuse.
    """
    return service_prefix(service) + digest.partition(":")[2][:_DIGEST_DIGITS]


def resource_owner(account: str, region: str, resource_id: str) -> ServiceId:
    """What stands for the service in the keep-tags of a `TaskDefinition` or an `Image`, while it pins the digest."""
    return ServiceId(account, region, _RESOURCE, resource_id)


def former_owner(account: str, region: str) -> ServiceId:
    """Takes over a keep-tag that such a resource no longer needs. To `prune` it is a deleted service."""
    return ServiceId(account, region, _FORMER, "")


def is_from(tag: str, places: Collection[tuple[str, str]], clusters: Collection[str] = ()) -> bool:
    """Whether a service in one of these accounts and regions made the keep-tag, in one of `clusters` if given."""
    parts = _FORM.fullmatch(tag)
    if parts is None or (parts[1], parts[2]) not in places or parts[3] == hashed(_RESOURCE):
        return False
    return not clusters or parts[3] in map(hashed, clusters)


def is_keep_tag(tag: str) -> bool:
    return tag.startswith(PREFIX)


def prefix_of(tag: str) -> str:
    """The part of a keep-tag that stands for its service."""
    return tag[: tag.rfind("-") + 1]


def service_prefix(service: ServiceId) -> str:
    return f"{PREFIX}{service.account}-{service.region}-{hashed(service.cluster)}-{hashed(service.name)}-"


def hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:_NAME_DIGITS]
