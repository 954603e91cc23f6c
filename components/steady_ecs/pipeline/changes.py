"""What a pipeline asks to change, and whether it may."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from steady_ecs.errors import InputError, RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.names import IMAGE_VARIABLE, PLACEHOLDER_LABEL
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import (
    Container,
    Definition,
    containers_of,
    is_placeholder,
    set_variables,
    variables_of,
)
from steady_ecs.release.change import Variables
from steady_ecs.release.value import Owners
from steady_ecs.rollout.preflight import refusal
from steady_ecs.text import shown, suggest


@frozen
class Changes:
    images: Mapping[str, str] = field(default_factory=dict)
    """References by container. `repo:tag@digest` deploys the digest and shows the tag."""
    variables: Variables = field(default_factory=dict, repr=False)
    """By container. None removes a variable."""
    note: str = ""
    tag: str | None = None
    """For each of the pipeline's containers that is not in `images`, in its own repository."""
    sequence: int | None = None
    commit: str | None = None
    """As in a `Plan`."""
    own_commands: Sequence[OneOff] = ()
    """What this service runs before every new revision under `pulumi up`. A promotion runs it too."""


def check_names(changes: Changes, containers: Mapping[str, Container], owners: Owners) -> None:
    for name in (*changes.images, *changes.variables):
        if name in containers:
            continue
        if name in (owners or {}):
            raise RefusedError(
                f"container {name!r} is declared in code but does not run yet. Run `pulumi up`."
            )
        raise InputError(f"the task has no container {shown(name)}. {suggest(name, containers)}")
    for name, variables in changes.variables.items():
        secrets = {secret["name"] for secret in containers[name].get("secrets") or []}
        if IMAGE_VARIABLE in variables:
            raise InputError(f"{IMAGE_VARIABLE} is set from the image. Leave it out.")
        if taken := sorted(secrets & variables.keys()):
            raise InputError(
                f"{taken[0]} of container {name!r} is a secret, not a variable. Change the secret."
            )


def check_ownership(changes: Changes, owners: Mapping[str, Ownership], service: ServiceId) -> None:
    problems = []
    for name in changes.images:
        mode = owners.get(name, Ownership()).image
        if mode != "pipeline":
            problems.append(
                f"the image of container {name!r} is owned by the Pulumi code (image_mode {mode!r}). "
                "Change it there and run `pulumi up`, or hand it over with image_mode 'pipeline'."
            )
    for name, variables in changes.variables.items():
        problems += [
            f"variable {shown(variable)} of container {name!r} is owned by the Pulumi code. "
            "Change it there and run `pulumi up`, or hand it over by adding it to pipeline_env."
            for variable in variables
            if not owners.get(name, Ownership()).pipeline_owns_variable(variable)
        ]
    if problems:
        raise refusal(service, problems)


def change_variables(container: Container, changes: Mapping[str, str | None]) -> None:
    merged = {**variables_of(container), **changes}
    set_variables(container, {name: value for name, value in merged.items() if value is not None})


def clear_placeholders(definition: Definition, owners: Owners) -> list[str]:
    """Returns the containers that keep their mark, because they still wait for the pipeline's image."""
    waiting = []
    for name, container in containers_of(definition).items():
        if not is_placeholder(container):
            continue
        if (owners or {}).get(name, Ownership()).image == "pipeline":
            waiting.append(name)
        else:
            del container["dockerLabels"][PLACEHOLDER_LABEL]
    return waiting
