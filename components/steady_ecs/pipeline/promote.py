"""Works out what gives one cluster's services the release that another's run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from steady_ecs.errors import ImageNotFoundError, RefusedError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Container, image_of, tagged_image, variables_of
from steady_ecs.pipeline.application import member_name
from steady_ecs.pipeline.base import base_revision
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.split import split
from steady_ecs.pipeline.together import all_or_none
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import find_managed
from steady_ecs.text import suggest


def promotion(
    context: Context, sources: Sequence[Live], targets: Sequence[Live], details: Changes
) -> tuple[list[tuple[Live, Changes]], list[str]]:
    """Each target with its changes, and notes on what stays behind. `details` has the note and the sequence."""
    pairs = [(_twin(target, sources), target) for target in targets]
    found = all_or_none(lambda pair: _changes(context, *pair, details), pairs)
    owned = [list(changes.images) if managed else [] for changes, managed, _ in found]
    if lines := split([source for source, _ in pairs], owned):
        raise RefusedError(
            f"the services to promote from do not run one release: {'. '.join(lines)}. Finish that first."
        )
    paired = {source.service.id for source, _ in pairs}
    notes = [
        f"{one.service.id} has no twin here, so it is not promoted"
        for one in sources
        if one.service.id not in paired
    ]
    members = [(target, changes) for target, (changes, _, _) in zip(targets, found, strict=True)]
    return members, [*notes, *(note for _, _, left in found for note in left)]


def promoted_variables(
    theirs: Mapping[str, str], target: Container, owner: Ownership
) -> dict[str, str | None]:
    """The source's value of each variable that the target hands to the pipeline. None where the source has none."""
    names = {**variables_of(target), **theirs}
    return {name: theirs.get(name) for name in names if owner.pipeline_owns_variable(name)}


def _twin(target: Live, sources: Sequence[Live]) -> Live:
    """The source of the same name in the code, or else in ECS."""
    for name_of in (member_name, lambda service: service.id.name):
        if len(same := [one for one in sources if name_of(one.service) == name_of(target.service)]) == 1:
            return same[0]
    name, names = member_name(target.service), [member_name(one.service) for one in sources]
    raise RefusedError(f"{target.service.id} has no twin {name!r} to promote from. {suggest(name, names)}")


def _changes(
    context: Context, source: Live, target: Live, details: Changes
) -> tuple[Changes, bool, list[str]]:
    """Also returns whether Pulumi manages the target, and notes."""
    if source.service.id == target.service.id:
        raise RefusedError(
            f"{target.service.id} would be promoted to itself. Name another cluster, region or profile."
        )
    if source.release is None or source.is_stranded:
        state = "has no release" if source.release is None else "has a deployment that has not completed"
        raise RefusedError(
            f"{source.service.id} {state}, so there is nothing proven to promote. Let it finish first."
        )
    managed = find_managed(context, target.service)
    images, variables, notes = {}, {}, []
    for name, container in base_revision(context, target).containers.items():
        owner = managed.owners.get(name, Ownership()) if managed else Ownership("pipeline")
        if name not in source.released:
            if managed and owner.involves_pipeline:
                raise RefusedError(
                    f"{source.service.id} has no container {name!r} to promote to {target.service.id}."
                )
            continue
        if owner.image == "pipeline":
            images[name] = _image(context, source, container)
        variables[name] = promoted_variables(variables_of(source.released[name]), container, owner)
        if owner.fields:
            notes.append(
                f"{target.service.id}: {', '.join(owner.fields)} of container {name!r} is not promoted"
            )
    if managed is None:
        notes.append(f"{target.service.id} is not managed by steady-ecs, so only its images are promoted")
    changes = replace(
        details, images=images, variables={name: found for name, found in variables.items() if found}
    )
    return changes, managed is not None, notes


def _image(context: Context, source: Live, container: Container) -> str:
    """The digest that the source runs, in the target's own repository, with the source's tag."""
    name = container["name"]
    digest, tagged = source.digest(name), tagged_image(source.released[name])
    if digest is None or len(source.running(name)) > 1:
        raise RefusedError(
            f"which one digest {source.service.id} runs as {name} is unknown. Deploy it there by digest."
        )
    reference = f"{image_of(container).name}{f':{tagged.tag}' if tagged and tagged.tag else ''}@{digest}"
    try:
        context.digest(container, parse_reference(reference))
    except ImageNotFoundError as error:
        raise RefusedError(
            f"container {name!r} cannot be promoted: {error} Copy the image there with its digest unchanged, "
            "for instance by ECR replication or `crane copy`."
        ) from None
    return reference
