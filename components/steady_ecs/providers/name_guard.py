"""Refuses a TaskDefinition that was renamed or wrapped without an alias, because its logs would be deleted."""

from __future__ import annotations

import json
from typing import Any

from steady_ecs.errors import AccessDeniedError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.providers import renames, run
from steady_ecs.providers.host import Provider, is_known, warn
from steady_ecs.up.ownership import refuse_renamed_task_definition


class NameGuardProvider(Provider):
    """It stores nothing. Pulumi has no state for it exactly when the component is new, or has lost its name."""

    state_id = "name-guard"
    not_stored = ("connection", "owner", "owner_tag", "log_groups", "images", renames.KEY)

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        if olds or not is_known(news["connection"]):
            return {}
        images = [parse_reference(image) for image in news["images"] if image]
        try:
            refuse_renamed_task_definition(
                run.context_of(news).ecs,
                news["owner_tag"],
                images,
                news["log_groups"],
                set(json.loads(news[renames.KEY])),
            )
        except AccessDeniedError as error:
            warn(news["owner"], f"Whether this is a renamed TaskDefinition could not be checked. {error}")
        return {}
