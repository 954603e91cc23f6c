"""The life of one task, from launch to STOPPED."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.ecs import placement, pulls
from steady_ecs_sandbox.ecs.state import Cluster, Container, Definition, Host, Task
from steady_ecs_sandbox.protocol import Json, pick, present

PROVISION_SECONDS = 20
CAPACITY_WAIT_SECONDS = 60
START_SECONDS = 10
RUN_SECONDS = 10
"""How long a container that exits by itself runs."""
STOP_SECONDS = 20
VISIBLE_SECONDS = 3600
_SIGTERM_EXIT = 143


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
    _end(task, "TaskFailedToStart", reason)
    observer(task, "failed")


def _injected(cluster: Cluster, spec: Json) -> list[Json]:
    """Containers that AWS adds to a task."""
    region, faults = cluster.region, cluster.region.world.faults.ecs
    images = dict.fromkeys(faults.injected_containers, "public.ecr.aws/sandbox/injected:latest")
    if faults.guardduty and placement.on_fargate(spec):
        images[f"{pulls.GUARDDUTY}-{region.world.new_id(6)}"] = (
            f"593207742271.dkr.ecr.{region.name}.amazonaws.com/{pulls.GUARDDUTY}-fargate:v1.5.0-Fg_x86_64"
        )
    return [{"name": n, "image": image, "essential": False, "environment": []} for n, image in images.items()]


def _create(cluster: Cluster, definition: Definition, spec: Json, host: Host | None) -> Task:
    region = cluster.region
    task_id = region.world.new_id()
    arn = region.arn("ecs", f"task/{cluster.name}/{task_id}")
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
        capacityProviderName=next(iter(placement.providers(spec)), None),
        containerInstanceArn=host.arn if host else None,
        availabilityZone=host.attributes["ecs.availability-zone"] if host else f"{region.name}a",
        cpu=str(placement.needs(definition, "cpu")),
        memory=str(placement.needs(definition, "memory")),
        overrides=spec.get("overrides", {"containerOverrides": []}),
        **pick(spec, "group", "startedBy", "enableExecuteCommand"),
    )
    containers = [
        Container(
            c,
            {**pick(c, "name", "image"), "taskArn": arn, "lastStatus": "PENDING", "healthStatus": "UNKNOWN"},
        )
        for c in [*_injected(cluster, spec), *definition["containerDefinitions"]]
    ]
    address = "172.31.{}.{}".format(*divmod(int(task_id[:4], 16), 256))
    task = cluster.tasks[task_id] = Task(cluster, task_id, definition, fields, containers, address, host)
    region.tags[arn] = {}
    if host:
        host.launches += 1
        host.tasks.append(task)
    return task


def while_wanted(task: Task, seconds: float, action: Callable[[], None]) -> None:
    task.cluster.region.timeline.after(seconds, lambda: action() if task.wanted else None)


def _pull(task: Task, observer: Observer) -> None:
    task.fields.update(lastStatus="PENDING", pullStartedAt=task.cluster.region.timeline.stamp())
    for container in task.containers:
        try:
            pulls.prepare(task, container)
        except pulls.StartError as error:
            if pulls.is_guardduty(container):
                container.fields.update(lastStatus="STOPPED", reason=str(error))
                continue
            if task.host:
                # EC2's agent reports the cause on the container, and Fargate on the task.
                container.fields["reason"] = str(error)
            _end(task, "TaskFailedToStart", "Task failed to start" if task.host else str(error))
            observer(task, "failed")
            return
    slowest = max(container.behaviour.pull_seconds for container in task.containers)
    while_wanted(task, START_SECONDS + slowest, lambda: _start(task, observer))


def _start(task: Task, observer: Observer) -> None:
    now = task.cluster.region.timeline.stamp()
    task.fields.update(lastStatus="RUNNING", startedAt=now, pullStoppedAt=now, connectivity="CONNECTED")
    starting = [container for container in task.containers if container.fields["lastStatus"] == "PENDING"]
    for container in starting:
        container.fields.update(lastStatus="RUNNING", runtimeId=f"{task.id}-{container.fields['name']}")
        _connect(task, container)
        _write_logs(task, container)
    if ending := [container for container in starting if _exits(task, container)]:
        while_wanted(task, RUN_SECONDS, lambda: _exit(task, ending, observer))
    observer(task, "running")


def _exits(task: Task, container: Container) -> bool:
    if container.behaviour.exits:
        return True
    name = container.fields["name"]
    awaited = (d for other in task.containers for d in other.definition.get("dependsOn", []))
    if any(d["containerName"] == name and d["condition"] in ("SUCCESS", "COMPLETE") for d in awaited):
        return True
    if task.service:
        return False
    commanded = [other for other in task.containers if pulls.override_of(task, other).get("command")]
    return container in commanded if any(other.definition["essential"] for other in commanded) else True


def _connect(task: Task, container: Container) -> None:
    if task.definition.get("networkMode") == "awsvpc":
        container.fields["networkInterfaces"] = [{"privateIpv4Address": task.address}]
        details = [{"name": "privateIPv4Address", "value": task.address}]
        task.fields["attachments"] = [
            {"type": "ElasticNetworkInterface", "status": "ATTACHED", "details": details}
        ]
        return
    ephemeral = 32768 + int(task.id[:3], 16)
    container.fields["networkBindings"] = [
        {
            **pick(mapping, "containerPort", "protocol"),
            "hostPort": mapping.get("hostPort") or ephemeral + index,
        }
        for index, mapping in enumerate(container.definition.get("portMappings", []))
    ]


def _write_logs(task: Task, container: Container) -> None:
    region, options = task.cluster.region, pulls.awslogs_options(container)
    group = None if options is None else moto_backends.log_group(region, options)
    if options is None or group is None:
        return
    prefix = options.get("awslogs-stream-prefix")
    stream = f"{prefix}/{container.fields['name']}/{task.id}" if prefix else container.fields["runtimeId"]
    group.create_log_stream(stream)
    events = [
        {"timestamp": int(region.timeline.stamp() * 1000), "message": m} for m in container.behaviour.logs
    ]
    if events:
        group.put_log_events(stream, events)


def _exit(task: Task, ending: list[Container], observer: Observer) -> None:
    for container in ending:
        container.fields.update(lastStatus="STOPPED", exitCode=container.behaviour.exit_code)
        if container.behaviour.name == "oom":
            container.fields["reason"] = "OutOfMemoryError: Container killed due to memory usage"
    if any(container.definition["essential"] for container in ending):
        _end(task, "EssentialContainerExited", "Essential container in task exited")
        observer(task, "failed")


def _mark_stopping(task: Task, code: str, reason: str) -> None:
    task.healthy = False
    now = task.cluster.region.timeline.stamp()
    task.fields.update(desiredStatus="STOPPED", stopCode=code, stoppedReason=reason, stoppingAt=now)


def _end(task: Task, code: str, reason: str) -> None:
    _mark_stopping(task, code, reason)
    _finish(task)


def stop(task: Task, code: str, reason: str, observer: Observer) -> None:
    """Drain the task's targets, then stop its containers."""
    if not task.wanted:
        return
    _mark_stopping(task, code, reason)
    task.fields["lastStatus"] = "DEACTIVATING" if task.targets else "STOPPING"
    for target in task.targets:
        target.health = {
            "State": "draining",
            "Reason": "Target.DeregistrationInProgress",
            "Description": "Target deregistration is in progress",
        }

    def finish() -> None:
        _finish(task)
        observer(task, "stopped")

    task.cluster.region.timeline.after(max([STOP_SECONDS, *(t.drain_seconds for t in task.targets)]), finish)


def _finish(task: Task) -> None:
    region = task.cluster.region
    now = region.timeline.stamp()
    task.fields.update(lastStatus="STOPPED", stoppedAt=now, executionStoppedAt=now)
    task.targets.clear()
    for container in task.containers:
        if container.fields["lastStatus"] == "RUNNING":
            container.fields["exitCode"] = _SIGTERM_EXIT
        container.fields["lastStatus"] = "STOPPED"
    for owner in (task.host, task.service):
        if owner:
            owner.tasks.remove(task)

    def forget() -> None:
        del task.cluster.tasks[task.id], region.tags[task.fields["taskArn"]]

    # A fast clock must not take the evidence away from a reader that works in real time.
    region.timeline.after(max(VISIBLE_SECONDS, 120 * region.timeline.clock.speed), forget)
