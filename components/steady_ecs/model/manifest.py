"""What an image's manifest and configuration say about it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.model.image_ref import is_digest

INDEX_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
# Ask for fewer, and a registry may silently answer with one child of a multi-platform image.
MEDIA_TYPES = (
    *INDEX_TYPES,
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


@frozen
class ImageFacts:
    digest: str
    children: frozenset[str] = frozenset()
    """The manifests that a multi-platform image lists. ECS may report one of them as what a task runs."""
    platforms: frozenset[str] | None = None
    """Such as "linux/amd64", without the variant. None when they could not be read."""


@frozen
class Manifest:
    digest: str
    content: bytes
    media_type: str | None = None

    @property
    def config_digest(self) -> str | None:
        config = json_object(self.content).get("config")
        digest = config.get("digest") if isinstance(config, Mapping) else None
        return digest if is_digest(digest) else None

    def facts(self, config: bytes | None = None) -> ImageFacts:
        """An index names its platforms; a single image names its own in the `config` blob."""
        listed = json_object(self.content).get("manifests")
        if not isinstance(listed, list):
            platform = _platform(json_object(config or b""))
            return ImageFacts(self.digest, platforms=frozenset({platform}) if platform else None)
        entries = [entry for entry in listed if isinstance(entry, Mapping) and not _is_attestation(entry)]
        children = frozenset(entry["digest"] for entry in entries if is_digest(entry.get("digest")))
        platforms = [_platform(entry.get("platform")) for entry in entries]
        # A child that names no platform could be for any of them.
        known = frozenset(filter(None, platforms)) if platforms and all(platforms) else None
        return ImageFacts(self.digest, children, known)


def digest_of(content: bytes, *, like: str = "sha256:") -> str:
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def json_object(content: bytes | str) -> Mapping[str, Any]:
    """Someone else's JSON object; empty if it is anything else."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _platform(description: object) -> str | None:
    if not isinstance(description, Mapping):
        return None
    system, architecture = description.get("os"), description.get("architecture")
    return f"{system}/{architecture}" if system and architecture else None


def _is_attestation(entry: Mapping[str, Any]) -> bool:
    annotations = entry.get("annotations")
    kind = annotations.get("vnd.docker.reference.type") if isinstance(annotations, Mapping) else None
    platform = _platform(entry.get("platform"))
    is_artifact = platform is None and "artifactType" in entry
    return kind == "attestation-manifest" or platform == "unknown/unknown" or is_artifact
