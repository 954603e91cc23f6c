"""The options that verbs share."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from steady_ecs.errors import InputError
from steady_ecs.text import shown

LONGEST_TIMEOUT = 7 * 24 * 3600
SERVICE_VARIABLE, APPLICATION_VARIABLE = "STEADY_ECS_SERVICE", "STEADY_ECS_APPLICATION"

Cluster = Annotated[
    str,
    typer.Option("--cluster", metavar="NAME", envvar="STEADY_ECS_CLUSTER", help="The cluster's name or ARN."),
]
Service = Annotated[
    str, typer.Option("--service", metavar="NAME", envvar=SERVICE_VARIABLE, help="The service's name or ARN.")
]
Services = Annotated[
    list[str] | None,
    typer.Option(
        "--service", metavar="NAME", help=f"A service's name or ARN. Repeatable. Default: {SERVICE_VARIABLE}."
    ),
]
Application = Annotated[
    str | None,
    typer.Option(
        "--application",
        metavar="NAME",
        help=f"Instead: all services of an application. Default: {APPLICATION_VARIABLE}.",
    ),
]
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


@dataclass(frozen=True)
class Choice:
    """The services that a command was pointed at. Empty if none was named."""

    services: Sequence[str] = ()
    application: str | None = None

    @classmethod
    def of(cls, services: Sequence[str] | None, application: str | None) -> Choice:
        """Either option wins over both variables."""
        given = "--service and --application"
        if not services and application is None:
            services = os.environ.get(SERVICE_VARIABLE, "").replace(",", " ").split()
            application = os.environ.get(APPLICATION_VARIABLE) or None
            given = f"{SERVICE_VARIABLE} and {APPLICATION_VARIABLE}"
        if services and application is not None:
            raise InputError(f"{given} are both given. Give one of the two.")
        return cls(list(dict.fromkeys(services or ())), application)

    @property
    def is_one_service(self) -> bool:
        """Its output then has the form for one service. An application's has not, even with one member."""
        return len(self.services) == 1

    def __bool__(self) -> bool:
        return bool(self.services) or self.application is not None


def images_from(values: Sequence[str] | None) -> dict[str, str]:
    images: dict[str, str] = {}
    for value in values or ():
        name, equals, reference = value.partition("=")
        if not (name and equals):
            raise InputError(f"{shown(value)} names no container. Write CONTAINER=REFERENCE.", path="--image")
        if images.setdefault(name, reference) != reference:
            raise InputError(f"container {shown(name)} is given two images. Give one.", path="--image")
    return images
