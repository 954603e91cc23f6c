"""Container definitions: JSON text in pulumi-aws, a list in aws-native."""

from __future__ import annotations

from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.names import OWNERSHIP_LABEL
from steady_ecs_policies.model import Container
from steady_ecs_policies.values import UNKNOWN, Maybe, decoded, dig, enabled, entries, present, text


def definitions_in(value: Any) -> list[Any] | None:
    """The definitions, of which any may be UNKNOWN. None if they are not a list of objects."""
    definitions = entries(decoded(value))
    readable = definitions and all(each is UNKNOWN or isinstance(each, dict) for each in definitions)
    return definitions if readable else None


def read_container(definition: dict[str, Any], position: int) -> Container:
    name = text(dig(definition, "name"))
    essential = dig(definition, "essential")
    command = entries(dig(definition, "healthCheck", "command"))
    ownership = decoded(dig(definition, "dockerLabels", OWNERSHIP_LABEL))
    return Container(
        name=name if name and name is not UNKNOWN else f"#{position}",
        image=_reference(dig(definition, "image")),
        follows_tag=dig(definition, "versionConsistency") == "disabled",
        pipeline_owned=dig(ownership, "image") == "pipeline",
        essential=essential is None or enabled(essential),
        health_check=bool(command) and command[0] != "NONE",
        health_check_is_off=command[:1] == ["NONE"],
        init_process=dig(definition, "linuxParameters", "initProcessEnabled") is True,
        logs=present(dig(definition, "logConfiguration", "logDriver")),
        privileged=enabled(dig(definition, "privileged")),
        read_only=enabled(dig(definition, "readonlyRootFilesystem")),
        user=text(dig(definition, "user")),
        environment=tuple(
            (text(dig(variable, "name")), text(dig(variable, "value")))
            for variable in entries(dig(definition, "environment"))
        ),
    )


def _reference(image: object) -> Maybe[Reference] | None:
    if image is UNKNOWN:
        return UNKNOWN
    try:
        return parse_reference(image)
    except InputError:
        return None
