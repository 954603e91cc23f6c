"""`steady-ecs exec`."""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

from steady_ecs.cli import options
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.session_plugin import Plugin
from steady_ecs.cli.verb import option, verb
from steady_ecs.errors import InputError
from steady_ecs.pipeline.exec import Forward, choose_target, start_command, start_forwarding
from steady_ecs.pipeline.lookup import find_service
from steady_ecs.text import shown

_SHELL = "/bin/sh"
_PORT = re.compile(r"(?:(\d{1,5}):)??(?:([\w.-]*[A-Za-z.][\w.-]*):)?(\d{1,5})", re.ASCII)


@verb("exec")
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
@options.cluster
@options.service
@option("--task", "ID", "Its id, or the start of it. Default: one that is serving.")
@option("--container", "NAME", "Default: as for `run`.")
@option(
    "--port",
    "[LOCAL:][HOST:]PORT",
    "Instead of a command, forward a local port to the task, or through it to HOST.",
)
def command(
    run: Invocation,
    words: Sequence[str],
    cluster: str,
    service: str,
    task: str | None,
    container: str | None,
    port: str | None,
) -> None:
    """Open a shell, run a command or forward a port in a running task, with AWS's session-manager-plugin.

    The default command is /bin/sh.
    """
    forward = None if port is None else _forward(port)
    if forward and words:
        raise InputError("a session either runs a command or forwards a port. Give one.", path="--port")
    if words and not words[0]:
        raise InputError("the command is empty. Give it after `--`, or leave it out for a shell.")
    plugin, context = Plugin(), run.context
    live = find_service(context.ecs, cluster, service, digests=False)
    target = choose_target(context, live, task, container)
    context.say(f"{target.service}: container {target.container} of task {target.task}")
    if forward:
        session = start_forwarding(context, target, forward)
        context.say(
            f"localhost:{forward.local_port} leads to {forward.host or 'the task'}, port {forward.port}"
        )
    else:
        session = start_command(context, target, words or [_SHELL])
    run.output.stop_progress()
    ending = plugin.join(context.aws, session, run.profile, to_stderr=run.output.as_json)
    if ending.failure:
        context.say(ending.failure)
    data = {"service": target.service, "task": target.task, "container": target.container}
    code = Exit.FAILED if ending.failure else Exit.OK
    run.finish("", {**data, "forward": forward, "plugin_exit_code": ending.exit_code}, code)


def _forward(text: str) -> Forward:
    found = _PORT.fullmatch(text[:300])
    if not found or not all(0 < int(port) < 65536 for port in (found[1] or found[3], found[3])):
        raise InputError(
            f"{shown(text)} is not of the form [LOCAL:][HOST:]PORT, such as 8080:80 or 5432:db.internal:5432.",
            path="--port",
        )
    return Forward(int(found[1] or found[3]), int(found[3]), found[2])
