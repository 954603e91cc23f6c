"""Finds a service by names that a person typed."""

from __future__ import annotations

import itertools
import re
from contextlib import suppress

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import InputError, NotFoundError, RemoteError
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import live_of
from steady_ecs.text import shown, suggest

_NAME_OR_ARN = re.compile(r"(arn:[\w:/-]{1,400}/)?[\w-]{1,255}", re.ASCII)
_NAMES_TO_SUGGEST_FROM = 2000


def check_name_or_arn(kind: str, text: str) -> str:
    """ECS reads an empty cluster, such as an unset shell variable, as the cluster "default"."""
    if not _NAME_OR_ARN.fullmatch(text):
        raise InputError(f"{shown(text)} is not a {kind}'s name or ARN. A name has letters, digits, - and _.")
    return text


def find_service(ecs: Ecs, cluster: str, name: str, *, digests: bool = True) -> Live:
    return live_of(ecs, named_service(ecs, cluster, name), digests=digests)


def named_service(ecs: Ecs, cluster: str, name: str) -> ServiceView:
    service = ecs.active_service(check_name_or_arn("cluster", cluster), check_name_or_arn("service", name))
    if service is None:
        raise _not_found(ecs, cluster, name)
    return service


def service_arns(ecs: Ecs, cluster: str) -> list[str]:
    try:
        return ecs.service_arns(check_name_or_arn("cluster", cluster))
    except RemoteError as error:
        if error.code == "ClusterNotFoundException":
            raise _cluster_not_found(ecs, cluster) from None
        raise


def _cluster_not_found(ecs: Ecs, cluster: str) -> NotFoundError:
    missing = f"cluster {short_name(cluster)} does not exist in {ecs.aws.region}."
    return NotFoundError(missing + _cluster_hint(ecs, cluster))


def _not_found(ecs: Ecs, cluster: str, name: str) -> NotFoundError:
    missing = f"service {short_name(cluster)}/{short_name(name)} does not exist in {ecs.aws.region}."
    try:
        known = _names(ecs, "list_services", "serviceArns", cluster=cluster)
        return NotFoundError(f"{missing} {suggest(short_name(name), known)}")
    except RemoteError as error:  # The hint needs a permission that the look-up does not.
        if error.code == "ClusterNotFoundException":
            return _cluster_not_found(ecs, cluster)
    return NotFoundError(missing + _cluster_hint(ecs, cluster))


def _cluster_hint(ecs: Ecs, cluster: str) -> str:
    with suppress(RemoteError):
        clusters = _names(ecs, "list_clusters", "clusterArns")
        if short_name(cluster) not in clusters:
            return f" {suggest(short_name(cluster), clusters)}"
    return ""


def _names(ecs: Ecs, operation: str, key: str, **arguments: str) -> list[str]:
    arns = ecs.pages("list names", operation, key, **arguments)
    return [short_name(arn) for arn in itertools.islice(arns, _NAMES_TO_SUGGEST_FROM)]
