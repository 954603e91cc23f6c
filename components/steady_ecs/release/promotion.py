"""What a service takes over from its twin in another environment. Both ways of promoting use this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Container, variables_of
from steady_ecs.release.member import Member
from steady_ecs.release.split import splits
from steady_ecs.release.value import Owners, owner_of


def check_sources(sources: Sequence[Member]) -> None:
    """Refuses unless these services have completed one release between them."""
    for source in sources:
        if not source.is_proven or source.is_stranded:
            state = "has a deployment that has not completed" if source.is_proven else "has no release"
            raise RefusedError(
                f"{source.service} {state}, so there is nothing proven to promote. Let it finish first."
            )
    if found := splits(sources):
        raise RefusedError(
            f"the services to promote from do not run one release: {'. '.join(map(str, found))}. Finish that first."
        )


@frozen
class SourceVariables:
    """The variables of one container in the environment that is promoted from."""

    values: Mapping[str, str] = field(repr=False)
    configuration: frozenset[str] = frozenset()
    """The names of those that belong to that environment and not to the release, such as its database's address."""

    @classmethod
    def of(cls, container: Container, owners: Owners) -> SourceVariables:
        """Where the code releases the image, its variables are part of the release, unless they are secrets."""
        values, owner = variables_of(container), owner_of(owners, container["name"])
        from_code = {name for name in values if owners and not owner.pipeline_owns_variable(name)}
        return cls(
            values, frozenset(from_code if owner.image == "pipeline" else from_code & set(owner.hidden))
        )

    def promoted(self, target: Container, owner: Ownership) -> dict[str, str | None]:
        """The value of each variable that the target hands to the pipeline. None where the source has none."""
        names = {**variables_of(target), **self.values}
        return {
            name: self.values.get(name)
            for name in names
            if owner.pipeline_owns_variable(name) and name not in self.configuration
        }

    def notes(self, target: str, owner: Ownership) -> list[str]:
        """`target` names the container that is promoted to."""
        kept = ", ".join(sorted(filter(owner.pipeline_owns_variable, self.configuration)))
        return (
            [f"{target} keeps its own {kept}, which the source's code sets and not its pipeline"]
            if kept
            else []
        )
