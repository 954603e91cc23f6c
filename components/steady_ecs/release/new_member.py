"""What an application runs now, which a member that is added to it starts on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.ownership import Ownership, ownership_of, pipeline_containers
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    image_of,
    set_image,
    set_variables,
    variables_of,
)
from steady_ecs.release.member import Member
from steady_ecs.release.value import Image

OTHERWISE = "To start it on the code's image instead, add `application` only after its first `pulumi up`."


@frozen
class PresentRelease:
    application: str
    members: Sequence[Member]

    def image_for(self, declared: Reference) -> str | None:
        """`repository:tag@digest`. None if no member runs that repository. Refuses to choose between two."""
        found = [(member, member.present.images[name]) for member, name in self._containers_of(declared)]
        if len({image.digest for _, image in found}) > 1:
            versions = "; ".join(f"{_version(image)} on {member.service.name}" for member, image in found)
            raise RefusedError(
                f"A new member starts on the release of application {self.application}, but that is split: "
                f"{declared.repository} is {versions}. Deploy one release to all of them first. {OTHERWISE}"
            )
        changing = [
            member.service.name
            for member, name in self._containers_of(declared)
            if member.coming
            and member.coming.resolved_by([member.present]).digest(name) != member.present.digest(name)
        ]
        if changing:
            raise RefusedError(
                f"A new member starts on the release of application {self.application}, but another is on its "
                f"way to {', '.join(changing)}. Run this again when that has ended."
            )
        image = max((image for _, image in found), key=lambda one: one.tagged is not None, default=None)
        return image.in_repository(declared.name).with_tag if image else None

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
        for member, theirs in self._containers_of(declared) or self._containers_of(None):
            for variable, value in member.present.variables(theirs).items():
                if owner.pipeline_owns_variable(variable):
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

    def _containers_of(self, repository: Reference | None) -> list[tuple[Member, str]]:
        """The members' containers whose image the pipeline owns. With `repository`, only those that run it."""
        return [
            (member, name)
            for member in self.members
            for name, image in member.present.images.items()
            if image.parsed
            and image.digest
            and (repository is None or image.parsed.same_repository(repository))
        ]


def _version(image: Image) -> str:
    digest = (image.digest or "")[:19]
    return f"{image.tagged.tag} ({digest})" if image.tagged else digest
