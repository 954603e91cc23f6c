"""The tags that a task outside a service takes from it, so that its cost is counted with the service's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.model.revision import users_own
from steady_ecs.model.tag_text import MOST_TAGS


def tagging(
    source: str | None,
    *,
    is_managed: bool,
    of_service: Mapping[str, str],
    of_revision: Mapping[str, str] | None,
    own: Mapping[str, str],
) -> dict[str, Any]:
    """RunTask's arguments. `source` and `is_managed` are the service's `propagateTags` and `enableECSManagedTags`.

    RunTask cannot propagate from a service, so the tags are copied. `of_revision` is None if it is not known yet.
    """
    arguments: dict[str, Any] = {"enableECSManagedTags": True} if is_managed else {}
    if source == "TASK_DEFINITION" and of_revision is None:
        arguments["propagateTags"] = source
    copied = users_own({"SERVICE": of_service, "TASK_DEFINITION": of_revision}.get(source or "") or {})
    if tags := [*own.items(), *sorted(copied.items())][:MOST_TAGS]:
        arguments["tags"] = [{"key": key, "value": value} for key, value in tags]
    return arguments
