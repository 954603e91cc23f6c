"""`steady-ecs prune`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from steady_ecs.cli import fleet
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.output import table
from steady_ecs.cli.verb import Number, flag, option, verb
from steady_ecs.fleet.model import Fleet, short_digest
from steady_ecs.fleet.prune import DEFAULT_KEEP, Pruned, Pruner
from steady_ecs.fleet.prune_plan import PrunePlan, TagRemoval
from steady_ecs.model.identity import family_of
from steady_ecs.text import plural


@verb("prune", has_identity=False)
@fleet.scope
@option(
    "--keep",
    "COUNT",
    "How many revisions and releases of each service stay.",
    type=Number(1, 100),
    default=DEFAULT_KEEP,
)
@flag(
    "--deleted-services",
    "Also remove the revisions and keep-tags of services that no longer exist, in the whole region.",
)
@flag("--yes", "Carry the plan out. Without it, nothing changes.")
def command(run: Invocation, scope: fleet.Scope, keep: int, deleted_services: bool, yes: bool) -> None:
    """Remove the keep-tags and deregister the revisions that services no longer need. ECR deletes an image
    when its last tag goes."""
    pruner = Pruner(scope.scanner(run.output), scope.clusters, keep, deleted_services=deleted_services)
    plan = pruner.plan()
    cautions = _cautions(plan, pruner.fleet)
    run.output.write("\n".join(_plan_lines(plan, pruner.fleet, cautions)))
    data = {"plan": _as_json(plan.removals, plan.revisions), "cautions": cautions, "done": None}
    if plan.is_empty:
        is_withheld = plan.withheld and not plan.withheld.is_empty
        run.finish("\nNothing was changed." if is_withheld else "\nThere is nothing to prune.", data)
    if not yes:
        run.finish("\nNothing was changed. Add --yes to carry this out.", data)
    done = pruner.apply(plan)
    told = {"notes": done.notes, "problems": done.problems}
    result = {**data, "done": _as_json(done.removed, done.deregistered) | told}
    run.finish(_result(done), result, Exit.REMOTE_ERROR if done.problems else Exit.OK)


def _plan_lines(plan: PrunePlan, scanned: Fleet, cautions: Sequence[str]) -> Iterator[str]:
    names = fleet.Names(service.id for service in scanned.services)
    yield f"Scanned {fleet.extent(scanned)}."
    if plan.removals:
        yield f"\nRemove {plural(len(plan.removals), 'keep-tag')}:"
        rows = [
            (
                names(removal.service) if removal.service else "(deleted)",
                f"{removal.repository.name}@{short_digest(removal.digest)}",
                "DELETES THE IMAGE: it has no other tag"
                if removal.deletes_image
                else "the image has other tags",
            )
            for removal in plan.removals
        ]
        yield from table([("SERVICE", "IMAGE", "EFFECT"), *rows])
    if plan.revisions:
        yield f"\nDeregister {plural(len(plan.revisions), 'revision')}:"
        families = defaultdict(list)
        for arn in plan.revisions:
            region, account = arn.split(":")[3:5]
            families[account, region, family_of(arn)].append(int(arn.rpartition(":")[2]))
        listed = [(*family, _ranges(numbers)) for family, numbers in families.items()]
        yield from table([("ACCOUNT", "REGION", "FAMILY", "REVISIONS"), *listed])
    if plan.foreign_tags:
        yield f"\nLeft alone: {plural(plan.foreign_tags, 'keep-tag')} of other or deleted services."
    if cautions:
        yield from ("", *(f"Caution: {caution}" for caution in cautions))


def _cautions(plan: PrunePlan, scanned: Fleet) -> list[str]:
    cautions = []
    if plan.withheld and not plan.withheld.is_empty:
        tags = plural(len(plan.withheld.removals), "keep-tag")
        revisions = plural(len(plan.withheld.revisions), "revision")
        cautions += [
            f"{tags} and {revisions} stay, because a schedule in {region} of account {account} "
            f"might name them. {problem}"
            for (account, region), problem in scanned.unread_schedules.items()
        ]
    if plan.removals:
        cautions.append(
            "services in other regions or accounts were not scanned. One that uses these images with no keep-tag "
            "of its own can lose them."
        )
    if plan.removals or plan.revisions:
        cautions.append(
            "only services, running tasks, EventBridge rules and schedules, and state machines were scanned. "
            "Anything else that names one of these revisions or images, such as a function, can lose it."
        )
    return cautions


def _ranges(numbers: Sequence[int]) -> str:
    present = set(numbers)
    starts = sorted(number for number in present if number - 1 not in present)
    ends = sorted(number for number in present if number + 1 not in present)
    return ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))


def _result(done: Pruned) -> str:
    deleted = {(removal.repository, removal.digest) for removal in done.removed if removal.deletes_image}
    summary = (
        f"\nRemoved {plural(len(done.removed), 'keep-tag')}, which deleted {plural(len(deleted), 'image')}. "
        f"Deregistered {plural(len(done.deregistered), 'revision')}."
    )
    notes = [f"  Note: {note}" for note in done.notes]
    return "\n".join([summary, *notes, *(f"  Problem: {problem}" for problem in done.problems)])


def _as_json(removals: Sequence[TagRemoval], revisions: Sequence[str]) -> dict[str, Any]:
    keep_tags = [vars(removal) | {"repository": removal.repository.arn} for removal in removals]
    return {"keep_tags": keep_tags, "revisions": revisions}
