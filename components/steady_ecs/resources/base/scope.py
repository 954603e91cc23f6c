"""The parent, names and tags that a part gives its resources."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import or_
from typing import Any

import pulumi
from pulumi import Input

from steady_ecs.resources.arguments import StringMap
from steady_ecs.resources.base.account import Account, account_of
from steady_ecs.resources.base.outputs import applied


@dataclass(frozen=True)
class Scope:
    """Where a part's resources go."""

    parent: pulumi.ComponentResource
    name: str
    tags: StringMap | None
    first_name: Input[str]
    """The component's name before any alias renamed it."""

    @property
    def account(self) -> Account:
        return account_of(self.parent)

    def options(self, **options: Any) -> pulumi.ResourceOptions:
        """The component's `protect` is not passed on, because ordinary edits replace or remove these resources.

        To pass it on, give `protect=None`: do so for a resource that holds data or an address.
        """
        options.setdefault("protect", False)
        return pulumi.ResourceOptions(parent=self.parent, **options)

    def named_options(self, others: Mapping[str, Any], **options: Any) -> pulumi.ResourceOptions:
        """For a resource whose arguments come from `named`. Renaming the component then does not replace it."""
        is_ours = not others.keys() & {"name", "name_prefix"}
        return self.options(ignore_changes=["namePrefix"] if is_ours else [], **options)

    def child(self, *keys: object) -> str:
        return "/".join(map(str, (self.name, *keys)))

    def tagged(self, others: Mapping[str, Any]) -> dict[str, Any]:
        """The resource's own tags are added to the component's."""
        if self.tags is None or others.get("tags") is None:
            return {"tags": self.tags, **others}
        return {**others, "tags": applied(or_, self.tags, others["tags"])}

    def named(self, others: Mapping[str, Any], limit: int, *keys: str) -> dict[str, Any]:
        """`others`, with tags and a prefix of at most `limit` characters. Pulumi's names can be too long for AWS."""
        stem = re.sub(r"[^A-Za-z0-9]+", "-", "-".join((self.name, *keys)))[: limit - 1].strip("-")
        prefix = {} if "name" in others else {"name_prefix": f"{stem or 'ecs'}-"}
        return self.tagged({**prefix, **others})
