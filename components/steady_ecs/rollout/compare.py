"""Compares a wanted task definition with what runs. Two spellings of one image may need a look at the registry."""

from __future__ import annotations

from typing import Any

from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.revision import Container, Definition, containers_of, floats, image_if_valid
from steady_ecs.release.value import has_new_image
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Plan
from steady_ecs.rollout.read import with_digests


def plan_for(context: Context, live: Live, definition: Definition, **details: Any) -> Plan:
    """The plan that brings the service to `definition`. `details` are its other fields."""
    wanted = containers_of(definition)
    same = [name for name, container in wanted.items() if _is_respelt(context, live, container)]
    found, offered = [Difference("revision", "none has completed yet")], None
    if live.revision:
        found = differences(live.revision.definition, definition, same_image=same)
    if found and live.service.controller != "ECS":
        newest = context.ecs.newest_revision(definition["family"])
        offered = newest.arn if newest and not differences(newest.definition, definition) else None
    # A renamed container may be pinned to the digest that ran under a tag and its old name.
    digests = with_digests(context.ecs, live).digests if live.released.keys() - wanted.keys() else {}
    changes_images = has_new_image(
        (one for name, one in wanted.items() if name not in same), live.released, digests
    )
    return Plan(definition, found, offered=offered, changes_images=changes_images, **details)


def _is_respelt(context: Context, live: Live, container: Container) -> bool:
    """Whether the container already runs the wanted image, under another spelling."""
    current = live.released.get(container["name"])
    if current is None or current["image"] == container["image"]:
        return False
    have, want = image_if_valid(current), image_if_valid(container)
    if not (have and want and have.same_repository(want)):
        return False
    if want.digest is None or floats(current):
        return have.version == want.version
    running = with_digests(context.ecs, live).running(container["name"])
    return bool(running) and all(context.is_among(container, want.digest, frozenset({d})) for d in running)
