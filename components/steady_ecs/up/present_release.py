"""What an application runs now, which a member that is added to it starts on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from steady_ecs.errors import RefusedError, RemoteError, SteadyEcsError
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.ownership import Ownership, ownership_of, pipeline_containers
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    image_if_valid,
    image_of,
    set_image,
    set_variables,
    tagged_image,
    variables_of,
)
from steady_ecs.model.service import ServiceView
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.managed import find_managed
from steady_ecs.rollout.read import live_of
from steady_ecs.threads import each
from steady_ecs.up.last_run import kept_containers

_OTHERWISE = "To start it on the code's image instead, add `application` only after its first `pulumi up`."


@dataclass(frozen=True)
class _Running:
    """A container of another member whose image the pipeline owns."""

    service: str
    container: Container
    owner: Ownership
    digest: str
    is_changing: bool
    """A deployment of another image is under way."""

    @property
    def tag(self) -> str | None:
        tagged = tagged_image(self.container)
        return tagged.tag if tagged else None

    @property
    def version(self) -> str:
        return f"{self.tag} ({self.digest[:19]})" if self.tag else self.digest[:19]


@dataclass(frozen=True)
class PresentRelease:
    application: str
    running: Sequence[_Running]

    def image_for(self, declared: Reference) -> str | None:
        """`repository:tag@digest`. None if no member runs that repository. Refuses to choose between two."""
        found = self._of_repository(declared)
        if len({one.digest for one in found}) > 1:
            versions = "; ".join(f"{one.version} on {one.service}" for one in found)
            raise RefusedError(
                f"A new member starts on the release of application {self.application}, but that is split: "
                f"{declared.repository} is {versions}. Deploy one release to all of them first. {_OTHERWISE}"
            )
        if changing := [one.service for one in found if one.is_changing]:
            raise RefusedError(
                f"A new member starts on the release of application {self.application}, but another is on its "
                f"way to {', '.join(changing)}. Run this again when that has ended."
            )
        if not found:
            return None
        tag = next((f":{one.tag}" for one in found if one.tag), "")
        return f"{declared.name}{tag}@{found[0].digest}"

    def give_to(self, definition: Definition, template: Revision, released: Collection[str]) -> list[str]:
        """Sets the images and variables of the pipeline's containers that are not `released`. Returns notes."""
        owners, containers = ownership_of(template), containers_of(definition)
        waiting = [name for name in pipeline_containers(owners) if name not in released]
        return [note for name in waiting for note in self._give_to(containers[name], owners[name])]

    def _give_to(self, container: Container, owner: Ownership) -> list[str]:
        name, declared, notes = container["name"], image_of(container), []
        if image := self.image_for(declared):
            set_image(container, image)
            notes.append(f"{name} starts on the release of application {self.application}: {image}")
        values = defaultdict(set)
        for one in self._of_repository(declared) or self.running:
            for variable, value in variables_of(one.container).items():
                if owner.pipeline_owns_variable(variable) and one.owner.pipeline_owns_variable(variable):
                    values[variable].add(value)
        agreed = {variable: min(found) for variable, found in values.items() if len(found) == 1}
        set_variables(container, variables_of(container) | agreed)
        if agreed:
            notes.append(f"{name} takes {', '.join(sorted(agreed))} from the other members")
        if differing := sorted(values.keys() - agreed.keys()):
            notes.append(
                f"the other members differ in {', '.join(differing)}, so {name} keeps what its code says"
            )
        return notes

    def _of_repository(self, image: Reference) -> list[_Running]:
        return [one for one in self.running if image_of(one.container).same_repository(image)]


def read_present_release(
    context: Context, cluster: str, application: str, newcomers: Collection[str]
) -> PresentRelease:
    """`newcomers` are the names of services that do not count. Raises if any other member cannot be read."""
    try:
        members = [one for one in _members(context, cluster, application) if one.id.name not in newcomers]
        found = each(lambda member: list(_running(context, member)), members)
    except SteadyEcsError as error:
        raise RefusedError(
            f"A new member starts on the release of application {application}, which could not be read. "
            f"{error} {_OTHERWISE}"
        ) from None
    return PresentRelease(application, [one for of_member in found for one in of_member])


def _members(context: Context, cluster: str, application: str) -> list[ServiceView]:
    try:
        arns = context.ecs.service_arns(cluster)
    except RemoteError as error:
        if error.code == "ClusterNotFoundException":  # This update may be about to create it.
            return []
        raise
    services = context.ecs.services(cluster, sorted(arns))
    return [one for one in services if one.is_active and one.application == application]


def _running(context: Context, service: ServiceView) -> Iterator[_Running]:
    live, managed = live_of(context.ecs, service), find_managed(context, service)
    owners, kept = managed.owners if managed else {}, kept_containers(live)
    for name in pipeline_containers(owners):
        if name in kept and image_if_valid(kept[name]):
            # With no task and no record, the tag says what the member would pull.
            digest = live.digest(name) or context.digest(kept[name])
            yield _Running(
                service.id.name, kept[name], owners[name], digest, _is_changing(live, name, digest)
            )


def _is_changing(live: Live, name: str, digest: str) -> bool:
    coming = live.coming
    if coming is None or name not in coming.released:
        return False
    return coming.released[name]["image"] != live.released[name]["image"] and coming.digest(name) != digest
