"""A hold is a tag on the service, so that every deployer sees it and none needs Pulumi's state."""

from __future__ import annotations

from steady_ecs.aws.ecs import Ecs
from steady_ecs.model import tag_text
from steady_ecs.model.hold import check_can_tag
from steady_ecs.model.names import HOLD_TAG
from steady_ecs.model.service import ServiceView


def check_can_hold(service: ServiceView, reason: str) -> str:
    """Returns the tag's value."""
    check_can_tag(service.arn, "be put on hold")
    return "".join(tag_text.split(reason, 1, "the reason"))


def hold(ecs: Ecs, service: ServiceView, reason: str) -> None:
    tags = [{"key": HOLD_TAG, "value": check_can_hold(service, reason)}]
    ecs.call(f"put {service.id} on hold", "tag_resource", resourceArn=service.arn, tags=tags)


def release(ecs: Ecs, service: ServiceView) -> None:
    ecs.untag(f"end the hold on {service.id}", service.arn, HOLD_TAG)
