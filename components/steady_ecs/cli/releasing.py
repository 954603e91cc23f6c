"""What `deploy` and `promote` share: how a release is proved and ordered, and how it is reported."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NoReturn

import typer

from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.options import LONGEST_TIMEOUT, Choice
from steady_ecs.errors import InputError
from steady_ecs.pipeline.deploy import Deploy
from steady_ecs.pipeline.verify_command import VerifyCommand
from steady_ecs.rollout.options import RolloutOptions

Verify = Annotated[
    str | None,
    typer.Option(
        "--verify", metavar="COMMAND", help="Run this here once all services serve. If it fails, all go back."
    ),
]
VerifyTimeout = Annotated[
    int,
    typer.Option(
        "--verify-timeout", metavar="SECONDS", min=1, max=LONGEST_TIMEOUT, help="Then it has failed."
    ),
]
StableFor = Annotated[
    int,
    typer.Option(
        "--stable-for",
        metavar="SECONDS",
        min=0,
        max=LONGEST_TIMEOUT,
        help="Watch this long, and go back on a crash.",
    ),
]
SequenceNumber = Annotated[
    int | None,
    typer.Option(
        "--sequence",
        metavar="N",
        min=0,
        max=10**30,
        help="The build's number. A lower one never replaces a higher.",
    ),
]


def words_of(text: str, option: str) -> list[str]:
    """A command, split as a shell would. No shell runs it."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"the command cannot be split into words: {error}.", path=option) from None
    if not words:
        raise InputError("the command is empty. Give one, or leave the option out.", path=option)
    if operators := {"&&", "||", "|", ";", ">", "<"}.intersection(words):
        raise InputError(
            f"no shell runs the command, so {min(operators)} would not work. Use sh -c '...'.", path=option
        )
    return words


def verify_command(
    run: Invocation, text: str | None, timeout: int, options: RolloutOptions
) -> VerifyCommand | None:
    for option, given in (("--verify", text is not None), ("--stable-for", options.stable_for)):
        if given and options.wait == "none":
            raise InputError("needs the rollout to be waited for. Leave out --no-wait.", path=option)
    return None if text is None else VerifyCommand(words_of(text, "--verify"), timeout, run.output.progress)


def release(
    run: Invocation, choice: Choice, deploy: Deploy, dry_run: bool, notes: Sequence[str] = ()
) -> NoReturn:
    if dry_run:
        run.show(choice, deploy.dry_run(), notes)
    together = deploy.run()
    run.conclude_together(choice, replace(together, notes=(*together.notes, *notes)))
