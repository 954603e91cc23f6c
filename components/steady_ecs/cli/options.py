"""The options that verbs share. Each is declared once."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from time import time
from typing import get_args

import click

from steady_ecs.cli.choice import APPLICATION_VARIABLE, SERVICE_VARIABLE, Choice
from steady_ecs.cli.verb import Decorator, Number, combined, flag, option
from steady_ecs.errors import InputError
from steady_ecs.rollout.options import DEFAULT_TIMEOUT, RolloutOptions, Wait
from steady_ecs.text import shown

LONGEST_TIMEOUT = 7 * 24 * 3600
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def seconds(name: str, words: str, default: float, least: int = 1) -> Decorator:
    return option(name, "SECONDS", words, type=Number(least, LONGEST_TIMEOUT), default=int(default))


def words_of(text: str, name: str) -> list[str]:
    """A command, split as a shell would. No shell runs it. `name` is its option."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"the command cannot be split into words: {error}.", path=name) from None
    if not words:
        raise InputError("the command is empty. Give one, or leave the option out.", path=name)
    if operators := {"&&", "||", "|", ";", ">", "<"}.intersection(words):
        raise InputError(
            f"no shell runs the command, so {min(operators)} would not work. Use sh -c '...'.", path=name
        )
    return words


def since(default: str) -> Decorator:
    words = "An age such as 90s, 10m, 2h or 3d, or an ISO time (UTC)."
    return combined("since", _moment, option("--since", "TIME", words, "age_or_time", default=default))


def _moment(age_or_time: str) -> datetime:
    if re.fullmatch(r"(\d{1,9}[smhdw]){1,5}", age_or_time, re.ASCII):
        age = sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(\D)", age_or_time))
        return datetime.fromtimestamp(max(0, time() - age), UTC)
    try:
        moment = datetime.fromisoformat(age_or_time)
    except ValueError:
        raise InputError(
            f"{shown(age_or_time)} is neither an age, such as 10m or 2h, nor a time, such as 2026-03-01T02:30.",
            path="--since",
        ) from None
    timestamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return datetime.fromtimestamp(min(max(0, timestamp), _LAST_TIME), UTC)


def _images(image: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for value in image:
        name, equals, reference = value.partition("=")
        if not (name and equals):
            raise InputError(f"{shown(value)} names no container. Write CONTAINER=REFERENCE.", path="--image")
        if found.setdefault(name, reference) != reference:
            raise InputError(f"container {shown(name)} is given two images. Give one.", path="--image")
    return found


def _rollout(
    wait: Wait | None, no_wait: bool, timeout: int, max_failed_tasks: int | None, no_keep_images: bool
) -> RolloutOptions:
    if no_wait and wait not in (None, "none"):
        raise InputError("--no-wait and --wait are both given. Give one of the two.")
    return RolloutOptions(
        "none" if no_wait else wait or "complete", timeout, max_failed_tasks, keep_images=not no_keep_images
    )


cluster = option(
    "--cluster",
    "NAME",
    "The cluster's name or ARN.",
    envvar="STEADY_ECS_CLUSTER",
    show_envvar=True,
    required=True,
)
service = option(
    "--service",
    "NAME",
    "The service's name or ARN.",
    envvar=SERVICE_VARIABLE,
    show_envvar=True,
    required=True,
)
choice = combined(
    "choice",
    Choice.of,
    option(
        "--service",
        "NAME",
        f"A service's name or ARN. Repeatable. Default: {SERVICE_VARIABLE}.",
        "services",
        multiple=True,
    ),
    option(
        "--application", "NAME", f"Instead: all services of an application. Default: {APPLICATION_VARIABLE}."
    ),
)
rollout = combined(
    "rollout",
    _rollout,
    option(
        "--wait",
        None,
        "Not at all, until the new tasks serve, or until the deployment completes. Default: complete.",
        type=click.Choice(get_args(Wait)),
    ),
    flag("--no-wait", "The same as --wait none."),
    seconds("--timeout", "Then the rollout is rolled back.", DEFAULT_TIMEOUT),
    option(
        "--max-failed-tasks",
        "COUNT",
        "Roll back after this many failed tasks. Default: 2, more for a large service.",
        type=Number(1),
    ),
    flag("--no-keep-images", "Put no keep-tags on images, so lifecycle rules may remove them."),
)
images = combined(
    "images", _images, option("--image", "CONTAINER=REFERENCE", "Once for each container.", multiple=True)
)
note = option(
    "--note",
    "TEXT",
    "Kept on the revision, and shown by `status` and `history`.",
    default="",
    show_default=False,
)
dry_run = flag("--dry-run", "Run the checks and show the plan. Write nothing.")
