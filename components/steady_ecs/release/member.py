"""One service's releases: the present one, any that is on its way, and the earlier ones."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from steady_ecs.errors import AccessDeniedError, SteadyEcsError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.names import ROLLBACK_TAG
from steady_ecs.model.renames import earlier_names
from steady_ecs.model.revision import Revision, has_another_tools_image
from steady_ecs.release.value import Owners, Release


@frozen
class PastDeployment:
    """One that completed, and was not seen to fail afterwards."""

    revision: Revision
    id: str
    finished_at: datetime
    digests: Mapping[str, str]
    """By container. One that ran under a tag is missing if ECS recorded no digest for it."""

    @property
    def rolled_back_from(self) -> str | None:
        return self.revision.tags.get(ROLLBACK_TAG)


class History:
    """Past deployments, newest first. Each costs a call, so it is read when it is first reached, and only once."""

    def __init__(self, read: Callable[[], Iterable[PastDeployment]]) -> None:
        self._read = read
        self._unread: Iterator[PastDeployment] | None = None
        self._known: list[PastDeployment] = []
        self._reading = threading.Lock()

    def __iter__(self) -> Iterator[PastDeployment]:
        for index in itertools.count():
            with self._reading:  # A service can be in several sets, which `prune` goes through at once.
                self._unread = self._unread or iter(self._read())
                if index == len(self._known):
                    self._known += itertools.islice(self._unread, 1)
            if index == len(self._known):
                return
            yield self._known[index]


@dataclass(frozen=True, eq=False)
class Member:
    """A service, as the rules about releases see it. It need not be in an application."""

    service: ServiceId
    owners: Owners
    present: Release
    """What it last completed."""
    deployment: str | None
    history: Iterable[PastDeployment]
    since: datetime
    """When the deployment of `coming`, or else of `present`, began."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """What each container of `present` runs, also those whose image the code owns."""
    coming: Release | None = None
    """A release that is being deployed. One that takes a failure back does not count."""
    is_proven: bool = True
    """False while `present` is a placeholder, or the first revision and no task has served it yet."""
    is_deploying: bool = False
    is_paused: bool = False
    is_stranded: bool = False
    """ECS is on another deployment than that of `present`: one that is under way, or that failed and stayed."""
    can_stop_first_start: bool = False
    has_tasks: bool = True
    has_history: bool = True
    """ECS keeps none for other deployment controllers."""
    left: Callable[[str], Revision | None] = lambda _name: None
    """Reads the revision that a rollback took out of service."""
    is_tagged_now: Callable[[Release, str, str], bool] = lambda _release, _container, _tag: False
    """Asks the registry whether a tag names a container's image in `present` or `coming`. Raises if that fails."""
    failed_deploy: Callable[[], str | None] = lambda: None
    """What became of the last try to replace `present`, if that was a deploy and it failed."""

    @property
    def heading(self) -> Release:
        """What it will run once any deployment of a release has completed."""
        return self.coming or self.present

    @property
    def present_id(self) -> str | None:
        """The id of `present`, unless another tool has only copied it. It takes the history to tell."""
        recorded = next(self.releases(), None)
        return recorded.id if recorded and recorded == self.present else self.present.id

    def is_also_tagged(self, tag: str) -> bool:
        """Whether the tag names an image of `present`, as it does after a build that changed nothing."""
        for container in self.present.images:
            with suppress(SteadyEcsError):
                if self.is_tagged_now(self.present, container, tag):
                    return True
        return False

    @property
    def has_pipeline(self) -> bool:
        return self.owners is None or any(owner.involves_pipeline for owner in self.owners.values())

    @property
    def is_changing_release(self) -> bool:
        """False for a deployment that keeps the release, such as a restart or a change of configuration."""
        return self.is_deploying and self.coming != self.present

    @property
    def is_going_back(self) -> bool:
        """Whether `coming` is from an earlier run of `rollback` that did not wait."""
        coming = self.coming
        if coming is None or coming.rolled_back_from is None:
            return False
        if coming.rolled_back_from != self.present.revision.name:
            # A rollback that stops a release which never completed deploys the present release again. So does a
            # revision that has only copied the present one's tags, but that one has the same mark.
            return coming == self.present and coming.rolled_back_from != self.present.rolled_back_from
        # Other tools copy a rollback's tags to their own release, which the service has never run. A member of a
        # joint rollback may never have run its target either.
        with suppress(AccessDeniedError):
            return coming.id is not None or coming in (one.resolved_by([coming]) for one in self.releases())
        return True

    def release_of(self, past: PastDeployment) -> Release:
        """For today's containers, so that any two of a service's releases can be compared."""
        names = earlier_names(self.present.revision.containers, past.revision.containers)
        digests = {name: past.digests[old] for name, old in names.items() if old in past.digests}
        if past.id == self.deployment:  # ECS may not have recorded what its tasks report.
            reported = {name: image.digest for name, image in self.present.images.items() if image.digest}
            digests = reported | digests
        release = Release.of(past.revision, digests, self.owners, names)
        return (replace(release, values={}) if past.revision.is_deleted else release).over(self.present)

    def releases(self) -> Iterator[Release]:
        return map(self.release_of, self.history)

    def rollback_targets(self) -> Iterator[PastDeployment]:
        """Where `rollback` goes, then where the next `rollback` would go, and so on.

        A target is the newest release that differs from the present one, and that no rollback has left or jumped over.
        """
        if not self.has_pipeline:
            return
        ruled_out: list[Release] = []
        rollbacks: list[Release] = []
        left: set[str] = set()  # The revisions that rollbacks took out of service.
        left_by_copy: set[str] = set()  # Those that another tool's revision names, in a tag that it copied.
        # A rollback returned to this release, so it jumped over all others until this one comes up again.
        returned_to: Release | None = None
        last_resort: PastDeployment | None = None
        has_target = False
        for index, past in enumerate(self.history):
            # A rollback to a tag of unknown digest has pinned it, and is still that release.
            release = self.release_of(past).resolved_by(rollbacks)
            is_present = past.id == self.deployment
            ruled_out = ruled_out or [release if is_present else self.present]
            is_jumped_over = returned_to is not None and release != returned_to
            if release not in ruled_out:
                ruled_out.append(release)
                if not (is_jumped_over or is_present or past.revision.name in left):
                    has_target = True
                    yield past
                elif past.revision.name in left_by_copy:
                    last_resort = last_resort or past
            if is_jumped_over:
                continue
            returned_to = None
            if past.rolled_back_from:
                left.add(past.rolled_back_from)
                if has_another_tools_image(past.revision):
                    left_by_copy.add(past.rolled_back_from)
                rollbacks.append(release)
                # Other tools copy a rollback's tags to their own release, which then has no earlier twin.
                earlier = itertools.islice(self.releases(), index + 1, None)
                if release in (one.resolved_by(rollbacks) for one in earlier):
                    returned_to = release
        # A hotfix that overtook a rollback has copied its mark. The release before it is then better than none.
        if last_resort and not has_target:
            yield last_resort

    def after_rollback(self, target: Release, at: datetime, tags: Mapping[str, str]) -> Member:
        """As it would be once `rollback` had taken it to `target`, in a revision with `tags`."""
        present = self.present.revision
        revision = Revision(
            f"{present.arn}+", target.on(present, self.owners), {**tags, ROLLBACK_TAG: present.name}
        )
        newest = PastDeployment(revision, revision.arn, at, {})
        history = History(lambda: itertools.chain([newest], self.history))
        return Member(self.service, self.owners, replace(target, revision=revision), newest.id, history, at)
