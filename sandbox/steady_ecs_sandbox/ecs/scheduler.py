"""The service scheduler: it starts and stops tasks until a service is what it should be."""

from __future__ import annotations

import math

from steady_ecs_sandbox import alarms, moto_backends
from steady_ecs_sandbox.ecs import health, placement, requests, rollouts, runtime, stages, tags
from steady_ecs_sandbox.ecs.state import Deployment, Host, Service, Task
from steady_ecs_sandbox.world import World

REACTION_SECONDS = 2
RETRY_SECONDS = 240
"""The pause after a failed task. With the breaker's lag, one bad task trips it in 12 to 18 minutes."""
MAX_RETRY_SECONDS = 900
BREAKER_LAG_SECONDS = 120
PLACEMENT_RETRY_SECONDS = 60


def wake(service: Service, seconds: float = REACTION_SECONDS) -> None:
    timeline = service.region.timeline
    due = round(timeline.now + seconds, 3)

    def run() -> None:
        service.wake_times.discard(due)
        _reconcile(service)
        requests.record(service)

    if due not in service.wake_times:
        service.wake_times.add(due)
        timeline.after(seconds, run)


def is_busy(world: World) -> bool:
    for service in world.services():
        state = service.deployments[0].state if service.deployments else None
        rollout = rollouts.current(service)
        is_paused = rollout and stages.waiting_hooks(rollout)
        if service.fields["status"] == "DRAINING" or (
            state == "IN_PROGRESS" and service.fields["status"] == "ACTIVE" and not is_paused
        ):
            return True
        reacting = any(due <= world.timeline.now + REACTION_SECONDS + 0.001 for due in service.wake_times)
        if reacting or not all(task.healthy for task in service.tasks):
            return True
    clusters = (cluster for region in world.regions.values() for cluster in region.clusters.values())
    return any("stoppedAt" not in t.fields for c in clusters for t in c.tasks.values() if not t.service)


def observe(task: Task, event: str) -> None:
    service, deployment = task.service, task.deployment
    if service is None or deployment is None:
        return

    def passed() -> None:
        task.healthy = task.served = True
        deployment.failed_rounds = 0
        resets = service.configuration.get("deploymentCircuitBreaker", {}).get("resetOnHealthyTask", True)
        if resets and deployment.state != "FAILED":
            deployment.failed_tasks = 0
        wake(service)

    def failed(reason: str) -> None:
        runtime.stop(task, "ServiceSchedulerInitiated", reason, observe)
        observe(task, "failed")

    if event == "running":
        health.watch(task, service, passed, failed)
    elif event == "failed":
        exited = task.fields["stopCode"] == "EssentialContainerExited"
        counts = not exited or service.region.world.unknowns.exits_count_for_breaker
        _count_failure(service, deployment, started="startedAt" in task.fields, counts=counts)
        if task.served:
            deployment.launch_after = 0  # A task that had been healthy is replaced at once.
    wake(service)


def _count_failure(service: Service, deployment: Deployment, *, started: bool, counts: bool = True) -> None:
    timeline = service.region.timeline
    deployment.failed_tasks += counts
    if deployment.launch_after <= timeline.now:
        deployment.failed_rounds += 1
        doublings = 0 if started else min(2, max(0, deployment.failed_rounds - 2))
        pause = min(MAX_RETRY_SECONDS, RETRY_SECONDS * 2**doublings)
        deployment.launch_after = timeline.now + pause
        wake(service, pause + REACTION_SECONDS)
        if doublings:
            service.report("is unable to consistently start tasks successfully.")
    breaker, rollout = service.configuration.get("deploymentCircuitBreaker", {}), rollouts.current(service)

    def trip() -> None:
        if rollout and rollout is rollouts.current(service) and service.deployments[0] is deployment:
            rollout.breaker_tripped = True
            rollouts.fail(service, "tasks failed to start", roll_back=breaker.get("rollback", False))
            wake(service)

    if breaker.get("enable") and deployment.failed_tasks >= rollouts.breaker_threshold(service):
        timeline.after(BREAKER_LAG_SECONDS, trip)


def _reconcile(service: Service) -> None:
    if service.is_daemon and service.fields["status"] == "ACTIVE":
        service.fields["desiredCount"] = len(daemon_hosts(service))
    for newest in service.deployments[:1]:
        newest.requested = service.desired
    if service.fields["status"] != "ACTIVE":
        _retire(service, service.tasks)
        if not service.tasks:
            service.fields["status"] = "INACTIVE"
            del service.deployments[1:]
            service.events.clear()
        return
    if not service.deployments:
        return
    _check_alarms(service)
    _expire_pauses(service)
    primary = service.deployments[0]
    new = [task for task in service.tasks_of(primary) if task.wanted]
    _retire(service, _best_first(new)[service.desired :])
    stage = _stage(service, primary)
    baking = stage != "CLEAN_UP"
    if _side_by_side(service):
        _retire(service, _never_served(service))
        _launch(service, primary, 0 if stage == "PRE_SCALE_UP" else service.desired - len(new))
        if not baking and _healthy(service, primary) >= service.desired:
            _retire(service, [task for task in service.tasks if task.deployment is not primary])
    else:
        _roll(service, primary)
    too_early = primary.earliest_end - service.region.timeline.now
    if too_early > 0.001:
        wake(service, too_early)
        return
    service.deployments[1:] = [
        d for d in service.deployments[1:] if d.state == "FAILED" or service.tasks_of(d)
    ]
    arrived = _healthy(service, primary) == service.desired and all(
        t.deployment is primary for t in service.tasks
    )
    if arrived and primary.state == "IN_PROGRESS" and not baking:
        rollouts.complete(service)
    steady = arrived and primary.state == "COMPLETED"
    if steady and not service.steady:
        service.report("has reached a steady state.")
    service.steady = steady


def daemon_hosts(service: Service) -> list[Host]:
    constraints = service.fields["placementConstraints"]
    return [
        host for host in service.cluster.hosts if not host.managed and placement.is_member(host, constraints)
    ]


def _best_first(tasks: list[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: (not task.protected, not task.healthy))


def _healthy(service: Service, deployment: Deployment) -> int:
    return sum(task.healthy for task in service.tasks_of(deployment))


def _side_by_side(service: Service) -> bool:
    """A deployment keeps the strategy that it began with."""
    return (
        service.controller != "ECS"
        or (rollouts.current(service) or service).configuration.get("strategy") != "ROLLING"
    )


def _never_served(service: Service) -> list[Task]:
    """The tasks of a deployment that was replaced before it got traffic. The new one needs their target group."""
    replaced = [
        one for one in service.deployments[1:] if one.state == "IN_PROGRESS" and not one.has_had_traffic
    ]
    is_ecs = service.controller == "ECS" and service.last_completed
    return [task for task in service.tasks if is_ecs and task.deployment in replaced]


def _check_alarms(service: Service) -> None:
    rollout, region = rollouts.current(service), service.region
    if rollout and rollout.status == "IN_PROGRESS" and rollout.watched_alarms:
        rollout.triggered_alarms = alarms.firing(region, rollout.watched_alarms)
        if rollout.triggered_alarms:
            roll_back = rollout.configuration["alarms"].get("rollback", False)
            rollouts.fail(service, "alarm detected", roll_back=roll_back, by="ECS deployment alarms")
        elif alarms.follows_requests(region, rollout.watched_alarms):
            wake(service, 61 - region.timeline.now % 60)


def _expire_pauses(service: Service) -> None:
    while (rollout := rollouts.current(service)) and stages.waiting_hooks(rollout):
        now = service.region.timeline.stamp()
        hook = next((one for one in stages.waiting_hooks(rollout) if one["expiresAt"] <= now), None)
        if hook is None:
            return
        rollouts.end_pause(service, hook, "TIMED_OUT", hook["timeoutAction"])


def _stage(service: Service, primary: Deployment) -> str:
    """Takes the deployment as far as it can go now. A rollback has no stages."""
    rollout, timeline = rollouts.current(service), service.region.timeline
    if rollout is None or rollout.target is not primary:
        return "CLEAN_UP"
    stage = stages.advance(service, rollout, is_scaled_up=_healthy(service, primary) >= service.desired)
    if stage.ends_at and stage.ends_at > timeline.now:
        wake(service, stage.ends_at - timeline.now + REACTION_SECONDS)
    for hook in stages.waiting_hooks(rollout):
        wake(service, math.ceil(timeline.now + hook["expiresAt"] - timeline.stamp()) + 1 - timeline.now)
    if _side_by_side(service):
        rollout.fields["lifecycleStage"] = stage.name
    return stage.name


def _roll(service: Service, primary: Deployment) -> None:
    desired, configuration = service.desired, service.configuration
    floor = math.ceil(desired * configuration["minimumHealthyPercent"] / 100)
    ceiling = desired * configuration["maximumPercent"] // 100
    old = [task for task in service.tasks if task.wanted and task.deployment is not primary]
    serving, arrived = [task for task in old if task.healthy], _healthy(service, primary)
    # Old tasks go when new ones have taken their place, or if they were never going to serve.
    fallback = _fallback(service)
    _retire(service, [t for t in old if not t.healthy and t.deployment is not fallback])
    _retire(service, _best_first(old)[max(0, desired - arrived) :])
    if fallback:
        _keep_up(service, fallback, floor - arrived - sum(task.wanted for task in old), ceiling)
    missing = desired - sum(task.wanted for task in service.tasks_of(primary))
    if missing <= 0 or not _may_launch(service, primary):
        return
    room = ceiling - len(service.tasks)
    missing -= _launch(service, primary, min(missing, room))
    serving = [task for task in serving if task.wanted]
    leaving = sum(not task.wanted for task in service.tasks)
    _retire(service, serving[: max(0, min(missing - leaving, len(serving) + arrived - floor))])
    if room <= 0 and serving and all(task.healthy for task in service.tasks):
        _report_once(
            service,
            f"(deployment {primary.id}) was unable to stop or start tasks during a deployment because of the "
            "service deployment configuration. Update the minimumHealthyPercent or maximumPercent value and "
            "try again.",
        )


def _fallback(service: Service) -> Deployment | None:
    """The older deployment that keeps the service available until the newest has taken over."""
    older = service.deployments[1:]
    if service.last_completed in older:
        return service.last_completed
    return next((d for d in older if d.state != "FAILED" and service.desired > d.replaced_at_count), None)


def _keep_up(service: Service, old: Deployment, short_of_floor: int, ceiling: int) -> None:
    """Replace the tasks that `old` has lost, and start as many as the count has risen."""
    owed = old.kept + max(0, service.desired - old.replaced_at_count)
    missing = owed - sum(task.wanted for task in service.tasks_of(old))
    _launch(service, old, min(short_of_floor, missing, ceiling - len(service.tasks)))


def _may_launch(service: Service, deployment: Deployment) -> bool:
    return deployment.state != "FAILED" and deployment.launch_after <= service.region.timeline.now


def _report_once(service: Service, text: str) -> None:
    """Once for each deployment, unless other events come between."""
    last = service.events[0] if service.events else None
    if (
        not last
        or not last["message"].endswith(text)
        or last["createdAt"] < service.deployments[0].created_at
    ):
        service.report(text)


def _launch(service: Service, deployment: Deployment, count: int) -> int:
    """Start up to `count` tasks, and say how many were started."""
    if count <= 0 or not _may_launch(service, deployment) or not _roles_exist(service, deployment):
        return 0
    group = f"service:{service.name}"
    spec = {**service.fields, **deployment.spec, "group": group, "startedBy": deployment.id}
    if spec["propagateTags"] == "SERVICE":
        spec["tags"] = [
            t for t in tags.listed(service.region, service.arn) if not t["key"].startswith("aws:")
        ]
    started: list[Task] = []
    for _ in range(count):
        taken = {task.host for task in service.tasks} if service.is_daemon else set()
        hosts = [host for host in service.cluster.hosts if host not in taken]
        try:
            task = runtime.launch(service.cluster, deployment.definition, spec, observe, hosts)
        except placement.PlacementError as error:
            if all(task.wanted for task in service.tasks):
                _report_once(service, error.event)
            # On a shared beat, so that several reasons to wake do not multiply the retries.
            wake(service, 2 * PLACEMENT_RETRY_SECONDS - service.region.timeline.now % PLACEMENT_RETRY_SECONDS)
            break
        deployment.had_tasks = True
        task.service, task.deployment = service, deployment
        service.tasks.append(task)
        started.append(task)
    if started:
        service.report(f"has started {len(started)} tasks: {_names(started)}.")
    return len(started)


def _roles_exist(service: Service, deployment: Deployment) -> bool:
    if role := moto_backends.missing_role(service.region, deployment.definition):
        service.report(
            f"failed to launch a task with (error ECS was unable to assume the role '{role}' that was "
            "provided for this task. Please verify that the role being passed has the proper trust "
            "relationship and permissions.)."
        )
        _count_failure(service, deployment, started=False)
    return role is None


def _retire(service: Service, tasks: list[Task]) -> None:
    protected = [task for task in tasks if task.protected and service.fields["status"] == "ACTIVE"]
    if protected and (owner := protected[0].deployment):
        _report_once(
            service,
            f"(service {service.name}, taskSet {owner.id}) was unable to scale in due to "
            f"(reason {len(protected)} tasks under protection)",
        )
    if tasks := [task for task in tasks if task.wanted and task not in protected]:
        cause = service.deployments[0].id
        for task in tasks:
            reason = f"Scaling activity initiated by (deployment {cause})"
            runtime.stop(task, "ServiceSchedulerInitiated", reason, observe)
        service.report(f"has stopped {len(tasks)} running tasks: {_names(tasks)}.")


def _names(tasks: list[Task]) -> str:
    return " ".join(f"(task {task.id})" for task in tasks)
