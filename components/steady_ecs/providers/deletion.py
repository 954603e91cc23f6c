"""Stops the deletion of a service that is on hold, or that another stack has taken over.

Pulumi asks no provider about a deletion in a preview, so this is the earliest that it can be refused.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.connection import with_ambient_credentials
from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.model.names import OWNER_TAG
from steady_ecs.model.owner import described, stack_of
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only, without_traceback
from steady_ecs.rollout.writer import refuse_if_held

KEYS = ("cluster", "service_name", "owner_tag")
"""The inputs that name the service. `delete` gets only outputs, so they are stored there, with the connection."""


class DeletionGuardProvider(Provider):
    """Depends on all of a Service's resources, so that Pulumi deletes it before the autoscaler or a DNS record."""

    state_id = "deletion-guard"
    tracked = KEYS

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        return outputs(news)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        with without_traceback():
            check(_props)


def outputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return only(inputs, *KEYS, "connection", "account")


def check(stored: Mapping[str, Any]) -> None:
    if "owner_tag" not in stored or run.service_at(run.area_of(stored), run.place_of(stored)):
        return  # An older steady-ecs wrote these outputs, or the service stays in the program.
    service = _read_service(stored)
    if service is None or not service.is_active:
        return
    refuse_if_held(service)
    theirs = service.tags.get(OWNER_TAG)
    if theirs and stack_of(theirs) != stack_of(stored["owner_tag"]):
        raise RefusedError(
            f"{service.id} was not deleted, because it now belongs to {described(theirs)}. "
            "Take it out of this stack with `pulumi state delete`."
        )


def _read_service(stored: Mapping[str, Any]) -> ServiceView | None:
    """Nothing renews the keys in state once a Service has left the code, so other credentials are tried too."""
    area = run.area_of(stored)
    others = [one.declared.connection for one in list(run.services.values()) if one.declared.area == area]
    errors = []
    for connection in dict.fromkeys(
        [stored["connection"], *others, *with_ambient_credentials(stored["connection"])]
    ):
        try:
            context = run.context_of({**stored, "connection": connection})
            return context.ecs.service(stored["cluster"], stored["service_name"])
        except AccessDeniedError as error:
            errors.append(error)
    raise RefusedError(
        f"{run.place_of(stored)} was not deleted, because it may be on hold, and the credentials in this stack's "
        f"state can no longer tell. {errors[0]}\n"
        f"Run this again with credentials for account {stored['account']} in the environment, as with AWS_PROFILE."
    )
