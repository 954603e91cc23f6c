"""`steady-ecs deploy`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Annotated

import typer

from steady_ecs.cli import options
from steady_ecs.cli.invocation import invocation
from steady_ecs.errors import InputError
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import DeployPlanner, deploy
from steady_ecs.rollout import apply
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, OneOff, RolloutOptions
from steady_ecs.text import shown

Env = Annotated[
    list[str] | None,
    typer.Option("--env", metavar="CONTAINER:NAME=VALUE", help="Set a variable. Repeatable."),
]
UnsetEnv = Annotated[
    list[str] | None,
    typer.Option("--unset-env", metavar="CONTAINER:NAME", help="Remove a variable. Repeatable."),
]
Before = Annotated[
    str | None,
    typer.Option(
        "--before",
        metavar="COMMAND",
        help="Run this on the new revision first, and deploy only if it succeeds. It is split into words as a "
        "shell would, but no shell runs it.",
    ),
]
BeforeContainer = Annotated[
    str | None,
    typer.Option("--before-container", metavar="NAME", help="Default: the only one, or the one with a port."),
]
BeforeTimeout = Annotated[
    int,
    typer.Option(
        "--before-timeout", metavar="SECONDS", min=1, max=options.LONGEST_TIMEOUT, help="Then it is stopped."
    ),
]


def command(
    cluster: options.Cluster,
    service: options.Service,
    image: options.Images = None,
    env: Env = None,
    unset_env: UnsetEnv = None,
    note: options.Note = None,
    before: Before = None,
    before_container: BeforeContainer = None,
    before_timeout: BeforeTimeout = int(OneOff.timeout),
    wait: options.WaitMode = "complete",
    no_wait: options.NoWait = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_failed_tasks: options.MaxFailedTasks = None,
    no_keep_images: options.NoKeepImages = False,
    dry_run: options.DryRun = False,
    region: options.Region = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
) -> None:
    """Deploy images or variables on top of what runs, and verify the result. A failure is rolled back."""
    with invocation(region, profile, as_json) as run:
        changes = Changes(options.images_from(image), _variables(env or (), unset_env or ()), note or "")
        if not changes.images and not changes.variables:
            raise InputError("there is nothing to deploy. Give --image, --env or --unset-env.")
        one_off = _one_off(before, before_container, before_timeout)
        rollout = RolloutOptions(
            "none" if no_wait else wait, timeout, max_failed_tasks, one_off, not no_keep_images
        )
        live = run.find(cluster, service)
        if dry_run:
            run.show(apply.dry_run(run.context, live, DeployPlanner(run.context, changes, rollout), rollout))
        run.conclude(deploy(run.context, live, changes, rollout))


def _variables(assignments: Sequence[str], removals: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """No message repeats the argument: any part of a malformed one may be a value."""
    variables: dict[str, dict[str, str | None]] = {}
    forms = (("--env", "CONTAINER:NAME=VALUE", assignments), ("--unset-env", "CONTAINER:NAME", removals))
    for option, form, texts in forms:
        for position, text in enumerate(texts, 1):
            target, equals, rest = text.partition("=")
            container, _, name = target.partition(":")
            if not container or name.split() != [name] or bool(equals) != ("=" in form):
                raise InputError(f"number {position} is not of the form {form}.", path=option)
            value = rest if equals else None
            if variables.setdefault(container, {}).setdefault(name, value) != value:
                raise InputError(f"{shown(target)} is given twice, differently. Give it once.", path=option)
    return variables


def _one_off(text: str | None, container: str | None, timeout: int) -> OneOff | None:
    if text is None:
        if container:
            raise InputError("there is no command for it to run. Give --before.", path="--before-container")
        return None
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"the command cannot be split into words: {error}.", path="--before") from None
    if not words:
        raise InputError("the command is empty. Give one, or leave the option out.", path="--before")
    if operators := {"&&", "||", "|", ";", ">", "<"}.intersection(words):
        raise InputError(
            f"no shell runs the command, so {min(operators)} would not work. Use sh -c '...'.",
            path="--before",
        )
    return OneOff(words, container, timeout)
