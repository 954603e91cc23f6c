"""Which earlier container a renamed one was."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from steady_ecs.model.image_ref import Reference
from steady_ecs.model.revision import Container, image_if_valid


def namesakes(image: Reference | None, earlier: Mapping[str, Container], names: Collection[str]) -> list[str]:
    """The `earlier` containers that a new one on `image` may have been: those of its repository, whose name is gone.

    `names` are today's. Containers that ran the same image count once, so more than one means that it is unclear.
    """
    by_image = {
        found["image"]: name
        for name, found in sorted(earlier.items(), reverse=True)
        if name not in names and image and (theirs := image_if_valid(found)) and theirs.same_repository(image)
    }
    return sorted(by_image.values())


def earlier_names(containers: Mapping[str, Container], earlier: Mapping[str, Container]) -> dict[str, str]:
    """For each of `containers` that was among the `earlier` ones, the name that it had there."""
    names = {}
    for name, container in containers.items():
        found = [name] if name in earlier else namesakes(image_if_valid(container), earlier, containers)
        if len(found) == 1:
            names[name] = found[0]
    return names


def followed(containers: Mapping[str, Container], earlier: Mapping[str, Container]) -> dict[str, Container]:
    """The `earlier` containers, under the names that they have among `containers`."""
    return {name: earlier[old] | {"name": name} for name, old in earlier_names(containers, earlier).items()}
