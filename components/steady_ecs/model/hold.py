"""Whether a service can carry our tags, such as a hold."""

from __future__ import annotations

from steady_ecs.errors import RefusedError


def check_can_tag(service_arn: str, purpose: str) -> None:
    """Refuses a service whose ARN is in the old form, without its cluster. `purpose` follows "cannot"."""
    if service_arn.count("/") > 1:
        return
    raise RefusedError(
        f"{service_arn} cannot {purpose}: that needs a tag, and ECS cannot tag a service with a short ARN. "
        "To give it a long ARN without stopping its tasks, run `aws ecs put-account-setting-default --name "
        "serviceLongArnFormat --value enabled`, then `aws ecs tag-resource` with any tag on the long ARN, "
        "which ends in service/CLUSTER/NAME. Then try again."
    )
