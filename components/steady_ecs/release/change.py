"""What one deploy sets, so that a failure can take back just that, and nothing that others have set since."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from steady_ecs.frozen import frozen
from steady_ecs.model.revision import variables_of
from steady_ecs.release.member import Member
from steady_ecs.release.value import Release

Variables = Mapping[str, Mapping[str, str | None]]
"""By container. None stands for a variable that is not set."""


@frozen
class Change:
    digests: Mapping[str, str]
    variables: Variables

    def is_in(self, release: Release) -> bool:
        has_images = all(release.digest(name) == digest for name, digest in self.digests.items())
        return has_images and self.variables_in(release) == self.variables

    def variables_in(self, release: Release) -> Variables:
        """What the release had in each variable that this change sets."""
        containers = release.revision.containers
        return {
            name: {key: variables_of(containers.get(name, {})).get(key) for key in keys}
            for name, keys in self.variables.items()
        }

    def with_images_of(self, earlier: Release, present: Release) -> Release:
        """`present`, but with `earlier`'s image in each container whose image this change sets."""
        images = {name: earlier.images[name] for name in self.digests if name in earlier.images}
        return replace(present, images={**present.images, **images}, revision=earlier.revision)

    def release_before(self, member: Member, joint: str | None) -> Release | None:
        """What the service ran before an earlier run made this change. `joint` is its id if it was for several.

        None if the change came by a rollback, or to this service alone: then it is not this deploy's to undo.
        """
        arrived = member.present
        for release in member.releases():
            if not self.is_in(release):
                return release if arrived.rolled_back_from is None and joint in (None, arrived.id) else None
            arrived = release
        return None
