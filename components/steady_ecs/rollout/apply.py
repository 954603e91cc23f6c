"""The one way that a service is changed, by `pulumi up` and by the command alike."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.model.diff import differences
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import START_COUNT_TAG
from steady_ecs.model.revision import Definition, Revision, containers_of, floats, has_placeholder, image_of
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout import contention, preflight, revert
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE
from steady_ecs.rollout.failures import Cause
from steady_ecs.rollout.finish import Conclusion, verify_tasks, wrong_image
from steady_ecs.rollout.keep_tags import keep_images
from steady_ecs.rollout.live import Live, describe_deployment, live_of, read_live
from steady_ecs.rollout.one_off import run_one_off
from steady_ecs.rollout.outcome import Diagnosis, Outcome, Verdict
from steady_ecs.rollout.plan import Intent, Planner, RolloutOptions
from steady_ecs.rollout.state import Standing, built_in_waiting, is_settled
from steady_ecs.rollout.watch import Watcher, serving_now

_MOST_RACES = 4


def roll_out(context: Context, live: Live, plan: Planner, options: RolloutOptions) -> Outcome:
    """Returns however the rollout ends. Raises if it is refused, or if AWS cannot be reached."""
    return _Rollout(context, plan, options).run(live)


class _Rollout:
    def __init__(self, context: Context, plan: Planner, options: RolloutOptions) -> None:
        self._context = context
        self._ecs = context.ecs
        self._plan = plan
        self._options = options
        self._notes: list[str] = []
        self._races = 0

    def run(self, live: Live) -> Outcome:
        allowed = self._options.timeout + built_in_waiting(live.service.configuration)
        deadline = self._context.clock.monotonic() + allowed
        given_up_on = None
        while True:
            intent = self._plan(live)
            coming = contention.release_under_way(live)
            if coming is None or coming.deployment_id == given_up_on:
                result = self._apply(live, intent)
                if isinstance(result, Outcome):
                    return result
                live = result
                continue
            assert coming.revision is not None
            if (
                intent.differences
                and not intent.settings
                and not differences(coming.revision.definition, intent.definition)
            ):
                return self._resume(live, coming.revision, intent)
            if intent.starts_deployment:
                self._refuse_if_held(live.service)
            standing = contention.wait_out(self._context, live, coming, deadline)
            if standing is Standing.FAILING:
                given_up_on = coming.deployment_id
            elif standing is Standing.UNDER_WAY or self._context.clock.monotonic() >= deadline:
                return self._kept_waiting(live)
            live = read_live(self._ecs, live.service.id.cluster, live.service.id.name)

    def _apply(self, live: Live, intent: Intent) -> Outcome | Live:
        """Returns the service as it is now if someone else deployed first."""
        service = live.service
        if service.controller != "ECS":
            return self._register_for_controller(live, intent)
        # The last deployment failed and stayed, or is failing with no end in sight.
        stranded = service.primary is not None and service.primary.id != live.deployment_id
        if not intent.starts_deployment and not stranded:
            return self._rescale(live, intent)
        self._refuse_if_held(service)
        revision, digests, notes = self._register(live, intent)
        if failed := self._run_before(live, intent, revision):
            return failed
        latest = self._ecs.service(service.id.cluster, service.id.name) or service
        if _has_newer_primary(latest, service):
            self._count_race(latest)
            return live_of(self._ecs, latest)
        self._refuse_if_held(latest)
        updated = self._update(live, intent, revision, force=stranded)
        while lost := contention.overwritten(self._context, service, updated):
            theirs = replace(live, service=updated).at(*lost)
            if (found := updated.deployment(lost[1])) and found.state == "COMPLETED":
                live = replace(theirs, service=live.service)
            self._notes.append(
                f"{short_name(lost[0])} was deployed at the same moment; this rollout builds on it"
            )
            to_restore = replace(theirs, service=live.service)
            with contention.handing_back(self._context, to_restore, intent.settings):
                self._count_race(updated)
                again, service = self._plan(theirs), updated
                if not differences(revision.definition, again.definition):
                    continue
                if self._options.before:  # Theirs must not stay overwritten for as long as that runs.
                    return live_of(self._ecs, revert.deploy_again(self._context, to_restore, intent.settings))
                revision, digests, notes = self._register(theirs, again)
                updated = self._update(theirs, again, revision)
        return self._conclude(live, intent, updated, revision, digests, notes)

    def _register(self, live: Live, intent: Intent) -> tuple[Revision, Mapping[str, str], list[str]]:
        if self._options.before:
            self._options.before.container_in(intent.definition)
        checked = preflight.check(self._context, live, intent)
        notes = [*checked.skipped, *self._keep(live, intent.definition, checked.digests)]
        if not intent.differences and live.revision and live.revision.active:
            return live.revision, checked.digests, notes
        return self._ecs.register(intent.definition, intent.tags), checked.digests, notes

    def _keep(self, live: Live, definition: Definition, digests: Mapping[str, str]) -> list[str]:
        """Protects what is about to run, and what runs now: another tool may have deployed the rollback target."""
        containers = containers_of(definition)
        images = [(image_of(containers[name]), digest) for name, digest in digests.items()]
        for name, container in live.released.items():
            images += [(image_of(container), digest) for digest in live.running(name)]
        protections = keep_images(self._context.aws, live.service.id, images)
        return [
            f"{found.image} is unprotected: {found.reason}" for found in protections if not found.protected
        ]

    def _run_before(self, live: Live, intent: Intent, revision: Revision) -> Outcome | None:
        if self._options.before is None or not intent.differences or not revision.is_release:
            return None
        service = live.service
        result = run_one_off(
            self._context,
            service,
            revision,
            self._options.before,
            output=lambda line: self._context.say(f"{service.id}: | {line}"),
            settings=intent.settings,
            secrets=intent.secrets,
        )
        if result.exit_code == 0:
            return None
        ending = (
            "did not run to its end" if result.exit_code is None else f"exited with code {result.exit_code}"
        )
        diagnosis = Diagnosis(
            Cause.ONE_OFF_TASK,
            f"the command that runs before the rollout {ending}",
            ADVICE[Cause.ONE_OFF_TASK],
            (f"task {result.task}, container {result.container}: {result.reason}",),
            result.log_tail,
            f"{serving_now(service)}. This revision was not deployed.",
        )
        return Outcome(Verdict.FAILED, service.id, revision.arn, diagnosis=diagnosis)

    def _update(self, live: Live, intent: Intent, revision: Revision, *, force: bool = False) -> ServiceView:
        changes: dict[str, Any] = {"taskDefinition": revision.arn, **intent.settings}
        if intent.count is not None:
            changes["desiredCount"] = intent.count
        # Capacity providers are the one setting that starts no deployment by itself.
        if force or intent.force or "capacityProviderStrategy" in intent.settings:
            changes["forceNewDeployment"] = True
        self._context.say(f"{live.service.id}: deploying {revision.name}")
        return self._ecs.update_service(live.service.id, **changes)

    def _conclude(
        self,
        before: Live,
        intent: Intent,
        service: ServiceView,
        revision: Revision,
        digests: Mapping[str, str],
        notes: list[str],
    ) -> Outcome:
        watch = contention.watch_primary(service, before, self._options.max_failed_tasks)
        watcher = Watcher(self._context, service, watch, revision)
        all_notes = (*intent.notes, *self._notes, *notes)
        outcome = Conclusion(
            self._context, watcher, before, intent, self._options, digests, all_notes
        ).reach()
        if outcome.ok and not revision.is_release:
            return replace(outcome, verdict=Verdict.AWAITING_IMAGE, notes=all_notes)
        return outcome

    def _resume(self, live: Live, revision: Revision, intent: Intent) -> Outcome:
        """What we want is already being deployed, by a run that was interrupted or did not wait."""
        service = live.service
        assert service.primary is not None
        self._context.say(f"{service.id}: {revision.name} is already being deployed; following it")
        if intent.count is not None:
            self._refuse_if_held(service)
            self._ecs.update_service(service.id, desiredCount=intent.count)
        digests = self._expected_digests(live.at(revision.arn, service.primary.id))
        notes = self._keep(live, revision.definition, digests)
        return self._conclude(live, intent, service, revision, digests, notes)

    def _rescale(self, live: Live, intent: Intent) -> Outcome:
        """No deployment. The revision is left out of the call: ECS refuses a deregistered one by name."""
        service, revision = live.service, live.revision
        assert revision is not None
        notes = (*intent.notes, *self._notes)
        if intent.count is None and has_placeholder(revision.definition):
            return Outcome(Verdict.AWAITING_IMAGE, service.id, revision.arn, notes=notes)
        digests = self._expected_digests(live)
        notes += tuple(self._keep(live, revision.definition, digests))
        # Tasks are missing if an earlier change of count failed.
        if intent.count is None and (is_settled(service) or self._options.wait == "none"):
            verification = verify_tasks(self._context, service, revision, digests, service.primary)
            diagnosis = wrong_image(verification, service) if verification.mismatches else None
            verdict = Verdict.FAILED if diagnosis else Verdict.UNCHANGED
            return Outcome(
                verdict, service.id, revision.arn, digests, None, notes + verification.unverified, diagnosis
            )
        stopped = self._ecs.task_arns(service.id, "STOPPED")
        updated = service if intent.count is None else self._change_count(service, intent.count)
        assert updated.primary is not None
        if updated.primary.id != live.deployment_id:  # Someone has just deployed. They will have this count.
            return Outcome(Verdict.STARTED, service.id, updated.primary.revision, notes=notes)
        from_zero = service.desired_count == 0 < updated.desired_count
        watch = contention.watch_primary(updated, live, self._options.max_failed_tasks)
        watch = replace(watch, must_serve=from_zero and service.is_rolling)
        since = updated.primary.updated_at
        watcher = Watcher(self._context, updated, watch, revision, already_stopped=stopped, since=since)
        outcome = Conclusion(
            self._context, watcher, live, intent, self._options, digests, notes, deploying=False
        ).reach()
        if outcome.ok and from_zero and START_COUNT_TAG in revision.tags:
            # Other tools copy tags to each new revision, and a later count of 0 would be started again.
            with suppress(RemoteError):
                self._ecs.untag(f"untag {revision.name}", revision.arn, START_COUNT_TAG)
        return outcome

    def _change_count(self, service: ServiceView, count: int) -> ServiceView:
        self._refuse_if_held(service)
        self._context.say(f"{service.id}: changing the count from {service.desired_count} to {count}")
        return self._ecs.update_service(service.id, desiredCount=count)

    def _register_for_controller(self, live: Live, intent: Intent) -> Outcome:
        """CodeDeploy or an external controller starts deployments. We offer it the family's newest revision."""
        outcome = None
        if live.revision and (intent.count is not None or not intent.differences):
            outcome = self._rescale(live, intent)
        elif intent.count is not None:
            self._ecs.update_service(live.service.id, desiredCount=intent.count)
        if outcome and not (outcome.ok and intent.differences):
            return outcome
        newest = self._ecs.newest_revision(intent.definition["family"])
        if newest and not differences(newest.definition, intent.definition):
            return Outcome(Verdict.REGISTERED, live.service.id, newest.arn, notes=intent.notes)
        self._refuse_if_held(live.service)
        revision, digests, notes = self._register(live, intent)
        return Outcome(
            Verdict.REGISTERED, live.service.id, revision.arn, digests, notes=(*intent.notes, *notes)
        )

    def _expected_digests(self, live: Live) -> dict[str, str]:
        """For a deployment that we did not start. Where its tasks disagree, the tag decides."""
        digests = {}
        for name, container in live.released.items():
            running = frozenset() if floats(container) else live.running(name)
            if running:
                digests[name] = min(running) if len(running) == 1 else self._context.digest(container)
        return digests

    def _kept_waiting(self, live: Live) -> Outcome:
        service = live.service
        assert service.primary is not None
        diagnosis = Diagnosis(
            Cause.DEADLINE,
            f"{describe_deployment(self._ecs, service.primary)}, was still under way at the deadline",
            "Let it finish, or stop it, then run this again.",
            serving=f"{serving_now(service)}. Nothing was changed.",
        )
        return Outcome(Verdict.TIMED_OUT, service.id, service.primary.revision, diagnosis=diagnosis)

    def _refuse_if_held(self, service: ServiceView) -> None:
        if not self._options.despite_hold:
            contention.refuse_if_held(service)

    def _count_race(self, service: ServiceView) -> None:
        self._races += 1
        if self._races > _MOST_RACES:
            listed = "; ".join(describe_deployment(self._ecs, found) for found in service.deployments[:3])
            raise RefusedError(
                f"{service.id} keeps being deployed by someone else ({listed}). Try again later."
            )


def _has_newer_primary(latest: ServiceView, earlier: ServiceView) -> bool:
    now, then = latest.primary, earlier.primary
    return bool(now and then and now.id != then.id and now.updated_at >= then.updated_at)
