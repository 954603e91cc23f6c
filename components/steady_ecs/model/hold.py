"""Who put a service on hold, and whether a service can carry such tags."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.author import short_identity
from steady_ecs.model.names import HELD_BY_TAG, HOLD_TAG
from steady_ecs.model.tag_text import packed, unpacked


@frozen
class Holder:
    by: str
    since: datetime

    @classmethod
    def of(cls, tags: Mapping[str, str]) -> Holder | None:
        """None for a hold that was set by hand, or by a release of steady-ecs that kept no author."""
        fields = unpacked(tags.get(HELD_BY_TAG, ""), 3)
        if HOLD_TAG in tags and fields and fields[0] == _mark(tags[HOLD_TAG]):
            with suppress(ValueError):
                return cls(fields[2], datetime.fromisoformat(fields[1]))
        return None

    def tag_value(self, reason: str) -> str:
        """`reason` is the hold tag's value. A hash of it is stored, to spot a holder left from an earlier hold."""
        return packed(_mark(reason), self.since.isoformat(timespec="seconds"), self.by)

    def __str__(self) -> str:
        return f"held by {short_identity(self.by)} since {self.since.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _mark(reason: str) -> str:
    return hashlib.sha256(reason.encode()).hexdigest()[:8]


def describe_hold(reason: str, holder: Holder | None) -> str:
    return (reason or "no reason was given") + (f" ({holder})" if holder else "")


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
