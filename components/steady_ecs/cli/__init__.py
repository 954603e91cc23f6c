"""The `steady-ecs` command. It never imports Pulumi."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

# Each verb is the function `command` in the module of its name, which is imported only when it is used.
VERBS = {
    "deploy": "Deploy images or variables, and verify that they run.",
    "status": "Show what runs, who owns what, drift and recent releases.",
    "rollback": "Return to the last good release, or stop the rollout in progress.",
    "promote": "Release what another cluster runs.",
    "run": "Run a command once, in a task with the service's settings.",
    "hold": "Stop `deploy` and `pulumi up` from rolling the service.",
    "release": "End a hold.",
    "audit": "Find images that are gone or can expire, and other risks, in any ECS service.",
    "protect": "Put keep-tags on what services run and can roll back to.",
    "redeploy": "Move every service that uses a tag to its present image, in waves.",
    "prune": "Release keep-tags and deregister revisions that are no longer needed.",
    "adopt": "Print a Pulumi program that takes over a running service.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        _start_faster()
    try:
        from steady_ecs.cli.dispatch import dispatch

        return dispatch(arguments, VERBS, lambda verb: importlib.import_module(f"{__name__}.{verb}").command)
    except KeyboardInterrupt:  # While still importing.
        return 130


def _start_faster() -> None:
    """Only for a process of our own. Imports and AWS's API models make many objects, and little garbage."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Typer checks options with pydantic, which would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
