"""Which Pulumi resource holds the ECS service, once it has moved with "start_first". Nothing here does I/O.

Pulumi's own create-before-delete cannot be taken back. If the new service fails, the old one stays marked for
deletion, and the next update that succeeds deletes it, even if the code has returned to it. So each cluster and name
gets a service and a Rollout of its own, `<name>/<cluster>/<service>`. A move creates one pair and, if all went well,
deletes the other. Going back only declares the first again. Aliases carry a pair to and from the plain `<name>`.
"""

from __future__ import annotations

from typing import TypedDict

PLAIN = ""
"""The key of the resource that has the component's own name."""


class Slot(TypedDict):
    """LastRun's output "slot". It is left out until the first such move."""

    place: str
    """The `cluster/service` that this was decided for."""
    starts_first: bool
    key: str
    """What follows the component's name."""
    aliases: list[str]
    """The keys under which the service may be in state now, the likeliest first."""
    starts: int
    """How often a move has needed a new service."""
    is_tagged: bool
    """Whether the service has `starts` as a tag, whose change replaces it."""


def next_slot(
    old: Slot | None, place: str, *, starts_first: bool, leaving: str | None, needs_new: bool, returns: bool
) -> Slot | None:
    """`leaving` is the place of a service that still runs elsewhere.

    With `needs_new`, whatever state holds for `place` is gone or empty. After a killed run, state may or may not hold
    a service there. So the service's tag is changed, which makes Pulumi create one in both cases.
    With `returns`, `place` is where the service was before its last move, so the plain resource may still name it.
    """
    starts = old["starts"] if old else 0
    same = old if old and (old["place"], old["starts_first"]) == (place, starts_first) else None
    if starts_first and leaving and (needs_new or not same):
        key, aliases = place, same["aliases"] if same else [PLAIN] if returns else []
    elif same or old is None:
        return same  # Also once the move is over, so that the next preview is empty.
    elif starts_first:
        key, aliases, needs_new = place, [PLAIN], False
    else:
        key, aliases, needs_new = PLAIN, [place, leaving or place], False
    return Slot(
        place=place,
        starts_first=starts_first,
        key=key,
        aliases=aliases,
        starts=starts + needs_new,
        is_tagged=needs_new,
    )
