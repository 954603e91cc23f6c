"""Passes what a service runs on to the one that replaces it: its release, its history and its count."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from steady_ecs.errors import RemoteError, SupersededError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.ownership import merge
from steady_ecs.model.revision import Revision
from steady_ecs.report.outcome import Outcome, Verdict
from steady_ecs.rollout.attempt import MOST_RACES
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import history_tags, member_of
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out_one
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.read import live_of, read_live
from steady_ecs.rollout.watch import deadline_for, watch_others
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.up.last_run import EarlierRelease, LastRunRecord, release_of
from steady_ecs.up.plan import Desired, plan, room_for_history


def with_history(
    context: Context, old: Live, release: EarlierRelease, successor: ServiceId
) -> EarlierRelease:
    """Adds the releases that `rollback` could go to, which ECS forgets when it deletes the service."""
    record = release.record
    reported = {name: (digest,) for name, digest in record.digests.items()}
    ran = replace(
        old, revision=release.revision, deployment_id=record.deployment, reported=reported, coming=None
    )
    try:
        tags = history_tags(member_of(context.ecs, ran), successor, room_for_history(release.revision))
    except RemoteError as error:
        raise RemoteError(
            f"{old.service.id} was not replaced, because the releases to roll back to would be lost. {error}"
        ) from None
    return replace(release, record=replace(record, history=tags))


class Handover:
    """The rollout of a start-first move. Until it has succeeded, the new service follows the old one's release."""

    def __init__(
        self,
        context: Context,
        record: LastRunRecord,
        new: ServiceId,
        desired: Desired,
        options: RolloutOptions,
    ) -> None:
        """`record` is the old service's."""
        self._context, self._record, self._new = context, record, new
        self._desired, self._options = desired, options
        self._old = record.place
        self._carried: str | None = None
        """The old service's deployment whose release the new one runs."""
        self.outcome: Outcome | None = None

    def finish(self) -> Outcome | None:
        """Call it just before the old service is deleted. None unless that service has had a release since `run`."""
        before = self.outcome
        return None if (outcome := self.run()) == before else outcome

    def run(self) -> Outcome:
        for _ in range(MOST_RACES):
            old = self._read_old()
            if self.outcome and old and old.coming:
                watch_others(self._context, old, deadline_for(self._context, old.service, self._options))
                old = self._read_old()
            if self.outcome and (old is None or old.deployment_id == self._carried):
                if old and old.coming and old.coming.revision:
                    name = old.coming.revision.name
                    self._note(f"{name} did not complete on {self._old}, and is not carried over")
                return self.outcome
            if not self._carry(old).ok:
                return self._note(f"{self._old} was not deleted. Run this again, or revert the change")
        raise SupersededError(f"{self._old} keeps being deployed, so it was not deleted.")

    def _read_old(self) -> Live | None:
        service = self._context.ecs.active_service(self._record.cluster, self._record.service)
        if service is None:
            return None
        refuse_if_held(service)
        return live_of(self._context.ecs, service)

    def _carry(self, old: Live | None) -> Outcome:
        context, desired, first = self._context, self._desired, self.outcome
        if old and old.release:
            release = release_of(context.ecs, old, self._record, desired.count)
            desired = replace(desired, earlier=with_history(context, old, release, self._new), is_moving=True)
        live = read_live(context.ecs, self._new.cluster, self._new.name)
        outcome = roll_out_one(context, live, partial(plan, context, desired), self._options)
        self._carried = old.deployment_id if old else None
        self.outcome = first if first and outcome.verdict is Verdict.UNCHANGED else outcome
        if first and self.outcome is outcome and old and old.release:
            fate = "was carried over" if outcome.ok else "could not be carried over"
            self._note(f"{old.release.name} was released to {self._old} during the move, and {fate}")
        return self.outcome

    def _note(self, note: str) -> Outcome:
        assert self.outcome is not None
        self.outcome = replace(self.outcome, notes=tuple(dict.fromkeys((*self.outcome.notes, note))))
        return self.outcome


def left_behind(template: Revision, old: Revision, new: Live) -> bool:
    """Whether the old service runs a release that the new one does not."""
    return bool(differences(merge(template, old.released), merge(template, new.released)))
