"""Finds the verb, and turns a usage error into a message."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Sequence

import click

from steady_ecs.cli.exits import Exit
from steady_ecs.cli.output import Output
from steady_ecs.text import shown, suggest

PROGRAM = "steady-ecs"
COMPLETION_VARIABLE = "_STEADY_ECS_COMPLETE"

# Each verb is the Click command `command` in the module of its name, which is imported only when it is used.
VERBS = {
    "deploy": "Deploy images or variables, and verify that they run.",
    "status": "Show a cluster, or what a service runs and what is wrong with it.",
    "history": "List every try to change a service, with its cause and totals.",
    "rollback": "Return to the last good release, or stop the rollout in progress.",
    "continue": "Let a paused release have production traffic.",
    "promote": "Release what another cluster runs.",
    "run": "Run a command once, in a task with the service's settings.",
    "logs": "Show or follow the logs of all tasks, merged by time.",
    "restart": "Replace all tasks with new ones on the same digests.",
    "scale": "Set the number of tasks, and wait for them.",
    "exec": "Open a shell, run a command or forward a port in a running task.",
    "hold": "Stop `deploy` and `pulumi up` from rolling the service.",
    "release": "End a hold.",
    "audit": "Find what keeps any ECS service from starting a task, now or soon.",
    "protect": "Put keep-tags on what services run and can roll back to.",
    "redeploy": "Move each service that uses a tag to its present image, in waves.",
    "prune": "Remove keep-tags and revisions that are no longer needed.",
    "adopt": "Print a Pulumi program that takes over a running service.",
    "completion": "Print a script that completes commands and options in a shell.",
}


class _Verbs(click.Group):
    """Imports a verb's module only when that verb is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in VERBS:
            command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
            return command
        if ctx.resilient_parsing:  # A shell is completing, and there is nothing to offer.
            return click.Command(cmd_name, add_help_option=False)
        raise click.UsageError(f"there is no command {shown(cmd_name)}. {suggest(cmd_name, VERBS)}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(VERBS.items()))


@click.group(
    PROGRAM,
    cls=_Verbs,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [OPTIONS]",
    epilog=f"`{PROGRAM} COMMAND --help` lists a command's options.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(package_name="steady-ecs", message=f"{PROGRAM} %(version)s")
@click.pass_context
def program(context: click.Context) -> None:
    """Release and operate Amazon ECS services."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
        context.exit(Exit.BAD_INPUT)


def dispatch(arguments: Sequence[str]) -> int:
    try:
        return int(program.main(arguments, PROGRAM, COMPLETION_VARIABLE, standalone_mode=False) or 0)
    except click.UsageError as error:
        is_before_verb = isinstance(error, click.NoSuchOption) and arguments[0] not in VERBS
        problem = "Options go after the command." if is_before_verb else error.format_message()
        command = f"{PROGRAM} {arguments[0]}" if arguments[0] in VERBS else PROGRAM
        as_json = "--json" in itertools.takewhile(lambda word: word != "--", arguments)
        Output(as_json).error(Exit.BAD_INPUT, f"{problem}\nSee `{command} --help`.")
        return Exit.BAD_INPUT
    except click.Abort:
        return Exit.INTERRUPTED
