"""Takes a deployment back: by ECS's own rollback where that works, or else by deploying the old revision."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.model.names import BUILT_ON_TAG, FAILED_TAG, ROLLBACK_TAG, SEQUENCE_TAG, START_COUNT_TAG
from steady_ecs.model.revision import Revision, containers_of, mark_placeholder, pin
from steady_ecs.model.service import ServiceView
from steady_ecs.model.settings import Settings, restoring, settings_of
from steady_ecs.rollout import watch
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import Evidence, diagnose
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import deployment_id_of, describe_deployment
from steady_ecs.rollout.state import DeploymentState
from steady_ecs.rollout.watch import Watcher
from steady_ecs.rollout.writer import MOST_RACES, Overtaken, Writer

_LEAST_SECONDS = 600
_SECONDS_FOR_ECS_TO_BEGIN = 300
_ENDED = ("ROLLBACK_FAILED", "STOPPED", "SUCCESSFUL")


@dataclass(frozen=True)
class Reverted:
    is_back: bool
    """Whether an earlier release was seen serving again."""
    remark: str
    is_taken_over: bool = False


class Revert:
    """`watcher` follows the deployment to take back. `changed` are the settings that it changed over `before`."""

    def __init__(
        self,
        context: Context,
        writer: Writer,
        watcher: Watcher,
        before: Live,
        changed: Settings,
        timeout: float,
    ) -> None:
        self.watcher = watcher
        """Moves on to the deployment that goes back."""
        self._context = context
        self._writer = writer
        self._before = before
        self._deadline = context.clock.monotonic() + max(timeout, _LEAST_SECONDS)
        self._restored: dict[str, Any] = restoring(settings_of(before.service), changed)
        self._failed = watcher
        # With a count, going back would start tasks of the failed revision too.
        if watcher.watch.must_serve and not before.service.desired_count:
            self._restored["desiredCount"] = 0

    def run(self, owed: Live | None = None, *, wait: bool = True) -> Reverted:
        """`owed` is a release that ours overwrote before it could complete. It has the first claim to run."""
        before = self._before
        targets: list[Live | None] = [found for found in (owed, before if before.release else None) if found]
        for target in targets or [None]:
            revision = self._send_back(target, ask_ecs=owed is None)
            if revision is None:
                return self._taken_over()
            if not wait:
                return Reverted(False, f"The rollback to {revision.name} has not finished.")
            state = self.watcher.until(self._deadline)
            if state is DeploymentState.SUPERSEDED:
                return self._taken_over()
            if target is None:
                return Reverted(
                    False,
                    "There was nothing to roll back to, so the service has no tasks until it is corrected.",
                )
            if state is DeploymentState.COMPLETE:
                to = f" to {revision.name}, which was released at the same moment" if target is owed else ""
                idle = " The count is back at 0." if "desiredCount" in self._restored else ""
                return Reverted(True, f"It was rolled back{to}.{idle}")
            if state is DeploymentState.UNDER_WAY:
                return Reverted(False, f"The rollback to {revision.name} has not finished.")
        failures = self.watcher.failures
        why = f": {diagnose(Evidence(failures)).summary}" if failures else ""
        return Reverted(False, f"The rollback to {revision.name if revision else 'it'} failed too{why}.")

    def put_back_owed(self) -> Revision:
        """Deploy again the release that our last write overwrote, and any that this write overwrites in turn."""
        for _ in range(MOST_RACES):
            theirs = self._writer.owed
            assert theirs is not None
            revision = self._deployable(theirs)
            settings = {key: value for key, value in self._restored.items() if key != "desiredCount"}
            try:
                self._deploy(self._writer.service, revision, settings)
            except Overtaken:  # A still newer release has replaced both.
                self._writer.owed = None
            if self._writer.owed is None:
                break
        return revision

    def _send_back(self, target: Live | None, *, ask_ecs: bool) -> Revision | None:
        """Start the way back, to no tasks if there is no `target`. None if someone else has deployed since."""
        if target and target.revision:
            self._context.say(f"{self.watcher.service.id}: rolling back to {target.revision.name}")
            if ask_ecs and self.watcher.state is not DeploymentState.ROLLING_BACK:
                self._ask_ecs(target.revision)
        revision = None
        for _ in range(MOST_RACES):
            state, service = self.watcher.state, self.watcher.service
            if state in (DeploymentState.SUPERSEDED, DeploymentState.DELETED):
                break
            old = target and target.revision
            if old and state is DeploymentState.ROLLING_BACK and service.revision == old.arn:
                self.watcher = Watcher(self._context, service, self._before, old)
                return old
            revision = revision or (self._deployable(target) if target else self._parked())
            others = self._restored if target else {"desiredCount": 0}
            try:
                self._deploy(service, revision, others)
            except Overtaken:
                self.watcher.read_service()
                continue
            if self._writer.owed is None:
                return revision
            self.put_back_owed()
            if "desiredCount" in others:
                self._restore_count(service.desired_count)
            break
        return None

    def _ask_ecs(self, target: Revision) -> None:
        """Have ECS roll back, and wait until it has begun or has given up."""
        ecs, watcher, clock = self._context.ecs, self.watcher, self._context.clock
        ours, give_up_at = watcher.watch.deployment.id, clock.monotonic() + _SECONDS_FOR_ECS_TO_BEGIN
        # Whether ECS can return to a deregistered revision is not documented, so it is not asked to.
        if self._has_completed() or not ecs.revision(target.arn).active:
            return
        with suppress(RemoteError):  # Denied, or just over: the old revision is deployed instead.
            records = ecs.service_deployments(watcher.service.id, "PENDING", "IN_PROGRESS")
            record = next((found for found in records if deployment_id_of(found) == ours), None)
            if record is None:
                return
            ecs.roll_back(record["serviceDeploymentArn"])
            while clock.monotonic() < give_up_at:
                watcher.read_service()
                if watcher.state in (DeploymentState.ROLLING_BACK, DeploymentState.SUPERSEDED):
                    return
                if ours in map(deployment_id_of, ecs.service_deployments(watcher.service.id, *_ENDED)):
                    return
                clock.sleep(watch.POLL_SECONDS)

    def _deploy(self, seen: ServiceView, revision: Revision, others: Settings) -> None:
        service = self._writer.update(seen, taskDefinition=revision.arn, forceNewDeployment=True, **others)
        self.watcher = Watcher(self._context, service, self._before, revision)

    def _restore_count(self, count: int) -> None:
        """Our write took away the tasks of the release that it overwrote."""
        if count and not self.watcher.service.desired_count:
            self.watcher.until(self._deadline)
            with suppress(Overtaken):
                self._writer.update(self.watcher.service, desiredCount=count)

    def _deployable(self, target: Live) -> Revision:
        """Its revision, or a copy if that was deregistered, a tag has moved, or history must learn of a failure."""
        assert target.revision is not None
        context = self._context
        current = context.ecs.revision(target.revision.arn)
        definition = current.copy()
        for name, container in containers_of(definition).items():
            if "@" not in container["image"] and (digest := target.digest(name)):
                with suppress(SteadyEcsError):
                    if context.is_among(container, context.digest(container), target.running(name)):
                        continue
                pin(container, digest)
        tags = self._failure_tags() if target is not self._writer.owed else {}
        sequence = {key: value for key, value in current.tags.items() if key == SEQUENCE_TAG}
        if current.active and definition == current.definition and not tags:
            return current
        return context.ecs.register(definition, current.user_tags | sequence | tags)

    def _parked(self) -> Revision:
        """A copy of the failed revision that will not pass for a release. The next deploy starts its count."""
        failed = self._failed
        definition = failed.revision.copy()
        for container in containers_of(definition).values():
            mark_placeholder(container)
        tags = {START_COUNT_TAG: str(failed.watch.count or 1), **self._failure_tags()}
        return self._context.ecs.register(definition, failed.revision.user_tags | tags)

    def _failure_tags(self) -> dict[str, str]:
        """ECS has recorded a completed deployment as successful, so `rollback` must be told that it was not."""
        failed = self._failed.revision
        is_new = self._before.release is None or failed.arn != self._before.release.arn
        names = (FAILED_TAG, ROLLBACK_TAG, BUILT_ON_TAG) if is_new and self._has_completed() else ()
        return dict.fromkeys(names, failed.name)

    def _has_completed(self) -> bool:
        ours = self._failed.service.deployment(self._failed.watch.deployment.id)
        return ours is not None and ours.state == "COMPLETED"

    def _taken_over(self) -> Reverted:
        primary = self.watcher.service.primary
        if primary is None or not self.watcher.service.is_active:
            return Reverted(False, "Since then, the service was deleted.", is_taken_over=True)
        return Reverted(
            False,
            f"Since then, {describe_deployment(self._context.ecs, primary)}, took over.",
            is_taken_over=True,
        )
