"""What one update will do to the other members of an application, before their own turn has come."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Literal

from steady_ecs.model.containers import main_containers
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import OWNERSHIP_LABEL
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import Ownership, ownership_of, pipeline_containers
from steady_ecs.model.renames import namesakes
from steady_ecs.model.revision import Revision, containers_of, has_placeholder, labels_of, set_image
from steady_ecs.release.value import Image
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live, Template
from steady_ecs.rollout.plan import Goal, Plan, forecast, is_due
from steady_ecs.rollout.read import live_of
from steady_ecs.up.last_run import LastRun, LastRunRecord
from steady_ecs.up.pins import Pin, choose
from steady_ecs.up.plan import Desired, plan


@dataclass(frozen=True, repr=False)
class OtherMember:
    """What the program declares of another member. It holds secret values, so it is never stored."""

    name: str
    """The component's name."""
    cluster: str | None
    service: str | None
    """The cluster and the service are each None while unknown."""
    progress: Literal["ready", "later", "failed"]
    """With "ready", only its rollout is left. With "later", it waits for something that waits for this member."""
    images: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each container whose image the code owns: the image, or None if that is unknown, and its mode."""
    before_rollout: Mapping[str, Any] | None = None
    """Its `command` is empty while any part of it is unknown."""
    logins: Mapping[str, Any] | None = None
    shares_pause: bool = False
    """It has a pause hook, or the member that is given this description has one."""
    rollout: Mapping[str, Any] | None = None
    """Its Rollout's inputs, in an update, if it is ready and `shares_pause`."""

    @property
    def place(self) -> str:
        return f"{self.cluster}/{self.service}"


def to_text(members: Iterable[OtherMember]) -> str:
    return json.dumps([asdict(member) for member in members])


def from_text(text: str) -> list[OtherMember]:
    return [OtherMember(**found) for found in json.loads(text)]


@dataclass(frozen=True)
class Outlook:
    member: OtherMember
    moves: bool
    """Whether the member's images change, or may. It is then part of the release."""
    migrates: bool = False
    goal: Goal | None = None
    """Checks and migrates the member. None if its service or one of its images is not there yet."""
    plan: Plan | None = None


def changes_release(plan: Plan) -> bool:
    """Whether the plan brings other images. A replacement that returns on the old service's release does not."""
    return bool(
        plan.changes_images and plan.differences and not (plan.restores or has_placeholder(plan.definition))
    )


def outlook_for(context: Context, member: OtherMember, known: Desired | None) -> Outlook:
    """`known` has what this run has read of the member, with an empty template. It is None if nothing was read."""
    has_migration = member.before_rollout is not None
    service = (
        context.ecs.service(member.cluster, member.service) if member.cluster and member.service else None
    )
    if known and known.earlier and not (service and service.is_active and service.last_completed):
        return Outlook(member, moves=False)  # The service is being replaced, which keeps its images.
    live = live_of(context.ecs, service) if service and service.is_active else None
    stored = live.template_if_any if live and (known or live.release) else None
    if live is None or stored is None or any(image is None for image, _ in member.images.values()):
        return Outlook(member, moves=True, migrates=has_migration)
    migration = _migration_of(member, stored)
    is_outdated = member.progress == "later" and live.release
    template = _with_images(
        context, live, _as_it_runs(live, stored) if is_outdated else stored.revision, member.images
    )
    desired = replace(known or Desired(template), template=template, migration=migration)
    planner = partial(plan, context, desired)
    ahead = forecast(live, planner)
    goal = Goal(live, planner, [migration] if migration else [], migrates_for_others=False, is_deferred=True)
    migrates = is_due(migration, ahead.then, ahead.plan) if migration else has_migration
    moves = changes_release(ahead.plan)
    return Outlook(member, moves, moves and migrates, goal, ahead.plan)


def _migration_of(member: OtherMember, stored: Template) -> OneOff | None:
    """While the declared command is unknown, the one in the member's last template stands in for it."""
    if member.before_rollout is None:
        return None
    declared = member.before_rollout if member.before_rollout.get("command") else stored.before_rollout
    return OneOff(**declared) if declared.get("command") else None


def _as_it_runs(live: Live, template: Template) -> Revision:
    """The running revision as a template. The newest registered template may be from an update that failed."""
    assert live.release is not None
    definition, owners = live.release.copy() | {"family": template.revision.family}, live.owners_in(template)
    for name, container in containers_of(definition).items():
        container["dockerLabels"] = labels_of(container) | {
            OWNERSHIP_LABEL: owners.get(name, Ownership()).to_label()
        }
    return replace(template.revision, definition=definition)


def _with_images(
    context: Context, live: Live, template: Revision, images: Mapping[str, Sequence[Any]]
) -> Revision:
    """Puts the images that the code declares now into `template`, which may still be the last update's."""
    definition, service = template.copy(), live.service.id
    containers = containers_of(definition)
    last_run = LastRun(LastRunRecord(service.cluster, service.name, template.family), live)
    for name, (image, mode) in images.items():
        reference = parse_reference(image)
        for known in [name] if name in containers else namesakes(reference, containers, images)[:1]:
            digest = choose(context, containers[known], Pin(mode, image, image), None, last_run).digest
            if digest != Image.of(containers[known]).digest:
                set_image(
                    containers[known], reference.pinned(digest) if digest else image, tagged=reference.tagged
                )
    return replace(template, definition=definition)


def migration_image(command: OneOff, plan: Plan) -> Image:
    return Image.of(
        containers_of(plan.definition)[command.container_in(plan.definition, plan.pipeline_containers)]
    )


def shares_migration_image(outlook: Outlook, images: Iterable[Image]) -> bool:
    """Whether its migration is for one of these images, which other members are about to get."""
    if not (outlook.migrates and outlook.goal and outlook.plan):
        return False
    return any(migration_image(command, outlook.plan) in images for command in outlook.goal.migrations)


def images_of(members: Iterable[OtherMember]) -> list[str | None]:
    return [image for member in members for image, _ in member.images.values()]


def release_id(application: str, template: Revision, other_images: Iterable[str | None]) -> str | None:
    """Shared by the members to which the code gives one tag. With a repository each, it lets `status` see a split."""
    owners, containers = ownership_of(template), template.containers
    ours = {Image.of(containers[name]).tag for name in main_containers(containers, owners)}
    theirs = {parse_reference(image).tag for image in other_images if image}
    tags = sorted(tag for tag in ours & theirs if tag)
    if not tags or pipeline_containers(owners):
        return None
    return hashlib.sha256(json.dumps([application, tags]).encode()).hexdigest()[:16]


def preview_notes(application: str, outlooks: Sequence[Outlook]) -> list[str]:
    """For a member whose images change."""
    notes = []
    if names := [one.member.name for one in outlooks if one.moves]:
        notes.append(
            f"it is one release of application {application} with {', '.join(names)}: if one fails, all go back"
        )
    later = [one.member for one in outlooks if one.moves and one.member.progress == "later"]
    if note := separate_pause_note(later):
        notes.append(note)
    for one in outlooks:
        if not one.member.before_rollout:
            continue
        if one.migrates:
            notes.append(f"the migration of {one.member.name} runs first")
        elif one.moves:
            notes.append(
                f"the migration of {one.member.name} does not run, because it has run that image before"
            )
    return notes


def separate_pause_note(later: Sequence[OtherMember]) -> str | None:
    """For a member of a release with a pause, if Pulumi holds these others back until its rollout has ended.

    That rollout cannot end at the pause instead. Pulumi would count it as a success and start all that depends on it.
    """
    names = ", ".join(one.name for one in later if one.shares_pause)
    if not names:
        return None
    return (
        f"it gets traffic before {names} can start, so the members cannot wait at a pause together. For that, remove "
        "the dependencies between them"
    )
