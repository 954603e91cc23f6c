"""Finds the services of an application by their tags."""

from __future__ import annotations

import re

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import AccessDeniedError, InputError, NotFoundError
from steady_ecs.model.application import members_among
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.lookup import service_arns
from steady_ecs.text import shown, suggest


def check_application_name(name: str, path: str = "application") -> str:
    if not re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII):
        raise InputError(
            f"{shown(name)} is not an application's name: up to 128 letters, digits, -, _ and dots.",
            path=path,
        )
    return name


def members(ecs: Ecs, cluster: str, application: str) -> list[ServiceView]:
    """In order of name. Raises if any service of the cluster cannot be read, since it may be a member."""
    check_application_name(application, "--application")
    try:
        services = ecs.services(cluster, service_arns(ecs, cluster))
    except AccessDeniedError as error:
        raise AccessDeniedError(
            f"The members of {application} cannot be known without reading every service of the cluster. {error} "
            "Allow that, as PipelineRole does, or name each member with --service.",
            code=error.code,
        ) from None
    active = [service for service in services if service.is_active]
    found = members_among(active, application)
    if not found:
        known = {service.application for service in active if service.application}
        hint = suggest(application, known) if known else f"Give each Service application={application!r}."
        raise NotFoundError(
            f"no service of cluster {short_name(cluster)} is in application {application!r}. {hint}"
        )
    return found
