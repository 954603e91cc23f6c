"""Which digest a declared image stands for, under each image mode."""

from __future__ import annotations

from dataclasses import dataclass, replace

from steady_ecs.errors import EmptyRepositoryError, InputError, RemoteError
from steady_ecs.model.checks import platform_problem
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.ownership import ImageMode
from steady_ecs.model.revision import Container, floats, tagged_image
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
    context: Context, container: Container, asked: Pin, old: Pin | None, last_run: LastRun | None
) -> Pin:
    """`container` needs only its name and any registry credentials."""
    if asked.mode == "pipeline" and last_run:
        return _for_pipeline(context, container, asked, old, last_run)
    reference = parse_reference(asked.declared)
    unedited = old is not None and old.reference == asked.reference
    if asked.mode == "floating":
        if reference.digest:
            raise InputError(
                f"{asked.declared!r} has a digest, so it cannot float. Give a tag, or another mode."
            )
        return asked if unedited else replace(_resolve(context, container, asked, old), digest="")
    # State alone loses the lock when a failed edit is reverted.
    if (
        asked.mode == "locked"
        and last_run
        and (running := _running(context, last_run, container["name"], reference))
    ):
        return replace(asked, digest=running)
    is_fixed = asked.mode == "locked" or reference.digest is not None
    if old and unedited and old.digest and is_fixed:
        return replace(asked, digest=old.digest)
    return _resolve(context, container, asked, old)


def in_place_of_declared(
    context: Context, container: Container, asked: Pin, old: Pin | None, image: str
) -> Pin:
    """Checks `image` and pins it. The code's own image is not looked up, so it may be gone."""
    found = _resolve(context, container, replace(asked, declared=image, reference=image), old)
    return replace(found, declared=asked.declared)


def _for_pipeline(
    context: Context, container: Container, asked: Pin, old: Pin | None, last_run: LastRun
) -> Pin:
    name, record = container["name"], last_run.record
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
        f"service {record.cluster}/{record.service} is gone, and ECS no longer says what it last ran.{seen} "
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
