"""Which services are the members of an application."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from steady_ecs.model.names import MEMBER_TAG, MOVE_TAG, MOVED_TO_TAG
from steady_ecs.model.service import ServiceView


def members_among(services: Iterable[ServiceView], application: str) -> list[ServiceView]:
    """In order of name. `services` are those of one cluster."""
    tagged = [one for one in services if one.is_active and one.application == application]
    places = {str(one.id) for one in tagged}
    members = (
        one
        for one in tagged
        if not (_is_unfinished_move(one, tagged) or one.tags.get(MOVED_TO_TAG) in places)
    )
    return sorted(members, key=lambda one: one.id.name)


def member_name(service: ServiceView) -> str:
    """What the code calls the service. It is the same in every environment, unlike its name in ECS."""
    return service.tags.get(MEMBER_TAG, service.id.name)


def _is_unfinished_move(service: ServiceView, others: Sequence[ServiceView]) -> bool:
    """Whether a start-first move made this service, which does not serve, while the old one is still there."""
    created_at = service.described["createdAt"]
    is_replacement = MOVE_TAG in service.tags and any(
        member_name(other) == member_name(service) and other.described["createdAt"] < created_at
        for other in others
    )
    return is_replacement and not (service.desired_count and service.has_served(created_at))
