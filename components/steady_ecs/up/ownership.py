"""A service has one owner. These refuse a second one, and a rename that would start the service afresh."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from steady_ecs.aws import lookups
from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError, RemoteError
from steady_ecs.model.containers import main_repositories
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.names import OWNER_TAG, TEMPLATE_TAG
from steady_ecs.model.owner import component_of, described, stack_of
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.read import live_of
from steady_ecs.text import shown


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


def refuse_rename_without_alias(
    ecs: Ecs, owner: str, images: Iterable[Reference], undeclared: Iterable[ServiceView]
) -> None:
    """For a new component. `undeclared` are the cluster's services that no other component of the program names."""
    repositories = {image.location for image in images}
    for service in undeclared:
        theirs = service.tags.get(OWNER_TAG)
        if not (theirs and service.is_active and stack_of(theirs) == stack_of(owner)):
            continue
        live = live_of(ecs, service, digests=False)
        template = live.template_if_any
        if live.release and repositories & main_repositories(
            live.released, live.owners if template else None
        ):
            raise RefusedError(
                f"This update would delete {service.id} with its release, its count and its logs, and start the "
                f"same repository's image as a new service.\n{_add_an_alias(theirs, owner)}"
                f"With the alias, also set service_name={service.id.name!r}.\n"
                "If the old service is meant to go, remove it in one update and add this one in the next.\n"
                f"If it has left this stack, run `pulumi up` in its new one, or remove its tag {OWNER_TAG}."
            )


def _add_an_alias(theirs: str, ours: str) -> str:
    if theirs == ours:
        return (
            "Pulumi has no state for this Service under its present name and parent.\n"
            "  - If it has a new parent, give it opts=ResourceOptions(aliases=[Alias(parent=...)]) with the old one, "
            "which is ROOT_STACK_RESOURCE if it had none.\n"
            "  - If you have reverted a rename whose update failed, its state is under the other name. Give "
            "it aliases=[Alias(name=...)] with that name.\n"
            "  - If you passed --replace for its child LastRun, do not.\n"
            "  - A stack of the same name in another backend or organisation may own the service.\n"
        )
    return (
        "If this is that Service under a new name, give it "
        f"opts=ResourceOptions(aliases=[Alias(name={shown(component_of(theirs))})]), with its old parent if that has "
        "changed too.\n"
    )


def check_log_group_is_free(aws: Aws, name: str) -> None:
    """For a new component. One that was renamed from this name, or a stack that was, still has the group."""
    with suppress(RemoteError):
        if lookups.log_group_exists(aws, name, None, deadline=0):
            raise RefusedError(
                f"The log group {shown(name)} exists already, perhaps of a Service that had this name before. Give "
                f"this one another name, or a log_group of its own. To share that group, set log_group={shown(name)}."
            )
