"""A task definition with pinned images, for tasks that no `Service` runs."""

from __future__ import annotations

from functools import partial
from typing import Unpack

import pulumi
import pulumi_aws as aws
from pulumi import Output

from steady_ecs.errors import InputError
from steady_ecs.model.names import FAMILY_TAG, OWNER_TAG
from steady_ecs.providers import renames
from steady_ecs.resources.arguments import TaskDefinitionArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.dynamic import NameGuard
from steady_ecs.resources.base.mocks import arn_or_stand_in
from steady_ecs.resources.base.outputs import detached
from steady_ecs.resources.base.ownership import Children, Owner
from steady_ecs.resources.base.rules import refuse
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.task.task import Task, checked_family, default_log_group, default_name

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
        checker.arguments(TaskDefinitionArgs, arguments, rules=partial(self._plan, checker, resource_name))
        task, family = self._task, self._family
        owner = Owner.declare(resource_name, None, opts)
        held_back = pulumi.ResourceOptions(transformations=[Children()])
        super().__init__(
            _TYPE, resource_name, None, component_options(_TYPE, resource_name, opts).merge(held_back)
        )
        scope = Scope(self, resource_name, task.args.get("tags"), first_name=resource_name)
        self._guard_name(scope, owner)
        task.create(scope, family, log_group_tags={OWNER_TAG: owner.tag, FAMILY_TAG: family})
        self.task_definition = task.definition
        self.task_role = task.task_role.role
        self.execution_role = task.execution_role.role
        self.log_group = task.log_group
        self.arn = arn_or_stand_in(task.arn, scope.account.here, "ecs", "task-definition/{}:1", family)
        self.family = task.definition.family
        self.register_outputs({"arn": self.arn, "family": self.family})

    def _plan(self, checker: Checker, resource_name: str, args: TaskDefinitionArgs) -> None:
        """Checks the arguments, and works out all that needs no resource."""
        _refuse_service_only(args)
        self._task = Task(checker, args)
        self._family = checker.when_known(checked_family, args.get("family", default_name(resource_name)))

    def _guard_name(self, scope: Scope, owner: Owner) -> None:
        urn = detached(self.urn)
        inputs = {
            "owner": urn,
            "owner_tag": owner.tag,
            "connection": scope.account.connection,
            "log_groups": default_log_group(""),
            "images": Output.secret(
                [detached(Output.from_input(one)) for one in self._task.declared_images.values()]
            ),
            renames.KEY: owner.others(after=urn),
        }
        NameGuard(scope.name, inputs, scope.options())


def _refuse_service_only(args: TaskDefinitionArgs) -> None:
    for name, volume in args.get("volumes", {}).items():
        why = "only a Service knows which security group to admit."
        refuse(volume.get("efs", {}), ["security_group"], why, f"volumes.{name}.efs")
    for name, container in args["containers"].items():
        hands_over_fields = "pipeline_env" in container or "pipeline_fields" in container
        if container.get("image_mode") == "pipeline" or hands_over_fields:
            raise InputError(
                "only a Service can hand fields to a pipeline. Declare it there.", path=f"containers.{name}"
            )
