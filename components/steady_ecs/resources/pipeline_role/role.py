"""The permissions that the `steady-ecs` command needs for chosen services."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Required, TypedDict, Unpack

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn, short_name
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.log_destination import CloudWatchLog, destination_of
from steady_ecs.model.ownership import ownership_of
from steady_ecs.model.revision import Revision, secrets_of
from steady_ecs.model.strategy import PLAIN, alarm_names, is_plain, pauses
from steady_ecs.resources.arguments import StringMap, Strings
from steady_ecs.resources.base.account import account_of
from steady_ecs.resources.base.checker import Checker, passed_through
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.mocks import MOCK_ACCOUNT, or_stand_in
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_name, field_of
from steady_ecs.resources.iam import grants
from steady_ecs.resources.pipeline_role import github_trust
from steady_ecs.resources.pipeline_role.policy import MOST_SERVICES, SERVICES_PER_POLICY, Target, policy_for
from steady_ecs.resources.service.service import Service
from steady_ecs.resources.service.strategy_fields import strategy_in_api_shape
from steady_ecs.text import shown

_TYPE = "steady-ecs:index:PipelineRole"
_OWN_ARGUMENTS = {
    "assume_role_policy": "use github_subjects, or make the role yourself and give it as `role`.",
    "tags": "use the argument tags instead.",
}


class OtherServiceArgs(TypedDict, total=False):
    """A service of another stack or another tool, in the provider's account and region."""

    cluster: Required[Input[str]]
    """A name or an ARN."""
    service_name: Required[Input[str]]
    family: Required[Input[str]]
    roles: Strings
    """The ARNs of its task role and execution role."""
    infrastructure_roles: Strings
    """The ARNs of the roles that ECS acts in for it, such as an EBS volume's."""
    repositories: Strings
    """The URLs of the ECR repositories of all its containers."""
    secrets: Strings
    """Each `valueFrom` of its containers."""
    log_groups: Strings
    application: Input[str]
    """Its application, if it has one. Finding the members needs to read all services of the cluster."""
    pauses: bool
    """It has a pause hook, which the role may then continue. Default: False."""
    has_alarms: bool
    """Its deployments watch alarms, which the role may then read. Default: False."""


class PipelineRoleArgs(TypedDict, total=False):
    services: Required[Sequence[Service | OtherServiceArgs]]
    role: Input[str]
    """The name or ARN of a role to attach the policies to. Give this or `github_subjects`."""
    github_subjects: Strings
    """Makes a role that these GitHub OIDC subjects may assume, such as "repo:acme@12/web@34:environment:prod"."""
    oidc_provider: Input[str]
    """Default: the account's existing provider for token.actions.githubusercontent.com."""
    push_images: bool
    """Also allow pushes to the repositories of the images that the pipeline owns. Default: False."""
    ecs_exec: bool
    """Also allow `steady-ecs exec`, into any task of the services' clusters that has ECS Exec on. Default: False."""
    repositories: Strings
    """The URLs of more ECR repositories that releases may come from."""
    tags: StringMap
    role_args: Mapping[str, Any]
    """Other arguments of `aws.iam.Role`, such as `name` or `permissions_boundary`."""


class PipelineRole(pulumi.ComponentResource):
    """Allows the commands that release and operate services. `PipelineRoleArgs` documents the arguments."""

    role: aws.iam.Role | None
    """None if you gave your own."""
    policies: list[aws.iam.Policy]
    arn: Output[str]
    """Resolves once the policies are attached."""

    def __init__(
        self,
        resource_name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **arguments: Unpack[PipelineRoleArgs],
    ) -> None:
        self._checker = checker = Checker("PipelineRole", resource_name)
        self._args = args = checker.arguments(PipelineRoleArgs, arguments)
        with checker.reporting():
            _check_combinations(args)
            others = passed_through(args.get("role_args", {}), aws.iam.RoleArgs, _OWN_ARGUMENTS, "role_args")
        if "github_subjects" in args:
            checker.when_known(github_trust.check_subjects, args["github_subjects"])
        self._extra = checker.when_known(_repositories, "repositories", args.get("repositories", []))
        services = [
            found if isinstance(found, Service) else checker.when_known(_checked, f"services[{index}]", found)
            for index, found in enumerate(args["services"])
        ]
        super().__init__(_TYPE, resource_name, None, component_options(_TYPE, resource_name, opts))

        self._here = account_of(self).here
        self.role = None if "role" in args else self._new_role(resource_name, others)
        arn = (
            or_stand_in(self.role.arn, f"arn:aws:iam::{MOCK_ACCOUNT}:role/{resource_name}")
            if self.role
            else applied(grants.role_arn, self._here, args["role"])
        )
        targets = [self._target(service) for service in services]
        self.policies, attached = [], []
        grant = pulumi.ResourceOptions(parent=self, protect=False)  # Ordinary edits remove and replace these.
        for number, start in enumerate(range(0, len(targets), SERVICES_PER_POLICY), 1):
            name = f"{resource_name}-{number}"
            text = checker.when_known(
                lambda *known: policy_for(known), *targets[start : start + SERVICES_PER_POLICY]
            )
            policy = aws.iam.Policy(name, policy=text, tags=args.get("tags"), opts=grant)
            self.policies.append(policy)
            attached.append(
                aws.iam.RolePolicyAttachment(
                    name, role=arn.apply(short_name), policy_arn=policy.arn, opts=grant
                ).id
            )
        self.arn = applied(lambda known, _: str(known), arn, attached)
        self.register_outputs({"arn": self.arn})

    def _new_role(self, name: str, others: Mapping[str, Any]) -> aws.iam.Role:
        default = self._here.apply(lambda here: grants.iam_arn(here, f"oidc-provider/{github_trust.ISSUER}"))
        trust = self._checker.when_known(
            github_trust.trust_policy, self._args.get("oidc_provider", default), self._args["github_subjects"]
        )
        options = pulumi.ResourceOptions(parent=self)
        return aws.iam.Role(
            name, assume_role_policy=trust, tags=self._args.get("tags"), **others, opts=options
        )

    def _target(self, service: Service | Input[Mapping[str, Any]]) -> Output[Target]:
        if isinstance(service, Service):
            target = _of_service(service, self._here)
        else:
            target = applied(_of_description, service, self._here)
        return applied(partial(_with_options, self._args), target, self._extra)


def _check_combinations(args: PipelineRoleArgs) -> None:
    if not 1 <= len(args["services"]) <= MOST_SERVICES:
        raise InputError(
            f"has {len(args['services'])} items. Give 1 to {MOST_SERVICES}: IAM limits a role's policies.",
            path="services",
        )
    if ("role" in args) == ("github_subjects" in args):
        raise InputError("give either `role`, to use a role of yours, or `github_subjects`, to make one.")
    for key in ("oidc_provider", "role_args"):
        if "role" in args and key in args:
            raise InputError("a given role only has policies attached. Leave this out.", path=key)


def _checked(path: str, service: OtherServiceArgs) -> Mapping[str, Any]:
    """Refuse wildcards in a service's names: they would reach the policy, and widen it."""
    given: dict[str, Any] = {**service}
    given["cluster"] = short_name(given["cluster"])
    for key in ("cluster", "service_name", "family"):
        check_name(given[key], f"{path}.{key}")
    for key in ("roles", "infrastructure_roles", "secrets", "log_groups"):
        for name in given.get(key, ()):
            if not name or set(name) & set("*?$"):
                raise InputError(
                    f"{shown(name)} does not name one thing. Give each in full.", path=f"{path}.{key}"
                )
    _repositories(f"{path}.repositories", given.get("repositories", ()))
    return given


def _repositories(path: str, urls: Sequence[str]) -> list[str]:
    for url in urls:
        if parse_reference(url, path=path).ecr is None:
            raise InputError(
                f"{shown(url)} is not the URL of a private ECR repository. Others need no grant.", path=path
            )
    return list(urls)


def _service_arn(here: Arn, cluster: str, name: str) -> Arn:
    return replace(here, service="ecs", resource=f"service/{cluster}/{name}")


def _of_service(service: Service, here: Output[Arn]) -> Output[Target]:
    template, cluster = service.template, service.cluster_name
    arn = applied(_given_or_built_arn, service.arn, here, cluster, service.name)
    roles = [template.task_role_arn, template.execution_role_arn]
    # A target holds only names, so a secret variable need not hide the policy from review.
    containers = Output.unsecret(template.container_definitions)
    from_fields = Output.unsecret(applied(_from_service_fields, service._fields.values))
    target = applied(_of_template, arn, cluster, service.family, containers, roles)
    in_application = "application" in service._args
    return applied(
        lambda known, more: replace(known, in_application=in_application, **more), target, from_fields
    )


def _given_or_built_arn(arn: str, here: Arn, cluster: str, name: str) -> Arn:
    """Under mocks a service may have no ARN."""
    return Arn.parse(arn) or _service_arn(here, cluster, name)


def _of_template(service: Arn, cluster: str, family: str, containers: str, roles: list[str | None]) -> Target:
    template = Revision(family, {"containerDefinitions": json.loads(containers)})
    owners = ownership_of(template)
    secrets, groups = [], []
    for container in template.containers.values():
        secrets += secrets_of(container)
        if isinstance(destination := destination_of(container, cluster), CloudWatchLog):
            groups.append((destination.group, destination.region))
    images = {name: container["image"] for name, container in template.containers.items()}
    return Target(
        service,
        cluster,
        family,
        roles=[role for role in roles if role],
        images=list(images.values()),
        pushed=[image for name, image in images.items() if owners[name].image == "pipeline"],
        secrets=[secret["valueFrom"] for secret in secrets],
        log_groups=groups,
    )


def _from_service_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Target` that come from the arguments of `aws.ecs.Service`."""
    strategy = strategy_in_api_shape(fields.get("deployment_configuration"), fields.get("alarms"))
    advanced = (field_of(one, "advancedConfiguration") for one in fields.get("load_balancers") or ())
    return {
        "infrastructure_roles": grants.infrastructure_roles(fields),
        "pauses": pauses(strategy),
        "has_alarms": bool(alarm_names(strategy)),
        "has_strategy": not is_plain({**PLAIN, **strategy}),
        "has_test_listener": any(field_of(one, "testListenerRule") for one in advanced),
    }


def _of_description(given: Mapping[str, Any], here: Arn) -> Target:
    return Target(
        _service_arn(here, given["cluster"], given["service_name"]),
        given["cluster"],
        given["family"],
        roles=given.get("roles", ()),
        infrastructure_roles=given.get("infrastructure_roles", ()),
        images=given.get("repositories", ()),
        pushed=given.get("repositories", ()),
        secrets=given.get("secrets", ()),
        log_groups=[(group, None) for group in given.get("log_groups", ())],
        in_application="application" in given,
        pauses=given.get("pauses", False),
        has_alarms=given.get("has_alarms", False),
        # The description does not say. These two add little, and only a service with a strategy uses them.
        has_strategy=True,
        has_test_listener=True,
    )


def _with_options(args: PipelineRoleArgs, target: Target, repositories: Sequence[str]) -> Target:
    return replace(
        target,
        images=[*target.images, *repositories],
        pushed=target.pushed if args.get("push_images") else (),
        allows_exec=args.get("ecs_exec", False),
    )
