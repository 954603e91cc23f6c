"""An ECS service that a pipeline can deploy to."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.model import usual_strategy
from steady_ecs.model.identity import short_name
from steady_ecs.model.names import (
    APPLICATION_TAG,
    ATTEMPT_TAG,
    HELD_BY_TAG,
    HOLD_TAG,
    OWNER_TAG,
    TEMPLATE_TAG,
)
from steady_ecs.providers import deletion, renames
from steady_ecs.providers.inputs import LastRunInputs, RolloutInputs
from steady_ecs.providers.log_group import KEEPS
from steady_ecs.pulumi_sdk import (
    is_protected,
    outputs_awaited_together,
    quick_in_preview,
    start_provider_process,
)
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.account import account_of
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.draft import draft_of, followed_images
from steady_ecs.resources.base.dynamic import DeletionGuard, FirstRevision, LastRun, Replacement, Rollout
from steady_ecs.resources.base.mocks import arn_or_stand_in
from steady_ecs.resources.base.outputs import applied, detached
from steady_ecs.resources.base.ownership import Children, Owner
from steady_ecs.resources.base.rules import check_at_least, check_name
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.capacity.scaling import Scaling
from steady_ecs.resources.jobs.one_off import for_template
from steady_ecs.resources.jobs.scheduled_tasks import ReleasedService, ScheduledTask
from steady_ecs.resources.service import adoption, replacement
from steady_ecs.resources.service.application import member_tags, other_members
from steady_ecs.resources.service.checks import check_service
from steady_ecs.resources.service.fields import ServiceFields
from steady_ecs.resources.service.parts import Parts
from steady_ecs.resources.task.task import Task, TemplateOf, checked_family, default_log_group, default_name
from steady_ecs.resources.traffic.discovery import CloudMap
from steady_ecs.resources.traffic.load_balancer import LoadBalancer
from steady_ecs.resources.traffic.network import Network
from steady_ecs.resources.traffic.route import Route
from steady_ecs.resources.traffic.strategy import Strategy

_TYPE = "steady-ecs:index:Service"
_TAGS_OF_COMMANDS = (HOLD_TAG, HELD_BY_TAG, *usual_strategy.KEYS)
_LEAST = {"timeout": 1, "max_failed_tasks": 1, "stable_for": 0}


class Service(pulumi.ComponentResource):
    """The pipeline owns what is handed to it, an autoscaler owns the count, and this code owns the rest.

    `ServiceArgs` documents the arguments. A child is None if you gave your own in its place.
    """

    # Pulumi evaluates a resource's annotations. These would import pulumi-aws, and so delay `start_provider_process`.
    if TYPE_CHECKING:
        service: aws.ecs.Service
        template: aws.ecs.TaskDefinition
        """What the code declares. It never runs: the service runs its merge with the pipeline's release."""
        rollout: pulumi.CustomResource
        task_role: aws.iam.Role | None
        execution_role: aws.iam.Role | None
        log_group: aws.cloudwatch.LogGroup | None
        security_group: aws.ec2.SecurityGroup | None
        security_group_rules: dict[str, pulumi.CustomResource]

    # Each part holds its own resources as attributes.
    load_balancer: LoadBalancer | None
    routes: dict[str, Route]
    cloud_map: CloudMap | None
    scaling: Scaling | None
    strategy: Strategy
    scheduled_tasks: dict[str, ScheduledTask]

    # These resolve only when the rollout has succeeded, so whatever uses them waits for it.
    name: Output[str]
    arn: Output[str]
    cluster_name: Output[str]
    family: Output[str]
    url: Output[str] | None
    """Of its own load balancer, or else of a route on a shared listener: the first with `hosts`, if any."""

    def __init__(
        self,
        resource_name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **arguments: Unpack[ServiceArgs],
    ) -> None:
        self._checker = checker = Checker("Service", resource_name)
        args = checker.arguments(ServiceArgs, arguments, rules=partial(self._plan, resource_name, arguments))
        self._owner = Owner.declare(resource_name, self._service_name, opts)
        self._own_tags = {OWNER_TAG: self._owner.tag, **self._member_tags}
        self._adoption = adoption.service_options(args, self._own_tags)
        self._children = Children()
        options = component_options(_TYPE, resource_name, opts)
        super().__init__(
            _TYPE,
            resource_name,
            None,
            options.merge(pulumi.ResourceOptions(transformations=[self._children])),
        )
        with quick_in_preview(), outputs_awaited_together():
            self._create(resource_name, opts)

    def _plan(self, resource_name: str, written: Mapping[str, Any], args: ServiceArgs) -> None:
        """Checks the arguments, and works out all that needs no resource."""
        checker, self._args = self._checker, args
        self._task = task = Task(checker, args, allows_exec=args.get("ecs_exec", False))
        self._network = Network(checker, args, task.network_mode, written.get("security_groups"))
        self._parts = parts = Parts(checker, args, written, task.size)
        self._fields = ServiceFields(
            checker, args, parts.fields, parts.scaling.reach if parts.scaling else None
        )
        check_service(checker, args, self._fields, task.containers, task.fields["volumes"])
        self._options = {**args, **_checked_options(checker, args), "before_rollout": parts.before_rollout}
        self._desired_count = args.get("desired_count", 1 if args.get("singleton") else None)
        self._start_count = parts.scaling.start_count if parts.scaling else args.get("desired_count", 1)
        self._starts_first = args.get("replacement") == "start_first"
        self._member_tags = member_tags(checker, args, resource_name)
        if self._starts_first:
            replacement.check_start_first(checker, args, self._fields, parts)
        adoption.check_import(args)
        self._service_name = args.get("service_name", default_name(resource_name))
        self._location = {
            "cluster": args["cluster"],
            "service_name": checker.when_known(check_name, self._service_name, "service_name"),
        }
        self._family = checker.when_known(checked_family, args.get("family", self._service_name))

    def _create(self, resource_name: str, opts: pulumi.ResourceOptions | None) -> None:
        checker, args, task, parts = self._checker, self._args, self._task, self._parts
        account = account_of(self)
        # A child that took `self.urn` as an input would depend on the component, and so on all of its siblings.
        owner = detached(self.urn)
        self._provider_inputs = {"owner": owner, "connection": account.connection, "account": account.id}
        self._shared_inputs = {
            **self._provider_inputs,
            **self._location,
            "owner_tag": self._owner.tag,
            "desired_count": self._desired_count,
            "stops_first": args.get("replacement") == "stop_first" or None,
        }
        other_services = None if pulumi.runtime.is_dry_run() else self._owner.others(after=owner)
        last_run = self._last_run(resource_name, other_services, opts)
        start_provider_process(self._provider_inputs.values())
        self._fields.apply_capacity_change(last_run.capacity_change)
        # LastRun often lacks this output. A preview would call it unknown, and `detached` gives None.
        as_before = detached(last_run.as_before)
        first_name = as_before.apply(lambda known: (known or {}).get("name", resource_name))
        self._fields.reset_dropped(as_before.apply(lambda known: (known or {}).get("dropped", [])))
        self._scope = scope = Scope(self, resource_name, args.get("tags"), first_name)
        cluster_name = checker.when_known(short_name, args["cluster"])
        service_id = checker.when_known("{}/{}".format, cluster_name, self._service_name)
        migration = for_template(args, parts.before_rollout)
        task.create(scope, self._family, TemplateOf(owner, self._owner.tag, service_id, last_run, migration))
        self._fields.values |= parts.connect(scope, self._network)
        first_revision = None if self._fields.can_start_empty else self._first_revision()
        self._settings = self._fields.rollout_settings()
        checked = self._replacement(last_run, other_services, opts)
        resource = replacement.ServiceResource(resource_name, last_run, starts_first=self._starts_first)
        cluster: Output[Any] = applied(
            lambda given, known: (known or {}).get("cluster", given), args["cluster"], as_before
        )
        self.service = self._service(resource, cluster, first_revision, checked)
        self.rollout = self._rollout(resource, first_revision)
        self._expose_children()
        self._set_outputs(cluster_name)
        self._create_after_rollout()
        self._guard_deletion()
        outputs = ("name", "arn", "cluster_name", "family", "url")
        self.register_outputs({key: getattr(self, key) for key in outputs})

    def _expose_children(self) -> None:
        task, parts = self._task, self._parts
        self.template = task.definition
        self.task_role = task.task_role.role
        self.execution_role = task.execution_role.role
        self.log_group = task.log_group
        self.security_group = self._network.security_group
        self.security_group_rules = self._network.rules
        self.load_balancer = parts.traffic.own
        self.routes = parts.traffic.routes
        self.cloud_map = parts.cloud_map
        self.scaling = parts.scaling
        self.strategy = parts.strategy
        self.scheduled_tasks = parts.scheduled_tasks

    def _set_outputs(self, cluster_name: Input[str]) -> None:
        url = self._parts.traffic.publish(self._scope, self.rollout)
        self.url = None if url is None else self._after_rollout(url)
        self.name = self._after_rollout(self.service.name)
        here, name = self._scope.account.here, self._service_name
        self.arn = self._after_rollout(
            arn_or_stand_in(self.service.arn, here, "ecs", "service/{}/{}", cluster_name, name)
        )
        self.cluster_name = self._after_rollout(cluster_name)
        self.family = self._after_rollout(self._family)

    def _create_after_rollout(self) -> None:
        if self.scaling:
            self.scaling.create(self._scope, self.service, cast("Rollout", self.rollout))
        if not self.scheduled_tasks:
            return
        roles = (self._task.task_role, self._task.execution_role)
        released = ReleasedService(
            cluster=self.cluster_name,
            name=self.name,
            family=self.family,
            roles=[role.arn for role in roles if role.arn is not None],
            uses_task_sets=self._fields.controller != "ECS",
            launch=self._fields.launch(),
            resource=self.service,
            scheduled_containers=sorted({one.container for one in self.scheduled_tasks.values()}),
        )
        for scheduled in self.scheduled_tasks.values():
            scheduled.create(self._scope, released)

    def _guard_deletion(self) -> None:
        """The Rollout also refuses a deletion during a hold, but that saves only the resources that it depends on."""
        if self._children.all[-1] is not self.rollout or self.load_balancer:
            inputs = {key: self._shared_inputs[key] for key in (*self._provider_inputs, *deletion.KEYS)}
            DeletionGuard(self._scope.name, inputs, self._scope.options(depends_on=list(self._children.all)))

    def _prerequisites(self) -> list[pulumi.Resource]:
        return [*self._task.prerequisites, *self._network.rules.values(), *self._parts.traffic.prerequisites]

    def _last_run(
        self, name: str, other_services: Output[str] | None, opts: pulumi.ResourceOptions | None
    ) -> LastRun:
        account, routes = account_of(self), self._parts.traffic.routes
        can_wait = not (self._starts_first or other_services is None)
        images = {
            key: [found.get("image_mode", "follow"), self._task.declared_images[key]]
            for key, found in self._args["containers"].items()
        }
        inputs = LastRunInputs.build(
            **self._shared_inputs,
            family=self._family,
            most_alternates=self._parts.traffic.most_alternates,
            capacity=self._fields.capacity(self._location),
            application=self._own_tags.get(APPLICATION_TAG),
            starts_first=self._starts_first or None,
            lingering=self._fields.lingering or None,
            is_imported=self._args.get("import_existing") or None,
            named_after=name if "name" not in self._args.get("cloud_map", {"name": ""}) else None,
            makes_log_group="log_group" not in self._args or None,
            targets=replacement.hashes({key: route.targets(self._network) for key, route in routes.items()})
            or None,
            log_group=None if "log_group" in self._args else default_log_group(name),
            containers=list(self._args["containers"]),
            takes_over=adoption.is_moved(opts) or None,
            is_protected=is_protected(self) or None,
            other_services=other_services if can_wait else None,
            images=Output.secret(detached(applied(dict, images))) if can_wait else None,
            caller=account.caller_arn if account.provider else None,
            preview=pulumi.runtime.is_dry_run() or None,
            followed=followed_images(self._args["containers"]),
        )
        outputs = dict.fromkeys(("capacity_change", "slot", "as_before", KEEPS))
        return LastRun(name, inputs | outputs, pulumi.ResourceOptions(parent=self))

    def _replacement(
        self, last_run: LastRun, other_services: Output[str] | None, opts: pulumi.ResourceOptions | None
    ) -> Replacement:
        routes, depends_on = self._parts.traffic.routes, opts.depends_on if opts else None
        claims = {**self._network.claims}
        for key, route in routes.items():
            claims[f"routes.{key}"] = [*route.claims, *claims.get(f"routes.{key}", ())]
        priorities = {route.path: route.priority_claim for route in routes.values() if route.priority}
        balancers = {route.path: route.shared_place for route in routes.values() if route.kind == "shared"}
        inputs = {
            **self._provider_inputs,
            "successor": replacement.successor(
                self._location,
                self._task,
                self._fields,
                self._settings,
                self._args.get("service_connect", {"namespace": None})["namespace"],
                depends_on,
            ),
            "claims": replacement.hashes(claims),
            "priorities": replacement.hashes(priorities) or None,
            "balancers": replacement.hashes(balancers) or None,
            "logins": self._logins(),
            renames.KEY: other_services,
            "attempt": None,
        }
        return Replacement(self._scope.name, inputs, self._scope.options(depends_on=[last_run]))

    def _logins(self) -> Output[Any] | None:
        containers = self._args["containers"]
        logins = {
            key: found["registry_login"] for key, found in containers.items() if "registry_login" in found
        }
        return Output.secret(logins) if logins else None

    def _first_revision(self) -> Output[str]:
        replacing = ("launch_type", "scheduling_strategy", "deployment_controller")
        inputs = {
            **self._provider_inputs,
            "template": self._task.arn,
            "start_count": self._start_count,
            "identity": {**self._location, **{key: self._fields.values.get(key) for key in replacing}},
        }
        return FirstRevision(self._scope.name, inputs, self._scope.options()).revision

    def _service(
        self,
        resource: replacement.ServiceResource,
        cluster: Input[str],
        first_revision: Output[str] | None,
        checked: Replacement,
    ) -> aws.ecs.Service:
        options = self._scope.options(
            protect=None,
            # pulumi-aws matches only this spelling of a path, and writes tags from `tagsAll`.
            ignore_changes=[
                *self._fields.ignored,
                *(f"{tags}.{key}" for tags in ("tags", "tagsAll") for key in _TAGS_OF_COMMANDS),
            ],
            transformations=[_with_tags_all],
            aliases=resource.aliases,
            replace_on_changes=[f'tags["{key}"]' for key in (*resource.tags, ATTEMPT_TAG)],
            depends_on=[*self._prerequisites(), checked],
            # Two services cannot share a name, and `pulumi up --replace` does not ask the provider.
            delete_before_replace=True,
        )
        revision = self._task.arn if first_revision is None else first_revision
        is_external = self._fields.controller == "EXTERNAL"
        return aws.ecs.Service(
            resource.name,
            name=self._location["service_name"],
            cluster=cluster,
            task_definition=None if is_external else revision,
            desired_count=None if self._fields.is_daemon else 0,
            # TEMPLATE_TAG also keeps this map from being empty. In an empty map, Pulumi could not ignore a hold's tags.
            tags=applied(
                lambda theirs, ours, attempt: theirs | ours | ({ATTEMPT_TAG: attempt} if attempt else {}),
                self._args.get("tags", {}),
                {TEMPLATE_TAG: self._task.definition.family, **self._own_tags, **resource.tags},
                detached(checked.attempt),
            ),
            **self._fields.resource_arguments,
            opts=options.merge(self._adoption),
        )

    def _rollout(self, resource: replacement.ServiceResource, first_revision: Output[str] | None) -> Rollout:
        task = self._task
        inputs = RolloutInputs.with_options(
            self._options,
            **self._shared_inputs,
            service_arn=self.service.id,
            template=task.arn,
            first_revision=first_revision,
            settings=self._settings,
            start_count=self._start_count,
            autoscaled=True if self._parts.scaling else None,
            logins=self._logins(),
            draft=draft_of(
                task.definition, task.registered, task.finished, self._settings, self._desired_count
            ),
        )
        inputs["members"] = other_members(
            self._scope.name, self._args, self._scope.account.here, inputs, self._parts.strategy.pauses
        )
        inputs[renames.KEY] = self._owner.others_if_new(self.service)
        return Rollout(resource.name, inputs, self._scope.options(protect=None, aliases=resource.aliases))

    def _after_rollout(self, value: Input[str]) -> Output[str]:
        return applied(lambda known, _: str(known), value, self.rollout.id)


def _with_tags_all(service: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """Adds an empty `tagsAll`, which the provider fills in. The engine cannot ignore a key of a missing map."""
    cast("dict[str, Any]", service.props)["tagsAll"] = {}
    return pulumi.ResourceTransformationResult(service.props, service.opts)


def _checked_options(checker: Checker, args: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: checker.when_known(check_at_least, least, name, args[name])
        for name, least in _LEAST.items()
        if name in args
    }
