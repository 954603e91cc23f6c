"""Pull-through caches: their rules, and images that are so far only upstream."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecr.repositories import create_repository, registry_of
from steady_ecs_sandbox.ecr.state import StoredImage
from steady_ecs_sandbox.protocol import AwsError, Json, page

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

IMPORT_SECONDS = 30
"""ECR serves the first pull from upstream, and stores the image afterwards."""


def has_rule(registry: Region, name: str) -> bool:
    return any(prefix == "ROOT" or name.startswith(f"{prefix}/") for prefix in registry.cache_rules)


def pull(registry: Region, name: str, tag: str | None, digest: str | None) -> StoredImage | None:
    """The upstream image, if a rule covers it. Its repository appears now, and the image a little later."""
    upstream = registry.upstream.get(name) if has_rule(registry, name) else None
    image = upstream.find(tag, digest) if upstream else None
    if upstream is None or image is None:
        return None
    if name not in registry.repositories:
        create_repository(registry, {"repositoryName": name})
    repository = registry.repositories[name]

    def store() -> None:
        for one in [*image.children, image.digest]:
            with suppress(AwsError):  # An earlier pull has stored it.
                named = tag if one == image.digest and not digest else None
                repository.put(upstream.images[one].manifest, named, registry.timeline.stamp())

    registry.timeline.after(IMPORT_SECONDS, store)
    return image


def _rule(registry: Region, prefix: str) -> Json:
    if prefix not in registry.cache_rules:
        message = f"The pull through cache rule with repository prefix '{prefix}' does not exist"
        raise AwsError("PullThroughCacheRuleNotFoundException", message)
    return registry.cache_rules[prefix]


def create_pull_through_cache_rule(region: Region, params: Json) -> Json:
    registry, prefix = registry_of(region, params), params["ecrRepositoryPrefix"].rstrip("/")
    if prefix in registry.cache_rules:
        message = f"A pull through cache rule with repository prefix '{prefix}' already exists"
        raise AwsError("PullThroughCacheRuleAlreadyExistsException", message)
    made = {
        "ecrRepositoryPrefix": prefix,
        "registryId": registry.account,
        "createdAt": region.timeline.stamp(),
    }
    registry.cache_rules[prefix] = {**params, **made}
    return registry.cache_rules[prefix]


def describe_pull_through_cache_rules(region: Region, params: Json) -> Json:
    registry = registry_of(region, params)
    rules = [
        _rule(registry, prefix) for prefix in params.get("ecrRepositoryPrefixes") or registry.cache_rules
    ]
    return page("pullThroughCacheRules", rules, params, 100, 1000)


def delete_pull_through_cache_rule(region: Region, params: Json) -> Json:
    registry = registry_of(region, params)
    return registry.cache_rules.pop(_rule(registry, params["ecrRepositoryPrefix"])["ecrRepositoryPrefix"])


OPERATIONS = (
    create_pull_through_cache_rule,
    describe_pull_through_cache_rules,
    delete_pull_through_cache_rule,
)
