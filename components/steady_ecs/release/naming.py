"""Which release a tag means, where several of a service's containers have had that tag.

`deploy --tag v2` gives every container the tag v2. After one of them has moved on to v3, the service is neither
plainly on v2 nor plainly off it.
"""

from __future__ import annotations

from steady_ecs.errors import InputError
from steady_ecs.release.member import Member
from steady_ecs.release.value import Release
from steady_ecs.text import shown


def release_called(member: Member, text: str) -> Release | None:
    """The newest past release in which all images have that name, or else the newest in which any has."""
    partly = None
    for release in member.releases():
        if _is_wholly_called(release, text):
            return release
        if partly is None and release.is_called(text):
            partly = release
    if partly:
        refuse_if_ambiguous(member, partly, text, "--to")
    return partly


def refuse_if_ambiguous(member: Member, release: Release, text: str, flag: str) -> None:
    """Refuses a name that other containers have in another of the service's releases than in this one."""
    here = release.containers_called(text)
    if not here or len(release.images) == 1:
        return
    for other in member.releases():
        there = other.containers_called(text)
        if there and (here ^ there) & release.own_containers & other.own_containers:
            images = {
                one.images[name].short() for one in (release, other) for name in one.containers_called(text)
            }
            raise InputError(
                f"{shown(text)} is ambiguous: {member.service} has it on {' and '.join(sorted(here))} in "
                f"{release.revision.name}, and on {' and '.join(sorted(there))} in {other.revision.name}. "
                f"Give a revision, or one of the images {', '.join(sorted(images))}.",
                path=flag,
            )


def approves(member: Member, text: str) -> bool:
    """Whether `text` names the release that the service is heading for.

    A bare tag must be that of every image that changes. Otherwise it would approve an image that nobody has seen.
    """
    release = member.heading
    if text not in release.tags:
        return release.is_called(text)
    return _changing(release, member.present) <= release.containers_called(text)


def is_called_in_code(member: Member, text: str) -> bool:
    """As `approves`, for images that the code owns, which are in no release."""
    new, old = (Release.of(one.revision, {}, None) for one in (member.heading, member.present))
    if member.coming is None:
        return not member.present.images and new.is_called(text)
    return not member.is_changing_release and set() < _changing(new, old) <= new.containers_called(text)


def _changing(new: Release, old: Release) -> set[str]:
    return {name for name, image in new.images.items() if image != old.images.get(name)}


def _is_wholly_called(release: Release, text: str) -> bool:
    is_revision = text in (release.revision.arn, release.revision.name)
    return is_revision or release.containers_called(text) == release.own_containers != set()
