"""Finds a release that was overwritten by a run which was killed before it could put that release back.

A rollout registers its revision, looks at the service once more, and then deploys. So if ECS's history shows another
deployment between that registration and that deployment, the rollout never saw it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import NotFoundError, RemoteError
from steady_ecs.model.diff import differences
from steady_ecs.model.revision import Revision, short_image
from steady_ecs.rollout.history import Listed, describe_records, has_failed
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.records import own_deployments

_LOOK_BACK = 20
_AT_THE_SAME_MOMENT = timedelta(seconds=2)


def lost_release_notes(ecs: Ecs, live: Live) -> list[str]:
    """Empty also if the history cannot be read."""
    with suppress(RemoteError, NotFoundError):
        if found := _overwritten(ecs, live):
            theirs, ours = found
            images = ", ".join(map(short_image, theirs.containers.values()))
            by = f" by {theirs.registered_by}" if theirs.registered_by else ""
            return [
                f"{theirs.name} ({images}) was deployed{by} just before {ours.name}, which was not built on it and "
                "overwrote it. If that release is wanted, deploy it again"
            ]
    return []


def _overwritten(ecs: Ecs, live: Live) -> tuple[Revision, Revision] | None:
    """The revision that was overwritten and does not run, and the one that overwrote it."""
    records = own_deployments(ecs, live.service)
    if live.is_overwritten or not records:
        return None
    # The run may have gone on to build on the overwritten release, in a deployment that then failed.
    is_second_try = has_failed(records[0]) and records[1:] and records[1]["status"] == "STOPPED"
    return _overwritten_by_first(ecs, live, records) or (
        _overwritten_by_first(ecs, live, records[1:]) if is_second_try else None
    )


def _overwritten_by_first(
    ecs: Ecs, live: Live, records: Sequence[Listed]
) -> tuple[Revision, Revision] | None:
    if len(records) < 2 or records[1]["status"] not in ("STOPPED", "SUCCESSFUL"):
        return None
    heading = live.heading.revision
    if heading is None or not (
        has_failed(records[0]) or _was_registered_by(heading, records[1]["createdAt"])
    ):
        return None  # The usual case, which needs no further call.
    last, before, *earlier = [one.revision for one in describe_records(ecs, records[:_LOOK_BACK])] or [""] * 2
    # An earlier revision that is deployed again is a way back, unless it came too soon for that, as a restart can.
    is_way_back = last in earlier and records[0]["createdAt"] - records[1]["createdAt"] > _AT_THE_SAME_MOMENT
    if not before or last == before or before in earlier or is_way_back:
        return None
    ours, theirs = ecs.revision(last), ecs.revision(before)
    is_lost = _was_registered_by(ours, records[1]["createdAt"]) and differences(
        theirs.definition, heading.definition
    )
    return (theirs, ours) if is_lost and theirs.is_release else None


def _was_registered_by(revision: Revision, moment: datetime) -> bool:
    return revision.registered_at is not None and revision.registered_at <= moment
