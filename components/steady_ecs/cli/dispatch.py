"""Finds the verb, parses its options, and turns a usage error into a message."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer

from steady_ecs.cli.exits import Exit
from steady_ecs.cli.output import Output
from steady_ecs.text import shown, suggest

COMPLETE = "__complete"
"""What the shells' scripts call, with the words up to the cursor."""

_PROGRAM = "steady-ecs"
# Click's UsageError, which Typer does not export. Older releases depend on Click, and newer ones carry a copy.
_UsageError: Any = typer.BadParameter.__base__


def dispatch(
    arguments: list[str], verbs: Mapping[str, str], load: Callable[[str], Callable[..., None]]
) -> int:
    verb = arguments[0] if arguments else ""
    if verb == COMPLETE:
        words = arguments[1:] or [""]
        for word in _candidates(words, verbs, load):
            if word.startswith(words[-1]):
                print(word)
        return Exit.OK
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
    command, name = _command(load(verb)), f"{_PROGRAM} {verb}"
    try:
        given = _given(command, arguments[1:])
        _refuse_repeats(command, given)
        if unread := _unread_variables(command, given):
            output.progress(f"Note: `{verb}` does not read {' or '.join(unread)}. Only --cluster narrows it.")
            output.stop_progress()
        return int(command.main(arguments[1:], name, standalone_mode=False) or 0)
    except _UsageError as error:
        output.error(Exit.BAD_INPUT, f"{_usage_problem(error)}\nSee `{name} --help`.")
        return Exit.BAD_INPUT


def _command(function: Callable[..., None]) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(function)
    return typer.main.get_command(app)


def _given(command: Any, arguments: Sequence[str]) -> Mapping[str, Any]:
    """All the values of each option. The command's own parser would keep only the last."""
    collecting = copy.copy(command)
    collecting.params = [copy.copy(param) for param in command.params]
    for param in filter(_takes_value, collecting.params):
        param.multiple = True
    context = typer.Context(collecting, **command.context_settings)
    return dict(collecting.make_parser(context).parse_args(list(arguments))[0])


def _refuse_repeats(command: Any, given: Mapping[str, Any]) -> None:
    """No value is shown: it may be a secret."""
    for param in filter(_takes_value, command.params):
        if not param.multiple and len(set(given.get(param.name) or ())) > 1:
            raise _UsageError(
                f"{param.opts[0]} is given more than once, and takes one value here. Give it once."
            )
    if given.get("no_wait") is True and set(given.get("wait") or ()) - {"none"}:
        raise _UsageError("--no-wait and --wait are both given. Give one of the two.")


def _unread_variables(command: Any, given: Mapping[str, Any]) -> list[str]:
    """Those that are set, if this is a command for many clusters. Its user may think that they narrow it."""
    if not any(param.name == "cluster" and param.multiple for param in command.params):
        return []
    names = ["SERVICE", "APPLICATION"] if given.get("cluster") else ["CLUSTER", "SERVICE", "APPLICATION"]
    return [f"STEADY_ECS_{name}" for name in names if os.environ.get(f"STEADY_ECS_{name}")]


def _takes_value(param: Any) -> bool:
    return param.param_type_name == "option" and not param.is_flag


def _candidates(
    words: Sequence[str], verbs: Mapping[str, str], load: Callable[[str], Callable[..., None]]
) -> list[str]:
    """What can stand at the last of `words`. Values that AWS would have to be asked for are not offered."""
    *before, current = words
    if not before:
        return ["--help", "--version"] if current.startswith("-") else list(verbs)
    if before[0] not in verbs or "--" in before:
        return []
    function = load(before[0])
    hints, params = get_type_hints(function), _command(function).params
    waiting = [param for param in params if _takes_value(param) and before[-1] in param.opts]
    if not waiting and not current.startswith("-") and len(before) == 1:
        waiting = [param for param in params if param.param_type_name == "argument" and param.required]
    if waiting:
        hint = hints[waiting[0].name]
        return list(map(str, get_args(hint))) if get_origin(hint) is Literal else []
    options = [param for param in params if param.param_type_name == "option" and not param.hidden]
    unused = [param for param in options if param.multiple or not set(param.opts) & set(before)]
    return [*(param.opts[0] for param in unused), "--help"]


def _usage_problem(error: Any) -> str:
    message: str = error.format_message()
    # The stray words are not repeated: they are often the rest of a variable's value.
    if message.startswith("Got unexpected extra argument"):
        return (
            "some words belong to no option. Quote a value with spaces, and repeat an option for each value."
        )
    return message


def _overview(verbs: Mapping[str, str]) -> str:
    listed = "\n".join(f"  {verb:<12}{summary}" for verb, summary in verbs.items())
    return (
        f"Usage: {_PROGRAM} COMMAND [OPTIONS]\n\nRelease and operate Amazon ECS services.\n\nCommands:\n{listed}\n\n"
        f"`{_PROGRAM} COMMAND --help` lists a command's options.\n`{_PROGRAM} --version` prints the version."
    )
