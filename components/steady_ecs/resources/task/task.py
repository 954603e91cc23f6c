"""The resources of a task definition, shared by `Service` and `TaskDefinition`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from operator import add, itemgetter, or_
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.model.checks import platform_of
from steady_ecs.model.fields import TASK
from steady_ecs.model.identity import Arn
from steady_ecs.model.names import OWNER_TAG, SERVICE_TAG, TEMPLATE_SUFFIX
from steady_ecs.model.revision import Container
from steady_ecs.providers.log_group import KEEPS, MAKES
from steady_ecs.resources.arguments import ContainerArgs, TaskDefinitionArgs
from steady_ecs.resources.base.checker import Checker, passed_through
from steady_ecs.resources.base.draft import replayable
from steady_ecs.resources.base.dynamic import ImageDigest, LastRun
from steady_ecs.resources.base.field_rules import copied_arguments, refusals
from steady_ecs.resources.base.outputs import applied, detached, is_pending
from steady_ecs.resources.base.provider_fields import check_containers_kept
from steady_ecs.resources.base.rules import check_name, field_of, refuse
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.base.secret_arguments import SecretArguments, secrets_in
from steady_ecs.resources.container import definition as containers
from steady_ecs.resources.container import ecs_exec, firelens, secrets
from steady_ecs.resources.container.ecs_defaults import with_ecs_defaults
from steady_ecs.resources.container.image import checked_reference, declaration
from steady_ecs.resources.container.volumes import Volumes
from steady_ecs.resources.iam import grants
from steady_ecs.resources.iam.roles import TaskRole, execution_statements, outgrows_inline_policy
from steady_ecs.resources.task import checks as task_checks
from steady_ecs.resources.task.size import SIZE_ARGUMENTS, TaskSize, task_size
from steady_ecs.text import shown

_DEFAULT_RETENTION_DAYS = 30
_INCLUDED_GIB = 20
_OWN_ARGUMENTS = {
    **refusals(TASK),
    "region": "give the component an aws.Provider for that region instead.",
    "track_latest": "would adopt revisions that never ran. Use image_mode='pipeline' instead.",
}


@dataclass(frozen=True)
class TemplateOf:
    """Makes the task definition a service's template."""

    owner: Input[str]
    """The URN of the Service."""
    owner_tag: str
    service: Input[str]
    """`cluster/service`."""
    last_run: LastRun
    before_rollout: Any
    """The migration, as far as the template records it."""


def default_name(resource_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", f"{pulumi.get_project()}-{pulumi.get_stack()}-{resource_name}")


def checked_family(family: str) -> str:
    if family.endswith(TEMPLATE_SUFFIX):
        raise InputError(f"{shown(family)} ends like a template's family. Give another.", path="family")
    check_name(family, "family")
    check_name(family + TEMPLATE_SUFFIX, "family")
    return family


class Task:
    """A task definition with its images, roles and log group. `create` registers them."""

    def __init__(self, checker: Checker, args: TaskDefinitionArgs, *, allows_exec: bool = False) -> None:
        self.args = args
        self._allows_exec = allows_exec
        self.launch_type = args.get("launch_type", "FARGATE")
        declared_mode = args.get("network_mode", "awsvpc")
        self.network_mode = "bridge" if declared_mode == "default" else declared_mode
        self.images: dict[str, ImageDigest] = {}
        self.log_group: aws.cloudwatch.LogGroup | None = None
        self._checker = checker
        containers.check_names(args["containers"])
        task_checks.check_arguments(args, self.launch_type, declared_mode)
        self.volumes = Volumes(args)
        self.fields = self._fields(declared_mode)
        """The arguments of `aws.ecs.TaskDefinition` that need no other resource."""
        self.containers = task_checks.check_task(checker, args, self.fields, self.network_mode)
        sizes = {
            name: {key: value for key, value in container.items() if key in SIZE_ARGUMENTS}
            for name, container in args["containers"].items()
        }
        on_windows = checker.when_known(_is_windows, self.fields.get("runtime_platform"))
        size = checker.when_known(
            task_size, self.launch_type, on_windows, args.get("cpu"), args.get("memory"), sizes
        )
        self.size = TaskSize(self.launch_type, on_windows, size, sizes)
        self.declared_images = {
            name: checked_reference(checker, container["image"], f"containers.{name}.image")
            for name, container in args["containers"].items()
        }
        self._kms_keys = self._checked_kms_keys()
        if args.get("execution_role") is False and self.launch_type == "FARGATE":
            checker.when_known(task_checks.check_pulls_without_role, self.declared_images)
        if allows_exec:
            checker.when_known(
                lambda known: ecs_exec.check_writable([one.definition for one in known]), self.containers
            )

    def create(
        self,
        scope: Scope,
        family: Input[str],
        template_of: TemplateOf | None = None,
        log_group_tags: Mapping[str, Input[str]] | None = None,
    ) -> None:
        args, tags = self.args, scope.tags
        self._log_group_tags = applied(or_, tags or {}, log_group_tags) if log_group_tags else tags
        self._scope = scope
        group = self._log_group_name()
        platform = self._runtime_platform()
        image_platform = self._checker.when_known(_platform, self.launch_type, platform)
        bare = {key: self._without_image(key, group, image_platform) for key in args["containers"]}
        self.images = {key: self._image(key, image_platform, template_of) for key in args["containers"]}
        if "log_group" in args:
            remembering = [template_of.last_run] if template_of else self.images.values()
            applied(self._keep_log_group, [detached(one.keeps_log_group) for one in remembering])
        self.finished = {key: self._finished(key, bare[key], template_of) for key in sorted(bare)}
        self.execution_role = self._execution_role(list(bare.values()))
        self.task_role = self._task_role()
        self.prerequisites: list[pulumi.Resource] = [
            *self.execution_role.grants,
            *self.task_role.grants,
            *([self.log_group] if self.log_group else []),
        ]

        # No task runs a template. Any other revision may still be running when it is replaced, so it stays active.
        defaults: dict[str, Any] = {"skip_destroy": template_of is None}
        if template_of:
            family = self._checker.when_known(add, family, TEMPLATE_SUFFIX)
            tags = self._checker.when_known(
                or_,
                {} if tags is None else tags,
                {SERVICE_TAG: template_of.service, OWNER_TAG: template_of.owner_tag},
            )
        declared = self._checker.when_known(_as_json, list(self.finished.values()))
        self.registered: dict[str, Any] = self.fields | {
            "family": family,
            "cpu": self._checker.when_known(itemgetter("cpu"), self.size.chosen),
            "memory": self._checker.when_known(itemgetter("memory"), self.size.chosen),
            "execution_role_arn": self.execution_role.arn,
            "task_role_arn": self.task_role.arn,
            "runtime_platform": platform,
        }
        self.definition = aws.ecs.TaskDefinition(
            scope.name,
            container_definitions=declared,
            tags=tags,
            **defaults | self.registered,
            opts=scope.options(
                depends_on=[] if template_of else self.prerequisites,
                # When the service is renamed, keep the old template until the end: the old service still needs it.
                replace_on_changes=[f'tags["{SERVICE_TAG}"]'] if template_of else None,
            ),
        )
        self.checked_fields = {
            "family": family,
            "containerDefinitions": declared,
            "executionRoleArn": self.execution_role.arn,
            "taskRoleArn": self.task_role.arn,
            "networkMode": self.fields["network_mode"],
            "requiresCompatibilities": self.fields["requires_compatibilities"],
            "runtimePlatform": self._checker.when_known(_in_api_shape, platform),
        }
        """The fields that are checked before a replacement, under ECS's names. The containers are JSON text."""
        self.arn = self._checked_arn(declared)

    def _checked_arn(self, declared: Input[str]) -> Output[str]:
        """The revision's ARN. Whatever uses it also waits for the check that the AWS provider dropped no field."""
        kept: Any = self._checker.when_known(
            check_containers_kept, declared, self.definition.container_definitions
        )
        return applied(lambda arn, _: arn, self.definition.arn, Output.unsecret(kept))

    def _execution_role(self, definitions: list[Input[Container]]) -> TaskRole:
        args = self.args
        # A released image stays in the repository that it started in, even if the code now names another.
        images = [*self.declared_images.values(), *(image.reference for image in self.images.values())]
        # The policy holds only ARNs, so a secret variable need not hide it in previews.
        unmarked: Output[Any] = Output.unsecret(applied(list, definitions))
        # A value of `secrets` that is marked as a secret does hide the policy, which quotes it.
        sources = [container.get("secrets", {}) for container in args["containers"].values()]
        other_sources = [_other_secret_sources(container) for container in args["containers"].values()]

        def statements(here: Arn, known: list[Container], images: list[str], keys: list[str], _: Any) -> Any:
            return execution_statements(here, known, images, keys, on_fargate=self.launch_type == "FARGATE")

        needed = applied(
            statements,
            self._scope.account.here,
            unmarked,
            images,
            self._kms_keys,
            [sources, other_sources],
        )
        files = [
            field_of(one.get("container_args"), "environmentFiles") for one in args["containers"].values()
        ]
        # A repository is named in three statements.
        repositories = [list(self.declared_images.values())] * 3
        named = [list(one.values()) for one in sources]
        written = [named, other_sources, files, repositories, args.get("execution_role_statements")]
        return TaskRole(
            self._scope,
            "execution",
            args.get("execution_role"),
            [needed, *([args["execution_role_statements"]] if "execution_role_statements" in args else [])],
            is_large=outgrows_inline_policy(written, sum(map(len, sources))),
            may_be_secret=is_pending([written, self._kms_keys]),
        )

    def _fields(self, network_mode: str) -> dict[str, Any]:
        args, path = self.args, "task_definition_args"
        given = passed_through(
            args.get("task_definition_args", {}), aws.ecs.TaskDefinitionArgs, _OWN_ARGUMENTS, path
        )
        own: dict[str, Any] = {
            "network_mode": None if network_mode == "default" else network_mode,
            "requires_compatibilities": [self.launch_type],
            "volumes": self.volumes.definitions or None,
        }
        if "ephemeral_storage" in args:
            refuse(given, ["ephemeral_storage"], "the argument ephemeral_storage sets it too.", path)
            if args["ephemeral_storage"] != _INCLUDED_GIB:  # ECS refuses 20, though that is its default.
                own["ephemeral_storage"] = {"size_in_gib": args["ephemeral_storage"]}
        return own | copied_arguments(args, TASK, given, path) | given

    def _task_role(self) -> TaskRole:
        args, here = self.args, self._scope.account.here
        statements = [
            *([args["task_role_statements"]] if "task_role_statements" in args else []),
            *([grants.open_exec_sessions()] if self._allows_exec else []),
            *self.volumes.statements(here),
            *firelens.statements(args, here),
        ]
        return TaskRole(
            self._scope,
            "task",
            args.get("task_role"),
            statements,
            is_large=outgrows_inline_policy([args.get("task_role_statements"), self.volumes.efs]),
            may_be_secret=is_pending(statements),
        )

    def _runtime_platform(self) -> Any:
        given = self.fields.get("runtime_platform")
        if "architecture" not in self.args:
            return given
        return applied(
            lambda known, architecture: {
                "operating_system_family": "LINUX",
                **(known or {}),
                "cpu_architecture": architecture,
            },
            given,
            self.args["architecture"],
        )

    def _log_group_name(self) -> Input[str] | None:
        if "log_group" in self.args:
            given = self.args["log_group"]
            return None if given is False else given
        self.log_group = self._own_log_group()
        return detached(self.log_group.name, lambda stored: stored or default_log_group(self._scope.name))

    def _keep_log_group(self, was_made: list[bool | None]) -> None:
        """The group that an earlier update made stays, with its logs, until the component is deleted."""
        if any(was_made):
            self._own_log_group("retentionInDays")

    def _own_log_group(self, *ignored: str) -> aws.cloudwatch.LogGroup:
        return aws.cloudwatch.LogGroup(
            self._scope.name,
            name=default_log_group(self._scope.name),
            retention_in_days=self.args.get("log_retention_days", _DEFAULT_RETENTION_DAYS),
            tags=self._log_group_tags,
            # Ignore name changes, so that renaming the component keeps its logs.
            opts=self._scope.options(protect=None, ignore_changes=["name", *ignored]),
        )

    def _without_image(
        self, name: str, log_group: Input[str] | None, platform: Input[str]
    ) -> Input[Container]:
        args, account = self.args["containers"][name], self._scope.account
        sources = {
            variable: secrets.value_from(
                self._checker, account, secret, f"containers.{name}.secrets.{variable}"
            )
            for variable, secret in args.get("secrets", {}).items()
        }
        others = secrets.without_passwords(self._checker, _other_secret_sources(args), f"containers.{name}")
        own: Any = _definition_arguments(args) | {"secrets": sources}
        return replayable(
            self._checker,
            partial(containers.without_image, name),
            applied(lambda known, _: known, own, others) if is_pending(others) else own,
            log_group,
            None if log_group is None else account.region,
            platform if self._allows_exec else None,
        )

    def _image(self, name: str, platform: Input[str], template_of: TemplateOf | None) -> ImageDigest:
        args, account = self.args["containers"][name], self._scope.account
        inputs = {
            **declaration(self.declared_images[name], args, container=name),
            "path": f"{self._scope.name}: containers.{name}.image",
            "platform": platform,
            "credentials": secrets.without_passwords(
                self._checker, args.get("repository_credentials"), f"containers.{name}.repository_credentials"
            ),
            "connection": account.connection,
            "owner": template_of.owner if template_of else None,
            "keep": None if template_of else self.args.get("keep_images", True),
        }
        if template_of is None:
            inputs |= {MAKES: "log_group" not in self.args or None, KEEPS: None}
        options = self._scope.options(depends_on=[template_of.last_run] if template_of else [])
        return ImageDigest(self._scope.child(name), inputs, options)

    def _finished(
        self, name: str, container: Input[Container], template_of: TemplateOf | None
    ) -> Input[Container]:
        args, image = self.args["containers"][name], self.images[name]

        def finish(
            bare: Container, reference: str, digest: str, secret: SecretArguments, migration: Any
        ) -> Container:
            pinned = containers.with_image(
                with_ecs_defaults(bare, self.network_mode), args, reference, digest
            )
            if template_of is None:
                return pinned
            keep_images = self.args.get("keep_images", True)
            return containers.with_ownership(
                pinned, args, reference, secret, migration, keep_images=keep_images
            )

        secret = secrets_in(_definition_arguments(args))
        migration = template_of.before_rollout if template_of and name == min(self.images) else None
        return replayable(self._checker, finish, container, image.reference, image.digest, secret, migration)

    def _checked_kms_keys(self) -> list[Input[str]]:
        return [
            self._checker.when_known(
                secrets.check_kms_key, secret["kms_key"], f"containers.{name}.secrets.{variable}.kms_key"
            )
            for name, container in self.args["containers"].items()
            for variable, secret in container.get("secrets", {}).items()
            if isinstance(secret, dict) and "kms_key" in secret
        ]


def default_log_group(component: str) -> str:
    """The group is named after the component. If it had the service's name, a new service_name would delete logs."""
    name = f"/ecs/{pulumi.get_project()}/{pulumi.get_stack()}/{component}"
    return re.sub(r"[^\w./#-]", "-", name, flags=re.ASCII)


def _other_secret_sources(args: ContainerArgs) -> dict[str, Any]:
    """The arguments beside `secrets` whose values go into the execution role's policy, by their paths."""
    log = args.get("container_args", {}).get("logConfiguration")
    log_secrets = log.get("secretOptions") if isinstance(log, Mapping) else None
    return {
        "repository_credentials": args.get("repository_credentials"),
        "firelens.secrets": args.get("firelens", {}).get("secrets"),
        "container_args.logConfiguration.secretOptions": log_secrets,
    }


def _definition_arguments(args: ContainerArgs) -> dict[str, Any]:
    """The container's arguments, without those that must be looked up first."""
    return {key: value for key, value in args.items() if key not in ("image", "registry_login", "secrets")}


def _platform(launch_type: str, given: Mapping[str, str] | None) -> str:
    if not isinstance(given or {}, Mapping):
        raise InputError(
            "expected a dictionary. For ARM64, use the argument architecture.",
            path="task_definition_args.runtime_platform",
        )
    return (
        platform_of({"runtimePlatform": _in_api_shape(given), "requiresCompatibilities": [launch_type]}) or ""
    )


def _in_api_shape(runtime_platform: Any) -> dict[str, Any]:
    return {key: field_of(runtime_platform, key) for key in ("cpuArchitecture", "operatingSystemFamily")}


def _is_windows(runtime_platform: Any) -> bool:
    return str(field_of(runtime_platform, "operatingSystemFamily")).startswith("WINDOWS")


def _as_json(definitions: list[Container]) -> str:
    text = json.dumps(definitions, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    if (size := len(text.encode())) > 65536:
        raise InputError(
            f"take {size} bytes, and ECS allows a task definition 65536. Move large values to secrets or files.",
            path="containers",
        )
    return text
