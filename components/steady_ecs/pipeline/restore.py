"""An old release on today's configuration."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

from steady_ecs.model.ownership import Ownership, take_pipeline_fields
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    floats,
    image_if_valid,
    pin,
)
from steady_ecs.pipeline.changes import Owners


def restored(
    today: Revision,
    old: Revision,
    digests: Mapping[str, str],
    owners: Owners | None,
    *,
    only_images: bool = False,
) -> Definition:
    """`today` with what the pipeline owns taken from `old`. Without `owners`, that is every image."""
    definition = today.copy()
    for name, container in containers_of(definition).items():
        if name not in old.containers:
            continue
        source = pinned(old.containers[name], digests)
        owner = Ownership("pipeline") if owners is None else owners.get(name, Ownership())
        take_pipeline_fields(container, source, replace(owner, env=(), fields=()) if only_images else owner)
    return definition


def pinned(container: Container, digests: Mapping[str, str]) -> Container:
    """A copy that names the digest which the container ran, if that is known and it does not float."""
    result = copy.deepcopy(container)
    if result["name"] in digests and image_if_valid(result) and not floats(result):
        pin(result, digests[result["name"]])
    return result
