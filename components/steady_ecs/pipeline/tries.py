"""Every try on a service, whichever tool made it, from ECS's own records. Nothing here writes.

Most tries are one of ECS's service deployments. One that ended before it deployed is a revision with a recorded
ending. A deployment that only takes a failure back is part of the try that failed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from steady_ecs.errors import RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.author import Author
from steady_ecs.model.diff import differences, without_empties
from steady_ecs.model.names import FAILED_TAG, RELEASE_TAG, ROLLBACK_TAG
from steady_ecs.model.revision import Revision, short_image
from steady_ecs.model.service import ServiceView
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.past import Deployed, Past, read_past
from steady_ecs.pipeline.trouble import cause_in
from steady_ecs.report.outcome import FAILURES, Verdict
from steady_ecs.rollout import evidence
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import Evidence, diagnose
from steady_ecs.rollout.endings import RecordedEnding
from steady_ecs.rollout.history import has_copied_tags, undoes_failure_of
from steady_ecs.rollout.live import Live
from steady_ecs.text import plural

_AT_ONCE = timedelta(seconds=30)
_SETTINGS = (
    "capacityProviderStrategy",
    "launchType",
    "loadBalancers",
    "networkConfiguration",
    "platformVersion",
    "serviceConnectConfiguration",
    "serviceRegistries",
    "volumeConfigurations",
    "vpcLatticeConfigurations",
)


class Kind(StrEnum):
    RELEASE = "release"
    """Any change of images or configuration."""
    START = "start"
    """A service's first release. ECS completes its deployment before any task starts."""
    ROLLBACK = "rollback"
    RESTART = "restart"


@frozen
class Try:
    """Safe to print: it holds no variable's value."""

    revision: str
    verdict: Verdict
    kind: Kind
    started: datetime
    seconds: float | None
    """Until it had ended, and any going back with it. None while it is under way."""
    by: str | None
    commit: str | None
    note: str
    images: Mapping[str, str]
    """By container, for those whose image it changed."""
    fields: Sequence[str]
    cause: str | None
    deployment: str | None
    """None if it ended before it deployed."""
    release: str | None
    """The id that it shares with the tries of other services."""

    @property
    def ended(self) -> datetime | None:
        return None if self.seconds is None else self.started + timedelta(seconds=self.seconds)


@frozen
class Tries:
    rollouts: Sequence[Try]
    """Newest first."""
    notes: Sequence[str]
    """What may be missing from them."""


def read_tries(context: Context, live: Live, since: datetime) -> Tries:
    past = read_past(context.ecs, live.service, since)
    tries = [*_of_deployments(context, live, past), *_of_undeployed(live, past)]
    recent = sorted((one for one in tries if one.started >= since), key=lambda one: one.started, reverse=True)
    return Tries(recent, list(_gaps(live.service, past, since)))


def _gaps(service: ServiceView, past: Past, since: datetime) -> Iterator[str]:
    if service.controller != "ECS":
        yield f"ECS keeps no record of the deployments of its {service.controller} controller"
    elif past.before is None and past.deployments:
        first = past.deployments[0].started
        if first - max(since, service.described["createdAt"]) > _AT_ONCE:
            yield f"ECS no longer lists what happened before {first.astimezone(UTC):%Y-%m-%d}. It keeps 90 days"
    if deleted := {one.revision.arn for one in past.deployments if one.revision.is_deleted}:
        yield (
            f"ECS has deleted {plural(len(deleted), 'revision')}, and with them what steady-ecs had recorded. So some "
            "failures may be missing, or be listed as successes"
        )


def _of_deployments(context: Context, live: Live, past: Past) -> list[Try]:
    tries: list[Try] = []
    base, way_back = past.before, None
    for one, following in itertools.zip_longest(past.deployments, past.deployments[1:]):
        if one is not way_back and not one.revision.is_template:
            way_back = following if following and _takes_back(following, one, base) else None
            found = _ended(_begun(one.revision, one, base), live, one, way_back, following)
            tries.append(_with_cause(context, live, past, one, found))
            if found.kind is Kind.RESTART and one.status == "SUCCESSFUL" and found.verdict in FAILURES:
                _blame_the_release(tries)
        if (one.status == "SUCCESSFUL" and way_back in (None, one)) or one.revision.is_template:
            base = one
    return tries


def _blame_the_release(tries: list[Try]) -> None:
    """The last try is a restart that completed. What failed its proof afterwards is the release that it restarted."""
    restart = tries[-1]
    for index, one in reversed(list(enumerate(tries))):
        if one.revision == restart.revision and one.kind is not Kind.RESTART:
            seconds = round((restart.ended - one.started).total_seconds()) if restart.ended else None
            tries[index] = replace(one, verdict=restart.verdict, cause=restart.cause, seconds=seconds)
            tries[-1] = replace(restart, verdict=Verdict.SUCCEEDED, cause=None)
            return


def _takes_back(following: Deployed, tried: Deployed, base: Deployed | None) -> bool:
    if undoes_failure_of(following.revision, tried.revision.name):
        return True
    is_by_rollback_command = following.revision.tags.get(ROLLBACK_TAG) == tried.revision.name
    if tried.status in ("SUCCESSFUL", "ROLLBACK_SUCCESSFUL") or is_by_rollback_command:
        return False
    is_parked = not following.revision.is_release and tried.revision.is_release
    return is_parked or (base is not None and not _changes(base, following.revision, following))


def _changes(base: Deployed, revision: Revision, deployed: Deployed | None) -> list[str]:
    def setting(one: Deployed, key: str) -> Any:
        return without_empties({key: one.described.get(key)})

    # A rollback pins a tag to the digest that ran, which is the same image.
    digests = deployed.digests if deployed else {}
    same = [
        name
        for name in revision.containers
        if name in base.digests and base.digests[name] == digests.get(name)
    ]
    moved = [
        f"containers.{name}.image"
        for name, digest in digests.items()
        if name in revision.containers and base.digests.get(name, digest) != digest
    ]
    is_known = not (revision.is_deleted or base.revision.is_deleted)
    found = [one.field for one in differences(base.revision.definition, revision.definition, same_image=same)]
    settings = [key for key in _SETTINGS if deployed and setting(base, key) != setting(deployed, key)]
    return [
        *dict.fromkeys([*(one for one in found if is_known or one.endswith(".image")), *moved]),
        *settings,
    ]


def _begun(revision: Revision, deployed: Deployed | None, base: Deployed | None) -> Try:
    """What a try brought, and who made it."""
    is_first = base is not None and not base.revision.is_release
    base = None if is_first else base
    changes = _changes(base, revision, deployed) if base else []
    images = {
        name: short_image(container)
        for name, container in revision.released.items()
        if not base or {f"containers.{name}", f"containers.{name}.image"} & {*changes}
    }
    # ECS records who registered a revision, and not who deployed one that was there already.
    is_new = not base or not revision.registered_at or revision.registered_at >= base.started
    tags = revision.tags if is_new and not (base and has_copied_tags(revision, base.revision)) else {}
    if ROLLBACK_TAG in tags:
        kind = Kind.ROLLBACK
    elif is_first:
        kind = Kind.START
    else:
        kind = Kind.RELEASE if changes or not base else Kind.RESTART
    author = Author.of_revision(tags)
    return Try(
        revision=revision.arn,
        verdict=Verdict.STARTED,
        kind=kind,
        started=deployed.started if deployed else revision.registered_at or datetime.min,
        seconds=None,
        by=author.actor or (revision.registered_by if is_new else None),
        commit=author.commit or None,
        note=note_of(tags),
        images=images,
        fields=[one for one in changes if one not in {f"containers.{name}.image" for name in images}],
        cause=None,
        deployment=deployed.id if deployed else None,
        release=tags.get(RELEASE_TAG),
    )


def _ended(
    found: Try, live: Live, one: Deployed, way_back: Deployed | None, following: Deployed | None
) -> Try:
    recorded = RecordedEnding.of(one.revision, live.service.id, one.id)
    is_back = one.status == "ROLLBACK_SUCCESSFUL" or bool(
        way_back and way_back.status == "SUCCESSFUL" and way_back.revision.is_release
    )
    has_crashed = following is not None and following.revision.tags.get(FAILED_TAG) == one.revision.name
    if one.status in ("PENDING", "IN_PROGRESS"):
        return replace(found, verdict=Verdict.PAUSED if live.pause else Verdict.STARTED)
    if recorded and recorded.verdict is Verdict.TIMED_OUT:
        # ECS may have completed it after the rollout had given up waiting.
        verdict = Verdict.SUCCEEDED if one.status == "SUCCESSFUL" and not way_back else Verdict.TIMED_OUT
    elif is_back:
        verdict = Verdict.ROLLED_BACK
    elif one.status == "SUCCESSFUL" and not (recorded or has_crashed):
        verdict = Verdict.SUCCEEDED if one.revision.is_release else Verdict.AWAITING_IMAGE
    elif one.status == "STOPPED" and following and not (recorded or way_back):
        is_replaced = one.finished is None or following.started - one.finished < _AT_ONCE
        verdict = Verdict.SUPERSEDED if is_replaced else Verdict.FAILED
    else:
        verdict = Verdict.FAILED
    finished = (way_back or one).finished
    return replace(
        found,
        verdict=verdict,
        seconds=round((finished - one.started).total_seconds()) if finished else None,
        cause=_words(recorded) if recorded and verdict in FAILURES else None,
    )


def _words(recorded: RecordedEnding) -> str:
    return f"because of {recorded.cause}" if recorded.is_bystander else recorded.cause


def _with_cause(context: Context, live: Live, past: Past, one: Deployed, found: Try) -> Try:
    """For a failure that no rollout of ours has watched: what its tasks still show, or else ECS's own reason."""
    if found.cause or found.verdict not in FAILURES:
        return found
    cause = None
    with suppress(RemoteError):
        guards = evidence.guards_of(context, live.service, one.arn, Evidence())
        if guards.alarms or guards.hook:
            cause = diagnose(guards).summary
        else:
            tasks = [task for task in past.stopped_tasks() if task.get("startedBy") == one.id]
            cause = cause_in(tasks, one.revision)
    return replace(found, cause=cause or one.reason or "no cause was recorded")


def _of_undeployed(live: Live, past: Past) -> Iterator[Try]:
    for revision in past.undeployed:
        if (recorded := RecordedEnding.of(revision, live.service.id, None)) and revision.registered_at:
            earlier = (one for one in reversed(past.deployments) if one.started < revision.registered_at)
            base = next((one for one in earlier if one.status == "SUCCESSFUL"), past.before)
            found = _begun(revision, None, base)
            yield replace(found, verdict=recorded.verdict, seconds=recorded.seconds, cause=_words(recorded))
