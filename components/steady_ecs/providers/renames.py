"""Notices a Service that was renamed or wrapped without an alias, while nothing has been created for it yet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.names import OWNER_TAG
from steady_ecs.model.owner import stack_of
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import run
from steady_ecs.providers.host import is_known, warn
from steady_ecs.threads import each
from steady_ecs.up.ownership import NewService, refuse_rename_without_alias
from steady_ecs.up.pins import Pin

KEY = "other_services"
"""An input that is never stored: the owner tags and service names of the program's other components, as JSON."""


def check(news: Mapping[str, Any], asked: Mapping[str, Pin]) -> None:
    """Refuses a new Service that looks like one of this stack's under another name. Three providers call it.

    In an update LastRun does, because a LastRun that was stored under the new name would be in the way of the alias.
    With "start_first" LastRun cannot wait for the rest of the program, so Replacement calls it too. In a preview the
    Rollout does, so that the engine can get on with all else while the program still declares.
    """
    service = run.service_run(news)
    last_run, place = service.last_run, service.declared.place
    is_new = not (last_run.live or last_run.has_release or last_run.record.lost)
    if not (is_new and place and news.get(KEY) and is_known(news["connection"])):
        return
    context, names, area = run.context_of(news), set(json.loads(news[KEY])), service.declared.area

    def of_this_stack(cluster: str) -> list[ServiceView]:
        return [
            one
            for one in context.ecs.all_services(cluster)
            if one.is_active and stack_of(one.tags.get(OWNER_TAG, "")) == stack_of(service.declared.owner_tag)
        ]

    def clusters() -> list[str]:
        try:
            return context.ecs.cluster_names()
        except AccessDeniedError as error:
            warn(
                service.owner,
                f"Whether this is a renamed Service of another cluster could not be checked. {error}",
            )
            return []

    def listed(cluster: str) -> list[ServiceView]:
        try:
            return run.memo().get(("services", area, cluster), partial(of_this_stack, cluster))
        except AccessDeniedError as error:
            # Credentials are often limited to a team's clusters, and this stack has no service in the others.
            if cluster == last_run.record.cluster:
                warn(service.owner, f"Whether this is a renamed Service could not be checked. {error}")
            return []

    found = each(listed, sorted({last_run.record.cluster, *run.memo().get(("clusters", area), clusters)}))
    undeclared = [
        one
        for one in chain(*found)
        if not (names & {one.id.name, one.tags[OWNER_TAG]} or run.service_at(area, str(one.id)))
    ]
    new = NewService(
        service.declared.owner_tag,
        last_run.record.service,
        [parse_reference(pin.declared) for pin in asked.values()],
        has_no_image=bool(service.containers_with(run.ImageState.AWAITED)),
    )
    refuse_rename_without_alias(context.ecs, new, undeclared)
