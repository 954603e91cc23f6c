"""`steady-ecs protect`."""

from __future__ import annotations

from typing import Any

from steady_ecs.cli import fleet, options
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import invocation
from steady_ecs.cli.output import table
from steady_ecs.fleet.model import short_digest
from steady_ecs.fleet.protect import Cover, Protected, protect
from steady_ecs.text import plural


def command(
    cluster: fleet.Clusters = None,
    region: fleet.Regions = None,
    profile: fleet.Profiles = None,
    as_json: options.Json = False,
) -> None:
    """Put keep-tags on the images that services run and can roll back to, and say which stay unprotected.
    No service is changed."""
    with invocation(None, None, as_json) as run:
        scope = fleet.Scope.of(cluster, region, profile)
        done = protect(scope.scanner(run.output), scope.clusters)
        gaps = done.fleet.gaps
        data = {"images": list(map(_as_json, done.covers)), "unreadable": fleet.gaps_json(gaps)}
        code = Exit.REMOTE_ERROR if gaps else Exit.FINDINGS if done.exposed else Exit.OK
        run.finish("\n".join([*_report(done), *fleet.gap_lines(gaps)]), data, code)


def _report(done: Protected) -> list[str]:
    names = fleet.Names(service.id for service in done.fleet.services)
    left = [cover for cover in done.covers if not cover.protected]
    safe = len(done.covers) - len(left)
    summary = f"Protected {safe} of {plural(len(done.covers), 'image')} for {fleet.extent(done.fleet)}."
    if not left:
        return [summary]
    rows = [(names(cover.service), cover.use.role, _image(cover), cover.reason) for cover in left]
    return [summary, "", "Unprotected:", *table([("SERVICE", "ROLE", "IMAGE", "WHY"), *rows])]


def _image(cover: Cover) -> str:
    return f"{cover.use.shown} at {short_digest(cover.digest)}" if cover.digest else cover.use.shown


def _as_json(cover: Cover) -> dict[str, Any]:
    about = {"container": cover.use.container, "role": cover.use.role, "image": str(cover.use.image)}
    result = {"digest": cover.digest, "protected": cover.protected, "reason": cover.reason}
    return {"service": cover.service, **about, **result}
