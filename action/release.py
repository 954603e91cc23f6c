"""The GitHub Action's script: turns its inputs into a `steady-ecs` command, and the result into outputs."""

import importlib
import io
import itertools
import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from steady_ecs.cli import main
from steady_ecs.cli.exits import Exit
from steady_ecs.cli.output import Output
from steady_ecs.errors import InputError
from steady_ecs.report.outcome import Outcome
from steady_ecs.text import harmless, harmless_json, shown

# The default in action.yml. Without one, GitHub passes an input that is left out as an empty one.
NOT_GIVEN = "(not given)"
_ONE_ON_EACH_LINE = ("service", "image", "env")
_NOT_OPTIONS = ("command", "arguments", "python", "dry-run")
_INSTEAD_OF = {"service": "application", "application": "service"}


def arguments_of(inputs: Mapping[str, str]) -> list[str]:
    given = {name: text for name, text in inputs.items() if text.strip() != NOT_GIVEN}
    command, dry_run = given.get("command", "deploy").strip(), given.get("dry-run", "false").strip().lower()
    if command not in ("deploy", "continue", "rollback", "promote"):
        raise InputError(f"{shown(command)} is not deploy, continue, rollback or promote.", path="command")
    if dry_run not in ("true", "false"):
        raise InputError(f"{shown(dry_run)} is not true or false.", path="dry-run")
    try:
        others = shlex.split(given.get("arguments", ""))
    except ValueError as error:
        raise InputError(f"cannot be split into words: {error}.", path="arguments") from None
    if problems := [*_empty_inputs(command, given), *_empty_arguments(others)]:
        raise InputError("\n".join([*problems, "An expression may have found nothing. Nothing was changed."]))
    words = [command, "--json", *others, *["--dry-run"] * (dry_run == "true")]
    for name, text in given.items():
        if text.strip() and name not in _NOT_OPTIONS:
            values = text.splitlines() if name in _ONE_ON_EACH_LINE else [text]
            # With `=`, a value that starts with a dash stays a value.
            words += [f"--{name}={value.strip()}" for value in values]
    return words


def _empty_inputs(command: str, given: Mapping[str, str]) -> Iterator[str]:
    """To go on without one of these would release something else, or with fewer checks, than the workflow says."""
    options = importlib.import_module(f"steady_ecs.cli.{command}").command.params
    # One step may serve several commands, and leave empty what this one does not take.
    taken = {flag.removeprefix("--") for option in options for flag in option.opts} | {"arguments"}
    for name, text in given.items():
        if name not in taken or name == "note":
            continue
        if text.strip():
            yield from _empty_lines(name, text.splitlines() if name in _ONE_ON_EACH_LINE else [])
        elif not (name in _INSTEAD_OF and given.get(_INSTEAD_OF[name], "").strip()):
            yield (
                f"{name}: is empty. Give a value. To do without one, leave the input out, "
                f"or end its expression with || '{NOT_GIVEN}'."
            )


def _empty_lines(name: str, lines: Sequence[str]) -> Iterator[str]:
    """No message repeats a line, because it may hold a secret."""
    for number, line in enumerate(lines, 1):
        _, equals, value = line.partition("=")
        if not line.strip():
            yield f"{name}: line {number} is empty. Give a value, or remove the line."
        elif equals and not value.strip():
            on_purpose = " To set an empty variable, put --env CONTAINER:NAME= in `arguments`."
            yield f"{name}: line {number} has nothing after its =. Give a value.{on_purpose * (name == 'env')}"


def _empty_arguments(words: Sequence[str]) -> Iterator[str]:
    """Finds `--option=` and `--option ""`."""
    for number, (before, word) in enumerate(itertools.pairwise(["", *words]), 1):
        option, _, value = (
            word.partition("=") if word.startswith("--") and "=" in word else (before, "", word)
        )
        if not value.strip() and option != "--note":
            yield f"arguments: word {number} gives an empty value. Give one, or leave its option out."


def name_actor_and_commit() -> None:
    """The command records both with the release. What the workflow has set is kept."""
    from_runner = {
        # On a re-run, GITHUB_ACTOR is still whoever started the first attempt.
        "STEADY_ECS_ACTOR": os.environ.get("GITHUB_TRIGGERING_ACTOR") or os.environ.get("GITHUB_ACTOR"),
        "STEADY_ECS_COMMIT": os.environ.get("GITHUB_SHA"),
    }
    for name, value in from_runner.items():
        if value and not os.environ.get(name):
            os.environ[name] = value


def run_command(inputs: Mapping[str, str]) -> int:
    """Prints one JSON document, also if the inputs are refused."""
    try:
        words = arguments_of(inputs)
    except InputError as error:
        Output(as_json=True).error(Exit.BAD_INPUT, str(error))
        return Exit.BAD_INPUT
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        words.append(f"--summary={summary}")
    name_actor_and_commit()
    return main(words)


def report(result: Mapping[str, Any]) -> str:
    """For the job's log. An error has been printed already."""
    if "verdict" not in result:
        return harmless_json(json.dumps(result, indent=2)) if result.get("dry_run") else ""
    reports = [Outcome.from_json(outcome).report() for outcome in result.get("services", [result])]
    return harmless("\n".join([*reports, *(result["notes"] if "services" in result else ())]))


def run() -> int:
    with redirect_stdout(io.StringIO()) as printed:
        code = run_command(json.loads(os.environ.pop("STEADY_ECS_ACTION_INPUTS")))
    result = json.loads(printed.getvalue() or "{}")
    print(report(result))
    verdict = result.get("verdict") or result.get("error", {}).get("kind") or "dry-run"
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        outputs.write(f"verdict={verdict}\nexit-code={int(code)}\nresult={json.dumps(result)}\n")
    # A job that fails cannot be followed by the one that approves the release.
    return 0 if code == Exit.PAUSED else code


if __name__ == "__main__":
    sys.exit(run())
