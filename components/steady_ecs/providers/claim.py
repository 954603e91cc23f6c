"""Tags a running service just before it is imported: older engines import only what already matches."""

from __future__ import annotations

from typing import Any

from steady_ecs.adopt.adopt import claim
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only


class ClaimProvider(Provider):
    """Adds our tags, once. From then on `aws.ecs.Service` owns them."""

    state_id = "claim"

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        context = run.context_of(news, writing=True)
        claim(
            context, news["cluster"], news["service_name"], news["template_family"], news.get("member_tags")
        )
        return only(news)
