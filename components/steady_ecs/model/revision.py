"""Task definition revisions, and the labels that we keep on their containers."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import field
from datetime import datetime
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import family_of, short_name
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.names import (
    DIGEST_LABEL,
    IMAGE_LABEL,
    IMAGE_VARIABLE,
    OWNERSHIP_LABEL,
    PLACEHOLDER_LABEL,
    TAG_PREFIX,
    TEMPLATE_SUFFIX,
)

Definition = dict[str, Any]
"""The arguments of RegisterTaskDefinition, without `tags`."""
Container = dict[str, Any]


@frozen
class Revision:
    arn: str
    definition: Definition
    tags: Mapping[str, str] = field(default_factory=dict)
    active: bool = True
    registered_by: str | None = None
    registered_at: datetime | None = None
    is_deleted: bool = False
    """ECS has deleted it, so only its containers' names and images are known."""

    @property
    def name(self) -> str:
        return short_name(self.arn)

    @property
    def family(self) -> str:
        return family_of(self.arn)

    @property
    def number(self) -> int:
        return int(self.arn.rpartition(":")[2])

    @property
    def containers(self) -> dict[str, Container]:
        return containers_of(self.definition)

    @property
    def is_template(self) -> bool:
        return self.family.endswith(TEMPLATE_SUFFIX) and any(
            OWNERSHIP_LABEL in labels_of(container) for container in self.containers.values()
        )

    @property
    def is_release(self) -> bool:
        """Whether this revision is meant to run tasks."""
        return not self.is_template and not has_placeholder(self.definition)

    @property
    def released(self) -> dict[str, Container]:
        """The containers whose image someone has chosen to run."""
        if self.is_template:
            return {}
        return {name: found for name, found in self.containers.items() if not is_placeholder(found)}

    @property
    def user_tags(self) -> dict[str, str]:
        """The tags to carry to the next revision."""
        return users_own(self.tags)

    def copy(self) -> Definition:
        return copy.deepcopy(self.definition)


def containers_of(definition: Definition) -> dict[str, Container]:
    return {container["name"]: container for container in definition.get("containerDefinitions", [])}


def labels_of(container: Container) -> dict[str, str]:
    return dict(container.get("dockerLabels") or {})


def variables_of(container: Container) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in container.get("environment") or [] if entry}


def set_variables(container: Container, variables: Mapping[str, str]) -> None:
    container["environment"] = [{"name": name, "value": value} for name, value in sorted(variables.items())]


def image_of(container: Container) -> Reference:
    return parse_reference(container.get("image"), path=f"container {container['name']!r}")


def image_if_valid(container: Container) -> Reference | None:
    """ECS registers any text as an image, so other people's revisions can hold a malformed one."""
    try:
        return image_of(container)
    except InputError:
        return None


def credentials_of(container: Container) -> str | None:
    """The secret that holds the login for the container's registry."""
    secret: str | None = (container.get("repositoryCredentials") or {}).get("credentialsParameter")
    return secret


def secrets_of(container: Container) -> list[dict[str, str]]:
    """The container's secrets and those of its log driver, each with a `name` and a `valueFrom`."""
    log = container.get("logConfiguration") or {}
    return [*(container.get("secrets") or []), *(log.get("secretOptions") or [])]


def floats(container: Container) -> bool:
    """Whether each new task pulls whatever the tag names then."""
    return container.get("versionConsistency") == "disabled" and "@" not in container["image"]


def tag_of(container: Container) -> str | None:
    """The `repo:tag` that the container's image came from, if that is known."""
    image = image_if_valid(container)
    if image is None:
        return None
    if image.tagged:
        return image.tagged
    labels = labels_of(container)
    return labels.get(IMAGE_LABEL) if labels.get(DIGEST_LABEL) == image.digest else None


def tagged_image(container: Container) -> Reference | None:
    """`tag_of`, parsed. Its label can hold any text."""
    return image_if_valid({"name": container["name"], "image": tag_of(container)})


def short_image(container: Container, *, with_digest: bool = False) -> str:
    """The image as a report names it: `repository:tag`, or with the start of its digest if it has no tag."""
    name, _, digest = container["image"].partition("@")
    source = tagged_image(container)
    tagged = source.tagged if source else None
    name = short_name(tagged or name)
    return f"{name}@{digest[:19]}" if digest and (with_digest or not tagged) else name


def set_image(container: Container, image: str, *, tagged: str | None = None) -> None:
    """Set the image, and with it the label and the variable that show its tag."""
    reference = parse_reference(image)
    visible = tagged or reference.tagged or image
    labels = labels_of(container) | {IMAGE_LABEL: visible}
    labels.pop(DIGEST_LABEL, None)
    labels.pop(PLACEHOLDER_LABEL, None)
    if reference.digest:
        labels[DIGEST_LABEL] = reference.digest
    container.update(image=image, dockerLabels=labels)
    set_variables(container, variables_of(container) | {IMAGE_VARIABLE: visible})


def pin(container: Container, digest: str) -> None:
    """Hold the container to `digest`, keeping its tag visible."""
    set_image(container, image_of(container).pinned(digest), tagged=tag_of(container))


def is_placeholder(container: Container) -> bool:
    return labels_of(container).get(PLACEHOLDER_LABEL, object()) == container.get("image")


def has_placeholder(definition: Definition) -> bool:
    return any(map(is_placeholder, containers_of(definition).values()))


def mark_placeholder(container: Container) -> None:
    container["dockerLabels"] = labels_of(container) | {PLACEHOLDER_LABEL: container["image"]}


def has_another_tools_image(revision: Revision) -> bool:
    """Whether a tool has changed an image, and copied our labels as they were."""
    labelled = ((labels_of(one).get(DIGEST_LABEL), one["image"]) for one in revision.containers.values())
    return any(digest and not image.endswith(f"@{digest}") for digest, image in labelled)


def users_own(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that are neither ours nor AWS's."""
    return {key: value for key, value in tags.items() if not key.lower().startswith((TAG_PREFIX, "aws:"))}
