"""What a scan keeps of many services and of the repositories that hold their images."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import EcrRepository, Reference
from steady_ecs.model.lifecycle_policy import Policy, Rule
from steady_ecs.model.needs import Dependency

Location = EcrRepository | tuple[str, str]


@dataclass(frozen=True)
class Depth:
    """How far into each service's past a scan looks."""

    history: bool = False
    """Whether to find the release that `rollback` would choose."""
    earlier_images: bool = False
    """Whether to add the release before the present one, and for each container the last with another image."""
    keep: int = 0
    """How many of the newest revisions and releases count as needed. Families are listed if any do."""


class Role(StrEnum):
    """Why a service needs an image."""

    RUNNING = "running"
    """A deployment has tasks on it, or is starting them."""
    ROLLBACK = "rollback"
    RECENT = "recent"
    """One of the newest revisions or releases, which is neither of the others."""


@dataclass(frozen=True, slots=True)
class Use:
    """One container of one deployment or revision."""

    role: Role
    revision: str
    container: str
    image: Reference
    tag: str | None = None
    """The tag that the image came from, also when only a label says so."""
    floats: bool = False
    digests: frozenset[str] = frozenset()
    """Empty if unknown, several if its tasks disagree."""
    credentials: str | None = None
    """The secret in its `repositoryCredentials`."""

    @property
    def follows_tag(self) -> bool:
        """Whether the next task pulls by tag, not by a digest that ECS holds it to."""
        return self.floats or not self.digests

    @property
    def shown(self) -> str:
        """The image as a report names it. A private ECR host would be the longest part, and say least."""
        name = self.image.repository if self.image.ecr else self.image.name
        return f"{name}:{self.tag}" if self.tag else name


@dataclass(frozen=True, slots=True)
class Unfinished:
    """A deployment that has not completed."""

    revision: str
    failed: bool
    since: datetime
    planned_wait: float
    """The seconds that its strategy waits on purpose."""
    running: int
    desired: int
    last_event: str
    """What ECS last said about it."""


@dataclass(frozen=True, slots=True)
class ScannedService:
    id: ServiceId
    revision: str | None
    desired: int
    uses: tuple[Use, ...] = ()
    revisions: frozenset[str] = frozenset()
    """The ARNs of all that it runs, can roll back to, or keeps as recent."""
    controller: str = "ECS"
    is_inactive: bool = False
    """Whether its revision was deregistered."""
    lacks: str | None = None
    """The safeguard that it could have and has not: "breaker" or "rollback"."""
    unfinished: Unfinished | None = None
    malformed: tuple[str, ...] = ()
    """The running containers whose image is no reference at all."""
    dependencies: tuple[Dependency, ...] = ()

    def using(self, *roles: Role) -> list[Use]:
        return [use for use in self.uses if use.role in roles]


@dataclass(frozen=True, slots=True)
class ImageView:
    """An image in a repository."""

    tags: tuple[str, ...] = ()
    pushed_at: datetime | None = None
    archived: bool = False
    due: Rule | None = None
    """The rule that removes it when ECR next applies the policy."""


@dataclass(frozen=True)
class RepositoryView:
    """Of one repository, only the images that a service needs or that have a keep-tag."""

    images: Mapping[str, ImageView] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    """The digest of each tag that a service names."""
    parents: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The indexes that list an image."""
    policy: Policy = field(default_factory=Policy)
    movable: frozenset[str] = frozenset()
    exists: bool = True

    def needed_by(self, use: Use) -> frozenset[str]:
        """The digests that new tasks pull. Empty if that is a tag which is gone."""
        if not use.follows_tag:
            return use.digests
        return frozenset({self.tags[use.tag]} if use.tag and use.tag in self.tags else ())

    def lineage(self, digest: str) -> frozenset[str]:
        """The image and the indexes that list it. It lasts as long as any of them does."""
        return self.parents.get(digest, frozenset()) | {digest}


@dataclass(frozen=True)
class Gap:
    """Something that could not be read."""

    subject: str
    problem: str
    service: ServiceId | None = None
    is_essential: bool = True
    """Whether it is in ECS or ECR. Other registries and dependencies do not make a scan incomplete."""
    fix: str = "Grant the access, or try again."


@dataclass(frozen=True)
class Fleet:
    services: Sequence[ScannedService] = ()
    loose: Sequence[Use] = ()
    """What is needed apart from any active service, such as by one-off tasks and schedules."""
    repositories: Mapping[Location, RepositoryView] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()
    clusters: Sequence[tuple[str, str, str]] = ()
    """Account, region and name."""
    revisions: Mapping[tuple[str, str, str], Sequence[str]] = field(default_factory=dict)
    """By account, region and family, if they were asked for: the active ones, newest first."""
    replaced_templates: Mapping[ServiceId, Sequence[str]] = field(default_factory=dict)
    """Read with `revisions`: those that are still active, though their service has a newer one. Newest first."""
    leftovers: Mapping[str, ServiceId] = field(default_factory=dict)
    """By ARN, if they were asked for: the active revisions that steady-ecs made for a service that is deleted."""
    lost: frozenset[Dependency] = frozenset()
    """The dependencies that no longer exist, if they were looked up."""
    unread_schedules: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By account and region: why its rules, schedules or state machines could not be read."""

    def uses(self) -> Iterator[Use]:
        for service in self.services:
            yield from service.uses
        yield from self.loose


def short_digest(digest: str) -> str:
    return digest[: digest.find(":") + 13]
