"""Which Pulumi component a service belongs to, as its tag and its template's say."""

from __future__ import annotations

from steady_ecs.model.tag_text import fitted, unescape
from steady_ecs.text import shown


def owner_tag(project: str, stack: str, component: str) -> str:
    return fitted(f"{project}/{stack}/{component}")


def stack_of(owner: str) -> str:
    """`project/stack`. Neither name can hold a slash."""
    return "/".join(unescape(owner).split("/")[:2])


def component_of(owner: str) -> str:
    return unescape(owner).split("/", 2)[-1]


def described(owner: str | None) -> str:
    if owner is None:
        return "another Service"
    return f"Service {shown(component_of(owner))} of stack {shown(stack_of(owner))}"
