"""What the providers need to tell who owns a service or a log group, before anything is created."""

from __future__ import annotations

import json
from dataclasses import dataclass

import pulumi
from pulumi import Input, Output, ResourceOptions, ResourceTransformationArgs, ResourceTransformationResult

from steady_ecs.model.owner import owner_tag
from steady_ecs.pulumi_sdk import Resolved, is_mocked, output_of, resolve
from steady_ecs.resources.base import program
from steady_ecs.resources.base.aliases import former_names
from steady_ecs.resources.base.dynamic import LastRun, NameGuard
from steady_ecs.resources.base.outputs import detached


@dataclass(eq=False)
class Owner:
    """One of the program's Services or TaskDefinitions."""

    tag: str
    service_name: Input[str] | None
    former_tags: list[str]
    """The tags for the names in its aliases. AWS still holds one of them during the update that renames it."""

    @classmethod
    def declare(
        cls, resource_name: str, service_name: Input[str] | None, opts: ResourceOptions | None
    ) -> Owner:
        names = [resource_name, *former_names(opts)]
        tag, *former = (owner_tag(pulumi.get_project(), pulumi.get_stack(), name) for name in names)
        owner = cls(tag, service_name, former)
        program.declared(cls).append(owner)
        return owner

    def others(self, after: Output[str]) -> Output[str] | None:
        """The input `other_services`, for an update. It depends on no resource."""

        async def text() -> Resolved:
            await resolve(after)
            return await self._others()

        return None if is_mocked() else output_of(text())

    def others_if_new(self, service: pulumi.CustomResource) -> Output[str | None] | None:
        """The input `other_services`, for a preview. Only a new service, whose id is unknown, needs a value."""

        async def text() -> Resolved:
            return Resolved(None) if (await resolve(service.id)).is_known else await self._others()

        return output_of(text()) if pulumi.runtime.is_dry_run() and not is_mocked() else None

    async def _others(self) -> Resolved:
        await program.until()
        others = (one for one in program.declared(Owner) if one is not self)
        names = (name for one in others for name in (one.tag, one.service_name, *one.former_tags))
        return Resolved(json.dumps([name for name in names if isinstance(name, str)]))


class Children:
    """A transformation that lists a component's children. In an update, it also makes them wait for the first child,
    a LastRun or a NameGuard, which may refuse the update.

    Pulumi would otherwise create a log group or a load balancer beside a refusal. An alias that is added afterwards
    then finds two, and the original is deleted.
    """

    def __init__(self) -> None:
        self.all: list[pulumi.Resource] = []
        self._checked: Output[list[pulumi.Resource]] | None = None

    def __call__(self, child: ResourceTransformationArgs) -> ResourceTransformationResult | None:
        if not isinstance(child.resource, pulumi.CustomResource):
            return None
        self.all.append(child.resource)
        if isinstance(child.resource, LastRun | NameGuard) or pulumi.runtime.is_dry_run() or is_mocked():
            return None
        # `_checked` resolves to an empty list, so no dependency is recorded, and a saved plan matches.
        if self._checked is None:
            self._checked = detached(self.all[0].urn, lambda _: [])
        return ResourceTransformationResult(
            child.props, child.opts.merge(ResourceOptions(depends_on=self._checked))
        )
