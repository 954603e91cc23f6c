"""Sends every UpdateService. ECS has no compare-and-swap, so it looks just before each write, and again after."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from steady_ecs.errors import NotFoundError, RefusedError, RemoteError, SteadyEcsError
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import settings_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import deployment_id_of, live_at, revision_of_record
from steady_ecs.text import printable

MOST_RACES = 4


class Overtaken(Exception):
    """The service is no longer what the decision rested on. The caller decides again."""


class _AlreadyWritten(Exception):
    def __init__(self, service: ServiceView) -> None:
        self.service = service


def refuse_if_held(service: ServiceView) -> None:
    if service.hold is not None:
        raise RefusedError(
            f"{service.id} is on hold: {printable(service.hold) or 'no reason was given'}\n"
            f"To end the hold: steady-ecs release --cluster {service.id.cluster} --service {service.id.name}"
        )


class Writer:
    """The writes of one rollout, going back included."""

    def __init__(self, context: Context, service: ServiceView) -> None:
        self.service = service
        """As it was last seen here."""
        self.has_written = False
        """Also true when a write got no answer, and so may have been made."""
        self.owed: Live | None = None
        """Someone's release that the last deployment overwrote. Whoever deals with it resets this."""
        self.overwritten: list[str] = []
        """The names of all such revisions, for the report."""
        self._context = context

    def update(
        self, seen: ServiceView, *, confirm: Callable[[ServiceView], None] | None = None, **changes: Any
    ) -> ServiceView:
        """Write `changes`, which were decided on `seen`. Raises Overtaken if another deployment has begun since.

        `confirm` gets a fresh read before each attempt, and raises if the write is no longer wanted.
        """

        def look(*, is_retry: bool) -> None:
            latest = self._read(seen)
            if latest.primary and seen.primary and latest.primary.id != seen.primary.id:
                if is_retry and latest.primary.revision == changes.get("taskDefinition"):
                    raise _AlreadyWritten(latest)  # Only its answer was lost.
                raise Overtaken
            if confirm:
                confirm(latest)

        def before_retry() -> None:
            self.has_written = True
            look(is_retry=True)

        # ECS is reported to refuse a new revision that comes without the service's volumes.
        if "taskDefinition" in changes and (volumes := settings_of(seen).get("volumeConfigurations")):
            changes.setdefault("volumeConfigurations", volumes)
        look(is_retry=False)
        try:
            self.service = self._context.ecs.update_service(seen.id, before_retry=before_retry, **changes)
        except _AlreadyWritten as written:
            self.service = written.service
        except RemoteError as error:
            self.has_written |= error.transient
            raise
        self.has_written = True
        if "taskDefinition" in changes:
            self._note_overwritten(seen)
        return self.service

    def _read(self, seen: ServiceView) -> ServiceView:
        latest = self._context.ecs.service(seen.id.cluster, seen.id.name)
        if latest is None or not latest.is_active:
            raise NotFoundError(f"service {seen.id} has just been deleted.")
        self.service = seen if latest.is_behind(seen) else latest
        return self.service

    def _note_overwritten(self, seen: ServiceView) -> None:
        self.owed = None
        if lost := self._deployment_in_between(seen, self.service):
            self.overwritten.append(short_name(lost[0]))
            try:
                theirs = live_at(self._context.ecs, self.service, *lost)
            except RemoteError as error:
                remark = (
                    f"This update overwrote {self.overwritten[-1]}, which is not running: deploy it again."
                )
                error.args = (f"{error}\n{remark}",)
                raise
            self.owed = theirs if theirs.revision else None

    def _deployment_in_between(self, before: ServiceView, after: ServiceView) -> tuple[str, str] | None:
        """The revision and id of the last deployment that began between our read and our write."""
        assert after.primary is not None
        known = {after.primary.id, *(found.id for found in before.deployments)}
        since = max((found.created_at for found in before.deployments), default=None)
        for found in after.deployments:
            if found.id not in known and found.state != "FAILED" and (not since or found.created_at >= since):
                return found.revision, found.id
        ecs = self._context.ecs
        with suppress(SteadyEcsError):  # One that has no tasks may leave the list at once.
            for record in ecs.service_deployments(
                after.id, "PENDING", "IN_PROGRESS", "STOPPED", "SUCCESSFUL"
            ):
                began, last_seen = record["createdAt"], before.primary
                in_between = last_seen and last_seen.updated_at <= began <= after.primary.created_at
                if in_between and deployment_id_of(record) not in known:
                    return revision_of_record(ecs, record), deployment_id_of(record)
        return None
