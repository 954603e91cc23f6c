"""What is wrong with a scanned fleet. The names of checks and severities are in users' scripts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from steady_ecs.fleet.model import Fleet, ImageView, RepositoryView, Role, ScannedService, Use, short_digest
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.keep_tags import PREFIX, is_keep_tag
from steady_ecs.model.lifecycle import threat, threat_to_kept
from steady_ecs.model.lifecycle_policy import Rule
from steady_ecs.text import plural

STUCK_AFTER = 30 * 60
_PUSH_AGAIN = "Push it again, or deploy another image."


class Severity(StrEnum):
    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The worst is 0."""
        return list(Severity).index(self)


class Check(StrEnum):
    IMAGE_GONE = "image-gone"
    LOG_GROUP_GONE = "log-group-gone"
    SECRET_GONE = "secret-gone"
    ROLE_GONE = "role-gone"
    TARGET_GROUP_GONE = "target-group-gone"
    IMAGE_EXPIRING = "image-expiring"
    UNREADABLE = "unreadable"
    STUCK_ROLLOUT = "stuck-rollout"
    MIXED_DIGESTS = "mixed-digests"
    ROLLBACK_GONE = "rollback-gone"
    TAG_GONE = "tag-gone"
    TAG_MOVED = "tag-moved"
    INACTIVE_REVISION = "inactive-revision"
    NO_BREAKER = "no-breaker"


class Command(str):
    """A fix that ends in a `steady-ecs` command, to which the audit's own options can be added."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    check: Check
    problem: str
    fix: str
    """A sentence, or a `Command`."""
    service: ServiceId | None = None
    container: str | None = None
    image: str | None = None
    digests: tuple[str, ...] = ()
    rule: int | None = None
    """The priority of the lifecycle rule."""


class _Danger(NamedTuple):
    """How a lifecycle rule can remove an image."""

    severity: Severity
    when: str
    """Completes "The image ... lifecycle rule 2"."""
    rule: Rule


def findings_of(fleet: Fleet, now: datetime) -> list[Finding]:
    """Worst first."""
    findings = [
        Finding(
            Severity.HIGH if gap.is_essential else Severity.MEDIUM,
            Check.UNREADABLE,
            gap.problem if gap.service else f"{gap.subject}: {gap.problem}",
            gap.fix,
            gap.service,
        )
        for gap in fleet.gaps
    ]
    for service in fleet.services:
        about = [*_about_service(service, now), *_about_images(service, fleet), *_about_lost(service, fleet)]
        findings += [replace(finding, service=service.id) for finding in about]
    checks = list(Check)
    return sorted(dict.fromkeys(findings), key=lambda one: (one.severity.rank, checks.index(one.check)))


def _about_service(service: ScannedService, now: datetime) -> Iterator[Finding]:
    if rollout := service.unfinished:
        seconds = (now - rollout.since).total_seconds()
        if rollout.failed or seconds > STUCK_AFTER + rollout.planned_wait:
            state = "failed and was not rolled back" if rollout.failed else f"has taken {_duration(seconds)}"
            yield Finding(
                Severity.HIGH,
                Check.STUCK_ROLLOUT,
                f"The rollout of {short_name(rollout.revision)} {state}, with {rollout.running} of "
                f"{plural(rollout.desired, 'task')} running. ECS says: {rollout.last_event or 'nothing'}",
                "Deploy a revision that works.",
            )
    for name in service.malformed:
        problem = "Its image is not a valid reference."
        yield Finding(Severity.CRITICAL, Check.IMAGE_GONE, problem, "Correct it, and deploy.", container=name)
    if service.is_inactive:
        yield Finding(
            Severity.MEDIUM,
            Check.INACTIVE_REVISION,
            f"{short_name(service.revision or '')} was deregistered.",
            "Deploy again, which registers a new revision.",
        )
    if service.lacks:
        problem = {
            "breaker": "It has no circuit breaker.",
            "rollback": "Its circuit breaker does not roll back.",
        }[service.lacks]
        yield Finding(Severity.LOW, Check.NO_BREAKER, problem, "Turn on the circuit breaker, with rollback.")


def _about_lost(service: ScannedService, fleet: Fleet) -> Iterator[Finding]:
    severity = Severity.CRITICAL if service.desired else Severity.HIGH
    for lost in filter(fleet.lost.__contains__, service.dependencies):
        problem = f"{lost.shown[0].upper()}{lost.shown[1:]} does not exist."
        fix = "Restore it or create it again, or deploy without it."
        yield Finding(severity, Check[f"{lost.kind.name}_GONE"], problem, fix, container=lost.container)


def _about_images(service: ScannedService, fleet: Fleet) -> Iterator[Finding]:
    running = {digest for use in service.using(Role.RUNNING) for digest in use.digests}
    for use in service.using(Role.RUNNING, Role.ROLLBACK):
        repository = fleet.repositories.get(use.image.location)
        if repository is None:  # The repository could not be read, which is a finding of its own.
            continue
        if use.role is Role.RUNNING:
            findings = [
                *_about_running(use, repository, is_idle=service.desired == 0),
                *_about_tag(use, repository),
            ]
        else:
            findings = list(_about_rollback(use, repository, running))
        yield from (replace(one, container=use.container, image=str(use.image)) for one in findings)


def _about_running(use: Use, repository: RepositoryView, *, is_idle: bool) -> Iterator[Finding]:
    worst = Severity.HIGH if is_idle else Severity.CRITICAL
    needed = repository.needed_by(use)
    if not needed:
        problem = f"{use.shown} does not exist."
        yield Finding(worst, Check.IMAGE_GONE, problem, _PUSH_AGAIN)
    for digest in sorted(needed):
        name, stored = f"{use.shown} at {short_digest(digest)}", repository.images.get(digest)
        if stored is None or stored.archived:
            problem = f"{name} {_how_it_went(stored, repository)}."
            yield Finding(
                worst, Check.IMAGE_GONE, problem, _fix_for_gone(use, repository, digest), digests=(digest,)
            )
        elif danger := _danger(use, repository, digest):
            severity = max(danger.severity, worst, key=lambda one: one.rank)
            yield _expiring(severity, name, danger, repository, digest)
    lineages = [repository.lineage(digest) for digest in use.digests]
    if lineages and not frozenset.intersection(*lineages):
        digests = tuple(sorted(use.digests))
        yield Finding(
            Severity.LOW if use.floats else Severity.HIGH,
            Check.MIXED_DIGESTS,
            f"Its tasks run {use.shown} at {' and '.join(map(short_digest, digests))}.",
            _redeploy(use),
            digests=digests,
        )


def _about_tag(use: Use, repository: RepositoryView) -> Iterator[Finding]:
    intact = [digest for digest in sorted(use.digests) if _can_be_pulled(repository, digest)]
    if use.tag is None or not intact:
        return
    is_pinned = use.image.digest is not None
    present = repository.tags.get(use.tag)
    if present is None and not is_pinned and not use.floats:
        problem = f"The tag {use.shown} no longer exists."
        yield Finding(Severity.MEDIUM, Check.TAG_GONE, problem, "Deploy an image that exists.")
    elif present and not any(present in repository.lineage(digest) for digest in use.digests):
        consequence = ""
        if not is_pinned:
            consequence = (
                f" The next {'task' if use.floats else 'deployment of any kind'} gets the new image."
            )
        yield Finding(
            Severity.LOW if is_pinned or use.floats else Severity.MEDIUM,
            Check.TAG_MOVED,
            f"{use.shown} has moved from {short_digest(intact[0])} to {short_digest(present)}.{consequence}",
            _redeploy(use),
            digests=(intact[0], present),
        )


def _about_rollback(use: Use, repository: RepositoryView, running: set[str]) -> Iterator[Finding]:
    for digest in sorted(use.digests - running):
        stored = repository.images.get(digest)
        name = f"{use.shown} at {short_digest(digest)}, which ran before,"
        if stored is None or stored.archived:
            problem = f"{name} {_how_it_went(stored, repository)}."
            fix = "`steady-ecs protect` keeps future rollback targets." if use.image.ecr else "Push it again."
            yield Finding(Severity.LOW, Check.ROLLBACK_GONE, problem, fix, digests=(digest,))
        elif (danger := _danger(use, repository, digest)) and danger.severity is not Severity.MEDIUM:
            yield _expiring(Severity.LOW, name, danger, repository, digest)


def _expiring(
    severity: Severity, name: str, danger: _Danger, repository: RepositoryView, digest: str
) -> Finding:
    problem, fix = f"{name} {danger.when} lifecycle {danger.rule}.", _fix_for_expiring(repository, digest)
    return Finding(severity, Check.IMAGE_EXPIRING, problem, fix, digests=(digest,), rule=danger.rule.priority)


def _can_be_pulled(repository: RepositoryView, digest: str) -> bool:
    return digest in repository.images and not repository.images[digest].archived


def _how_it_went(stored: ImageView | None, repository: RepositoryView) -> str:
    if stored:
        return "is archived"
    return "was deleted" if repository.exists else "was deleted with its repository"


def _danger(use: Use, repository: RepositoryView, digest: str) -> _Danger | None:
    """None if no lifecycle rule can remove the image. An image is as safe as the safest index that lists it."""
    dangers = []
    for member in sorted(repository.lineage(digest) & repository.images.keys()):
        danger = _own_danger(repository.images[member], repository, follows_tag=use.follows_tag)
        if danger is None:
            return None
        dangers.append(danger)
    return max(dangers, key=lambda danger: danger.severity.rank)


def _own_danger(image: ImageView, repository: RepositoryView, *, follows_tag: bool) -> _Danger | None:
    if image.due:
        return _Danger(Severity.CRITICAL, "is due for removal now, by", image.due)
    if rule := threat(repository.policy, image.tags):
        return _Danger(Severity.HIGH, "can be removed by", rule)
    if keep_tag := next(filter(is_keep_tag, image.tags), None):
        rule = threat_to_kept(repository.policy, keep_tag, image.tags)
    elif follows_tag:
        return None
    else:
        rule = threat(repository.policy, [tag for tag in image.tags if tag not in repository.movable])
    when = "can lose its tag to a push, and then be removed by"
    return _Danger(Severity.MEDIUM, when, rule) if rule else None


def _fix_for_expiring(repository: RepositoryView, digest: str) -> str:
    tags = repository.images[digest].tags
    if not threat_to_kept(repository.policy, f"{PREFIX}0", tags):
        return Command("steady-ecs protect")
    shield = "Put the shield first in the lifecycle policy (steady_ecs.with_shield)"
    return f"{shield}." if any(map(is_keep_tag, tags)) else Command(f"{shield}, then: steady-ecs protect")


def _fix_for_gone(use: Use, repository: RepositoryView, digest: str) -> str:
    if digest in repository.images:
        return "Restore it with `aws ecr update-image-storage-class`."
    can_move = _can_be_pulled(repository, repository.tags.get(use.tag or "", ""))
    return _redeploy(use) if can_move else _PUSH_AGAIN


def _redeploy(use: Use) -> str:
    return Command(f"steady-ecs redeploy {use.image.name}:{use.tag}")


def _duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 120:
        return plural(minutes, "minute")
    return plural(minutes // 60, "hour") if minutes < 48 * 60 else plural(minutes // (24 * 60), "day")
