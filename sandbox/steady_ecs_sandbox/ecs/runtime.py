"""The life of one task, from launch to STOPPED."""

from __future__ import annotations

import hashlib
import uuid
import zlib
from collections.abc import Callable
from typing import Protocol

from steady_ecs_sandbox.ecs import logs, network, placement, pulls, tags
from steady_ecs_sandbox.ecs.state import Cluster, Container, Definition, Host, Task
from steady_ecs_sandbox.protocol import Json, pick, present
from steady_ecs_sandbox.world import Region

PROVISION_SECONDS = 20
CAPACITY_WAIT_SECONDS = 60
START_SECONDS = 10
RUN_SECONDS = 10
"""How long a container that exits by itself runs."""
NOTICE_SECONDS = 10
"""How long a task still counts as wanted after its essential container has exited, as recorded."""
RESTART_SECONDS = 300
"""How long a container must have run to be restarted, unless its policy says otherwise."""
STOP_SECONDS = 10
STOP_TIMEOUT_SECONDS = 30
DEPROVISION_SECONDS = 10
VISIBLE_SECONDS = 3600
_SIGTERM_EXIT, _SIGKILL_EXIT = 143, 137


class Observer(Protocol):
    def __call__(self, task: Task, event: str) -> None:
        """`event` is running, failed or stopped."""


def launch(
    cluster: Cluster, definition: Definition, spec: Json, observer: Observer, hosts: list[Host] | None = None
) -> Task:
    """Place a task and begin to start it. Raises PlacementError."""
    try:
        host = placement.choose(cluster, definition, spec, spec["group"], hosts)
    except placement.PlacementError as error:
        if not (error.host and placement.providers(spec)):
            raise
        # A capacity provider accepts the task, and stops it when no host has turned up.
        task, reason = _create(cluster, definition, spec, None), f"TaskFailedToStart: {error.reason}"
        task.containers.clear()
        while_wanted(task, CAPACITY_WAIT_SECONDS, lambda: _give_up(task, reason, observer))
        return task
    task = _create(cluster, definition, spec, host)
    while_wanted(task, PROVISION_SECONDS, lambda: _pull(task, observer))
    return task


def _give_up(task: Task, reason: str, observer: Observer) -> None:
    if task.service:
        task.service.report(f"was unable to place a task. Reason: {reason}.")
    _fail(task, "TaskFailedToStart", reason, observer)


def _injected(cluster: Cluster, spec: Json) -> list[Json]:
    """Containers that AWS adds to a task."""
    region, faults = cluster.region, cluster.region.world.faults.ecs
    images = dict.fromkeys(faults.injected_containers, "public.ecr.aws/sandbox/injected:latest")
    if faults.guardduty and placement.on_fargate(spec):
        images[f"{pulls.GUARDDUTY}-{region.world.new_id(6)}"] = (
            f"593207742271.dkr.ecr.{region.name}.amazonaws.com/{pulls.GUARDDUTY}-fargate:v1.5.0-Fg_x86_64"
        )
    return [{"name": n, "image": image, "essential": False, "environment": []} for n, image in images.items()]


def _container(definition: Json, task: Json) -> Container:
    suffix = uuid.uuid5(uuid.NAMESPACE_URL, task["taskArn"] + definition["name"])
    fields = {
        **pick(definition, "name", "image"),
        "containerArn": f"{task['taskArn'].replace(':task/', ':container/')}/{suffix}",
        "taskArn": task["taskArn"],
        "lastStatus": "PENDING",
        "healthStatus": "UNKNOWN",
        "cpu": str(definition.get("cpu", 0)),
    }
    if task["enableExecuteCommand"]:
        fields["managedAgents"] = [{"name": "ExecuteCommandAgent", "lastStatus": "PENDING"}]
    return Container(definition, fields)


def _create(cluster: Cluster, definition: Definition, spec: Json, host: Host | None) -> Task:
    region = cluster.region
    task_id = region.world.new_id()
    arn = region.arn("ecs", f"task/{cluster.name}/{task_id}")
    overrides, names = spec.get("overrides", {}), [c["name"] for c in definition["containerDefinitions"]]
    given = {override["name"]: override for override in overrides.get("containerOverrides", [])}
    fields = present(
        taskArn=arn,
        clusterArn=cluster.arn,
        taskDefinitionArn=definition["taskDefinitionArn"],
        createdAt=region.timeline.stamp(),
        desiredStatus="RUNNING",
        lastStatus="PROVISIONING",
        healthStatus="UNKNOWN",
        launchType=placement.launch_type(cluster, spec),
        platformVersion="1.4.0" if placement.on_fargate(spec) else None,
        capacityProviderName=placement.next_provider(cluster, spec),
        containerInstanceArn=host.arn if host else None,
        availabilityZone=host.attributes["ecs.availability-zone"] if host else f"{region.name}a",
        cpu=str(placement.needs(definition, "cpu")),
        memory=str(placement.needs(definition, "memory")),
        overrides={**overrides, "containerOverrides": [given.get(name, {"name": name}) for name in names]},
        enableExecuteCommand=spec.get("enableExecuteCommand", False),
        **pick(spec, "group", "startedBy"),
    )
    if placement.on_fargate(spec):
        storage = {**definition, **overrides}.get("ephemeralStorage", {"sizeInGiB": 20})
        fields.update(platformFamily="Linux", ephemeralStorage=storage, fargateEphemeralStorage=storage)
    containers = [
        _container(c, fields) for c in [*_injected(cluster, spec), *definition["containerDefinitions"]]
    ]
    addresses = network.addresses(region, task_id, spec)
    task = cluster.tasks[task_id] = Task(cluster, task_id, definition, fields, containers, addresses, host)
    from_definition = spec.get("propagateTags") == "TASK_DEFINITION"
    inherited = region.tags[definition["taskDefinitionArn"]] if from_definition else None
    region.tags[arn] = tags.checked(spec.get("tags"), inherited)
    if host:
        host.launches += 1
        host.tasks.append(task)
    return task


def while_wanted(task: Task, seconds: float, action: Callable[[], None]) -> None:
    task.cluster.region.timeline.after(seconds, lambda: action() if task.wanted else None)


def _runtime_id(task: Task, container: Container) -> str:
    if task.host:
        return hashlib.sha256(f"{task.id}{container.name}".encode()).hexdigest()
    return f"{task.id}-{zlib.crc32(container.name.encode()):010d}"


def _pull(task: Task, observer: Observer) -> None:
    task.fields.update(lastStatus="PENDING", pullStartedAt=task.cluster.region.timeline.stamp())
    for container in task.containers:
        container.fields["runtimeId"] = _runtime_id(task, container)  # Also if it never starts.
    for container in task.containers:
        try:
            pulls.prepare(task, container)
        except pulls.StartError as error:
            if pulls.is_guardduty(container):
                container.set_status("STOPPED", reason=str(error))
                continue
            if task.host:
                # EC2's agent reports the cause on the container, and Fargate on the task.
                container.fields["reason"] = str(error)
            _fail(task, "TaskFailedToStart", "Task failed to start" if task.host else str(error), observer)
            return
    slowest = max(container.behaviour.pull_seconds for container in task.containers)
    while_wanted(task, START_SECONDS + slowest, lambda: _start(task, observer))


def _start(task: Task, observer: Observer) -> None:
    now = task.cluster.region.timeline.stamp()
    task.fields.update(pullStoppedAt=now, connectivity="CONNECTED")
    starting = [container for container in task.containers if container.fields["lastStatus"] == "PENDING"]
    blocked = _blocked(starting)
    for container in starting:
        if container in blocked:
            continue
        container.set_status("RUNNING")
        network.connect(task, container)
        _run(task, container, observer)
    if not any(container.definition["essential"] for container in blocked):
        task.fields.update(lastStatus="RUNNING", startedAt=now)
        observer(task, "running")


def _run(task: Task, container: Container, observer: Observer) -> None:
    """Run the container's command, and again for as long as its restart policy says so."""
    behaviour, seconds = container.behaviour, _run_seconds(task, container)
    # A container that crashes late writes its last line then.
    early = len(behaviour.logs) - bool(behaviour.exits and behaviour.run_seconds)
    logs.write(task, container, behaviour.logs[:early])
    if seconds is None:
        return

    def end() -> None:
        logs.write(task, container, behaviour.logs[early:])
        is_ending = "executionStoppedAt" in task.fields
        (_run if _restarts(container, seconds) and not is_ending else _exit)(task, container, observer)

    while_wanted(task, seconds, end)


def _restarts(container: Container, ran_for: float) -> bool:
    policy = container.definition.get("restartPolicy", {})
    return bool(
        policy.get("enabled", False)
        and container.behaviour.exit_code not in policy.get("ignoredExitCodes", [])
        and ran_for >= policy.get("restartAttemptPeriod", RESTART_SECONDS)
    )


def _blocked(containers: list[Container]) -> list[Container]:
    """Those that wait, directly or not, for the success of a container that fails."""
    failing = {container.name for container in containers if container.behaviour.exit_code}
    blocked: dict[str, Container] = {}
    for _ in containers:
        for container in containers:
            for one in container.definition.get("dependsOn", []):
                if one["containerName"] in (
                    failing | set(blocked) if one["condition"] == "SUCCESS" else blocked
                ):
                    blocked[container.name] = container
    return list(blocked.values())


def _run_seconds(task: Task, container: Container) -> float | None:
    """When the container ends by itself, or None."""
    own = container.behaviour.run_seconds or RUN_SECONDS
    awaited = (d for other in task.containers for d in other.definition.get("dependsOn", []))
    if container.behaviour.exits or any(
        d["containerName"] == container.name and d["condition"] in ("SUCCESS", "COMPLETE") for d in awaited
    ):
        return own
    if task.service:
        return None
    commanded = [other for other in task.containers if pulls.override_of(task, other).get("command")]
    if any(other.definition["essential"] for other in commanded):
        return own if container in commanded else None
    return max(other.behaviour.run_seconds or RUN_SECONDS for other in task.containers)


def _exit(task: Task, container: Container, observer: Observer) -> None:
    container.set_status("STOPPED", exitCode=container.behaviour.exit_code)
    if container.behaviour.name == "oom":
        container.fields["reason"] = "OutOfMemoryError: Container killed due to memory usage"
    if "startedAt" not in task.fields and container.behaviour.exit_code:
        ending = "TaskFailedToStart", "Task failed to start"
    elif "startedAt" in task.fields and container.definition["essential"]:
        ending = "EssentialContainerExited", "Essential container in task exited"
    else:
        return
    task.fields.setdefault("executionStoppedAt", task.cluster.region.timeline.stamp())
    while_wanted(task, NOTICE_SECONDS, lambda: _fail(task, *ending, observer))


def _mark_stopping(task: Task, code: str, reason: str) -> None:
    task.healthy = False
    now = task.cluster.region.timeline.stamp()
    task.fields.update(desiredStatus="STOPPED", stopCode=code, stoppedReason=reason, stoppingAt=now)


def _fail(task: Task, code: str, reason: str, observer: Observer) -> None:
    """End a task that nobody asked to stop."""
    _mark_stopping(task, code, reason)
    _deprovision(task, observer)
    observer(task, "failed")


def stop(task: Task, code: str, reason: str, observer: Observer) -> None:
    """Drain the task's targets, then stop its containers. Without targets, its status stays meanwhile."""
    if not task.wanted:
        return
    _mark_stopping(task, code, reason)
    for target in task.targets:
        task.fields["lastStatus"] = "DEACTIVATING"
        target.health = {
            "State": "draining",
            "Reason": "Target.DeregistrationInProgress",
            "Description": "Target deregistration is in progress",
        }
    seconds = max([STOP_SECONDS, *(target.drain_seconds for target in task.targets)])
    seconds += max(
        (min(one.behaviour.stop_seconds, _stop_timeout(one)) for one in task.containers), default=0
    )
    task.cluster.region.timeline.after(seconds, lambda: _deprovision(task, observer))


def _stop_timeout(container: Container) -> float:
    return float(container.definition.get("stopTimeout", STOP_TIMEOUT_SECONDS))


def _deprovision(task: Task, observer: Observer) -> None:
    timeline = task.cluster.region.timeline
    task.fields["lastStatus"] = "DEPROVISIONING"
    task.fields.setdefault("executionStoppedAt", timeline.stamp())
    task.targets.clear()
    for container in task.containers:
        if container.fields["lastStatus"] == "RUNNING":
            is_killed = container.behaviour.stop_seconds > _stop_timeout(container)
            container.fields["exitCode"] = _SIGKILL_EXIT if is_killed else _SIGTERM_EXIT
        container.set_status("STOPPED")
    timeline.after(DEPROVISION_SECONDS, lambda: _finish(task, observer))


def _finish(task: Task, observer: Observer) -> None:
    region = task.cluster.region
    task.fields.update(lastStatus="STOPPED", stoppedAt=region.timeline.stamp())
    for owner in (task.host, task.service):
        if owner:
            owner.tasks.remove(task)

    def forget() -> None:
        del task.cluster.tasks[task.id], region.tags[task.fields["taskArn"]]

    region.timeline.after(visible_seconds(region), forget)
    observer(task, "stopped")


def visible_seconds(region: Region) -> float:
    """An hour. A fast clock must not take the evidence away from a reader that works in real time."""
    return max(VISIBLE_SECONDS, 120 * region.timeline.clock.speed)
