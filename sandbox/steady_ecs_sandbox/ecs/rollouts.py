"""How a deployment begins, completes, fails and is rolled back."""

from __future__ import annotations

import math

from steady_ecs_sandbox import alarms
from steady_ecs_sandbox.ecs import traffic
from steady_ecs_sandbox.ecs.state import Definition, Deployment, Rollout, Service
from steady_ecs_sandbox.protocol import Json, pick

STARTS_A_DEPLOYMENT = (
    "taskDefinition",
    "networkConfiguration",
    "platformVersion",
    "loadBalancers",
    "serviceRegistries",
    "serviceConnectConfiguration",
    "volumeConfigurations",
    "vpcLatticeConfigurations",
    "monitoring",
)
_REVISION_FIELDS = (*STARTS_A_DEPLOYMENT, "launchType", "capacityProviderStrategy", "platformFamily")
_OPEN = ("IN_PROGRESS", "ROLLBACK_IN_PROGRESS")
# Even with no task to start, as recorded.
FIRST_DEPLOYMENT_SECONDS = 17
LATER_DEPLOYMENT_SECONDS = 28


def current(service: Service) -> Rollout | None:
    return service.rollouts[-1] if service.rollouts and service.rollouts[-1].status in _OPEN else None


def close(service: Service, status: str, reason: str | None = None) -> None:
    if rollout := current(service):
        now = service.region.timeline.stamp()
        rollout.fields.update(status=status, updatedAt=now, finishedAt=now)
        rollout.fields.pop("lifecycleStage", None)
        _drop_waiting_hooks(rollout)
        if reason:
            rollout.fields["statusReason"] = reason
        if status == "STOPPED":
            rollout.fields["stoppedAt"] = now


def _drop_waiting_hooks(rollout: Rollout) -> None:
    rollout.hooks = [hook for hook in rollout.hooks if hook["status"] != "AWAITING_ACTION"]


def end_pause(service: Service, hook: Json, status: str, action: str) -> None:
    hook["status"] = status
    if action == "ROLLBACK":
        cause = "a pause hook timed out" if status == "TIMED_OUT" else "a pause hook asked for it"
        fail(service, cause, roll_back=True, by="ECS deployment lifecycle hook")


def _set_state(service: Service, deployment: Deployment, state: str, reason: str) -> None:
    deployment.state, deployment.reason = state, reason
    deployment.updated_at = service.region.timeline.stamp()


def begin(service: Service, definition: Definition, count_before: int) -> None:
    """Start a deployment. `count_before` is the service's count before the call that starts it."""
    region = service.region
    close(service, "STOPPED", "Service deployment stopped because a newer deployment replaced it.")
    number, now = f"{region.world.random.randrange(10**18, 10**19)}", region.timeline.stamp()
    path = f"{service.cluster.name}/{service.name}"
    arn = region.arn("ecs", f"service-revision/{path}/{number}")
    deployment = Deployment(number, arn, definition, pick(service.fields, *_REVISION_FIELDS), now, now)
    deployment.reason = f"ECS deployment {deployment.id} in progress."
    least = LATER_DEPLOYMENT_SECONDS if service.deployments else FIRST_DEPLOYMENT_SECONDS
    deployment.earliest_end = region.timeline.now + least
    traffic.choose_groups(service, deployment)
    setting = service.configuration.get("alarms", {})
    watched = setting.get("alarmNames", []) if setting.get("enable") else []
    if watched and alarms.firing(region, watched):
        watched = []
    service.rollouts.append(
        Rollout(
            region.arn("ecs", f"service-deployment/{path}/{region.world.new_id(21)}"),
            deployment,
            [
                source
                for source in service.deployments
                if source.state != "FAILED" or service.tasks_of(source)
            ],
            service.configuration,
            {"status": "IN_PROGRESS", "createdAt": now, "startedAt": now, "updatedAt": now},
            watched,
            region.timeline.now,
        )
    )
    if service.deployments:
        replaced = service.deployments[0]
        replaced.kept = sum(task.healthy for task in service.tasks_of(replaced))
        replaced.updated_at = now
        together = region.world.unknowns.one_call_starts_old_tasks
        replaced.replaced_at_count = count_before if together else service.desired
    service.deployments.insert(0, deployment)
    service.revisions[arn] = deployment
    service.steady = False


def complete(service: Service) -> None:
    primary, rollout = service.deployments[0], current(service)
    _set_state(service, primary, "COMPLETED", f"ECS deployment {primary.id} completed.")
    close(service, "SUCCESSFUL" if rollout and rollout.target is primary else "ROLLBACK_SUCCESSFUL")
    service.last_completed = primary
    traffic.send_to(service, primary)
    linger = service.region.world.faults.ecs.keep_failed_deployments
    service.deployments[1:] = [old for old in service.deployments[1:] if linger and old.state == "FAILED"]
    service.report(f"(deployment {primary.id}) deployment completed.")


def fail(
    service: Service, cause: str, *, roll_back: bool, by: str = "ECS deployment circuit breaker"
) -> None:
    failed, rollout, candidate = service.deployments[0], current(service), _candidate(service)
    _set_state(service, failed, "FAILED", f"{by}: {cause}.")
    service.report(f"(deployment {failed.id}) deployment failed: {cause}.")
    if rollout is None or rollout.target is not failed:
        close(service, "ROLLBACK_FAILED", f"Service deployment rollback failed: {cause}.")
    elif not roll_back:
        close(service, "STOPPED", f"Service deployment failed: {cause}.")
    elif candidate is None:
        close(service, "ROLLBACK_FAILED", "No rollback candidate was found to run the rollback.")
    else:
        now, reason = service.region.timeline.stamp(), f"Service deployment rolled back: {cause}."
        rollback = {"reason": reason, "startedAt": now, "serviceRevisionArn": candidate.revision_arn}
        rollout.fields.update(
            status="ROLLBACK_IN_PROGRESS", statusReason=reason, updatedAt=now, rollback=rollback
        )
        _drop_waiting_hooks(rollout)
        _restore(service, candidate, by)


def _candidate(service: Service) -> Deployment | None:
    """The deployment that a rollback would go back to."""
    candidate, world = service.last_completed, service.region.world
    if candidate is None or world.faults.ecs.no_rollback_candidate:
        return None
    usable = candidate.definition["status"] == "ACTIVE" or world.unknowns.inactive_revisions_deploy
    return candidate if usable and (candidate.had_tasks or world.unknowns.rolls_back_to_empty) else None


def _restore(service: Service, candidate: Deployment, by: str) -> None:
    _set_state(service, candidate, "IN_PROGRESS", f"{by}: rolling back to deploymentId {candidate.id}.")
    candidate.requested = service.desired
    candidate.failed_tasks, candidate.failed_rounds, candidate.launch_after = 0, 0, 0
    # It is no longer COMPLETED, so a deployment that starts now has nothing to go back to.
    service.last_completed = None
    service.deployments[:] = [candidate, *(other for other in service.deployments if other is not candidate)]
    others = {name: value for name, value in service.fields.items() if name not in _REVISION_FIELDS}
    service.fields = {**others, **candidate.spec}
    traffic.send_to(service, candidate)
    service.report(f"rolling back to deployment {candidate.id}.")


def breaker_threshold(service: Service) -> int:
    setting = service.configuration.get("deploymentCircuitBreaker", {}).get("thresholdConfiguration", {})
    kind, value = setting.get("type", "BOUNDED_PERCENT"), int(setting.get("value", 50))
    if kind == "COUNT":
        return value
    share = math.ceil(service.desired * value / 100)
    return min(200, max(3, share)) if kind == "BOUNDED_PERCENT" else max(1, share)
