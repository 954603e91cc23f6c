"""`steady-ecs redeploy`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from steady_ecs.cli import fleet, options
from steady_ecs.cli.exits import Exit, exit_of_error, exit_of_outcome
from steady_ecs.cli.invocation import Interrupted, Invocation
from steady_ecs.cli.verb import Number, option, verb
from steady_ecs.errors import NotFoundError, SteadyEcsError
from steady_ecs.fleet.redeploy import DEFAULT_WAVE_SIZE, Redeployer, RedeployPlan, Unit
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.report.outcome import Outcome
from steady_ecs.report.report import Report
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions
from steady_ecs.text import plural

Endings = dict[ServiceId, Outcome | SteadyEcsError]


@verb("redeploy", has_identity=False)
@click.argument("image")
@fleet.scope
@option(
    "--wave-size",
    "COUNT",
    "How many move at once, after a first wave of one.",
    type=Number(1, 100),
    default=DEFAULT_WAVE_SIZE,
)
@options.seconds("--timeout", "Then a service's rollout is rolled back.", DEFAULT_TIMEOUT)
@options.dry_run
def command(
    run: Invocation, image: str, scope: fleet.Scope, wave_size: int, timeout: int, dry_run: bool
) -> None:
    """Move every service that uses IMAGE, a repository and tag, to the image that the tag names now.

    It goes in waves, and stops after a wave with a failure.
    """
    reference = parse_reference(image, path="IMAGE")
    redeployer = Redeployer(scope.scanner(run.output), reference, run.output.progress)
    plan = redeployer.plan(scope.clusters, wave_size)
    if plan.digest is None and not plan.gaps and not plan.untagged:
        raise NotFoundError(f"no scanned service uses {reference.tagged}. Check its host, name and tag.")
    moving = [service for wave in plan.services_by_wave for service in wave]
    names = fleet.Names([*moving, *plan.current, *plan.untagged, *(service for service, _ in plan.refused)])
    run.output.write("\n".join(_plan_lines(str(reference.tagged), plan, names)))
    endings = {} if dry_run else _roll(run, redeployer, plan.waves, RolloutOptions(timeout=timeout))
    waiting = [service for service in moving if service not in endings]
    summary = "Nothing was changed (dry run)." if dry_run else _summary(plan, endings, waiting, names)
    data = {"image": reference.tagged, "dry_run": dry_run, **_as_json(plan, endings, waiting)}
    run.finish(f"\n{summary}", data, _exit_code(plan, endings))


def _roll(
    run: Invocation, redeployer: Redeployer, waves: Sequence[Sequence[Unit]], rollout: RolloutOptions
) -> Endings:
    endings: Endings = {}
    for number, wave in enumerate(waves, 1):
        run.output.write(f"\nWave {number} of {len(waves)}")
        services = [service for unit in wave for service in unit]
        try:
            for unit, ending in redeployer.roll(wave, rollout):
                if isinstance(ending, Report):
                    outcomes = ending.outcomes if len(unit) > 1 else [ending.alone()]
                    endings |= zip(unit, outcomes, strict=True)
                    text = ending.text() if len(unit) > 1 else ending.alone().report()
                else:
                    endings |= dict.fromkeys(unit, ending)
                    text = f"{', '.join(map(str, unit))}: {ending}"
                run.output.write(textwrap.indent(text, "  "))
        except Interrupted:
            run.output.write("\n".join(_still_going([one for one in services if one not in endings])))
            raise
        if any(_exit_of(endings[service]) for service in services):
            break
    return endings


def _still_going(services: Sequence[ServiceId]) -> Iterator[str]:
    yield "No further wave starts. ECS goes on with any of these that it has begun:"
    for one in services:
        yield f"  steady-ecs status --cluster {one.cluster} --service {one.name} --region {one.region} --watch"


def _plan_lines(image: str, plan: RedeployPlan, names: fleet.Names) -> Iterator[str]:
    yield f"{image} is now {plan.digest}." if plan.digest else f"No scanned service is known to use {image}."
    for number, wave in enumerate(plan.services_by_wave, 1):
        yield f"  Wave {number}: {', '.join(map(names, wave))}"
    if plan.current:
        yield f"  Already on it: {plural(len(plan.current), 'service')}"
    if plan.untagged:
        yield f"  Left alone, since a bare digest does not say its tag: {', '.join(map(names, plan.untagged))}"
    for service, reason in plan.refused:
        yield f"  Cannot move {names(service)}:"
        yield textwrap.indent(reason, "    ")
    yield from fleet.gap_lines(plan.gaps)


def _summary(plan: RedeployPlan, endings: Endings, waiting: Sequence[ServiceId], names: fleet.Names) -> str:
    exits = {service: _exit_of(ending) for service, ending in endings.items()}
    parts = [f"Moved {plural(list(exits.values()).count(Exit.OK), 'service')}."]
    left = {
        "Paused": [service for service, code in exits.items() if code == Exit.PAUSED],
        "Failed": [service for service, code in exits.items() if code not in (Exit.OK, Exit.PAUSED)],
        "Not started": waiting,
        "Cannot be moved": [service for service, _ in plan.refused],
    }
    parts += [f"{title}: {', '.join(map(names, services))}." for title, services in left.items() if services]
    return " ".join(parts)


def _as_json(plan: RedeployPlan, endings: Endings, waiting: Sequence[ServiceId]) -> Mapping[str, Any]:
    return {
        "digest": plan.digest,
        "waves": plan.services_by_wave,
        "outcomes": [ending.to_json() for ending in endings.values() if isinstance(ending, Outcome)],
        "errors": [
            {"service": s, "message": str(e)} for s, e in endings.items() if not isinstance(e, Outcome)
        ],
        "not_started": waiting,
        "current": plan.current,
        "untagged": plan.untagged,
        "refused": [{"service": service, "message": reason} for service, reason in plan.refused],
        "unreadable": fleet.gaps_json(plan.gaps),
    }


def _exit_of(ending: Outcome | SteadyEcsError) -> Exit:
    return exit_of_outcome(ending) if isinstance(ending, Outcome) else exit_of_error(ending)


def _exit_code(plan: RedeployPlan, endings: Endings) -> Exit:
    otherwise = Exit.REMOTE_ERROR if plan.gaps else Exit.REFUSED if plan.refused else Exit.OK
    return next(filter(None, map(_exit_of, endings.values())), otherwise)
