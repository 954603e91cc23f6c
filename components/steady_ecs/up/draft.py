"""The template that an `up` would register, as far as a preview knows it. Nothing here does I/O."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from steady_ecs.model.diff import differences
from steady_ecs.model.names import OWNERSHIP_LABEL
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Container, Definition, Revision
from steady_ecs.model.settings import Settings

STAND_IN = "sha256:" + "0" * 56 + "5eadec50"
"""Takes the place of a value that is not known yet. It passes for any text, for an image and for a digest."""


@dataclass(frozen=True, repr=False)
class Draft:
    """It holds secret values, so it travels to the provider as a secret, and is never stored."""

    definition: Definition
    """Without the containers and the task's fields that are wholly `unknown`."""
    settings: Settings | None = None
    """Set only if part of them is not known yet."""
    unknown: list[str] = field(default_factory=list)
    """Fields, named as in a `Difference`, that could not even be given a stand-in."""
    secret: list[str] = field(default_factory=list)
    """Fields that a secret has gone into."""

    def to_text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_text(cls, text: str) -> Draft:
        return cls(**json.loads(text))

    @property
    def unknown_containers(self) -> list[str]:
        return [name.removeprefix("containers.") for name in self.unknown if name.startswith("containers.")]

    def template(self, earlier: Mapping[str, Container]) -> Revision:
        """A container that is wholly unknown is taken from the `earlier` template, for what the pipeline owns."""
        labels = {OWNERSHIP_LABEL: Ownership().to_label()}
        added = [
            earlier.get(name, {"name": name, "image": STAND_IN, "dockerLabels": labels})
            for name in self.unknown_containers
        ]
        containers = [*self.definition["containerDefinitions"], *added]
        return Revision(
            f"{self.definition['family']}:0", self.definition | {"containerDefinitions": containers}
        )


def has_stand_in(value: Any) -> bool:
    return STAND_IN in json.dumps(value)


def fields_with_stand_ins(definition: Definition) -> list[str]:
    """Found by comparing `definition` with a copy that has other stand-ins."""
    text = json.dumps(definition)
    if STAND_IN not in text:
        return []
    other = STAND_IN[:-1] + "1"
    return differing_fields(definition, json.loads(text.replace(STAND_IN, other)), (STAND_IN, other))


def differing_fields(one: Definition, other: Definition, stand_ins: Iterable[str] = (STAND_IN,)) -> list[str]:
    """Where a key is a stand-in, its whole map is the field."""
    fields = [difference.field for difference in differences(one, other)]
    for stand_in in stand_ins:
        fields = [name.partition(f".{stand_in}")[0] for name in fields]
    return sorted(set(fields))


def is_within(name: str, fields: Iterable[str]) -> bool:
    return any(name == outer or name.startswith(f"{outer}.") for outer in fields)
