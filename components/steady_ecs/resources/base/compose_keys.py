"""What to write in place of the keys of a Docker Compose file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.resources.arguments import ContainerArgs, HealthCheckArgs, MountArgs, PortArgs, ServiceArgs
from steady_ecs.resources.base.value_hints import MOUNTS, cpu_units, mebibytes

RENAMED: dict[type, Mapping[str, str]] = {
    ContainerArgs: {
        "cmd": "command",
        "env": "environment",
        "expose": "ports",
        "labels": "docker_labels",
        "stop_grace_period": "stop_timeout",
    },
    HealthCheckArgs: {"test": "command"},
    MountArgs: {"source": "volume"},
    PortArgs: {"target": "port"},
    ServiceArgs: {"name": "service_name", "replicas": "desired_count", "scale": "desired_count"},
}
"""By argument type: keys whose value an argument takes."""

LINUX_PARAMETERS = {"devices": "devices", "shm_size": "sharedMemorySize"}
"""Keys of a container, and the field of `linuxParameters` that does the same on EC2."""

ECS_FIELDS = {
    "dns": "dnsServers",
    "dns_search": "dnsSearchDomains",
    "read_only": "readonlyRootFilesystem",
    "security_opt": "dockerSecurityOptions",
    "stdin_open": "interactive",
    "tty": "pseudoTerminal",
    "working_dir": "workingDirectory",
}
"""Keys of a container, and the field of ECS that does the same."""


def _passed(**fields: Any) -> str:
    return f"container_args={fields!r}".replace("'", '"')


_COUNT = "Leave it out, and give the Service a desired_count."
_ADVICE: dict[type, Mapping[str, str]] = {
    ContainerArgs: {
        "build": "ECS builds no image. Leave it out, push the image, and give its reference as image.",
        "cap_add": "Fargate can add only SYS_PTRACE. Leave it out, or give "
        + f"{_passed(linuxParameters={'capabilities': {'add': ['SYS_PTRACE']}})}.",
        "cap_drop": f"Give its list as in {_passed(linuxParameters={'capabilities': {'drop': ['ALL']}})}.",
        "configs": "ECS mounts no local file. Leave it out, and put the file in the image or its text in environment.",
        "container_name": "A container's name is its key in containers. Leave it out.",
        "cpu_shares": "Use the argument cpu, where 1024 is one vCPU.",
        "deploy": "Leave it out. Give the Service a desired_count for replicas, and cpu and memory for resources.",
        "env_file": "ECS reads no local file. Put the variables in environment, or upload the file to S3 and give "
        + f"{_passed(environmentFiles=[{'type': 's3', 'value': 'arn:aws:s3:::my-bucket/app.env'}])}.",
        "init": f"Give {_passed(linuxParameters={'initProcessEnabled': True})}.",
        "logging": "Leave it out: logs go to the task's log group. To send them elsewhere, use the argument firelens.",
        "network_mode": "It belongs to the task: give it beside containers, or leave it out for 'awsvpc'.",
        "networks": "Leave it out: a task's containers share localhost. To reach other services, use service_connect.",
        "platform": 'Leave it out. For linux/arm64, give architecture="ARM64" beside containers.',
        "profiles": "ECS starts every container of a task. Leave it out.",
        "pull_policy": "Leave it out. The argument image_mode says when a tag is looked up again.",
        "replicas": _COUNT,
        "restart": "Leave it out: a service replaces each task that stops.",
        "scale": _COUNT,
        "stop_signal": "Leave it out, and set STOPSIGNAL in the Dockerfile.",
        "sysctls": f"Give them as in {_passed(systemControls=[{'namespace': 'net.core.somaxconn', 'value': '1024'}])}.",
        "tmpfs": f"For scratch space, {MOUNTS}",
        "ulimits": f"Give them as in {_passed(ulimits=[{'name': 'nofile', 'softLimit': 1024, 'hardLimit': 4096}])}.",
        "volumes": f"Instead, {MOUNTS}",
        "volumes_from": f"Give it as in {_passed(volumesFrom=[{'sourceContainer': 'app'}])}.",
    },
    HealthCheckArgs: {
        "disable": "Leave out the whole check: ECS then runs none.",
        "start_interval": "ECS checks at one interval. Leave it out.",
    },
    PortArgs: {
        "host_ip": "ECS does not choose an address. Leave it out.",
        "mode": "The task's network_mode decides that. Leave it out.",
        "published": "Leave it out: clients reach the container's own port, or a load_balancer.",
    },
    ServiceArgs: {
        "depends_on": "To wait for another resource, give it in opts=pulumi.ResourceOptions(depends_on=[...]). "
        "For the order of this task's containers, give it in one of containers.",
    },
}


def advice(schema: type, key: str, value: object) -> str | None:
    """`value` is None if it may not be shown."""
    if schema is ContainerArgs and key == "cpus":
        return f"Use the argument cpu, where 1024 is one vCPU{_as_in('cpu', cpu_units(value))}."
    if schema is ContainerArgs and key in ("mem_limit", "mem_reservation"):
        argument = "memory" if key == "mem_limit" else "memory_reservation"
        return f"Use the argument {argument}, in MiB{_as_in(argument, mebibytes(value))}."
    return _ADVICE.get(schema, {}).get(key)


def _as_in(argument: str, number: int | None) -> str:
    return "" if number is None else f": {argument}={number}"
