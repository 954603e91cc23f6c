"""Follows a deployment to its outcome: verified, or diagnosed and taken back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from steady_ecs.errors import AccessDeniedError, SteadyEcsError
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.rollout import evidence, revert
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE, Evidence, diagnose, only_host
from steady_ecs.rollout.failures import Cause
from steady_ecs.rollout.live import Live, describe_deployment
from steady_ecs.rollout.outcome import Diagnosis, Outcome, Verdict
from steady_ecs.rollout.plan import Intent, RolloutOptions
from steady_ecs.rollout.state import Standing, built_in_waiting
from steady_ecs.rollout.verification import Verification, verify
from steady_ecs.rollout.watch import Watcher, serving_now
from steady_ecs.text import plural

_LEAST_SECONDS_FOR_ROLLBACK = 600


@dataclass(frozen=True)
class Conclusion:
    context: Context
    watcher: Watcher
    before: Live
    intent: Intent
    options: RolloutOptions
    digests: Mapping[str, str]
    notes: tuple[str, ...] = ()
    deploying: bool = True
    """False when only the count changed, so that there is nothing to take back."""

    def reach(self) -> Outcome:
        if self.options.wait == "none":
            return self._outcome(Verdict.STARTED)
        allowed = self.options.timeout + built_in_waiting(self.watcher.service.configuration)
        deadline = self.context.clock.monotonic() + allowed
        serving_is_enough = self.options.wait == "serving" or self.watcher.watch.must_serve
        verification = Verification()
        for _ in range(2):  # A mismatch must be seen twice: the list of tasks can lag.
            standing = self.watcher.until(
                lambda now: now is not Standing.UNDER_WAY, deadline, or_serving=serving_is_enough
            )
            if standing is not Standing.COMPLETE:
                return self._failed(standing)
            watcher = self.watcher
            only = watcher.watch.deployment if serving_is_enough else None
            verification = verify_tasks(self.context, watcher.service, watcher.revision, self.digests, only)
            if not verification.mismatches:
                return self._outcome(Verdict.SUCCEEDED, notes=(*verification.unverified, *self._survived()))
        return self._outcome(Verdict.FAILED, wrong_image(verification, self.watcher.service))

    def _survived(self) -> list[str]:
        failures = self.watcher.failures
        if not failures:
            return []
        instances = evidence.instances_of(self.context, self.watcher.service, failures)
        host = only_host(Evidence(failures, instances=instances))
        where = f", on instance {host}" if host else ""
        return [f"{plural(len(failures), 'task')} failed on the way{where}: {failures[-1].reason}"]

    def _failed(self, standing: Standing) -> Outcome:
        service = self.watcher.service
        if standing is Standing.DELETED:
            cause = Cause.SERVICE_DELETED
            return self._outcome(Verdict.FAILED, Diagnosis(cause, "the service was deleted", ADVICE[cause]))
        if standing is Standing.SUPERSEDED:
            assert service.primary is not None
            summary = (
                f"{describe_deployment(self.context.ecs, service.primary)}, took over. It was left alone"
            )
            advice = ADVICE[Cause.SUPERSEDED]
            return self._outcome(
                Verdict.SUPERSEDED, Diagnosis(Cause.SUPERSEDED, summary, advice, serving=serving_now(service))
            )
        timed_out = standing is Standing.UNDER_WAY
        found = evidence.gather(self.context, self.watcher, timed_out=timed_out)
        self.context.say(f"{service.id}: {self.watcher.revision.name} failed: {diagnose(found).summary}")
        try:
            rolled_back, remark = self._take_back(standing)
        except SteadyEcsError as error:
            rolled_back, remark = False, f"It could not be rolled back. {error}"
        # Exit codes and the last log lines arrive a little after the first sign of a failure.
        failures = self.watcher.failures
        if failures and any(failure.exit_code is None for failure in failures):
            self.watcher.read_stopped_tasks()
            failures = self.watcher.failures[: len(failures)]
        diagnosis = replace(
            diagnose(replace(found, failures=failures)),
            log_tail=evidence.log_tail(self.context, self.watcher, self.intent.secrets),
            serving=f"{serving_now(self.watcher.service)}. {remark}".strip(),
        )
        verdict = Verdict.TIMED_OUT if timed_out else Verdict.ROLLED_BACK if rolled_back else Verdict.FAILED
        return self._outcome(verdict, diagnosis)

    def _take_back(self, standing: Standing) -> tuple[bool, str]:
        """Returns whether the old revision was seen serving again, and what to tell the user."""
        watcher, release = self.watcher, self.before.release
        primary = watcher.service.primary
        if watcher.watch.must_serve and standing is Standing.FAILING:
            self.context.ecs.update_service(watcher.service.id, desiredCount=0)
            return False, "The count is back at 0."
        if not self.deploying or (
            standing is Standing.UNDER_WAY and primary and primary.state == "COMPLETED"
        ):
            return False, "ECS keeps trying."
        deadline = self.context.clock.monotonic() + max(self.options.timeout, _LEAST_SECONDS_FOR_ROLLBACK)
        if release is None:
            if watcher.service.is_daemon:
                return False, "There was nothing to roll back to, and ECS keeps trying."
            revert.park(self.context, watcher)
            revert.await_rest(self.context, watcher, deadline)
            return (
                False,
                "There was nothing to roll back to, so the service has no tasks until it is corrected.",
            )
        target = release.arn
        if standing is not Standing.ROLLING_BACK:
            self.context.say(f"{watcher.service.id}: rolling back to {release.name}")
            target = revert.roll_back(self.context, watcher, self.before, self.intent.settings) or target
        if not revert.await_rest(self.context, watcher, deadline):
            return False, f"The rollback to {release.name} has not finished."
        assert watcher.service.primary is not None
        if watcher.service.primary.revision != target:
            return (
                False,
                f"Since then, {describe_deployment(self.context.ecs, watcher.service.primary)}, took over.",
            )
        return True, "It was rolled back."

    def _outcome(
        self, verdict: Verdict, diagnosis: Diagnosis | None = None, notes: tuple[str, ...] = ()
    ) -> Outcome:
        watcher = self.watcher
        return Outcome(
            verdict,
            watcher.service.id,
            watcher.revision.arn,
            self.digests,
            watcher.watch.deployment.id if self.deploying else None,
            (*self.notes, *watcher.notes, *notes),
            diagnosis,
        )


def verify_tasks(
    context: Context,
    service: ServiceView,
    revision: Revision,
    digests: Mapping[str, str],
    only: Deployment | None = None,
) -> Verification:
    try:
        tasks = context.ecs.running_tasks(service.id)
    except AccessDeniedError as error:
        return Verification(unverified=(f"the tasks could not be verified. {error}",))
    if service.controller != "ECS":  # Its controller may keep another task set running.
        only = service.primary
    return verify(
        [task for task in tasks if only is None or only.started(task)],
        revision.arn,
        digests,
        lambda name, actual: context.is_part_of(revision.containers[name], digests[name], actual),
    )


def wrong_image(verification: Verification, service: ServiceView) -> Diagnosis:
    return Diagnosis(
        Cause.WRONG_IMAGE,
        "ECS reports a steady state, but not every task runs what was deployed",
        ADVICE[Cause.WRONG_IMAGE],
        verification.mismatches,
        serving=serving_now(service),
    )


def without_release(outcome: Outcome, release: Revision) -> Outcome:
    """A replacement that dropped someone's release is no success, even if the service runs again."""
    by = f", registered by {release.registered_by}," if release.registered_by else ""
    summary = f"{release.name}{by} was released while the service was being replaced, and is not running"
    if not outcome.ok:
        return replace(outcome, notes=(*outcome.notes, summary))
    serving = "the last release that was seen to complete"
    diagnosis = Diagnosis(Cause.SUPERSEDED, summary, "Deploy that release again.", serving=serving)
    return replace(outcome, verdict=Verdict.FAILED, diagnosis=diagnosis)
