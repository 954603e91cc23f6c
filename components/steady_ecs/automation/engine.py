"""One run of the Pulumi engine."""

from __future__ import annotations

import copy
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pulumi import automation as auto

from steady_ecs.automation.events import Events
from steady_ecs.automation.pack import Pack
from steady_ecs.automation.results import Problem
from steady_ecs.providers import reports

Command = Literal["preview", "up", "destroy"]
_declaring = threading.RLock()


@dataclass(frozen=True)
class Run:
    command: Command
    ok: bool
    events: Events
    reports: reports.Reports
    errors: tuple[Problem, ...]


def environment_of(stack: auto.Stack) -> dict[str, str]:
    """What Pulumi gives to the stack's providers."""
    # Pulumi would start the providers and the pack on `python3`, which may lack this package.
    return {"PULUMI_PYTHON_CMD": sys.executable, **os.environ, **stack.workspace.env_vars}


def run_engine(
    stack: auto.Stack, command: Command, pack: Pack | None, say: Callable[[str], None], **options: Any
) -> Run:
    events, failure = Events(), None
    with tempfile.TemporaryDirectory(prefix="steady-ecs-") as name:
        scratch = Path(name)
        private = _with_variables(stack, {reports.DIRECTORY_VARIABLE: name})
        if command != "preview":
            options["show_secrets"] = False
        if command == "destroy":
            # A destroy does not run the program, and before 3.181 Pulumi's CLI refuses to be given one.
            private.workspace.program = None
        else:
            options |= pack.arguments(scratch) if pack else {}
            private.workspace.program = stack.workspace.program and partial(_declare, stack.workspace.program)
        try:
            getattr(private, command)(on_event=events.seen.append, on_output=say, color="never", **options)
        except auto.CommandError as error:
            failure = error
        written = reports.read(scratch)
    errors = _errors(events, written, failure) if failure else ()
    return Run(command, failure is None, events, written, errors)


def problem_of(error: Exception) -> Problem:
    """Of a failure of Pulumi's CLI, it keeps only stderr: stdout can be a decrypted state or config."""
    if not isinstance(error, auto.CommandError):
        return Problem.of(error)
    _, found, stderr = str(error).rpartition("\n stderr: ")
    return Problem(type(error).__name__, (found and stderr.strip()) or "The Pulumi CLI failed.")


def _declare(program: Callable[[], Any]) -> Any:
    """Inline programs take turns to declare their resources, and then deploy at once.

    pulumi-aws loads a module on first use, and a second thread finds that module half loaded.
    """
    with _declaring:
        return program()


def _with_variables(stack: auto.Stack, variables: dict[str, str]) -> auto.Stack:
    """A copy, because stacks that run at once can share a workspace."""
    private = copy.copy(stack)
    private.workspace = copy.copy(stack.workspace)
    private.workspace.env_vars = environment_of(stack) | variables
    return private


def _errors(events: Events, written: reports.Reports, failure: auto.CommandError) -> tuple[Problem, ...]:
    """Where a provider reported its failure as data, the engine's copy of it is left out."""
    ours = [
        Problem(report["error"], report["message"], urn)
        for (urn, kind), report in written.items()
        if kind == "error"
    ]
    explained = {
        urn
        for (urn, kind), report in written.items()
        if kind == "error" or (kind == "outcome" and report["outcome"]["diagnosis"])
    }
    parents = events.parents()
    others = [
        error
        for error in events.errors()
        if "Traceback (most recent call last)" in error.message
        or ":Rollout::" not in (error.resource or "")
        or parents.get(error.resource or "") not in explained
    ]
    was_refused = any(violation.level == "mandatory" for violation in events.violations())
    return (*ours, *others) if explained or others or was_refused else (problem_of(failure),)
