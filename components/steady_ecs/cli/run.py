"""`steady-ecs run`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from steady_ecs.cli import options
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import Number, option, verb
from steady_ecs.errors import InputError
from steady_ecs.model.one_off import OneOff
from steady_ecs.pipeline.run import run as run_command
from steady_ecs.rollout.one_off import OneOffResult
from steady_ecs.text import shown


@verb("run")
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@options.cluster
@options.service
@option("--container", "NAME", "Default: the pipeline's, or the one with a port.")
@options.images
@option("--cpu", "UNITS", "Default: the service's.", type=Number(1))
@option("--memory", "MIB", "Default: the service's.", type=Number(1))
@option("--env", "NAME=VALUE", "Set a variable. Repeatable.", multiple=True)
@option("--capacity-provider", "NAME", "Such as FARGATE. Repeatable. Default: the service's.", multiple=True)
@options.seconds("--timeout", "Then it is stopped.", OneOff.timeout)
def command(
    run: Invocation,
    words: Sequence[str],
    cluster: str,
    service: str,
    container: str | None,
    images: dict[str, str],
    cpu: int | None,
    memory: int | None,
    env: Sequence[str],
    capacity_provider: Sequence[str],
    timeout: int,
) -> None:
    """Run a command once, in a task with the service's settings. Shows its log and exits with its code."""
    if not words[0]:
        raise InputError("the command is empty. Give it after `--`.")
    providers = [{"name": name} for name in dict.fromkeys(capacity_provider)]
    one_off = OneOff(
        words,
        container,
        timeout,
        cpu=cpu,
        memory=memory,
        environment=_variables(env),
        capacity_providers=providers,
    )
    live = run.find(cluster, service)
    result = run_command(run.context, live, one_off, images, run.output.write)
    # `reason` already says why a task did not start.
    facts = {key: value for key, value in vars(result).items() if key != "start_failure"}
    reason = f": {result.reason}" if result.reason and result.exit_code != 0 else ""
    run.output.progress(f"{live.service.id}: the command {result.ending}{reason}")
    run.finish(
        "",
        {"service": live.service.id, **facts, "command_exit_code": result.exit_code},
        _code(result),
    )


def _variables(assignments: Sequence[str]) -> dict[str, str]:
    """No message repeats the argument: any part of a malformed one may be a value."""
    variables: dict[str, str] = {}
    for position, text in enumerate(assignments, 1):
        name, equals, value = text.partition("=")
        if not equals or name.split() != [name] or ":" in name:
            raise InputError(f"its use number {position} is not of the form NAME=VALUE.", path="--env")
        if variables.setdefault(name, value) != value:
            raise InputError(f"{shown(name)} is given twice, differently. Give it once.", path="--env")
    return variables


def _code(result: OneOffResult) -> int:
    if result.exit_code is None:
        return Exit.TIMED_OUT if result.timed_out else Exit.FAILED
    # A Windows container's code can exceed a byte, and 256 must not wrap round to success.
    return result.exit_code if 0 <= result.exit_code <= 255 else Exit.FAILED
