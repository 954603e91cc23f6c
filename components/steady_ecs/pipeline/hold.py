"""A hold is a tag on the service, so that every deployer sees it and none needs Pulumi's state."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import RemoteError
from steady_ecs.model import tag_text
from steady_ecs.model.hold import Holder, check_can_tag
from steady_ecs.model.names import HELD_BY_TAG, HOLD_TAG
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context


def check_can_hold(service: ServiceView, reason: str) -> str:
    """Returns the tag's value."""
    check_can_tag(service.arn, "be put on hold")
    return "".join(tag_text.split(reason, 1, "the reason"))


def hold(context: Context, service: ServiceView, reason: str) -> list[str]:
    """Returns notes. The author is written apart, so that nothing can keep the hold itself from being set."""
    value = check_can_hold(service, reason)
    context.ecs.tag(f"put {service.id} on hold", service.arn, {HOLD_TAG: value})
    if service.hold == reason and service.holder:
        return []
    try:
        holder = Holder(context.author.actor or context.aws.caller_arn, datetime.now(UTC))
        context.ecs.tag("record who holds it", service.arn, {HELD_BY_TAG: holder.tag_value(value)})
    except RemoteError as error:
        return [f"the hold has no author. {error}"]
    return []


def release(ecs: Ecs, service: ServiceView) -> None:
    ecs.untag(f"end the hold on {service.id}", service.arn, HOLD_TAG)
    if HELD_BY_TAG in service.tags:
        with suppress(RemoteError):  # Without the hold's own tag, the author's means nothing.
            ecs.untag("remove the hold's author", service.arn, HELD_BY_TAG)
