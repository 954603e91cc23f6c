"""The person and the commit behind a release. AWS itself knows only the role that a pipeline assumed."""

from __future__ import annotations

from collections.abc import Mapping

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import Arn
from steady_ecs.model.names import BY_TAG
from steady_ecs.model.tag_text import packed, unpacked

ACTOR_VARIABLE = "STEADY_ECS_ACTOR"
COMMIT_VARIABLE = "STEADY_ECS_COMMIT"
_LONGEST_COMMIT = 64


@frozen
class Author:
    actor: str = ""
    commit: str = ""

    @classmethod
    def of_environment(cls, variables: Mapping[str, str]) -> Author:
        commit = variables.get(COMMIT_VARIABLE, "").strip()
        return cls(variables.get(ACTOR_VARIABLE, "").strip(), commit[:_LONGEST_COMMIT])

    @classmethod
    def of_revision(cls, tags: Mapping[str, str]) -> Author:
        _, commit, actor = unpacked(tags.get(BY_TAG, ""), 3) or ("", "", "")
        return cls(actor, commit)

    def tags(self, built_on: int) -> dict[str, str]:
        """`built_on` is the number of the revision before, so that only a copy has the same tag as that one."""
        return {BY_TAG: packed(str(built_on), self.commit, self.actor)} if self.actor or self.commit else {}


def short_identity(by: str) -> str:
    """An actor as it is, or the role and session of an IAM identity's ARN."""
    arn = Arn.parse(by)
    return arn.resource.removeprefix("assumed-role/") if arn else by
