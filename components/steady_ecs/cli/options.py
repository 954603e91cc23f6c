"""The options that verbs share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from steady_ecs.errors import InputError
from steady_ecs.text import shown

LONGEST_TIMEOUT = 7 * 24 * 3600

Cluster = Annotated[str, typer.Option("--cluster", metavar="NAME", help="The cluster's name or ARN.")]
Service = Annotated[str, typer.Option("--service", metavar="NAME", help="The service's name or ARN.")]
Region = Annotated[
    str | None,
    typer.Option(
        "--region", metavar="NAME", help="Default: AWS_REGION, AWS_DEFAULT_REGION, or the profile's."
    ),
]
Profile = Annotated[str | None, typer.Option("--profile", metavar="NAME", help="Default: AWS_PROFILE.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document. Progress goes to stderr.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Run the checks and show the plan. Write nothing.")]
WaitMode = Annotated[
    Literal["none", "serving", "complete"],
    typer.Option("--wait", help="Not at all, until the new tasks serve, or until the deployment completes."),
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="The same as --wait none.")]
Timeout = Annotated[
    int,
    typer.Option(
        "--timeout", metavar="SECONDS", min=1, max=LONGEST_TIMEOUT, help="Then the rollout is rolled back."
    ),
]
MaxFailedTasks = Annotated[
    int | None,
    typer.Option(
        "--max-failed-tasks",
        metavar="COUNT",
        min=1,
        help="Roll back after this many failed tasks. Default: 2, more for a large service.",
    ),
]
NoKeepImages = Annotated[
    bool,
    typer.Option("--no-keep-images", help="Put no keep-tags on images, so lifecycle rules may remove them."),
]
Note = Annotated[
    str | None, typer.Option("--note", metavar="TEXT", help="Kept on the revision, and shown by `status`.")
]
Images = Annotated[
    list[str] | None, typer.Option("--image", metavar="CONTAINER=REFERENCE", help="Once for each container.")
]


def images_from(values: Sequence[str] | None) -> dict[str, str]:
    images: dict[str, str] = {}
    for value in values or ():
        name, equals, reference = value.partition("=")
        if not (name and equals):
            raise InputError(f"{shown(value)} names no container. Write CONTAINER=REFERENCE.", path="--image")
        if images.setdefault(name, reference) != reference:
            raise InputError(f"container {shown(name)} is given two images. Give one.", path="--image")
    return images
