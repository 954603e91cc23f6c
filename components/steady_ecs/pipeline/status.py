"""Where a service stands. Nothing here writes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from steady_ecs.errors import AccessDeniedError, RefusedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.diff import Difference
from steady_ecs.model.ownership import Ownership, merge
from steady_ecs.model.pause import ways_on
from steady_ecs.model.revision import is_placeholder, tag_of
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.scale import Autoscaler, autoscaler_of
from steady_ecs.pipeline.standing import Standing, standing_of
from steady_ecs.pipeline.trouble import describe_last_failure, describe_undeployed_try, diagnosis_of
from steady_ecs.release.member import PastDeployment
from steady_ecs.release.split import splits
from steady_ecs.rollout.compare import plan_for
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import (
    FailedDeployment,
    last_failed_deployment,
    member_of,
    past_deployments,
)
from steady_ecs.rollout.live import Live, Template
from steady_ecs.rollout.lost_release import lost_release_notes
from steady_ecs.rollout.one_call_strategy import LEFT_BEHIND
from steady_ecs.rollout.plan import Plan, forecast
from steady_ecs.threads import each, in_background

T = TypeVar("T")

RECENT_RELEASES = 5
_HISTORY = "past releases"


@frozen
class ContainerStatus:
    name: str
    image: str
    tag: str | None
    digests: frozenset[str]
    awaiting_image: bool
    image_mode: str | None
    """None if the service is not managed."""
    pipeline_env: tuple[str, ...] = ()
    pipeline_fields: tuple[str, ...] = ()


@frozen
class PastRelease:
    revision: str
    finished_at: datetime
    tags: Mapping[str, str | None]
    digests: Mapping[str, str]
    registered_by: str | None
    note: str
    rolled_back_from: str | None


@frozen
class Status(Standing):
    """Safe to print: it holds no variable's value."""

    template: str | None
    managed: bool
    """True even if the template is gone. A note then says what to do."""
    containers: tuple[ContainerStatus, ...]
    drift: tuple[Difference, ...]
    """What `pulumi up` would change in the task, as live -> declared."""
    pending: int
    autoscaler: Autoscaler | None
    setback: FailedDeployment | None
    last_try: str | None
    """`setback` in a sentence, or a later try that ended before it deployed."""
    releases: tuple[PastRelease, ...]
    notes: tuple[str, ...]


def read_status(context: Context, live: Live, release_count: int = RECENT_RELEASES) -> Status:
    service, ecs, notes = live.service, context.ecs, []

    def start(what: str, read: Callable[[], T]) -> Callable[[], T | None]:
        """Reads in the background. What cannot be read becomes a note, so that the rest is still shown."""
        future = in_background(lambda _: read(), None)

        def result() -> T | None:
            try:
                return future.result()
            except RemoteError as error:
                if what == _HISTORY and not isinstance(error, AccessDeniedError):
                    raise  # The exit code of --watch rests on the history.
                notes.append(f"{what} could not be read. {error}")
                return None

        return result

    recent = start(
        _HISTORY, lambda: tuple(map(_past, itertools.islice(past_deployments(ecs, service), release_count)))
    )
    failed = start(_HISTORY, lambda: last_failed_deployment(ecs, service))
    autoscaler = start("its autoscaler", lambda: autoscaler_of(context, service))
    diagnosis = start("its stopped tasks or its listener rules", lambda: diagnosis_of(context, live))
    undeployed = start("its newest revision", lambda: describe_undeployed_try(context, live))
    lost = start(_HISTORY, lambda: lost_release_notes(ecs, live))
    try:
        template = live.template
        is_managed = template is not None
    except RefusedError as error:
        template, is_managed = None, True
        notes.append(str(error))
    if service.lacks_usual_strategy:
        notes.append(f"{LEFT_BEHIND}. The next `deploy`, `restart` or `pulumi up` restores them")
    if live.pause and service.revision:
        notes += ways_on([service], service.revision, as_application=True)
    setback = failed()
    return Status(
        **vars(standing_of(live, diagnosis(), after_failure=setback is not None)),
        template=template.revision.arn if template else None,
        containers=_containers(live, template),
        drift=_drift(context, live, template) if template else (),
        setback=setback,
        releases=recent() or (),
        pending=service.described.get("pendingCount", 0),
        autoscaler=autoscaler(),
        last_try=undeployed() or (describe_last_failure(context, service, setback) if setback else None),
        notes=tuple(dict.fromkeys([*(lost() or ()), *notes])),
        managed=is_managed,
    )


def split_of(context: Context, lives: Sequence[Live]) -> list[str]:
    """Lines that say which services run what. Empty if they are on one release."""
    members = each(lambda live: member_of(context.ecs, live), [live for live in lives if live.revision])
    return list(map(str, splits(members)))


def _drift(context: Context, live: Live, template: Template) -> tuple[Difference, ...]:
    def planner(now: Live) -> Plan:
        return plan_for(context, now, merge(template.revision, now.released))

    return tuple(forecast(live, planner).changes())


def _containers(live: Live, template: Template | None) -> tuple[ContainerStatus, ...]:
    found = []
    for name, container in (live.revision.containers if live.revision else {}).items():
        owner = template.owners.get(name, Ownership()) if template else Ownership()
        found.append(
            ContainerStatus(
                name,
                container["image"],
                tag_of(container),
                live.running(name),
                is_placeholder(container),
                owner.image if template else None,
                owner.env,
                owner.fields,
            )
        )
    return tuple(found)


def _past(release: PastDeployment) -> PastRelease:
    revision = release.revision
    return PastRelease(
        revision.arn,
        release.finished_at,
        {name: tag_of(container) for name, container in revision.containers.items()},
        release.digests,
        revision.registered_by,
        note_of(revision.tags),
        release.rolled_back_from,
    )
