"""A task definition with pinned images, for tasks that no `Service` runs."""

from __future__ import annotations

from typing import Unpack

import pulumi
import pulumi_aws as aws
from pulumi import Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import TaskDefinitionArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.rules import refuse
from steady_ecs.resources.task.task import Task, checked_family, default_name

_TYPE = "steady-ecs:index:TaskDefinition"


class TaskDefinition(pulumi.ComponentResource):
    """A task definition with pinned images and no service. Replaced revisions stay active: something may run them."""

    task_definition: aws.ecs.TaskDefinition
    task_role: aws.iam.Role | None
    execution_role: aws.iam.Role | None
    log_group: aws.cloudwatch.LogGroup | None
    arn: Output[str]
    family: Output[str]

    def __init__(
        self,
        resource_name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **arguments: Unpack[TaskDefinitionArgs],
    ) -> None:
        checker = Checker("TaskDefinition", resource_name)
        args = checker.arguments(TaskDefinitionArgs, arguments)
        with checker.reporting():
            _refuse_service_only(args)
        task = Task(checker, args)
        family = checker.when_known(checked_family, args.get("family", default_name(resource_name)))
        super().__init__(_TYPE, resource_name, None, component_options(_TYPE, resource_name, opts))
        task.create(self, resource_name, family)
        self.task_definition = task.definition
        self.task_role = task.task_role.role
        self.execution_role = task.execution_role.role
        self.log_group = task.log_group
        self.arn = task.arn
        self.family = task.definition.family
        self.register_outputs({"arn": self.arn, "family": self.family})


def _refuse_service_only(args: TaskDefinitionArgs) -> None:
    for name, volume in args.get("volumes", {}).items():
        why = "only a Service knows which security group to admit."
        refuse(volume.get("efs", {}), ["security_group"], why, f"volumes.{name}.efs")
    for name, container in args["containers"].items():
        if container.get("image_mode") == "pipeline" or container.keys() & {
            "pipeline_env",
            "pipeline_fields",
        }:
            raise InputError(
                "only a Service can hand fields to a pipeline. Declare it there.", path=f"containers.{name}"
            )
