"""A service has one owner. These refuse a second one, and a rename that would start the service afresh."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.model.containers import main_containers
from steady_ecs.model.identity import short_name
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.names import FAMILY_TAG, OWNER_TAG, TEMPLATE_TAG
from steady_ecs.model.owner import component_of, described, stack_of
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Container, image_if_valid
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.read import live_of
from steady_ecs.text import shown
from steady_ecs.threads import each


@dataclass(frozen=True)
class Claimant:
    """The component that declares a service."""

    owner: str
    earlier_owners: Collection[str] = ()
    """What it was called before an alias, `state move` or a new name for the stack."""
    is_new: bool = False
    """Pulumi has no state for it."""
    takes_over: bool = False
    """This update is the one that imports the service, or moves it into the component."""


def check_owner(service: ServiceView, claimant: Claimant) -> None:
    theirs, ours = service.tags.get(OWNER_TAG), claimant.owner
    is_ours = not claimant.is_new and theirs in (None, ours, *claimant.earlier_owners)
    if is_ours or claimant.takes_over:
        return
    if TEMPLATE_TAG not in service.tags:
        raise RefusedError(
            f"{service.id} exists already. To take it over, run `steady-ecs adopt`, or use `moved_from` if it is "
            "an aws.ecs.Service of this stack. Otherwise choose another service_name."
        )
    if theirs and stack_of(theirs) == stack_of(ours):
        # Pulumi prefers a resource's own state to that of its alias.
        first = (
            ""
            if claimant.is_new
            else "First revert the code and run `pulumi up`, to clear this name from the state. "
        )
        way_on = first + _add_an_alias(theirs, ours)
    elif claimant.is_new:
        way_on = (
            "To move it here, use `pulumi state move`. If this is that Service, renamed, give it an alias.\n"
        )
    else:
        way_on = (
            "If it has been handed over, take this Service out of this stack with `pulumi state delete`.\n"
        )
    raise RefusedError(
        f"{service.id} belongs to {described(theirs)}, and a service has one owner.\n{way_on}"
        "For a second service, choose another service_name."
    )


@dataclass(frozen=True)
class NewService:
    """A component that Pulumi has no state for, and whose service does not exist."""

    owner: str
    name: str
    images: Sequence[Reference]
    has_no_image: bool
    """Its repository is empty, so it would start no task."""


def refuse_rename_without_alias(ecs: Ecs, new: NewService, undeclared: Iterable[ServiceView]) -> None:
    """`undeclared` are this stack's services that no other component of the program names."""
    for service in undeclared:
        live = live_of(ecs, service, digests=False)
        owners = live.owners if live.template_if_any else None
        if not live.release:
            continue
        if _shares_a_repository(new.images, live.released, owners):
            sign = "start the same repository's image as a new service"
        elif service.id.name == new.name:
            sign = "start a new service of the same name"
        elif new.has_no_image and service.desired_count:
            sign = "add a service that has no image to start yet"
        else:
            continue
        raise RefusedError(
            f"This update would delete {service.id} with its release, its count and its logs, and {sign}.\n"
            f"{_add_an_alias(service.tags[OWNER_TAG], new.owner)}"
            f"With the alias, also set service_name={service.id.name!r}.\n"
            f"{_if_it_is_no_rename('service')}"
        )


def refuse_renamed_task_definition(
    ecs: Ecs, owner: str, images: Sequence[Reference], prefix: str, declared: Collection[str]
) -> None:
    """For a new component. This stack's log groups start with `prefix`, and `declared` has the others' owner tags."""
    groups = lookups.log_groups_under(ecs.aws, prefix)
    for name, tags in zip(
        groups, each(partial(lookups.log_group_tags, ecs.aws), list(groups.values())), strict=True
    ):
        theirs = tags.get(OWNER_TAG)
        if theirs is None or theirs in declared or stack_of(theirs) != stack_of(owner):
            continue
        revision = ecs.newest_revision(tags[FAMILY_TAG]) if FAMILY_TAG in tags else None
        if theirs == owner or (revision and _shares_a_repository(images, revision.containers, None)):
            raise RefusedError(
                f"This update would delete the log group {shown(name)} with its logs, and declare the same task as a "
                f"new TaskDefinition.\n{_add_an_alias(theirs, owner, 'TaskDefinition')}"
                f"{_if_it_is_no_rename('log group')}"
            )


def _shares_a_repository(
    images: Iterable[Reference], containers: Mapping[str, Container], owners: Mapping[str, Ownership] | None
) -> bool:
    """A repository that has moved to another registry or namespace still counts. Sidecars do not."""
    theirs = (image_if_valid(containers[name]) for name in main_containers(containers, owners))
    names = {short_name(image.repository) for image in theirs if image}
    return any(short_name(image.repository) in names for image in images)


def _if_it_is_no_rename(thing: str) -> str:
    return (
        f"If the old {thing} is meant to go, remove its component in one update and add this one in the next.\n"
        f"If it has left this stack, run `pulumi up` in its new one, or remove its tag {OWNER_TAG}."
    )


def _add_an_alias(theirs: str, ours: str, kind: str = "Service") -> str:
    if theirs == ours:
        return (
            f"Pulumi has no state for this {kind} under its present name and parent.\n"
            "  - If it has a new parent, give it opts=ResourceOptions(aliases=[Alias(parent=...)]) with the old one, "
            "which is ROOT_STACK_RESOURCE if it had none.\n"
            "  - If you have reverted a rename whose update failed, its state is under the other name. Give "
            "it aliases=[Alias(name=...)] with that name.\n"
            f"  - If you passed --replace for its child {'LastRun' if kind == 'Service' else 'NameGuard'}, do not.\n"
            "  - A stack of the same name in another backend or organisation may own it.\n"
        )
    return (
        f"If this is that {kind} under a new name, give it "
        f"opts=ResourceOptions(aliases=[Alias(name={shown(component_of(theirs))})]), with its old parent if that has "
        "changed too.\n"
    )


def check_log_group_is_free(aws: Aws, name: str) -> None:
    """For a new component. A component or stack that once had this name keeps its log group after the rename."""
    with suppress(RemoteError):
        if lookups.log_group_exists(aws, name, None, deadline=0):
            raise RefusedError(
                f"The log group {shown(name)} exists already, perhaps of a Service that had this name before. Give "
                f"this one another name, or a log_group of its own. To share that group, set log_group={shown(name)}."
            )
