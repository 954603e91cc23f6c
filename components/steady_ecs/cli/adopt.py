"""`steady-ecs adopt`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.adopt.adopt import adopt
from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.pipeline.lookup import find_service

Pipeline = Annotated[
    list[str] | None,
    typer.Option(
        "--pipeline",
        metavar="CONTAINER",
        help="A container whose image the pipeline owns. Repeatable. The others are locked to what runs.",
    ),
]
PipelineEnv = Annotated[
    list[str] | None,
    typer.Option(
        "--pipeline-env",
        metavar="NAME",
        help="A name or glob of variables that the pipeline owns in its containers. Repeatable.",
    ),
]
Urn = Annotated[
    str | None,
    typer.Option(
        "--urn", metavar="URN", help="If the stack already has the service: the URN of its aws.ecs.Service."
    ),
]


def command(
    cluster: options.Cluster,
    service: options.Service,
    pipeline: Pipeline = None,
    pipeline_env: PipelineEnv = None,
    urn: Urn = None,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Print a Pulumi program that takes over a running service without deploying it. Nothing is changed."""
    with invocation(region, profile, as_json) as run:
        live = find_service(run.context.ecs, cluster, service)
        found = adopt(
            run.context,
            live,
            pipeline=pipeline or (),
            pipeline_env=pipeline_env or (),
            urn=urn,
            profile=profile,
        )
        for note in found.notes:
            run.output.progress(f"Note: {note}")
        if found.config_commands:
            run.output.progress(
                "Values that look like secrets were left out. Copy them into the stack's config, "
                "or write any that is no secret into the program:"
            )
        for line in found.config_commands:
            run.output.progress(f"  {line}")
        run.finish(found.program.rstrip(), vars(found))
