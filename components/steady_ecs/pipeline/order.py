"""Keeps a deploy from silently replacing a newer build, or undoing somebody's rollback."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from steady_ecs.aws.ecr import Ecr
from steady_ecs.errors import AccessDeniedError, SteadyEcsError, SupersededError
from steady_ecs.frozen import frozen
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.revision import image_if_valid, short_image
from steady_ecs.release.value import sequence_of
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import member_of
from steady_ecs.rollout.live import Live


@frozen
class NewerBuildGuard:
    context: Context
    first: Live
    """The service as the deploy began."""
    sequence: int | None
    references: Mapping[str, Reference]
    digests: Mapping[str, str]

    def check(self, live: Live) -> list[str]:
        """Raises SupersededError if the deploy must give way to `live`. Returns notes on what it replaces in doubt."""
        release = live.revision
        if release is None or not release.is_release:
            return []
        self._give_way_to_a_rollback(live)
        ours, theirs = self.sequence, sequence_of(release.tags)
        if ours is not None and theirs is not None and ours < theirs:
            raise SupersededError(
                f"{release.name} has sequence {theirs}, and this build has {ours}, so it was left alone",
                "Nothing is needed. To deploy the older build on purpose, leave --sequence out.",
            )
        is_ordered = ours is not None and theirs is not None
        # Another tool's release has the sequence of the revision that it copied, which says nothing of its age.
        if is_ordered and theirs != sequence_of(self.first.revision.tags if self.first.revision else {}):
            return []
        return [note for name in self.digests for note in self._by_push_time(live, name, is_ordered)]

    def _give_way_to_a_rollback(self, live: Live) -> None:
        """Raises if a rollback began after this deploy did. Whoever ran it did not know of our release."""
        known = {self.first.deployment_id, self.first.heading.deployment_id}
        if live.heading.deployment_id in known:
            return
        member = member_of(self.context.ecs, live)
        since = [one for one in (member.coming, member.present) if one]
        with suppress(AccessDeniedError):
            for (
                past
            ) in member.history:  # A restart or a change of configuration may have followed the rollback.
                if past.id in known or (release := member.release_of(past)) != member.present:
                    break
                since.append(release)
        seen = {one.revision.arn for one in (self.first, self.first.coming) if one and one.revision}
        for release in since:
            if release.is_by_rollback_command and release.revision.arn not in seen:
                raise SupersededError(
                    f"it was rolled back meanwhile, from {release.rolled_back_from} to {release.revision.name}, "
                    "so it was left alone",
                    "Find out why it was rolled back. To deploy this all the same, run this again.",
                )

    def _by_push_time(self, live: Live, name: str, is_ordered: bool) -> list[str]:
        ours, theirs = self.digests[name], live.digest(name)
        is_meanwhile = theirs not in self.first.running(name)
        if theirs in (None, ours) or (is_ordered and not is_meanwhile):
            return []
        image = short_image(live.released[name])
        their_push, our_push = self._push_times(
            [(image_if_valid(live.released[name]), theirs), (self.references[name], ours)]
        )
        if their_push is None or our_push is None:
            unknown = f"it replaces {image}, which was released meanwhile. Which was pushed later is unknown"
            return [unknown] if is_meanwhile else []
        if their_push <= our_push:
            return []
        if not is_meanwhile:
            return [f"it replaces {image}, which was pushed later than this image"]
        assert live.revision is not None
        raise SupersededError(
            f"{image}, which was pushed later, was released meanwhile as {live.revision.name}, so it was left alone",
            "Nothing is needed. To deploy the older image on purpose, run this again.",
        )

    def _push_times(self, images: Sequence[tuple[Reference | None, str | None]]) -> list[datetime | None]:
        """When each image and digest was pushed. Only private ECR tells, so it is None for other registries."""
        wanted = [(image.ecr if image else None, digest) for image, digest in images]
        times: dict[object, datetime] = {}
        for repository in {repository for repository, _ in wanted if repository}:
            digests = [digest for where, digest in wanted if digest and where == repository]
            with suppress(SteadyEcsError):
                described = Ecr(self.context.aws, repository).describe(digests)
                times |= {(repository, one.digest): one.pushed_at for one in described}
        return [times.get(key) for key in wanted]
