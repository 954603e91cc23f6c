"""What a pipeline chose for one service. Two releases are the same if they are equal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field, replace

from steady_ecs.frozen import frozen
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.names import FAILED_TAG, RELEASE_TAG, ROLLBACK_TAG, SEQUENCE_TAG
from steady_ecs.model.ownership import Ownership, take_pipeline_fields
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    floats,
    image_if_valid,
    set_image,
    set_variables,
    short_image,
    tagged_image,
    variables_of,
)

Owners = Mapping[str, Ownership] | None
"""By container. None is a service that Pulumi does not manage: the pipeline owns every image and nothing else."""


@frozen
class Image:
    reference: str
    """`repository@digest`. It is as it was written if the digest is unknown, or if the container floats."""
    tagged: Reference | None = field(default=None, compare=False)
    """The repository and tag that it came from."""
    floats: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, container: Container, digest: str | None = None) -> Image:
        """`digest` is what the container ran, for one that names its image by tag."""
        written = image_if_valid(container)
        digest = None if written is None or floats(container) else written.digest or digest
        reference = written.pinned(digest) if written and digest else container["image"]
        tagged = tagged_image(container)
        return cls(reference, tagged if tagged and tagged.tagged else None, floats(container))

    @property
    def parsed(self) -> Reference | None:
        return _parsed(self.reference)

    @property
    def digest(self) -> str | None:
        return self.parsed.digest if self.parsed else None

    @property
    def tag(self) -> str | None:
        """None also for `latest`, which tells no release from another."""
        return self.tagged.tag if self.tagged and self.tagged.tag != "latest" else None

    @property
    def is_unresolved(self) -> bool:
        """Whether it is a tag whose digest ECS has not recorded, as when no task has run it."""
        return self.digest is None and not self.floats

    def is_called(self, text: str) -> bool:
        as_tagged = (str(self.tagged), self.tagged.tag) if self.tagged else ()
        return text in (self.digest, self.short(), *as_tagged)

    def shares_repository(self, other: Image) -> bool:
        return bool(self.parsed and other.parsed and self.parsed.same_repository(other.parsed))

    def in_repository(self, name: str) -> Image:
        """The same digest and tag in another repository."""
        assert self.digest is not None
        tagged = _parsed(f"{name}:{self.tagged.tag}") if self.tagged and self.tagged.tag else None
        return Image(f"{name}@{self.digest}", tagged)

    @property
    def with_tag(self) -> str:
        """`repository:tag@digest`, as `deploy --image` takes it."""
        return f"{self.tagged.tagged}@{self.digest}" if self.tagged and self.digest else self.reference

    def short(self, *, with_digest: bool = False) -> str:
        return short_image({"name": "", "image": self.with_tag}, with_digest=with_digest)


@frozen
class Release:
    images: Mapping[str, Image]
    """By container, for those whose image the pipeline owns."""
    values: Mapping[str, Container]
    """By container: the variables and other fields that the pipeline owns, in ECS's form."""
    revision: Revision = field(compare=False, repr=False)
    """The one that it was read from."""
    filled_in: frozenset[str] = field(default=frozenset(), compare=False)
    """The containers that this release did not have. `over` has given them today's images."""

    @classmethod
    def of(
        cls,
        revision: Revision,
        digests: Mapping[str, str],
        owners: Owners,
        earlier_names: Mapping[str, str] | None = None,
    ) -> Release:
        """`earlier_names` has, for each of today's containers, what it is called in `revision`."""
        images, values, released = {}, {}, revision.released
        for name, old in (earlier_names or {name: name for name in released}).items():
            if old not in released:
                continue
            container, owner = released[old], owner_of(owners, name)
            if owner.image == "pipeline":
                images[name] = Image.of(container, digests.get(name))
            if owner.env or owner.fields:
                values[name] = _pipeline_values(container, owner)
        return cls(images, values, revision)

    @property
    def id(self) -> str | None:
        """Shared by the services that were released together."""
        return self.revision.tags.get(RELEASE_TAG)

    @property
    def sequence(self) -> int | None:
        return sequence_of(self.revision.tags)

    @property
    def rolled_back_from(self) -> str | None:
        """The name of the revision that it took out of service, if it came by going back."""
        return self.revision.tags.get(ROLLBACK_TAG)

    @property
    def is_by_rollback_command(self) -> bool:
        """Whether somebody chose to go back to it. False if a failed rollout did."""
        return self.rolled_back_from not in (None, self.revision.tags.get(FAILED_TAG))

    @property
    def tags(self) -> set[str]:
        return {image.tag for image in self.images.values() if image.tag}

    def digest(self, container: str) -> str | None:
        return self.images[container].digest if container in self.images else None

    def tag(self, container: str) -> str | None:
        return self.images[container].tag if container in self.images else None

    def variables(self, container: str) -> dict[str, str]:
        return variables_of(self.values.get(container, {}))

    def is_called(self, text: str) -> bool:
        """Whether `text` is its revision, or the tag, name or digest of one of its images."""
        return text in (self.revision.arn, self.revision.name) or bool(self.containers_called(text))

    def containers_called(self, text: str) -> set[str]:
        """The containers whose image has `text` as its tag, name or digest."""
        return {name for name in self.own_containers if self.images[name].is_called(text)}

    @property
    def own_containers(self) -> set[str]:
        """Those to which this release itself gave an image."""
        return self.images.keys() - self.filled_in

    def over(self, present: Release) -> Release:
        """For today's containers. One that this release did not have keeps what `present` gives it."""
        images = {name: self.images.get(name, image) for name, image in present.images.items()}
        values = {name: self.values.get(name, found) for name, found in present.values.items()}
        return replace(self, images=images, values=values, filled_in=frozenset(images) - self.own_containers)

    def with_variables(self, container: str, variables: Mapping[str, str]) -> Release:
        changed = dict(self.values[container])
        set_variables(changed, variables)
        return replace(self, values={**self.values, container: changed})

    def resolved_by(self, others: Iterable[Release]) -> Release:
        """Fills in each unknown digest from another service that ran the same repository and tag."""
        known = {
            image.tagged: image
            for other in others
            for image in other.images.values()
            if image.tagged and image.digest
        }
        images = {
            name: known.get(image.tagged, image) if image.tagged and image.is_unresolved else image
            for name, image in self.images.items()
        }
        return replace(self, images=images)

    def on(self, today: Revision, owners: Owners) -> Definition:
        """Today's configuration with this release."""
        definition = today.copy()
        for name, container in containers_of(definition).items():
            if name in self.values:
                take_pipeline_fields(container, self.values[name], _but_for_image(owner_of(owners, name)))
            if image := self.images.get(name):
                container["image"] = image.reference
                if image.parsed:
                    tagged = image.tagged.tagged if image.tagged else None
                    set_image(container, image.reference, tagged=tagged)
        return definition


def sequence_of(tags: Mapping[str, str]) -> int | None:
    """The `--sequence` in a revision's tags."""
    value = tags.get(SEQUENCE_TAG, "")
    return int(value) if value.isdecimal() else None


def has_new_image(
    wanted: Iterable[Container], ran: Mapping[str, Container], digests: Mapping[str, str]
) -> bool:
    """Whether a `wanted` container has an image that none of `ran` had, under any name. That needs a migration."""
    known = {found["image"] for found in ran.values()}
    known |= {Image.of(found, digests.get(name)).reference for name, found in ran.items()}
    return any(Image.of(found).reference not in known for found in wanted)


def owner_of(owners: Owners, container: str) -> Ownership:
    return Ownership("pipeline") if owners is None else owners.get(container, Ownership())


def _parsed(text: str) -> Reference | None:
    return image_if_valid({"name": "", "image": text})


def _but_for_image(owner: Ownership) -> Ownership:
    return replace(owner, image="follow")


def _pipeline_values(container: Container, owner: Ownership) -> Container:
    values: Container = {}
    take_pipeline_fields(values, container, _but_for_image(owner))
    values.get("secrets", []).sort(key=lambda secret: secret["name"])
    return values
