"""What the engine reports of a run: the resources that change, and the policies that they break."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    operation: str
    """Pulumi's word: "create", "update", "replace", "delete", "import"..."""
    resource: str
    """A URN."""
    type: str
    name: str
    fields: tuple[str, ...] = ()
    """The properties that differ, without their values."""
    old_digest: str | None = None
    new_digest: str | None = None
    """Both are set only on the resource that pins an image."""
    failed: bool = False


@dataclass(frozen=True)
class Violation:
    rule: str
    resource: str | None
    """A URN."""
    level: str
    """Either "mandatory" or "advisory"."""
    message: str
