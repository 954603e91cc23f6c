"""Which digest a declared image stands for, under each image mode."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from steady_ecs.errors import EmptyRepositoryError, InputError, RemoteError
from steady_ecs.model.checks import platform_problem
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.ownership import ImageMode
from steady_ecs.model.renames import namesakes
from steady_ecs.model.revision import Container, floats, image_if_valid, tagged_image
from steady_ecs.rollout.context import Context
from steady_ecs.up.last_run import LastRun


@dataclass(frozen=True)
class Pin:
    mode: ImageMode
    declared: str
    """What the code says."""
    reference: str
    """What the template is built from. For a pipeline's container it stops following `declared`."""
    digest: str = ""
    """Empty for a floating image, and while a pipeline's repository is empty."""
    platform: str = ""
    chosen_after: str = ""
    """The last known revision of a vanished service, once this image was chosen to restart it."""


def choose(
    context: Context,
    container: Container,
    asked: Pin,
    old: Pin | None,
    last_run: LastRun | None,
    ran_as: str = "",
) -> Pin:
    """`container` needs only its name and any registry credentials. `ran_as` is its name before a rename."""
    name = ran_as or container["name"]
    if asked.mode == "pipeline" and last_run:
        return _for_pipeline(context, container, asked, old, last_run, name)
    reference = parse_reference(asked.declared)
    unedited = old is not None and old.reference == asked.reference
    if asked.mode == "floating":
        if reference.digest:
            raise InputError(
                f"{asked.declared!r} has a digest, so it cannot float. Give a tag, or another mode."
            )
        return asked if unedited else replace(_resolve(context, container, asked, old), digest="")
    # The running digest comes first: after a failed edit is reverted, state no longer has the locked one.
    if asked.mode == "locked" and last_run and (running := _running(context, last_run, name, reference)):
        return replace(asked, digest=running)
    is_fixed = asked.mode == "locked" or reference.digest is not None
    if old and unedited and old.digest and is_fixed:
        return replace(asked, digest=old.digest)
    return _resolve(context, container, asked, old)


def former_name(name: str, asked: Pin, last_run: LastRun, names: Collection[str]) -> str:
    """What the container is called in the release, which differs if the code has renamed it. `names` are the code's.

    Refuses where a pipeline's release may belong to this container, and that cannot be told.
    """
    released, reference = last_run.released, parse_reference(asked.declared)
    found = [name] if name in released else namesakes(reference, released, names)
    if len(found) == 1:
        return found[0]
    if asked.mode == "pipeline" and (unclear := found or _displaced(last_run, names)):
        raise InputError(
            f"is new, and it is unclear whether the release of {' or '.join(map(repr, unclear))} belongs to it. To "
            "rename a container, rename one at a time and keep its repository. For a different container, remove "
            "the old one in one update, and add this one in another."
        )
    return name


def refuse_exchanged_names(declared: Mapping[str, Pin], released: Mapping[str, Container]) -> None:
    """A release follows a container's name, so a name that passes to another container would bring a wrong one."""
    wanted = {name: parse_reference(pin.declared).location for name, pin in declared.items()}
    running = {name: image.location for name, found in released.items() if (image := image_if_valid(found))}
    for name, other in itertools.permutations(declared, 2):
        takes_its_place = running.get(name) != wanted[name] == running.get(other) != wanted[other]
        if takes_its_place and "pipeline" in (declared[name].mode, declared[other].mode):
            raise InputError(
                f"has the repository that {other!r} runs, and {other!r} now has another, so it is unclear which is "
                f"which. Rename {other!r} in one update, and give its name to another container in the next.",
                path=f"containers.{name}",
            )


def _displaced(last_run: LastRun, names: Collection[str]) -> list[str]:
    """The pipeline's containers whose name has left the code."""
    gone = sorted(last_run.released.keys() - set(names))
    live = last_run.predecessor or last_run.live
    template = live.template_if_any if live and gone else None
    return [
        name
        for name in gone
        if not (template and name in template.owners) or template.owners[name].image == "pipeline"
    ]


def in_place_of_declared(
    context: Context, container: Container, asked: Pin, old: Pin | None, image: str
) -> Pin:
    """Checks `image` and pins it. The code's own image is not looked up, so it may be gone."""
    found = _resolve(context, container, replace(asked, declared=image, reference=image), old)
    return replace(found, declared=asked.declared)


def _for_pipeline(
    context: Context, container: Container, asked: Pin, old: Pin | None, last_run: LastRun, name: str
) -> Pin:
    record = last_run.record
    if ran := last_run.released.get(name):
        if old and (old.digest or old.mode == "pipeline"):
            return replace(asked, reference=old.reference, digest=old.digest)
        if running := last_run.digest(context.ecs, name):
            return replace(asked, reference=ran["image"], digest=running)
    if record.lost and old:
        asked = replace(asked, chosen_after=record.revision or record.family)
        if asked.declared == old.declared and asked.chosen_after != old.chosen_after:
            raise InputError(_ask_for_image(name, last_run))
    try:
        return _resolve(context, container, asked, old)
    except EmptyRepositoryError:
        if last_run.has_release:  # Waiting for this image would stop the other containers.
            raise
        return asked


def _ask_for_image(name: str, last_run: LastRun) -> str:
    record = last_run.record
    seen = ""
    if image := record.images.get(name):
        digest = record.digests.get(name)
        seen = (
            f" When Pulumi last saw it, it ran {image}{f'@{digest}' if digest and '@' not in image else ''}."
        )
    return (
        f"service {record.place} is gone, and ECS no longer says what it last ran.{seen} "
        "Edit this image to the one that it should return on; to keep the tag, add its @digest."
    )


def _running(context: Context, last_run: LastRun, name: str, reference: Reference) -> str | None:
    """The digest that the container runs, if it runs under this tag."""
    ran = last_run.released.get(name)
    if ran is None or floats(ran) or reference.digest:
        return None
    tagged = tagged_image(ran)
    is_same = tagged and tagged.same_repository(reference) and tagged.version == reference.version
    return last_run.digest(context.ecs, name) if is_same else None


def _resolve(context: Context, container: Container, asked: Pin, old: Pin | None) -> Pin:
    reference = parse_reference(asked.declared)
    digest = context.digest(container, reference)
    already_checked = old is not None and (old.digest, old.platform) == (digest, asked.platform)
    if asked.platform and not already_checked:
        try:
            pinned = parse_reference(reference.pinned(digest))
            offered = context.images.inspect(pinned, login=context.login(container)).platforms
        except RemoteError:
            offered = None  # The rollout tries again, and reports it as skipped.
        if offered and (problem := platform_problem(asked.declared, offered, asked.platform)):
            raise InputError(problem)
    return replace(asked, digest=digest)
