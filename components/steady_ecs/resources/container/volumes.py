"""A task's volumes, and what lets it mount EFS."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import pulumi_aws as aws
from pulumi import Output

from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.resources.arguments import EfsArgs, MountArgs, TaskDefinitionArgs, VolumeArgs
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_keys, others_of, refuse
from steady_ecs.resources.iam import grants
from steady_ecs.text import shown


def mounts_of(container: Mapping[str, Any]) -> dict[str, MountArgs]:
    given = sorted(container.get("mounts", {}).items())
    return {path: {"volume": mount} if isinstance(mount, str) else mount for path, mount in given}


class Volumes:
    def __init__(self, args: TaskDefinitionArgs) -> None:
        self._args = args
        volumes = dict(sorted(args.get("volumes", {}).items()))
        check_keys(volumes, "volumes", longest=255)
        if volumes:
            given = args.get("task_definition_args", {})
            refuse(given, ["volumes"], "the argument volumes sets it too.", "task_definition_args")
        self._writable: set[str] = set()
        for name, container in args["containers"].items():
            for target, mount in mounts_of(container).items():
                path = f"containers.{name}.mounts"
                has_windows_drive = target[1:2] == ":"
                if not (target.startswith("/") or has_windows_drive):
                    raise InputError(f"{shown(target)} is not absolute. Map paths to volumes.", path=path)
                if not mount.get("read_only"):
                    self._writable.add(mount["volume"])
        self.efs = {name: volume["efs"] for name, volume in volumes.items() if "efs" in volume}
        self.definitions = [self._definition(name, volume) for name, volume in volumes.items()]

    def statements(self, here: Output[Arn]) -> list[Output[list[grants.Statement]]]:
        def granted(name: str, efs: EfsArgs) -> Output[list[grants.Statement]]:
            mount = partial(
                grants.mount_efs, write=name in self._writable, root=efs.get("root_access", False)
            )
            return applied(mount, here, efs["file_system"], efs.get("access_point"))

        return [granted(name, efs) for name, efs in self.efs.items()]

    def _definition(self, name: str, volume: VolumeArgs) -> dict[str, Any]:
        path, ours = f"volumes.{name}", ("name", "host_path", "efs_volume_configuration")
        definition = {"name": name} | others_of(
            volume, "volume_args", aws.ecs.TaskDefinitionVolumeArgs, path, *ours
        )
        if self._args.get("launch_type", "FARGATE") == "FARGATE":
            refuse(volume, ["host_path"], "Fargate has no host to mount from.", path)
        if "efs" not in volume:
            return definition | {"host_path": volume.get("host_path")}
        efs = volume["efs"]
        refuse(volume, ["host_path"], "a volume is on EFS or on the host.", path)
        if "access_point" in efs:
            refuse(efs, ["root_directory"], "an access point has its own root.", f"{path}.efs")
        as_role = "DISABLED" if self._args.get("task_role") is False else "ENABLED"
        return definition | {
            "efs_volume_configuration": {
                "file_system_id": efs["file_system"],
                "root_directory": efs.get("root_directory", "/"),
                "transit_encryption": "ENABLED",
                "authorization_config": {"access_point_id": efs.get("access_point"), "iam": as_role},
            }
        }
