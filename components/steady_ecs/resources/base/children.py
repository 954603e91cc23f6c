"""The options that each component gives its children."""

from __future__ import annotations

import copy

from pulumi import ResourceOptions, ResourceTransformationArgs, ResourceTransformationResult

from steady_ecs.resources.base.aliases import inherit_aliases, with_ancestors_aliases

# A resource of these types that was retained after an edit would go on granting access, routing requests or running
# tasks.
_NEVER_RETAINED = (
    "aws:appautoscaling/",
    "aws:ecr/lifecyclePolicy",
    "aws:iam/policy:",
    "aws:iam/rolePolicy",
    "aws:lb/listener",
    "aws:route53/record",
    "aws:scheduler/schedule",
    "aws:vpc/securityGroup",
    "pulumi-python:dynamic/",
)


def component_options(type_: str, name: str, opts: ResourceOptions | None) -> ResourceOptions:
    ours = ResourceOptions(transformations=[inherit_aliases, _not_retained])
    return ResourceOptions.merge(with_ancestors_aliases(type_, name, opts), ours)


def _not_retained(child: ResourceTransformationArgs) -> ResourceTransformationResult | None:
    """Turns `retain_on_delete` off for those types. Pulumi has a child inherit it, unless the child sets it."""
    if child.opts.retain_on_delete is not None or not child.type_.startswith(_NEVER_RETAINED):
        return None
    options = copy.copy(child.opts)
    options.retain_on_delete = False
    return ResourceTransformationResult(child.props, options)
