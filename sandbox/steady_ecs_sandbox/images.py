"""Images: real manifests and config blobs, and how a container made from each behaves."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

from steady_ecs_sandbox.protocol import Json

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
BEHAVIOURS = ("healthy", "crash", "unhealthy", "oom", "slow", "errors")
REPOSITORY_NAME = re.compile(r"[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)*")
TAG = re.compile(r"\w[\w.-]{0,299}", re.ASCII)


class ImageOptions(TypedDict, total=False):
    exit_code: int
    logs: Sequence[str]
    pull_seconds: float
    start_seconds: float
    run_seconds: float
    stop_seconds: float
    error_percent: float


@dataclass(frozen=True)
class Behaviour:
    name: str = "healthy"
    exit_code: int = 0
    logs: Sequence[str] = ("Started",)
    pull_seconds: float = 0
    start_seconds: float = 0
    """How long after it starts the container passes health checks."""
    run_seconds: float | None = None
    """How long a container that ends by itself runs. Given this, a crashing one passes checks until then."""
    stop_seconds: float = 0
    """How long it takes to exit on SIGTERM. ECS kills it at its `stopTimeout`."""
    error_percent: float = 0
    """The share of requests that it answers with 500."""

    @staticmethod
    def named(name: str, **options: Unpack[ImageOptions]) -> Behaviour:
        defaults: dict[str, Json] = {
            "healthy": {},
            "crash": {"exit_code": 1, "logs": ("Starting", "Fatal: the application could not start")},
            "unhealthy": {"start_seconds": float("inf")},
            "oom": {"exit_code": 137},
            "slow": {"pull_seconds": 180, "start_seconds": 45},
            "errors": {"error_percent": 100},
        }
        if name not in defaults:
            raise ValueError(f"unknown behaviour {name!r}: use one of {', '.join(BEHAVIOURS)}")
        return Behaviour(name, **{**defaults[name], **options})

    @property
    def exits(self) -> bool:
        return self.name in ("crash", "oom")


class Reference(NamedTuple):
    repository: str
    """With its host, if it has one."""
    tag: str | None
    digest: str | None

    @staticmethod
    def parse(text: str) -> Reference:
        name, _, digest = text.partition("@")
        repository, colon, tag = name.rpartition(":")
        if not colon or "/" in tag:
            return Reference(name, None if digest else "latest", digest or None)
        return Reference(repository, tag, digest or None)


@dataclass(frozen=True)
class PushedImage:
    repository: str
    """With its host."""
    tag: str
    digest: str
    children: tuple[str, ...] = ()
    """For an index, the digest of each platform's image."""

    @property
    def reference(self) -> str:
        return f"{self.repository}:{self.tag}"

    @property
    def pinned(self) -> str:
        return f"{self.repository}@{self.digest}"


@dataclass(frozen=True)
class Manifest:
    text: str
    media_type: str

    @property
    def digest(self) -> str:
        return digest_of(self.text.encode())

    @property
    def children(self) -> list[str]:
        return [child["digest"] for child in json.loads(self.text).get("manifests", [])]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def name_and_tag(text: str) -> tuple[str, str]:
    name, tag, digest = Reference.parse(text)
    if digest or not tag or not TAG.fullmatch(tag) or not REPOSITORY_NAME.fullmatch(name):
        raise ValueError(f"{text!r} is not REPOSITORY:TAG with a lower-case repository, such as app:v1")
    return name, tag


class Images:
    """Content by digest, so that an image copied to another repository behaves the same."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.behaviours: dict[str, Behaviour] = {}
        self.architectures: dict[str, set[str]] = {}

    def build(self, behaviour: Behaviour, platforms: Sequence[str] | None) -> list[Manifest]:
        """The manifests of a new image, with the one to tag last."""
        if isinstance(platforms, str):
            raise ValueError(f"platforms is a list: write [{platforms!r}]")
        described = [_platform(name) for name in platforms or ["linux/amd64"]]
        manifests = [self._single(behaviour, platform) for platform in described]
        if len(manifests) > 1:
            children = [
                {**_descriptor(OCI_MANIFEST, manifest.text.encode()), "platform": platform}
                for manifest, platform in zip(manifests, described, strict=True)
            ]
            manifests.append(self._manifest(OCI_INDEX, {"manifests": children}, behaviour, described))
        return manifests

    def _single(self, behaviour: Behaviour, platform: Json) -> Manifest:
        layer = self._blob("layer.v1.tar", f"{behaviour.name} {len(self.blobs)}".encode())
        config = {**platform, "config": {}, "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
        body = {"config": self._blob("config.v1+json", json.dumps(config).encode()), "layers": [layer]}
        return self._manifest(OCI_MANIFEST, body, behaviour, [platform])

    def _blob(self, kind: str, content: bytes) -> Json:
        self.blobs[digest_of(content)] = content
        return _descriptor(f"application/vnd.oci.image.{kind}", content)

    def _manifest(self, media_type: str, body: Json, behaviour: Behaviour, platforms: list[Json]) -> Manifest:
        manifest = Manifest(
            json.dumps({"schemaVersion": 2, "mediaType": media_type, **body}, indent=2), media_type
        )
        self.behaviours[manifest.digest] = behaviour
        self.architectures[manifest.digest] = {platform["architecture"] for platform in platforms}
        return manifest


def _descriptor(media_type: str, content: bytes) -> Json:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def _platform(name: str) -> Json:
    parts = name.split("/") if "/" in name else ["linux", name]
    return dict(zip(("os", "architecture", "variant"), parts, strict=False))
