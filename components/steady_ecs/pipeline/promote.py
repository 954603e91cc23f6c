"""Works out what gives one cluster's services the release that another's run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from steady_ecs.errors import AccessDeniedError, ImageNotFoundError, RefusedError
from steady_ecs.model.application import member_name
from steady_ecs.model.author import Author
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.revision import Container, image_of
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.base import base_member, base_revision
from steady_ecs.pipeline.changes import Changes
from steady_ecs.release.newest import arrival
from steady_ecs.release.promotion import SourceVariables, check_sources
from steady_ecs.release.value import Image, owner_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.text import suggest
from steady_ecs.threads import all_or_none


def promotion(
    context: Context,
    source_context: Context,
    sources: Sequence[Live],
    targets: Sequence[Live],
    details: Changes,
) -> tuple[list[tuple[Live, Changes]], list[str]]:
    """Each target with its changes, and notes on what stays behind. `details` has the note and the sequence."""
    pairs = [(_twin(target, sources), target) for target in targets]
    for source, target in pairs:
        if source.service.id == target.service.id:
            raise RefusedError(
                f"{target.service.id} would be promoted to itself. Name another cluster, region or profile."
            )
    check_promotable(source_context, [source for source, _ in pairs])
    found = all_or_none(
        lambda pair: _changes(context, *pair, with_origin(source_context, pair[0], details)), pairs
    )
    paired = {source.service.id for source, _ in pairs}
    notes = [
        f"{one.service.id} has no twin here, so it is not promoted"
        for one in sources
        if one.service.id not in paired
    ]
    members = [(target, changes) for target, (changes, _) in zip(targets, found, strict=True)]
    return members, [*notes, *(note for _, left in found for note in left)]


def check_promotable(context: Context, sources: Sequence[Live]) -> None:
    """Refuses services that are split, or in the middle of a rollout."""
    check_sources(all_or_none(partial(base_member, context), sources))


def with_origin(context: Context, source: Live, changes: Changes) -> Changes:
    """Adds the commit of the release that `source` runs, and its note unless the promotion has its own."""
    tags: Mapping[str, str] = {}
    # A later change of configuration records no commit or note, so the release's first revision is looked up.
    with suppress(AccessDeniedError):
        found = arrival(base_member(context, source))
        tags = found.release.revision.tags if found else {}
    return replace(changes, note=changes.note or note_of(tags), commit=Author.of_revision(tags).commit)


def _twin(target: Live, sources: Sequence[Live]) -> Live:
    """The source of the same name in the code, or else in ECS."""
    for name_of in (member_name, lambda service: service.id.name):
        if len(same := [one for one in sources if name_of(one.service) == name_of(target.service)]) == 1:
            return same[0]
    name, names = member_name(target.service), [member_name(one.service) for one in sources]
    raise RefusedError(f"{target.service.id} has no twin {name!r} to promote from. {suggest(name, names)}")


def _changes(context: Context, source: Live, target: Live, details: Changes) -> tuple[Changes, list[str]]:
    """Also returns notes."""
    owners, images, variables, notes = target.owners, {}, {}, []
    for name, container in base_revision(context, target).containers.items():
        owner = owner_of(owners, name)
        if name not in source.released:
            if owners is not None and owner.involves_pipeline:
                raise RefusedError(
                    f"{source.service.id} has no container {name!r} to promote to {target.service.id}."
                )
            continue
        if owner.image == "pipeline":
            images[name] = _image(context, source, container)
        theirs = SourceVariables.of(source.released[name], source.owners_if_known)
        variables[name] = theirs.promoted(container, owner)
        notes += theirs.notes(f"{target.service.id}: container {name!r}", owner)
        if owner.fields:
            notes.append(
                f"{target.service.id}: {', '.join(owner.fields)} of container {name!r} is not promoted"
            )
    if not source.service.desired_count and target.service.desired_count:
        notes.append(f"{source.service.id} has no tasks, so this release may never have run there")
    if owners is None:
        notes.append(f"{target.service.id} is not managed by steady-ecs, so only its images are promoted")
    changes = replace(
        details, images=images, variables={name: found for name, found in variables.items() if found}
    )
    return changes, notes


def _image(context: Context, source: Live, container: Container) -> str:
    """The digest that the source runs, in the target's own repository, with the source's tag."""
    name = container["name"]
    image = Image.of(source.released[name], source.digest(name))
    if image.digest is None or len(source.running(name)) > 1:
        raise RefusedError(
            f"which one digest {source.service.id} runs as {name} is unknown. Deploy it there by digest."
        )
    reference = image.in_repository(image_of(container).name).with_tag
    require_copied(context, container, reference, f"container {name!r}")
    return reference


def require_copied(context: Context, container: Container, reference: str, subject: str) -> None:
    """Refuses to promote `subject` unless the target's registry has the image."""
    try:
        context.digest(container, parse_reference(reference))
    except ImageNotFoundError as error:
        raise RefusedError(
            f"{subject} cannot be promoted: {error} Copy the image there with its digest unchanged, "
            "for instance by ECR replication or `crane copy`."
        ) from None
