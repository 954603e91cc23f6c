"""Marks the revision that starts a service for the first time, until its tasks have served.

That revision is deployed with no tasks, and ECS records it as successful before anything has run. Without the mark,
a run that is killed or does not wait would leave a crashing image that passes for a good release. The
rollout that sees the tasks serve removes it. Where none does, ECS's events show when they have served.
"""

from __future__ import annotations

import hashlib
import json

from steady_ecs.frozen import frozen
from steady_ecs.model.names import FIRST_START_TAG
from steady_ecs.model.revision import Definition, Revision, containers_of, variables_of


@frozen
class FirstStart:
    count: int
    """How many tasks to start."""
    from_code: bool
    """No pipeline has chosen its images, so an edit of the code's images still counts."""

    def tags(self, definition: Definition) -> dict[str, str]:
        source = "code" if self.from_code else "release"
        return {FIRST_START_TAG: f"{self.count}:{source}:{_fingerprint(definition)}"}

    @classmethod
    def of(cls, revision: Revision) -> FirstStart | None:
        """None also if another tool has only copied the tag to a release of its own."""
        match revision.tags.get(FIRST_START_TAG, "").split(":"):
            case [count, source, mark] if count.isdecimal() and mark == _fingerprint(revision.definition):
                return cls(int(count), source == "code")
        return None


def _fingerprint(definition: Definition) -> str:
    content = {
        name: [found["image"], variables_of(found)] for name, found in containers_of(definition).items()
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
