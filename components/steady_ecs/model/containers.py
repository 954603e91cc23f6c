"""Which containers run the application, as against sidecars."""

from __future__ import annotations

from collections.abc import Mapping

from steady_ecs.model.ownership import Ownership, pipeline_containers
from steady_ecs.model.revision import Container, image_if_valid


def main_containers(containers: Mapping[str, Container], owners: Mapping[str, Ownership] | None) -> list[str]:
    """All but the evident sidecars: the pipeline's containers, or else the only one with a port, or else all."""
    pipelines = [name for name in pipeline_containers(owners or {}) if name in containers]
    with_ports = [name for name, found in containers.items() if found.get("portMappings")]
    return pipelines or (with_ports if len(with_ports) == 1 else list(containers))


def main_repositories(
    containers: Mapping[str, Container], owners: Mapping[str, Ownership] | None
) -> set[object]:
    images = (image_if_valid(containers[name]) for name in main_containers(containers, owners))
    return {image.location for image in images if image}
