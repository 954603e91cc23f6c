"""Which release one service goes back to."""

from __future__ import annotations

import itertools
from dataclasses import replace

from steady_ecs.errors import InputError, NotFoundError, RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.image_ref import is_tag
from steady_ecs.release.member import Member
from steady_ecs.release.naming import is_called_in_code, refuse_if_ambiguous, release_called
from steady_ecs.release.value import Release
from steady_ecs.text import shown, suggest


@frozen
class Choice:
    """Where one service goes."""

    target: Release | None = None
    """None if it stays, or if its first release is only to be stopped."""
    notes: tuple[str, ...] = ()
    stays: bool = False


class NoEarlierReleaseError(RefusedError):
    """The service's own history has no release to return to."""


def name_to_leave(member: Member, name: str) -> str | None:
    """None unless the service runs, or is moving to, this tag, digest or revision.

    While a rollback is under way, the release that the service is leaving counts instead.
    """
    release = member.present if member.is_going_back else member.heading
    if _runs(member, release, name):
        return name
    # Other tools deploy a digest and record no tag, so only the registry knows what the image is called.
    tag = name.rpartition(":")[2]
    if not is_tag(tag) or (tag.isdecimal() and short_name(name) == f"{release.revision.family}:{tag}"):
        return None
    for container, image in release.images.items():
        if image.parsed and not image.tagged:
            is_meant = replace(image, tagged=replace(image.parsed, tag=tag, digest=None)).is_called(name)
            if is_meant and member.is_tagged_now(release, container, tag):
                return image.digest
    return None


def _runs(member: Member, release: Release, name: str) -> bool:
    revision = release.revision
    for image in release.images.values():
        names = {image.short(), revision.name}
        is_like_revision = (image.tag or "").isdecimal() and image.short().startswith(f"{revision.family}:")
        if is_like_revision and len(names) > 1 and name in names:
            raise InputError(
                f"{name} could be a revision or an image: {member.service} runs the image {image.short()} "
                f"in the revision {revision.name}. Give the tag alone, or the revision's ARN.",
                path="--from",
            )
    refuse_if_ambiguous(member, release, name, "--from")
    if member.coming and is_called_in_code(member, name):
        return True
    # A change of configuration makes a new revision, which still runs the release of the one before.
    is_revision = short_name(name).startswith(f"{revision.family}:")
    earlier = itertools.takewhile(release.__eq__, member.releases() if is_revision else ())
    return revision.is_release and any(one.is_called(name) for one in itertools.chain([release], earlier))


def last_good(member: Member, leaving: str | None = None) -> Choice:
    """The last good release that is not called `leaving`."""
    present = member.present

    def will_do(release: Release) -> bool:
        return leaving is None or not release.is_called(leaving)

    if member.coming and member.is_going_back and will_do(member.coming):
        return Choice(member.coming)
    if not member.is_proven:
        if member.can_stop_first_start:
            return Choice()
        raise RefusedError(f"{member.service} has no release to return to. Deploy a corrected image.")
    if member.is_stranded and will_do(present):
        return Choice(present)
    target = next(filter(will_do, map(member.release_of, member.rollback_targets())), None)
    # `deploy || rollback` must not take away the good release that a failed deploy has left running.
    if leaving is None and (failure := member.failed_deploy()):
        further = f" To go further back, add --to {target.revision.name}" if target else ""
        raise RefusedError(
            f"{member.service} was not changed: {failure}, and it runs the last good release, "
            f"{present.revision.name}.{further}"
        )
    if target is None:
        raise NoEarlierReleaseError(
            f"{member.service} has no earlier release to return to. {_why_none(member, leaving)}"
        )
    if _last_change_was_of_configuration(member):
        return Choice(
            target, (f"the last change, {present.revision.name}, was one of configuration, and is kept",)
        )
    return Choice(target)


def by_name(member: Member, to: str, *, is_alone: bool) -> Choice:
    """Services number their revisions separately, so a number can be a revision only if this one `is_alone`."""
    present, is_number = member.present, to.isdecimal() and is_alone
    family = present.revision.family
    name = f"{family}:{to}" if is_number else short_name(to) if to.startswith("arn:") else to
    if member.is_proven and present.revision.name == name:
        return _number_or_tag(member, to, present) if is_number else Choice(present)
    by_revision = next((one for one in member.releases() if one.revision.name == name), None)
    if by_revision:
        return _number_or_tag(member, to, by_revision) if is_number else Choice(by_revision)
    if by_tag := release_called(member, to):
        return Choice(by_tag)
    hint = suggest(name, {one.revision.name for one in member.history})
    if to.isdecimal() and not is_alone:
        hint = f"For several services a number is a tag. Write a revision as {family}:{to}."
    raise NotFoundError(f"{shown(to)} is not a release that {member.service} has completed. {hint}")


def _number_or_tag(member: Member, number: str, by_revision: Release) -> Choice:
    by_tag = None if by_revision.is_called(number) else release_called(member, number)
    if by_tag is None:
        return Choice(by_revision)
    name, image = by_revision.revision.name, next(one for one in by_tag.images.values() if one.tag == number)
    raise InputError(
        f"{number} is both a revision and the tag of another release, {by_tag.revision.name}. For the revision "
        f"write --to {name}, and for the tag --to {image.tagged if image.short() == name else image.short()}",
        path="--to",
    )


def _last_change_was_of_configuration(member: Member) -> bool:
    # A restart deploys the same revision again.
    changes = itertools.groupby(member.releases(), lambda release: release.revision.arn)
    recent = [next(run) for _, run in itertools.islice(changes, 2)]
    # The way back from a failed release also deploys the release before it again.
    return len(recent) == 2 and recent[0] == recent[1] and recent[0].rolled_back_from is None


def _why_none(member: Member, leaving: str | None) -> str:
    if leaving is not None and any(member.rollback_targets()):
        return f"Each earlier one is also called {leaving}: name the one to leave by its digest or revision."
    if not member.has_history:
        return "ECS keeps no history for its deployment controller: roll back there, or deploy the old image."
    if not member.has_pipeline:
        return "The Pulumi code owns all of it: revert the code and run `pulumi up`."
    return "Name one with --to (`steady-ecs status` lists them), or deploy an image."
