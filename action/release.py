"""The GitHub Action's script: turns its inputs into a `steady-ecs` command, and the result into outputs."""

import io
import json
import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from steady_ecs.cli import main
from steady_ecs.cli.exits import Exit
from steady_ecs.report.outcome import Outcome
from steady_ecs.text import harmless, harmless_json

_ONE_ON_EACH_LINE = ("service", "image", "env")
_NOT_OPTIONS = ("command", "arguments", "python", "dry-run")


def arguments_of(inputs: Mapping[str, str]) -> list[str]:
    command, dry_run = (
        inputs.get("command", "").strip() or "deploy",
        inputs.get("dry-run", "").strip().lower(),
    )
    if command not in ("deploy", "continue", "rollback", "promote"):
        raise ValueError(f"command: {command!r} is not deploy, continue, rollback or promote")
    if dry_run not in ("true", "false", ""):
        raise ValueError(f"dry-run: {dry_run!r} is not true or false")
    words = [
        command,
        "--json",
        *shlex.split(inputs.get("arguments", "")),
        *["--dry-run"] * (dry_run == "true"),
    ]
    for name, text in inputs.items():
        values = text.splitlines() if name in _ONE_ON_EACH_LINE else [text]
        # With `=`, a value that starts with a dash stays a value.
        words += [
            f"--{name}={value.strip()}" for value in values if value.strip() and name not in _NOT_OPTIONS
        ]
    return words


def report(result: Mapping[str, Any]) -> str:
    """For the job's log. An error has been printed already."""
    if "verdict" not in result:
        return harmless_json(json.dumps(result, indent=2)) if result.get("dry_run") else ""
    reports = [Outcome.from_json(outcome).report() for outcome in result.get("services", [result])]
    return harmless("\n".join([*reports, *(result["notes"] if "services" in result else ())]))


def run() -> int:
    try:
        words = arguments_of(json.loads(os.environ.pop("STEADY_ECS_ACTION_INPUTS")))
    except ValueError as error:
        print(harmless(f"error: {error}."), file=sys.stderr)
        return 2
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        words.append(f"--summary={summary}")
    with redirect_stdout(io.StringIO()) as printed:
        code = main(words)
    result = json.loads(printed.getvalue() or "{}")
    print(report(result))
    verdict = result.get("verdict") or result.get("error", {}).get("kind") or "dry-run"
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        outputs.write(f"verdict={verdict}\nexit-code={int(code)}\nresult={json.dumps(result)}\n")
    # A job that fails cannot be followed by the one that approves the release.
    return 0 if code == Exit.PAUSED else code


if __name__ == "__main__":
    sys.exit(run())
