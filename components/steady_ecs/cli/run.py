"""`steady-ecs run`."""

from __future__ import annotations

from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import invocation
from steady_ecs.errors import InputError
from steady_ecs.pipeline.run import run as run_command
from steady_ecs.rollout.one_off import OneOffResult
from steady_ecs.rollout.options import OneOff

Words = Annotated[list[str], typer.Argument(metavar="-- COMMAND...")]
Container = Annotated[
    str | None,
    typer.Option("--container", metavar="NAME", help="Default: the only one, or the one with a port."),
]
Timeout = Annotated[
    int,
    typer.Option(
        "--timeout", metavar="SECONDS", min=1, max=options.LONGEST_TIMEOUT, help="Then it is stopped."
    ),
]


def command(
    words: Words,
    cluster: options.Cluster,
    service: options.Service,
    container: Container = None,
    image: options.Images = None,
    timeout: Timeout = int(OneOff.timeout),
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Run a command once, in a task with the service's settings. Shows its log and exits with its code."""
    with invocation(region, profile, as_json) as run:
        if not words[0]:
            raise InputError("the command is empty. Give it after `--`.")
        images, one_off = options.images_from(image), OneOff(words, container, timeout)
        live = run.find(cluster, service)
        result = run_command(run.context, live, one_off, images, run.output.write)
        reason = f": {result.reason}" if result.reason and result.exit_code != 0 else ""
        run.output.progress(f"{live.service.id}: the command {result.ending}{reason}")
        run.finish(
            "",
            {"service": live.service.id, **vars(result), "command_exit_code": result.exit_code},
            _code(result),
        )


def _code(result: OneOffResult) -> int:
    if result.exit_code is None:
        return Exit.TIMED_OUT if result.timed_out else Exit.FAILED
    # A Windows container's code can exceed a byte, and 256 must not wrap round to success.
    return result.exit_code if 0 <= result.exit_code <= 255 else Exit.FAILED
