"""The pipeline's part of a promotion. This is called in the target stack's own environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from steady_ecs.automation.results import Move
from steady_ecs.automation.state import Record
from steady_ecs.errors import InputError, RefusedError
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.revision import variables_of
from steady_ecs.model.tag_text import note_tags
from steady_ecs.pipeline.base import base_revision
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import deploy_goals
from steady_ecs.pipeline.promote import require_copied
from steady_ecs.providers.run import context_of
from steady_ecs.release.promotion import SourceVariables
from steady_ecs.release.value import owner_of
from steady_ecs.report.report import Report
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.dry_run import dry_run
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.loop import roll_out
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Goal
from steady_ecs.rollout.read import read_live
from steady_ecs.rollout.writer import refuse_if_held

Variables = Mapping[str, SourceVariables]
"""By container."""


@dataclass(frozen=True)
class ServicePart:
    """What a promotion does to one service."""

    record: Record
    moves: Sequence[Move]
    source_variables: Variables = field(repr=False)
    origin: Changes = field(default_factory=Changes)
    """The note and the commit of the source's release."""

    @property
    def place(self) -> Mapping[str, Any]:
        return self.record.places[0]

    @property
    def options(self) -> RolloutOptions:
        """The service's own options, but it always waits: the next service depends on the verdict."""
        return replace(RolloutOptions.from_arguments(self.record.rollout), wait="complete")

    @property
    def migrates_for_all(self) -> bool:
        command = self.options.before_rollout
        return command is not None and command.when == "release"

    @property
    def own_commands(self) -> list[OneOff]:
        """A release's migration is not among them, because a deploy finds that in the template."""
        command = self.options.before_rollout
        return [command] if command and not self.migrates_for_all else []


Batch = Sequence[tuple[ServicePart, Changes]]
"""Services that roll as one."""


def rehearse(
    parts: Sequence[ServicePart], *, note: str, together: bool, carries_variables: bool
) -> tuple[list[Batch], list[str]]:
    """What to ship, in order, and notes. Raises what would stop any of it from starting, and writes nothing."""
    due, notes = [], []
    # The service with the release's migration goes first: no service may run the new image before that migration.
    for part in sorted(parts, key=lambda part: not part.migrates_for_all):
        context = context_of(part.place, writing=True)
        live = _read(context, part)
        for move in part.moves:
            _require_image(context, live, move)
            if move.config_key and move.digest not in live.running(move.container):
                refuse_if_held(live.service)
        variables = _differing_variables(context, live, part.source_variables)
        if not carries_variables:
            notes += [_left_behind(part, container, names) for container, names in variables.items()]
            variables = {}
        else:
            for name, theirs in part.source_variables.items():
                notes += theirs.notes(f"{live.service.id}: container {name!r}", owner_of(live.owners, name))
        images = {move.container: move.image for move in part.moves if not move.config_key}
        if images or variables:
            whole_note, commit = _joined(note, part.origin.note), part.origin.commit
            changes = Changes(images, variables, whole_note, commit=commit, own_commands=part.own_commands)
            due.append((part, changes))
    batches: list[Batch] = [due] if together and due else [[one] for one in due]
    for batch in batches:
        dry_run(*_rollout(batch))
    return batches, notes


def ship(batch: Batch) -> Report:
    return roll_out(*_rollout(batch))


def _rollout(batch: Batch) -> tuple[Context, list[Goal], RolloutOptions]:
    parts = [part for part, _ in batch]
    context, options = _context_for(parts), _most_patient([part.options for part in parts])
    members = [(_read(context, part), changes) for part, changes in batch]
    return context, deploy_goals(context, members, is_proven=bool(options.stable_for)), options


def _context_for(parts: Sequence[ServicePart]) -> Context:
    first = parts[0]
    for other in parts:
        if other.place["connection"] != first.place["connection"]:
            raise RefusedError(
                f"{first.moves[0].service} and {other.moves[0].service} have different AWS providers, so they "
                "cannot roll together. Promote each provider's services by themselves, with `only`."
            )
    logins = {name: login for one in parts for name, login in (one.place.get("logins") or {}).items()}
    return context_of({**first.place, "logins": logins}, writing=True)


def _most_patient(options: Sequence[RolloutOptions]) -> RolloutOptions:
    """Services that roll together share their limits, so the largest of each counts."""
    return RolloutOptions(
        timeout=max(one.timeout for one in options),
        max_failed_tasks=max(one.max_failed_tasks or 0 for one in options) or None,
        keep_images=any(one.keep_images for one in options),
        stable_for=max(one.stable_for for one in options),
    )


def _read(context: Context, part: ServicePart) -> Live:
    return read_live(context.ecs, part.place["cluster"], part.place["service_name"])


def _differing_variables(context: Context, live: Live, theirs: Variables) -> dict[str, dict[str, str | None]]:
    """The pipeline's variables whose value differs in the source, with the source's values."""
    owners = {name: owner for name, owner in (live.owners or {}).items() if owner.env}
    found = {}
    for name, container in base_revision(context, live).containers.items() if owners else ():
        if name in owners and name in theirs:
            wanted, ours = theirs[name].promoted(container, owners[name]), variables_of(container)
            found[name] = {key: value for key, value in wanted.items() if ours.get(key) != value}
    return {name: variables for name, variables in found.items() if variables}


def _left_behind(part: ServicePart, container: str, names: Mapping[str, object]) -> str:
    return (
        f"{part.moves[0].service}/{container} keeps its own {', '.join(sorted(names))}, unlike the source's. "
        "To promote the pipeline's variables too, give variables=True."
    )


def _require_image(context: Context, live: Live, move: Move) -> None:
    container = live.released.get(move.container, {"name": move.container})
    require_copied(context, container, move.image, f"{move.service}/{move.container}")


def _joined(own: str, carried: str) -> str:
    """Both notes. If a revision's tags have no room for both, the release's own note matters more."""
    both = ": ".join(filter(None, [own, carried]))
    try:
        note_tags(both)
    except InputError:
        return carried
    return both
