"""Where each of one or several services goes back to. Those that run one image stay together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from steady_ecs.errors import NotFoundError, RefusedError, SteadyEcsError
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.release.member import Member
from steady_ecs.release.naming import is_called_in_code
from steady_ecs.release.newest import arrival, on_newest_release
from steady_ecs.release.rollback import Choice, NoEarlierReleaseError, by_name, last_good, name_to_leave
from steady_ecs.release.value import Release
from steady_ecs.threads import all_or_none

Choices = dict[Member, Choice]


def choose(members: Sequence[Member], to: str | None = None, leaving: str | None = None) -> Choices:
    """The release called `to`, or else the last good one. With `leaving`, only where that release still runs."""
    going = _going(members, to, leaving)
    found = all_or_none(lambda one: _own_choice(one, to, going[one], is_alone=len(members) == 1), list(going))
    own = dict(zip(going, found, strict=True))
    leaders = {member: choice for member, choice in own.items() if isinstance(choice, Choice)}
    problems = {member: error for member, error in own.items() if not isinstance(error, Choice)}
    choices = _resolved(leaders) | {one: Choice(stays=True) for one in members if one not in leaders}
    # If `to` is one service's revision, the others go to their own revisions of that release.
    targets = (choice.target for choice in leaders.values() if choice.target)
    named = next((one for one in targets if to in (one.revision.name, one.revision.arn)), None)
    if named and named.id:
        for member in problems:
            joint = next((one for one in member.releases() if one.id == named.id), None)
            choices[member] = Choice(joint, stays=joint is None)
    # Histories differ: a service may have joined later, skipped a release or had one of its own.
    # A release that both have run is looked for first. Only then does one take an image that it has never run.
    for may_borrow, (leader, member) in itertools.product((False, True), itertools.permutations(choices, 2)):
        goal = choices[leader].target
        is_decided = member.is_changing_release if to is None else member in leaders
        if goal and member.is_proven and not is_decided:
            choices[member] = _follow(
                member, choices[member], leader, goal, is_named=to is not None, may_borrow=may_borrow
            )

    def why_it_stays(member: Member) -> Choice:
        if member not in problems and leaving and is_called_in_code(member, leaving):
            why = f"the Pulumi code has given it {leaving}, and only `pulumi up` takes that back"
        elif member not in problems:
            why = f"it does not run {leaving}" if leaving else "it is not on the newest release"
        elif named or (to is None and any(_twins(member, leader) for leader in leaders)):
            why = "it has no part in what is taken back"
        else:
            raise problems[member]
        now = ", ".join(image.short() for image in member.present.images.values())
        return Choice(None, (f"{why}, so it stays{f' on {now}' if now else ''}",), stays=True)

    staying = [member for member in members if choices[member].stays]
    choices |= zip(staying, all_or_none(why_it_stays, staying), strict=True)
    _refuse_to_split(choices)
    return {member: _with_unknowns_named(member, choices[member], len(members) == 1) for member in members}


def _own_choice(
    member: Member, to: str | None, leaving: str | None, *, is_alone: bool
) -> Choice | SteadyEcsError:
    """If its own history has no such release, the error is returned, because it may still follow another member."""
    try:
        return last_good(member, leaving) if to is None else by_name(member, to, is_alone=is_alone)
    except (NoEarlierReleaseError, NotFoundError) as error:
        return error


def _going(members: Sequence[Member], to: str | None, leaving: str | None) -> dict[Member, str | None]:
    """The services that go back, each with any name of the release that it must leave."""
    if leaving is not None:
        going: dict[Member, str | None] = {
            one: name for one in members if (name := name_to_leave(one, leaving))
        }
        joint = {_joint_release(one, name or leaving) for one, name in going.items()} - {None}
        others = [one for one in members if joint and one not in going and _release_id(one) in joint]
        return going | {one: one.heading.revision.name for one in others}
    if len(members) == 1 or to is not None:
        return dict.fromkeys(members)
    paused = [one for one in members if one.is_paused]
    is_only_configuration = paused and not any(one.is_changing_release for one in members)
    return dict.fromkeys(paused if is_only_configuration else on_newest_release(members))


def _joint_release(member: Member, leaving: str) -> str | None:
    """The id of the release that `leaving` stands for, of which other services have revisions of their own.

    That is a release which is being deployed, or a completed one if `leaving` names its revision.
    """
    if member.coming:
        return member.coming.id if member.is_changing_release else None
    return None if member.present.containers_called(leaving) else _release_id(member)


def _release_id(member: Member) -> str | None:
    """A change of configuration keeps the release, but its revision lacks the id."""
    own = member.coming.id if member.coming else member.present_id
    found = None if own else arrival(member)
    return found.release.id if found else own


def ways_back(members: Sequence[Member]) -> Iterator[dict[Member, Release]]:
    """What `rollback` of these services would choose, then what the next one would, until one would be refused."""
    now = {member: member for member in members}
    for number in itertools.count():
        try:
            choices = choose(list(now.values()))
        except (RefusedError, NotFoundError):
            return
        targets = {member: target for member in members if (target := choices[now[member]].target)}
        if not targets:
            return
        yield targets
        at = max(one.since for one in now.values()) + timedelta(days=1)
        tags = {RELEASE_TAG: f"rollback {number}"} if len(targets) > 1 else {}
        now |= {member: now[member].after_rollback(target, at, tags) for member, target in targets.items()}


def _resolved(choices: Mapping[Member, Choice]) -> Choices:
    targets = [choice.target for choice in choices.values() if choice.target]
    return {
        member: replace(choice, target=choice.target.resolved_by(targets)) if choice.target else choice
        for member, choice in choices.items()
    }


def _twins(member: Member, other: Member) -> list[tuple[str, str]]:
    """The pairs of one service's containers and the other's that run one digest."""
    ours, theirs = member.present, other.present
    ours, theirs = ours.resolved_by([theirs]), theirs.resolved_by([ours])
    return [
        (name, twin)
        for name, twin in itertools.product(ours.images, theirs.images)
        if ours.digest(name) and ours.digest(name) == theirs.digest(twin)
    ]


def _follow(
    member: Member, choice: Choice, leader: Member, goal: Release, *, is_named: bool, may_borrow: bool
) -> Choice:
    """Roll back to the same images as `leader`, where the two share one."""
    here, there, twins = member.present, leader.present, _twins(member, leader)
    moved = [name for name in there.images if goal.digest(name) not in (None, there.digest(name))]
    same_image = {name: twin for name, twin in twins if twin in moved}
    # With a repository for each service, only the tags tell that they move in step.
    same_tag = {
        name: twin
        for name, twin in itertools.product(here.images, moved)
        if not twins and here.tag(name) == there.tag(twin) not in {None, *goal.tags}
    }

    def agrees(release: Release) -> bool:
        has_images = all(release.digest(name) == goal.digest(twin) for name, twin in same_image.items())
        has_tags = all(
            goal.tag(twin) and release.tag(name) == goal.tag(twin) for name, twin in same_tag.items()
        )
        return has_images and has_tags

    if agrees(choice.target or here):
        return choice
    candidates = member.releases() if is_named else map(member.release_of, member.rollback_targets())
    if own := next(filter(agrees, (one.resolved_by([goal]) for one in candidates)), None):
        return Choice(own)
    if not (same_image and may_borrow):
        return choice
    note = f"it has no such release of its own, so it takes the images of {leader.service}"
    return Choice(_borrowed(here, there, goal, same_image), (note,))


def _borrowed(here: Release, there: Release, goal: Release, twins: Mapping[str, str]) -> Release:
    """`here` with the images that the leader goes to, and the variables that the two have in common now."""
    release = replace(here, revision=replace(goal.revision, tags={}))
    for name, twin in twins.items():
        own = here.images[name].parsed
        assert own is not None
        release = replace(release, images={**release.images, name: goal.images[twin].in_repository(own.name)})
        variables, wanted = here.variables(name), goal.variables(twin)
        if shared := {key for key, _ in variables.items() & there.variables(twin).items()}:
            kept = {key: value for key, value in variables.items() if key not in shared}
            release = release.with_variables(
                name, kept | {key: wanted[key] for key in shared & wanted.keys()}
            )
    return release


def _refuse_to_split(choices: Choices) -> None:
    for one, other in itertools.combinations(choices, 2):
        if one.is_changing_release or other.is_changing_release:
            continue  # Nothing may stand in the way of stopping a rollout. The report names any split.
        ours, theirs = choices[one].target or one.present, choices[other].target or other.present
        ours, theirs = ours.resolved_by([theirs]), theirs.resolved_by([ours])
        for name, twin in _twins(one, other):
            if ours.digest(name) != theirs.digest(twin):
                raise RefusedError(
                    f"this would split services that run one image: it leaves {one.service} on "
                    f"{ours.images[name].short(with_digest=True)} and {other.service} on "
                    f"{theirs.images[twin].short(with_digest=True)}. No service was changed. Give --to the "
                    "revision of one of them (`steady-ecs status` lists them), and the others follow it."
                )


def _with_unknowns_named(member: Member, choice: Choice, is_alone: bool) -> Choice:
    """An image whose digest is unknown goes back by its tag, if a refusal would hold others up or no task runs."""
    target, notes = choice.target, list(choice.notes)
    if target is None:
        return choice
    for name, image in target.images.items():
        if image.is_unresolved and image.reference != member.present.revision.containers[name]["image"]:
            unknown = f"{target.revision.name} named {image.reference}, and ECS did not record which digest that was"
            if is_alone and member.has_tasks:
                raise RefusedError(
                    f"{unknown}. To run what the tag names now, use "
                    f"`steady-ecs deploy --image {name}={image.reference}`."
                )
            notes.append(f"{unknown}, so it gets what the tag names now")
    if target.revision.is_deleted:
        notes.append(f"ECS has deleted {target.revision.name}, so only its images are restored")
    return replace(choice, notes=tuple(notes))
