"""`steady-ecs status`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC
from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.exits import Exit, exit_of_outcome
from steady_ecs.cli.invocation import invocation
from steady_ecs.cli.output import table
from steady_ecs.model.identity import short_name
from steady_ecs.pipeline.follow import follow
from steady_ecs.pipeline.status import RECENT_RELEASES, ContainerStatus, PastRelease, Status, read_status
from steady_ecs.rollout.options import DEFAULT_TIMEOUT
from steady_ecs.rollout.read import read_live

Watch = Annotated[
    bool,
    typer.Option("--watch", help="Follow the rollout in progress, and exit with how the last one ended."),
]
Timeout = Annotated[
    int,
    typer.Option(
        "--timeout", metavar="SECONDS", min=1, max=options.LONGEST_TIMEOUT, help="Then --watch gives up."
    ),
]
Releases = Annotated[
    int, typer.Option("--releases", metavar="COUNT", min=0, max=100, help="How many to list.")
]


def command(
    cluster: options.Cluster,
    service: options.Service,
    watch: Watch = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    releases: Releases = RECENT_RELEASES,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Show what runs, who owns what, drift, the rollout in progress and recent releases. Changes nothing."""
    with invocation(region, profile, as_json) as run:
        live, outcome = run.find(cluster, service), None
        if watch:
            outcome = follow(run.context, live, timeout)
            live = read_live(run.context.ecs, cluster, service)
        status = read_status(run.context, live, releases)
        lines = [*(outcome.report().split("\n") if outcome else ()), *_lines(status)]
        code = _last_ending(status) if watch else Exit.OK
        if outcome and not outcome.ok:
            code = exit_of_outcome(outcome)
        run.finish(lines, {**vars(status), "outcome": outcome}, code)


def _last_ending(status: Status) -> Exit:
    """A rollout that failed before the watch began must not pass for a success."""
    if status.setback and status.setback.rolled_back:
        return Exit.ROLLED_BACK
    return Exit.FAILED if status.setback or (status.rollout and status.rollout.state == "FAILED") else Exit.OK


def _lines(status: Status) -> Iterator[str]:
    revision = short_name(status.revision) if status.revision else "no deployment has completed"
    yield f"{status.service}: {revision}, {status.running} of {status.desired} tasks running"
    facts = [
        ("Template:", short_name(status.template) if status.template else "none; not managed by steady-ecs")
    ]
    if status.hold is not None:
        facts.append(("On hold:", status.hold or "no reason was given"))
    if found := status.rollout:
        progress = (
            f"{short_name(found.revision)} is {found.state}, {found.running} of {found.desired} running"
        )
        facts.append(("Rollout:", f"{progress}. {found.reason}"))
    if status.setback:
        facts.append(("Last try:", str(status.setback)))
    if status.template:
        facts += [("Drift:", str(found)) for found in status.drift] or [("Drift:", "none")]
    yield from table([*facts, *(("Note:", note) for note in status.notes)])
    if status.containers:
        yield "Containers"
        yield from table(map(_container_row, status.containers))
    if status.releases:
        yield "Releases"
        yield from table(map(_release_row, status.releases))


def _container_row(container: ContainerStatus) -> tuple[str, ...]:
    digests = "not released yet" if container.awaiting_image else ", ".join(sorted(container.digests))
    owner = ""
    if container.image_mode:
        image = ["image"] if container.image_mode == "pipeline" else []
        handed_over = ", ".join([*image, *container.pipeline_env, *container.pipeline_fields])
        owners = [f"pipeline owns {handed_over}"] if handed_over else []
        owner = "; ".join(owners if image else [f"code owns image ({container.image_mode})", *owners])
    return container.name, container.tag or container.image, digests or "digest unknown", owner


def _release_row(release: PastRelease) -> tuple[str, ...]:
    images = " ".join(
        f"{name}={short_name(tag or '')}"
        + (f"@{release.digests[name][:19]}" if name in release.digests else "")
        for name, tag in release.tags.items()
    )
    remarks = [f"rollback from {release.rolled_back_from}" if release.rolled_back_from else "", release.note]
    moment = f"{release.finished_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return short_name(release.revision), moment, images, ": ".join(filter(None, remarks))
