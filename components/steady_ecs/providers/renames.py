"""Notices a Service that was renamed or wrapped without an alias, while nothing has been created for it yet."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import OWNER_TAG
from steady_ecs.providers import run
from steady_ecs.providers.host import is_known, warn
from steady_ecs.up.ownership import refuse_rename_without_alias

KEY = "other_services"
"""An input that is never stored: the owner tags and service names of the program's other Services, as JSON."""


def check(news: Mapping[str, Any], images: Iterable[str]) -> None:
    """In an update LastRun asks, because a LastRun under the new name would be in the way of the alias.

    With "start_first" LastRun cannot wait for the rest of the program, so Replacement asks too. A preview leaves it to
    the Rollout, so that the engine can get on with all else while the program still declares.
    """
    service = run.service_run(news)
    last_run, place = service.last_run, service.declared.place
    is_new = not (last_run.live or last_run.has_release or last_run.record.lost)
    if not (is_new and place and news.get(KEY) and is_known(news["connection"])):
        return
    context, names = run.context_of(news), set(json.loads(news[KEY]))
    try:
        listed = run.memo().get(
            ("services", service.declared.area, last_run.record.cluster),
            lambda: context.ecs.all_services(last_run.record.cluster),
        )
    except AccessDeniedError as error:
        warn(service.owner, f"Whether this is a renamed Service could not be checked. {error}")
        return
    undeclared = [
        one
        for one in listed
        if not (
            names & {one.id.name, one.tags.get(OWNER_TAG)}
            or run.service_at(service.declared.area, str(one.id))
        )
    ]
    refuse_rename_without_alias(
        context.ecs, service.declared.owner_tag, map(parse_reference, images), undeclared
    )
