"""Gives each child of an aliased component its own alias.

The engine passes an alias on to children only in the update that renames their parent. If that update fails halfway,
the next one would create the remaining children again, and delete the originals.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from pulumi import (
    Alias,
    Input,
    Output,
    Resource,
    ResourceOptions,
    ResourceTransformationArgs,
    ResourceTransformationResult,
    create_urn,
)

from steady_ecs.model.identity import name_in
from steady_ecs.pulumi_sdk import aliases_of, ancestors_of
from steady_ecs.resources.base.outputs import applied


def inherit_aliases(child: ResourceTransformationArgs) -> ResourceTransformationResult | None:
    parent = child.opts.parent
    # A steady-ecs component gets its aliases from `with_ancestors_aliases` instead.
    if parent is None or child.type_.startswith("steady-ecs:") or not (old_parents := aliases_of(parent)):
        return None
    aliases = _under(parent, old_parents, child.type_, child.name, child.opts.aliases or ())
    return ResourceTransformationResult(child.props, child.opts.merge(ResourceOptions(aliases=aliases)))


def with_ancestors_aliases(type_: str, name: str, opts: ResourceOptions | None) -> ResourceOptions | None:
    """Gives the component an alias for each alias of the components above it."""
    if opts is None or opts.parent is None:
        return opts
    line = ancestors_of(opts.parent)
    old_urns: list[Any] = aliases_of(line[0])
    for parent, child in itertools.pairwise(line):
        own = aliases_of(child)
        old_urns = [
            *own,
            *_under(parent, old_urns, child.pulumi_resource_type, child.pulumi_resource_name, ()),
        ]
    aliases = _under(opts.parent, old_urns, type_, name, opts.aliases or ())
    return opts.merge(ResourceOptions(aliases=aliases)) if aliases else opts


def former_names(opts: ResourceOptions | None) -> list[str]:
    """The names in a resource's aliases, where they are plain text."""
    aliases = (opts and opts.aliases) or ()
    urns = [name_in(one) for one in aliases if isinstance(one, str)]
    return urns + [one.name for one in aliases if isinstance(one, Alias) and isinstance(one.name, str)]


def _under(
    parent: Resource,
    old_parents: Sequence[Input[str]],
    type_: str,
    name: str,
    own: Sequence[Input[str | Alias]],
) -> list[Input[str | Alias]]:
    """A child's URN under each old URN of its parent."""
    if not old_parents:  # A parent that comes from a component provider does not even know its name.
        return []
    return [
        applied(_old_urn, type_, name, parent.pulumi_resource_name, old_parent, alias)
        for old_parent in old_parents
        for alias in (Alias(), *own)
    ]


def _old_urn(type_: str, name: str, parent: str, old_parent: str, own: str | Alias) -> Output[str]:
    """The engine's rule: if a child's name starts with its parent's, its old name started with the old one."""
    name = own.name if isinstance(own, Alias) and isinstance(own.name, str) else name
    if name.startswith(parent):
        name = name_in(old_parent) + name.removeprefix(parent)
    return create_urn(name, type_, old_parent)
