"""Finds the verb, parses its options, and turns a usage error into a message."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import typer

from steady_ecs.cli.exits import Exit
from steady_ecs.cli.output import Output
from steady_ecs.text import shown, suggest

_PROGRAM = "steady-ecs"
# Click's UsageError, which Typer does not export. Older releases depend on Click, and newer ones carry a copy.
_UsageError: Any = typer.BadParameter.__base__


def dispatch(
    arguments: list[str], verbs: Mapping[str, str], load: Callable[[str], Callable[..., None]]
) -> int:
    verb = arguments[0] if arguments else ""
    output = Output("--json" in itertools.takewhile(lambda word: word != "--", arguments))
    if verb in ("", "-h", "--help"):
        output.write(_overview(verbs))
        return Exit.OK if verb else Exit.BAD_INPUT
    if verb == "--version":
        from importlib.metadata import version

        output.write(f"{_PROGRAM} {version('steady-ecs')}")
        return Exit.OK
    if verb not in verbs:
        hint = "Options go after the command." if verb.startswith("-") else suggest(verb, verbs)
        output.error(Exit.BAD_INPUT, f"there is no command {shown(verb)}. {hint}")
        return Exit.BAD_INPUT
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(load(verb))
    name = f"{_PROGRAM} {verb}"
    try:
        return int(typer.main.get_command(app).main(arguments[1:], name, standalone_mode=False) or 0)
    except _UsageError as error:
        output.error(Exit.BAD_INPUT, f"{_usage_problem(error)}\nSee `{name} --help`.")
        return Exit.BAD_INPUT


def _usage_problem(error: Any) -> str:
    message: str = error.format_message()
    # The stray words are not repeated: they are often the rest of a variable's value.
    if message.startswith("Got unexpected extra argument"):
        return (
            "some words belong to no option. Quote a value with spaces, and repeat an option for each value."
        )
    return message


def _overview(verbs: Mapping[str, str]) -> str:
    listed = "\n".join(f"  {verb:<10}{summary}" for verb, summary in verbs.items())
    return (
        f"Usage: {_PROGRAM} COMMAND [OPTIONS]\n\nRelease and operate Amazon ECS services.\n\nCommands:\n{listed}\n\n"
        f"`{_PROGRAM} COMMAND --help` lists a command's options. `{_PROGRAM} --version` prints the version."
    )
